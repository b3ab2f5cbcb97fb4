//! Finds the one shaping option that would help most to read a profile.

use stackmill_aggregator::functions;
use stackmill_model::{Diagnostic, FrameName, Origin, Share, StackTree, Suggestion, WalkStep};

use crate::config::Config;

/// An option is suggested for at least one part in this many of the weight.
const PARTS: u64 = 3;
/// A stack is deeply recursive with this many frames whose function it has already.
const MANY_REPEATS: usize = 20;
/// Only a guess is needed here. `--hide-std` itself goes by source paths, which a plain report does not read.
const STANDARD_PREFIXES: [&str; 6] = ["std::", "__gnu_cxx::", "core::", "alloc::", "runtime.", "java."];

pub(super) fn for_stacks(stacks: &StackTree, config: &Config) -> Option<Diagnostic> {
    let totals = functions(stacks);
    let own_weight = |counts: &dyn Fn(&FrameName) -> bool| {
        stacks
            .names
            .iter()
            .zip(&totals)
            .filter(|(name, _)| counts(name))
            .map(|(_, totals)| totals.own.weight)
            .sum()
    };
    let is_unnamed = |name: &FrameName| {
        name.is_unnamed
            && name.origin == Some(Origin::User)
            && name.module.as_ref().is_some_and(|own| own.build_id.is_some())
    };
    let is_standard =
        |name: &FrameName| STANDARD_PREFIXES.iter().any(|prefix| name.text.starts_with(prefix.as_bytes()));
    let (shape, whole) = (&config.shape, stacks.tree.total());
    let candidates = [
        (Suggestion::SplitUnnamed, config.names.split_unnamed || config.names.addrs, own_weight(&is_unnamed)),
        (Suggestion::HideStd, shape.hide_std, own_weight(&is_standard)),
        (Suggestion::CollapseCycles, shape.collapse_cycles, recursive_weight(stacks)),
    ];
    let (option, _, part) =
        candidates.into_iter().find(|&(_, is_set, part)| !is_set && part > whole / PARTS)?;
    (!shape.modules).then_some(Diagnostic::Suggestion { option, stacks: Share { part, whole } })
}

fn recursive_weight(stacks: &StackTree) -> u64 {
    let (mut open, mut repeats, mut weight) = (vec![0u32; stacks.names.len()], 0, 0);
    for step in stacks.tree.walk() {
        match step {
            WalkStep::Enter(node) => {
                let node = &stacks.tree.nodes[node];
                repeats += usize::from(open[node.key_id as usize] > 0);
                open[node.key_id as usize] += 1;
                weight += if repeats >= MANY_REPEATS { node.own.weight } else { 0 };
            }
            WalkStep::Leave(node) => {
                let name = stacks.tree.nodes[node].key_id as usize;
                open[name] -= 1;
                repeats -= usize::from(open[name] > 0);
            }
        }
    }
    weight
}
