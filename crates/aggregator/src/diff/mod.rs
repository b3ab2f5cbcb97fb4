//! What changed between two profiles, and whether sampling noise explains it.

mod count_source;
mod g_test;
mod union;

use std::collections::BTreeMap;

use stackmill_model::{Counts, FrameName, StackTree, Text};

pub use self::count_source::CountSource;
use self::g_test::GTest;
pub use self::union::compare;
use crate::query::{Totals, functions};

/// Values that differ by less than this part of themselves are equal but for rounding.
const ROUNDING: f64 = 1e-12;

/// The self or total counts of one function, before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CountsChange {
    pub counts: [Counts; 2],
    pub is_significant: bool,
}

impl CountsChange {
    fn samples(&self) -> [f64; 2] {
        self.counts.map(|counts| counts.samples as f64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionDelta {
    pub name: FrameName,
    pub own: CountsChange,
    pub total: CountsChange,
}

/// Every function of either profile, sorted by name; and the samples and weight of each profile.
pub fn changes(profiles: [&StackTree; 2], is_absolute: bool) -> (Vec<FunctionDelta>, [Counts; 2]) {
    let sources = profiles.map(CountSource::of);
    let totals = [0, 1].map(|side| sources[side].total_of(profiles[side]));
    let mut by_name = BTreeMap::<&Text, (&FrameName, [Totals; 2])>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for (name, function) in profile.names.iter().zip(functions(profile)) {
            if !function.total.is_empty() {
                let (_, sides) = by_name.entry(&name.text).or_insert((name, Default::default()));
                sides[side] = function;
            }
        }
    }
    let change = |counts: [Counts; 2]| CountsChange {
        counts: [0, 1].map(|side| sources[side].recount(counts[side])),
        is_significant: false,
    };
    let mut deltas = Vec::new();
    for (name, sides) in by_name.into_values() {
        deltas.push(FunctionDelta {
            name: name.clone(),
            own: change(sides.map(|side| side.own)),
            total: change(sides.map(|side| side.total)),
        });
    }

    let weight = |side: usize, counts: Counts| profiles[side].value_type.decimal(counts.weight).to_f64();
    let samples = totals.map(|whole| whole.samples as f64);
    let test = if is_absolute {
        GTest::Rates { exposure: [0, 1].map(|side| samples[side] / weight(side, totals[side])) }
    } else {
        GTest::Shares { samples }
    };
    let mut tested = Vec::new();
    for delta in &deltas {
        tested.push(delta.total.samples());
        // A leaf's self and total are the same, and count as one test.
        if delta.own != delta.total {
            tested.push(delta.own.samples());
        }
    }
    let threshold = test.threshold(tested.into_iter());
    for change in deltas.iter_mut().flat_map(|delta| [&mut delta.own, &mut delta.total]) {
        let counts = change.samples();
        let [before, after] = [0, 1].map(|side| {
            weight(side, change.counts[side]) / if is_absolute { 1.0 } else { weight(side, totals[side]) }
        });
        if sources.contains(&CountSource::Unknown) {
            change.is_significant = (after - before).abs() > ROUNDING * before.max(after);
            continue;
        }
        // Counts that moved one way are no evidence for a weight that moved the other.
        change.is_significant =
            test.p_value(counts) <= threshold && test.has_risen(counts) == (after > before);
    }
    (deltas, totals)
}
