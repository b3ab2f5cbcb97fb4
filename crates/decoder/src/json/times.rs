//! Lists of times in microseconds, which may be deltas.

use super::parser::{Parsed, Parser};

/// Reads microseconds as nanoseconds.
pub fn read_microseconds(parser: &mut Parser, times: &mut Vec<i64>) -> Parsed {
    parser.numbers(times, |number| number.and_then(|number| number.scaled(3)).unwrap_or(0))
}

/// Turns the time before each sample into the time of each.
pub fn accumulate(mut deltas: Vec<i64>, start: i64) -> Vec<i64> {
    let mut now = start;
    for time in &mut deltas {
        now = now.saturating_add(*time);
        *time = now;
    }
    deltas
}
