//! The date of a stack, which is that of the nearest dated line above it.

use bstr::ByteSlice;

use super::log::lines_before;
use crate::text::json_value::Value;
use crate::text::stamp::Stamp;

#[derive(Clone, Copy, Debug, Default)]
pub struct LineDate {
    pub stamp: Option<Stamp>,
    /// Whether the line holds nothing else, as the first of a JVM's dump does.
    pub is_alone: bool,
}

impl LineDate {
    pub fn unix_ns(self) -> Option<i64> {
        self.stamp?.unix_ns()
    }

    /// A dump's clock shows its dates as if they were in UTC, so that times are the same in every zone.
    pub fn dump_time(self) -> Option<u64> {
        match self.stamp? {
            Stamp::Local(civil) if self.is_alone => civil.try_into().ok(),
            _ => None,
        }
    }
}

/// `None` if no line says anything. A line of JSON without a date says that there is none.
pub fn last_date(text: &[u8]) -> Option<LineDate> {
    lines_before(text, text.len()).find_map(|line| {
        if line.text.starts_with(b"{\"") && line.indent == 0 {
            let stamp = Value::parse(&line.text.to_str_lossy()).and_then(|record| record.stamp());
            return Some(LineDate { stamp, is_alone: false });
        }
        // A dump in JSON has its date in a line of its own.
        let text = if line.indent == 0 { line.text } else { line.text.strip_prefix(b"\"time\": \"")? };
        Some(LineDate {
            stamp: Some(Stamp::of_line(text)?),
            is_alone: text.len() == "2026-12-25 17:40:13".len(),
        })
    })
}
