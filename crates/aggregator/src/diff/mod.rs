//! What changed between two profiles, and whether sampling noise explains it.

mod counts;
mod noise;
mod union;

use std::collections::BTreeMap;

use stackmill_model::{Counts, StackTree, Text};

pub use self::counts::Counting;
use self::noise::GTest;
pub use self::union::compare;
use crate::query::{Totals, functions};

/// Figures that differ by less than this part of themselves are equal but for rounding.
const ROUNDING: f64 = 1e-12;

/// One figure of one function, before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shift {
    pub counts: [Counts; 2],
    pub is_significant: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub name: Text,
    pub own: Shift,
    pub total: Shift,
}

/// Every function of either profile, sorted by name; and the samples and weight of each profile.
pub fn changes(profiles: [&StackTree; 2], is_absolute: bool) -> (Vec<Change>, [Counts; 2]) {
    let countings = profiles.map(Counting::of);
    let wholes = [0, 1].map(|side| {
        let mut whole = Counts::default();
        profiles[side].tree.nodes.iter().for_each(|node| whole += node.own);
        countings[side].recount(whole)
    });
    let mut by_name = BTreeMap::<&Text, [Totals; 2]>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for (name, totals) in
            profile.names.iter().zip(functions(profile)).filter(|(_, totals)| !totals.total.is_empty())
        {
            by_name.entry(&name.text).or_default()[side] = totals;
        }
    }
    let shift = |counts: [Counts; 2]| Shift {
        counts: [0, 1].map(|side| countings[side].recount(counts[side])),
        is_significant: false,
    };
    let change = |(name, sides): (&Text, [Totals; 2])| Change {
        name: name.clone(),
        own: shift(sides.map(|side| side.own)),
        total: shift(sides.map(|side| side.total)),
    };
    let mut changes: Vec<_> = by_name.into_iter().map(change).collect();

    let weight = |side: usize, counts: Counts| profiles[side].value_type.decimal(counts.weight).to_f64();
    let samples = wholes.map(|whole| whole.samples as f64);
    let test = match is_absolute {
        true => GTest::Rates { exposure: [0, 1].map(|side| samples[side] / weight(side, wholes[side])) },
        false => GTest::Shares { samples },
    };
    // A leaf's two figures are one test.
    let shifts = changes
        .iter()
        .flat_map(|change| [Some(change.total), Some(change.own).filter(|own| *own != change.total)]);
    let threshold =
        test.threshold(shifts.flatten().map(|shift| shift.counts.map(|counts| counts.samples as f64)));
    for shift in changes.iter_mut().flat_map(|change| [&mut change.own, &mut change.total]) {
        let counts = shift.counts.map(|counts| counts.samples as f64);
        let [before, after] = [0, 1].map(|side| {
            weight(side, shift.counts[side]) / if is_absolute { 1.0 } else { weight(side, wholes[side]) }
        });
        if countings.contains(&Counting::Unknown) {
            shift.is_significant = (after - before).abs() > ROUNDING * before.max(after);
            continue;
        }
        // Counts that moved one way are no evidence for a weight that moved the other.
        shift.is_significant =
            test.p_value(counts) <= threshold && test.has_risen(counts) == (after > before);
    }
    (changes, wholes)
}
