//! Folded stacks.

use std::collections::BTreeMap;

/// Each stack's weight.
pub type Stacks = BTreeMap<String, u64>;

pub fn parse_stacks(folded: &str) -> Stacks {
    let entry = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        (stack.to_owned(), weight.parse().unwrap())
    };
    folded.lines().map(entry).collect()
}

pub fn add_stacks(sum: &mut Stacks, more: Stacks) {
    for (stack, weight) in more {
        *sum.entry(stack).or_default() += weight;
    }
}
