//! Named tries, and the trees that are made of them.

use std::borrow::Cow;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::text::foldable;
use stackmill_model::{Context, FrameName, Label, Location, Measure, Profile, StackTree, Text, Tree};

use crate::merge::{Source, merge};
use crate::naming::Naming;
use crate::transform::Transforms;
use crate::trie::Trie;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the weights add up to more than 2^64 (counted in their smallest decimal place), which is the limit")]
pub struct WeightOverflow;

/// A closed trie, and the location of each of its sites. Every location has a frame.
#[derive(Debug)]
pub struct Part {
    pub trie: Trie,
    pub locations: Vec<Arc<Location>>,
}

#[derive(Debug)]
pub struct Aggregate {
    pub(crate) parts: Vec<Part>,
    pub measure: Measure,
}

/// Gives labels numbers in the order in which they come, to be ranked afterwards.
pub(crate) struct Labels<K, V> {
    numbers: HashMap<K, u32>,
    values: Vec<V>,
    /// The runs of all roots and sites, end to end.
    list: Vec<u32>,
}

impl<K: Hash + Eq, V> Labels<K, V> {
    /// Returns the label's earlier value, if it had one, together with the new.
    fn push(&mut self, key: K, value: V) -> Option<(&mut V, V)> {
        let number = *self.numbers.entry(key).or_insert(self.values.len() as u32);
        self.list.push(number);
        if number as usize == self.values.len() {
            self.values.push(value);
            return None;
        }
        Some((&mut self.values[number as usize], value))
    }

    fn run(&mut self, fill: impl FnOnce(&mut Self)) -> Range<u32> {
        let start = self.list.len() as u32;
        fill(self);
        start..self.list.len() as u32
    }
}

impl<K: Hash + Eq> Labels<K, FrameName> {
    pub fn push_name(&mut self, key: K, name: FrameName) {
        if let Some((known, name)) = self.push(key, name) {
            known.origin = known.origin.max(name.origin);
            known.is_always_inlined &= name.is_always_inlined;
            known.is_unnamed &= name.is_unnamed;
        }
    }
}

impl Aggregate {
    pub fn new(mut parts: Vec<Part>, mut measure: Measure) -> Result<Self, WeightOverflow> {
        measure.decimals = parts.iter().map(|part| part.trie.decimals).max().unwrap_or(0);
        parts.iter_mut().for_each(|part| part.trie.refine(measure.decimals));
        let total = parts.iter().fold(0u128, |total, part| total.saturating_add(part.trie.total_weight));
        u64::try_from(total).map(|_| Self { parts, measure }).map_err(|_| WeightOverflow)
    }

    pub fn into_parts(self) -> Vec<Part> {
        self.parts
    }

    /// Applies transforms. Also returns the number of samples that they dropped.
    pub fn reshape(self, transforms: &Transforms) -> (Self, u64) {
        let reshape = |Part { trie, locations }| Part::new(trie, locations, transforms);
        let (parts, dropped): (_, Vec<_>) = self.parts.into_iter().map(reshape).unzip();
        (Self { parts, ..self }, dropped.into_iter().fold(0, u64::saturating_add))
    }

    /// Whether [`Naming::foldable`] could change anything.
    pub fn has_unfoldable_names(&self) -> bool {
        let frames = self.parts.iter().flat_map(|part| &part.locations).flat_map(|location| &location.frames);
        let contexts = self.parts.iter().flat_map(|part| &part.trie.roots).map(|(context, _)| context);
        let in_frames = frames.flat_map(|frame| [Some(&frame.function), frame.file.as_ref()]);
        let in_roots =
            contexts.flat_map(|context| [&context.comm, &context.event, &context.file].map(Option::as_ref));
        in_frames.chain(in_roots).flatten().any(|text| matches!(foldable(text), Cow::Owned(_)))
    }

    pub fn named_tree(&self, naming: &Naming) -> StackTree {
        self.named_outline(naming, None)
    }

    /// With `finest`, nodes that have less than one part in that many are left without their callees.
    pub fn named_outline(&self, naming: &Naming, finest: Option<u64>) -> StackTree {
        let total = self.parts.iter().map(|part| part.trie.total_weight as u64).sum::<u64>();
        let add =
            |labels: &mut Labels<Text, FrameName>, name: FrameName| labels.push_name(name.text.clone(), name);
        let (tree, names) = self.tree(
            |labels, context| naming.roots_of(context).into_iter().for_each(|name| add(labels, name)),
            |labels, location| {
                location.frames.iter().rev().for_each(|frame| add(labels, naming.name_of(location, frame)))
            },
            |a, b| a.text.cmp(&b.text),
            finest.map_or(0, |parts| total / parts),
            |_, _, _| {},
        );
        StackTree { tree, names, measure: self.measure.clone() }
    }

    pub fn profile(&self) -> Profile {
        let add = |labels: &mut Labels<Label, Label>, label: Label| _ = labels.push(label.clone(), label);
        let (tree, labels) = self.tree(
            |labels, context| add(labels, Label::Context(context.clone())),
            |labels, location| add(labels, Label::Location(location.clone())),
            Label::cmp,
            0,
            |_, _, _| {},
        );
        Profile { tree, labels, measure: self.measure.clone() }
    }

    pub(crate) fn tree<K: Hash + Eq, V>(
        &self,
        add_root: impl Fn(&mut Labels<K, V>, &Context),
        add_location: impl Fn(&mut Labels<K, V>, &Arc<Location>),
        compare: impl Fn(&V, &V) -> std::cmp::Ordering,
        least: u64,
        place: impl FnMut(u32, u32, u32),
    ) -> (Tree, Vec<V>) {
        let mut labels = Labels { numbers: HashMap::default(), values: Vec::new(), list: Vec::new() };
        // Workers share most locations, so each is spelled out once.
        let mut runs: HashMap<*const Location, Range<u32>> = HashMap::default();
        let mut sources = Vec::new();
        for Part { trie, locations } in &self.parts {
            let roots = trie
                .roots
                .iter()
                .map(|(context, _)| labels.run(|labels| add_root(labels, context)))
                .collect();
            let sites = locations.iter().map(|location| {
                runs.entry(Arc::as_ptr(location))
                    .or_insert_with(|| labels.run(|labels| add_location(labels, location)))
                    .clone()
            });
            let totals = if least > 0 { trie.nodes.totals() } else { Vec::new() };
            sources.push(Source { trie, roots, sites: sites.collect(), totals });
        }
        let mut sorted: Vec<(usize, V)> = labels.values.into_iter().enumerate().collect();
        sorted.sort_unstable_by(|a, b| compare(&a.1, &b.1));
        let mut ranks = vec![0; sorted.len()];
        (0..).zip(&sorted).for_each(|(rank, &(number, _))| ranks[number] = rank);
        labels.list.iter_mut().for_each(|number| *number = ranks[*number as usize]);
        (merge(&sources, &labels.list, least, place), sorted.into_iter().map(|(_, value)| value).collect())
    }
}
