//! From a profile to its timeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::names::is_standard;
use stackmill_model::text::UNKNOWN;
use stackmill_model::{
    Comparison, Counts, Frame, FrameName, Location, NO_TIME, SourceInfo, StackTree, Text, Thread,
    TimedSample, Timeline, Track,
};

use crate::frozen_trie::FrozenTrie;
use crate::naming::Naming;
use crate::profile::Profile;
use crate::sample_log::{SampleLog, coarsen, key_of, span_of};
use crate::tracks::Tracks;

fn log_of(trie: &FrozenTrie) -> Option<&SampleLog> {
    trie.log.as_ref().filter(|log| !log.threads.is_empty())
}

fn sum_at(node: u32, time: u64, own: Counts) -> TimedSample {
    let samples = own.samples.try_into().unwrap_or(u32::MAX);
    TimedSample { node, thread: 0, time, weight: own.weight, samples, is_interval: false }
}

/// The index of `[unknown]`, which is added if need be.
fn unknown_among(names: &mut Vec<FrameName>) -> u32 {
    let known = names.iter().position(|name| name.origin.is_some() && *name.text == *UNKNOWN);
    known.unwrap_or_else(|| {
        names.push(FrameName::of(&Location::unknown(), &Frame::named(UNKNOWN)));
        names.len() - 1
    }) as u32
}

impl Profile {
    /// Stacks that were counted without a log have no time and no thread.
    pub fn timeline(&self, naming: &Naming) -> Timeline {
        let mut new_nodes = Vec::from_iter(self.parts.iter().map(|part| vec![0; part.trie.nodes.len()]));
        let (inputs, mut names) =
            self.named_inputs(naming, |name| (name.text.clone(), name.origin.is_some()));
        let tree = inputs.merge_with(|part, old, new| new_nodes[part as usize][old as usize] = new);
        let tries = || self.parts.iter().map(|part| &part.trie);
        let mut tracks = Tracks::new(tries(), &mut names);
        let unknown = unknown_among(&mut names);

        let threads = self.threads();
        let keys = Vec::from_iter(threads.iter().map(key_of));
        let mut timed_samples =
            Vec::with_capacity(tries().filter_map(log_of).map(|log| log.timed_samples.len()).sum());
        for (trie, nodes) in tries().zip(&new_nodes) {
            let value_sets = tracks.value_sets_of(trie);
            let mut add = |timed: TimedSample, thread: u32| {
                let node = timed.node as usize;
                timed_samples.push(TimedSample {
                    node: nodes[node],
                    thread: tracks.number(thread, value_sets[node]),
                    ..timed
                });
            };
            if let Some(log) = log_of(trie) {
                let number =
                    |(thread, _): &(Thread, u64)| keys.partition_point(|key| *key < key_of(thread)) as u32;
                let numbers = Vec::from_iter(log.threads.iter().map(number));
                log.timed_samples.iter().for_each(|&timed| add(timed, numbers[timed.thread as usize]));
            } else {
                let counted = (0..nodes.len() as u32).filter(|&node| !trie.nodes.own(node).is_empty());
                counted.for_each(|node| add(sum_at(node, NO_TIME, trie.nodes.own(node)), 0));
            }
        }
        let label_keys = tracks.keys.clone();
        let tracks = tracks.finish(&mut timed_samples);
        let resolution = tries().filter_map(log_of).map(|log| log.resolution).max().unwrap_or(1);
        coarsen(&mut timed_samples, resolution);
        Timeline {
            span: span_of(&timed_samples).filter(|span| span.end - span.start > 1),
            source_info: self.source_info(&names, naming),
            stacks: StackTree { tree, names, value_type: self.value_type() },
            timed_samples,
            threads,
            tracks,
            label_keys,
            unknown,
            resolution,
        }
    }

    /// Sorted by their keys. The first is one without ids, if there are stacks that have no thread.
    fn threads(&self) -> Vec<Thread> {
        let mut last_names = BTreeMap::new();
        for (thread, since) in
            self.parts.iter().filter_map(|part| log_of(&part.trie)).flat_map(|log| &log.threads)
        {
            let latest = last_names.entry(key_of(thread)).or_insert((*since, thread));
            *latest = (*since, thread).max(*latest);
        }
        let nameless = Thread::default();
        if last_names.is_empty()
            || self.parts.iter().any(|part| log_of(&part.trie).is_none() && part.trie.total_weight > 0)
        {
            last_names.insert(Thread::default(), (0, &nameless));
        }
        last_names.into_values().map(|(_, thread)| thread.clone()).collect()
    }

    fn source_info(&self, names: &[FrameName], naming: &Naming) -> Vec<SourceInfo> {
        let mut hits = HashMap::<*const Location, (&Location, u64)>::default();
        for part in &self.parts {
            for &(site, frames) in part.trie.hits() {
                let location = &part.locations[site.0 as usize];
                let (_, count) = hits.entry(Arc::as_ptr(location)).or_insert((location, 0));
                *count = count.saturating_add(frames);
            }
        }
        // Each source comes with one of its frames.
        let mut source_hits = HashMap::<(Text, SourceInfo), (u64, &Location, &Frame)>::default();
        for (location, count) in hits.into_values() {
            for frame in &location.frames {
                let source = SourceInfo {
                    function: frame.function.clone(),
                    module: location.module.as_ref().map(|module| module.path.clone()),
                    file: frame.file.clone(),
                    line: frame.line,
                    is_standard: false,
                };
                let key = (naming.name_of(location, frame).text, source);
                let (sum, ..) = source_hits.entry(key).or_insert((0, location, frame));
                *sum = sum.saturating_add(count);
            }
        }
        let mut best = HashMap::<Text, ((u64, SourceInfo), &Location, &Frame)>::default();
        for ((name, source), (count, location, frame)) in source_hits {
            let candidate = (count, source);
            if best.get(&name).is_none_or(|(known, ..)| candidate > *known) {
                best.insert(name, (candidate, location, frame));
            }
        }
        let of_name = |name: &FrameName| match best.get(&name.text).filter(|_| name.origin.is_some()) {
            Some(((_, source), location, frame)) => {
                SourceInfo { is_standard: is_standard(location, frame), ..source.clone() }
            }
            None => SourceInfo { function: name.text.clone(), ..SourceInfo::default() },
        };
        names.iter().map(of_name).collect()
    }
}

/// Two profiles as one timeline without a span, in which the first lies at time 0 and the second at time 1.
pub fn timeline_of_sides(comparison: &Comparison) -> Timeline {
    let mut stacks = comparison.union.clone();
    let decimals = comparison.value_types.each_ref().map(|value_type| value_type.decimals);
    stacks.value_type = comparison.value_types[1].clone();
    stacks.value_type.decimals = decimals[0].max(decimals[1]);
    let factors = decimals.map(|own| 10u64.pow((stacks.value_type.decimals - own).into()));
    let mut timed_samples = Vec::new();
    for (node, sides) in (0..).zip(&comparison.sides) {
        for side in [0, 1].into_iter().filter(|&side| sides[side].own > 0) {
            let weight = sides[side].own.saturating_mul(factors[side]);
            timed_samples.push(sum_at(node, side as u64, Counts { weight, samples: 0 }));
        }
    }
    let unknown = unknown_among(&mut stacks.names);
    let source_of = |name: &FrameName| SourceInfo {
        function: name.function.clone(),
        module: name.module.as_ref().map(|module| module.path.clone()),
        ..SourceInfo::default()
    };
    Timeline {
        source_info: stacks.names.iter().map(source_of).collect(),
        stacks,
        timed_samples,
        threads: vec![Thread::default()],
        tracks: vec![Track::default()],
        label_keys: Vec::new(),
        unknown,
        span: None,
        resolution: 1,
    }
}
