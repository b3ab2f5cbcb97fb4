//! What changed between two profiles, and whether sampling noise explains it.

mod counts;
mod noise;
mod union;

use std::collections::BTreeMap;

use stackmill_model::{Counts, StackTree, Text};

pub use self::counts::Counting;
use self::noise::Trial;
pub use self::union::compare;
use crate::query::{Totals, functions};

/// One figure of one function, before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shift {
    pub tallies: [Counts; 2],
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
    let shift = |tallies: [Counts; 2]| Shift {
        tallies: [0, 1].map(|side| countings[side].recount(tallies[side])),
        is_significant: false,
    };
    let change = |(name, sides): (&Text, [Totals; 2])| Change {
        name: name.clone(),
        own: shift(sides.map(|side| side.own)),
        total: shift(sides.map(|side| side.total)),
    };
    let mut changes: Vec<_> = by_name.into_iter().map(change).collect();

    let weight = |side: usize, tally: Counts| profiles[side].value_type.decimal(tally.weight).to_f64();
    let samples = wholes.map(|whole| whole.samples as f64);
    let trial = match is_absolute {
        true => Trial::Rates { exposure: [0, 1].map(|side| samples[side] / weight(side, wholes[side])) },
        false => Trial::Shares { samples },
    };
    // A leaf's two figures are one test.
    let shifts = changes
        .iter()
        .flat_map(|change| [Some(change.total), Some(change.own).filter(|own| *own != change.total)]);
    let threshold =
        trial.threshold(shifts.flatten().map(|shift| shift.tallies.map(|tally| tally.samples as f64)));
    for shift in changes.iter_mut().flat_map(|change| [&mut change.own, &mut change.total]) {
        let counts = shift.tallies.map(|tally| tally.samples as f64);
        let [before, after] = [0, 1].map(|side| {
            weight(side, shift.tallies[side]) / if is_absolute { 1.0 } else { weight(side, wholes[side]) }
        });
        // Counts that moved one way are no evidence for a weight that moved the other.
        shift.is_significant =
            trial.p_value(counts) <= threshold && trial.has_risen(counts) == (after > before);
    }
    (changes, wholes)
}
