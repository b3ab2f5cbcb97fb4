use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackmill_model::{Counts, LabelValue, Location, SiteId};

use super::*;
use crate::{Root, Trie};

/// A group, a stack and a weight.
type Sample = (u8, Vec<u32>, u64);

fn profile_of(samples: &[Sample], decimals: u8) -> Profile {
    let mut trie = Trie::default();
    for (group, stack, weight) in samples {
        let labels = [(LabelKey::Comm, LabelValue::Text([*group][..].into()))].into_iter().collect();
        let root = trie.root(Root { labels, ..Root::plain() });
        let sites = Vec::from_iter(stack.iter().copied().map(SiteId));
        trie.enqueue(root, 0, &sites, Counts { weight: *weight, samples: 1 }, decimals);
    }
    Profile::of_tries([trie], &Vec::from_iter((b'a'..=b'e').map(|name| Arc::new(Location::named([name])))))
}

fn sum_of(pieces: &[(Vec<Sample>, u8)]) -> BreakdownSum {
    let (grouping, mut sum) =
        (Grouping { key: LabelKey::Comm, naming: Naming::default() }, BreakdownSum::default());
    for (samples, decimals) in pieces {
        sum.add(0, &grouping.tree_of(&profile_of(samples, *decimals)));
    }
    sum
}

#[test]
fn weights_that_overflow_only_together_are_noticed() {
    let piece = |weight, decimals| (vec![(b'x', vec![0], weight)], decimals);
    assert_eq!(sum_of(&[piece(1 << 62, 0), piece(1 << 63, 0)]).total_weight().ok(), Some(3 << 62));
    assert!(sum_of(&[piece(1 << 63, 0), piece(1 << 63, 0)]).total_weight().is_err());
    assert!(sum_of(&[piece(1 << 62, 0), piece(1, 1)]).total_weight().is_err());
    assert!(sum_of(&[piece(1, 1), piece(1 << 62, 0)]).total_weight().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn pieces_add_up_to_the_weights_of_their_samples(
        pieces in prop::collection::vec(
            (prop::collection::vec((b'x'..=b'z', prop::collection::vec(0..5u32, 1..6), 1..99u64), 1..20), 0..3u8),
            1..5,
        ),
    ) {
        let breakdown = sum_of(&pieces).finish(&ProfileHeader::default());
        let mut whole = Profile::default();
        pieces.iter().for_each(|(samples, decimals)| whole.append(profile_of(samples, *decimals)));
        prop_assert_eq!(&breakdown.stacks.tree, &whole.named_tree(&Naming::default()).tree);

        let most_decimals = pieces.iter().map(|(_, decimals)| *decimals).max().unwrap();
        let mut by_group = BTreeMap::<u8, Vec<(&[u32], u64)>>::new();
        for (samples, decimals) in &pieces {
            for (group, stack, weight) in samples {
                by_group.entry(*group).or_default().push((stack, weight * 10u64.pow((most_decimals - decimals).into())));
            }
        }
        let weights = |holds: &dyn Fn(&[u32]) -> bool| {
            let sum = |samples: &Vec<(&[u32], u64)>| samples.iter().filter(|(stack, _)| holds(stack)).map(|(_, weight)| weight).sum::<u64>();
            Vec::from_iter(by_group.values().map(sum))
        };
        prop_assert_eq!(Vec::from_iter(breakdown.groups.iter().map(|group| group.weight)), weights(&|_| true));
        let sites = Vec::from_iter(breakdown.stacks.names.iter().map(|name| u32::from(name.text[0] - b'a')));
        let (cells, large) = (breakdown.cells(&[0], 0.0), breakdown.cells(&[0], 0.7));
        let stays = |stack: &[u32]| !stack.contains(&sites[0]);
        prop_assert_eq!(&cells.weights, &weights(&stays));
        for (name, site) in sites.iter().enumerate() {
            let marks = Vec::from_iter(sites.iter().map(|other| other == site));
            prop_assert_eq!(breakdown.weights_under(&marks), weights(&|stack| stack.contains(site)));
            let of = |weight_of: fn(&Cell) -> u64| Vec::from_iter(cells.weights_of(name, weight_of).into_iter().map(|weight| weight as u64));
            let totals = weights(&|stack| stays(stack) && stack.contains(site));
            prop_assert_eq!(&of(|cell| cell.total), &totals);
            prop_assert_eq!(of(|cell| cell.own), weights(&|stack| stays(stack) && stack.last() == Some(site)));
            let is_large = totals.iter().zip(&cells.weights).any(|(&total, &all)| total as f64 >= 0.7 * all.max(1) as f64);
            prop_assert_eq!(!large.by_function[name].is_empty(), is_large);
        }
    }
}
