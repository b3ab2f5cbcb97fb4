//! Self and total counts for each function, from one walk of the tree. A function that recurses, directly or
//! mutually, counts once for each stack.

use regex::bytes::RegexSet;
use stackmill_model::{Counts, StackTree, WalkStep};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub own: Counts,
    pub total: Counts,
}

/// Marks the names that match. Tables show short names, so those are tried if no whole name does.
pub fn matching(stacks: &StackTree, patterns: &RegexSet) -> Vec<bool> {
    let marks = Vec::from_iter(
        stacks.names.iter().map(|name| name.origin.is_some() && patterns.is_match(&name.text)),
    );
    if marks.contains(&true) {
        return marks;
    }
    stacks.names.iter().map(|name| name.origin.is_some() && patterns.is_match(&name.short_text())).collect()
}

/// For each function, the stacks that end in it, and those that hold it.
pub fn functions(stacks: &StackTree) -> Vec<Totals> {
    totals_by(stacks, |_, name| Some(name))
}

/// For each function, the stacks that end in its call of a matching function, and those that hold such a
/// call.
pub fn callers(stacks: &StackTree, matches: &[bool]) -> Vec<Totals> {
    totals_by(stacks, |caller, name| caller.filter(|_| matches[name]))
}

/// For each function, the stacks that end in a matching function's call of it, and those that hold such a
/// call.
pub fn callees(stacks: &StackTree, matches: &[bool]) -> Vec<Totals> {
    totals_by(stacks, |caller, name| caller.filter(|&caller| matches[caller]).map(|_| name))
}

/// Sums the nodes by the name that `key_of(caller's name, own name)` returns. `None` leaves a node out.
fn totals_by(stacks: &StackTree, key_of: impl Fn(Option<usize>, usize) -> Option<usize>) -> Vec<Totals> {
    let nodes = &stacks.tree.nodes;
    let mut totals = vec![Totals::default(); stacks.names.len()];
    let mut times_open = vec![0u32; stacks.names.len()];
    // Each open node's name, its key, and the samples seen before it.
    let mut open: Vec<(usize, Option<usize>, u64)> = Vec::new();
    let mut samples = 0u64;
    for step in stacks.tree.walk() {
        match step {
            WalkStep::Enter(node) => {
                let name = nodes[node].key_id as usize;
                let own = nodes[node].own;
                let key = key_of(open.last().map(|&(caller, ..)| caller), name);
                open.push((name, key, samples));
                samples = samples.wrapping_add(own.samples);
                if let Some(key) = key {
                    totals[key].own += own;
                    times_open[key] += 1;
                }
            }
            WalkStep::Leave(node) => {
                let Some((_, Some(key), before)) = open.pop() else { continue };
                times_open[key] -= 1;
                if times_open[key] == 0 {
                    totals[key].total +=
                        Counts { weight: nodes[node].total, samples: samples.wrapping_sub(before) };
                }
            }
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use stackmill_model::{Frame, Location, SiteId};

    use super::*;
    use crate::{Naming, Profile, Root, Trie};

    type Sampled = (Vec<u32>, u64, usize);

    /// Site `n` is the function `n % 4`, and from 4 on it has the next function inlined into it.
    fn names_of(site: u32) -> Vec<usize> {
        (site..=site + site / 4).map(|name| name as usize % 4).collect()
    }

    fn tree_of(samples: &[Sampled], workers: usize) -> StackTree {
        let frames_of = |site| {
            names_of(site).iter().rev().map(|name| Frame::named(name.to_string().as_bytes())).collect()
        };
        let locations: Vec<_> = (0..8)
            .map(|site| Arc::new(Location { frames: frames_of(site), ..Location::default() }))
            .collect();
        let mut tries: Vec<_> = (0..workers).map(|_| Trie::default()).collect();
        for (stack, weight, thread) in samples {
            let sites: Vec<_> = stack.iter().copied().map(SiteId).collect();
            let trie = &mut tries[thread % workers];
            let root = trie.root(Root::plain());
            trie.enqueue(root, *thread as u64, &sites, Counts { weight: *weight, samples: 1 }, 0);
        }
        Profile::of_tries(tries, &locations).named_tree(&Naming::default())
    }

    fn naive(samples: &[Sampled], holds: impl Fn(&[usize], usize, usize) -> bool) -> Vec<Totals> {
        let mut totals = vec![Totals::default(); 4];
        for ((sites, weight, _), name) in
            samples.iter().flat_map(|sample| (0..4).map(move |name| (sample, name)))
        {
            let stack: Vec<_> = sites.iter().flat_map(|&site| names_of(site)).collect();
            let counts = Counts { weight: *weight, samples: 1 };
            if holds(&stack, stack.len() - 1, name) {
                totals[name].own += counts;
            }
            if (0..stack.len()).any(|at| holds(&stack, at, name)) {
                totals[name].total += counts;
            }
        }
        totals
    }

    /// For each of the tree's names, the number that it spells. The tree lacks the names that no stack has.
    fn numbers(tree: &StackTree) -> Vec<usize> {
        tree.names.iter().map(|name| usize::from(name.text[0] - b'0')).collect()
    }

    fn by_number(tree: &StackTree, by_key: Vec<Totals>) -> Vec<Totals> {
        assert_eq!(by_key.len(), tree.names.len());
        let mut all = vec![Totals::default(); 4];
        for (number, totals) in numbers(tree).into_iter().zip(by_key) {
            all[number] = totals;
        }
        all
    }

    fn samples() -> impl Strategy<Value = Vec<Sampled>> {
        prop::collection::vec((prop::collection::vec(0..8u32, 1..12), 0..100u64, 0..6usize), 0..60)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn totals_agree_with_a_naive_count(samples in samples(), matches: [bool; 4]) {
            let tree = tree_of(&samples, 2);
            let matching = Vec::from_iter(numbers(&tree).into_iter().map(|number| matches[number]));
            prop_assert_eq!(by_number(&tree, functions(&tree)), naive(&samples, |stack, at, name| stack[at] == name));
            prop_assert_eq!(by_number(&tree, callers(&tree, &matching)), naive(&samples, |stack, at, name| at > 0 && stack[at - 1] == name && matches[stack[at]]));
            prop_assert_eq!(by_number(&tree, callees(&tree, &matching)), naive(&samples, |stack, at, name| at > 0 && stack[at] == name && matches[stack[at - 1]]));
        }

        #[test]
        fn the_tree_holds_each_stack_once_however_the_samples_were_spread(samples in samples(), workers in 1..5usize) {
            let mut expected = BTreeMap::<Vec<u32>, u64>::new();
            for (sites, weight, _) in &samples {
                *expected.entry(sites.iter().flat_map(|&site| names_of(site)).map(|name| name as u32).collect()).or_default() += weight;
            }
            let named = tree_of(&samples, workers);
            let numbers = numbers(&named);
            let tree = named.tree;
            let mut found = Vec::new();
            tree.try_for_each_stack(|path, counts| {
                found.push((Vec::from_iter(path.iter().map(|&key_id| numbers[key_id as usize] as u32)), counts.weight));
                Ok::<_, ()>(())
            }).unwrap();
            prop_assert_eq!(found, Vec::from_iter(expected));
            prop_assert_eq!(tree, tree_of(&samples, 1).tree);
        }
    }
}
