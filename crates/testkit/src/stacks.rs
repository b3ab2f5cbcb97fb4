//! Folded stacks.

use std::collections::BTreeMap;

/// Each stack's weight.
pub type Stacks = BTreeMap<String, u64>;

/// One output, in which no stack may have two lines.
#[track_caller]
pub fn parse_stacks(folded: &str) -> Stacks {
    let mut stacks = Stacks::new();
    for line in folded.lines() {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        let earlier = stacks.insert(stack.to_owned(), weight.parse().unwrap());
        assert!(earlier.is_none(), "`{stack}` has two lines");
    }
    stacks
}

/// The weight of the stacks that hold this text.
pub fn weight_under(stacks: &Stacks, frames: &str) -> u64 {
    stacks.iter().filter(|(stack, _)| stack.contains(frames)).map(|(_, weight)| weight).sum()
}

pub fn add_stacks(sum: &mut Stacks, more: Stacks) {
    for (stack, weight) in more {
        *sum.entry(stack).or_default() += weight;
    }
}
