//! From a profile to its timeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::text::UNKNOWN;
use stackmill_model::{
    Frame, FrameName, Location, NO_TIME, SourceInfo, StackTree, Text, Thread, TimedSample, Timeline, Tree,
    ValueType,
};
use stackmill_sys::threads;

use crate::frozen_trie::FrozenTrie;
use crate::naming::Naming;
use crate::profile::{Profile, WeightOverflow};
use crate::sample_log::{SampleLog, coarsen, key_of, span_of};
use crate::tracks::Tracks;

fn log_of(trie: &FrozenTrie) -> Option<&SampleLog> {
    trie.log.as_ref().filter(|log| !log.threads.is_empty())
}

/// A trie's samples, each with the index of its thread among `threads`. Without a log, each stack is one sample.
pub(crate) fn samples_of<'a>(
    trie: &'a FrozenTrie,
    threads: &[Thread],
) -> impl Iterator<Item = TimedSample> + use<'a> {
    let log = log_of(trie);
    let number = |(thread, _): &(Thread, u64)| {
        let key = key_of(thread);
        threads.partition_point(|other| key_of(other) < key) as u32
    };
    let numbers = Vec::from_iter(log.iter().flat_map(|log| &log.threads).map(number));
    let logged = log.map_or(&[][..], |log| &log.timed_samples).iter();
    let sum_at = |node: u32| {
        let own = Some(trie.nodes.own(node)).filter(|own| !own.is_empty())?;
        let samples = own.samples.try_into().unwrap_or(u32::MAX);
        Some(TimedSample { node, thread: 0, time: NO_TIME, weight: own.weight, samples, is_interval: false })
    };
    let unlogged_nodes = if log.is_some() { 0 } else { trie.nodes.len() as u32 };
    logged
        .map(move |&timed| TimedSample { thread: numbers[timed.thread as usize], ..timed })
        .chain((0..unlogged_nodes).filter_map(sum_at))
}

/// Makes one name of two neighbours that differ only in being standard. Returns for each node whether it is.
fn join_namesakes(tree: &mut Tree, names: &mut Vec<FrameName>) -> Vec<bool> {
    let mut joined = Vec::<FrameName>::new();
    let mut renumbered = Vec::new();
    for name in names.drain(..) {
        let is_standard = name.is_standard;
        match joined.last_mut().filter(|last| is_standard && last.origin.is_some() && last.text == name.text)
        {
            Some(own) => own.is_always_inlined &= name.is_always_inlined,
            None => joined.push(name),
        }
        renumbered.push((joined.len() as u32 - 1, is_standard));
    }
    *names = joined;
    let mut standard_nodes = vec![false; tree.nodes.len()];
    for (node, is_standard_node) in tree.nodes.iter_mut().zip(&mut standard_nodes).skip(1) {
        let (key_id, is_standard) = renumbered[node.key_id as usize];
        node.key_id = key_id;
        *is_standard_node = is_standard;
    }
    standard_nodes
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
        self.timeline_with(naming, |_, time| time)
    }

    /// `time_of` gets the index of a sample's part and its time, and gives the time that it is to have.
    fn timeline_with(&self, naming: &Naming, time_of: impl Fn(usize, u64) -> u64) -> Timeline {
        let (sources, mut timeline) =
            threads::both(|| self.sources(naming), || self.samples(naming, time_of));
        let of_name = |name: &FrameName| {
            let known = sources.get(&name.text).filter(|_| name.origin.is_some()).cloned();
            known.unwrap_or_else(|| SourceInfo { function: name.text.clone(), ..SourceInfo::default() })
        };
        timeline.source_info = timeline.stacks.names.iter().map(of_name).collect();
        timeline
    }

    /// All of a timeline but its sources.
    fn samples(&self, naming: &Naming, time_of: impl Fn(usize, u64) -> u64) -> Timeline {
        let mut new_nodes = Vec::from_iter(self.parts.iter().map(|part| vec![0; part.trie.nodes.len()]));
        let naming = Naming { tells_standard: true, ..naming.clone() };
        let (inputs, mut names) =
            self.named_inputs(&naming, |name| (name.text.clone(), name.origin.is_some(), name.is_standard));
        let mut tree = inputs.merge_with(|part, old, new| new_nodes[part as usize][old as usize] = new);
        let standard_nodes = join_namesakes(&mut tree, &mut names);
        let tries = || self.parts.iter().map(|part| &part.trie);
        let mut tracks = Tracks::new(tries(), &mut names);
        let unknown = unknown_among(&mut names);

        let threads = self.threads();
        let mut timed_samples =
            Vec::with_capacity(tries().filter_map(log_of).map(|log| log.timed_samples.len()).sum());
        for (part, (trie, nodes)) in tries().zip(&new_nodes).enumerate() {
            let value_sets = tracks.value_sets_of(trie);
            timed_samples.extend(samples_of(trie, &threads).map(|timed| TimedSample {
                node: nodes[timed.node as usize],
                thread: tracks.number(timed.thread, value_sets[timed.node as usize]),
                time: time_of(part, timed.time),
                ..timed
            }));
        }
        let label_keys = tracks.keys.clone();
        let tracks = tracks.finish(&mut timed_samples);
        let resolution = tries().filter_map(log_of).map(|log| log.resolution).max().unwrap_or(1);
        coarsen(&mut timed_samples, resolution);
        Timeline {
            span: span_of(&timed_samples).filter(|span| span.end - span.start > 1),
            source_info: Vec::new(),
            standard_nodes,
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

    /// By name, the place at which it was seen most often.
    fn sources(&self, naming: &Naming) -> HashMap<Text, SourceInfo> {
        let mut hits = HashMap::<*const Location, (&Location, u64)>::default();
        for part in &self.parts {
            for &(site, frames) in part.trie.hits() {
                let location = &part.locations[site.0 as usize];
                let (_, count) = hits.entry(Arc::as_ptr(location)).or_insert((location, 0));
                *count = count.saturating_add(frames);
            }
        }
        let mut source_hits = HashMap::<(Text, SourceInfo), u64>::default();
        for (location, count) in hits.into_values() {
            for frame in &location.frames {
                let name = naming.name_of(location, frame);
                let source = SourceInfo {
                    function: name.function,
                    module: location.module.as_ref().map(|module| module.path.clone()),
                    file: frame.file.clone(),
                    line: frame.line,
                };
                let sum = source_hits.entry((name.text, source)).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        let mut best = HashMap::<Text, (u64, SourceInfo)>::default();
        for ((name, source), count) in source_hits {
            let candidate = (count, source);
            if best.get(&name).is_none_or(|known| candidate > *known) {
                best.insert(name, candidate);
            }
        }
        best.into_iter().map(|(name, (_, source))| (name, source)).collect()
    }
}

/// Two profiles without times as one timeline without a span, in which the first lies at time 0 and the second at
/// time 1.
pub fn timeline_of_sides(
    [before, after]: [&Profile; 2],
    naming: &Naming,
) -> Result<Timeline, WeightOverflow> {
    let mut both = before.clone();
    both.append(after.clone());
    both.total_weight()?;
    let mut timeline = both.timeline_with(naming, |part, _| u64::from(part >= before.part_count()));
    let ValueType { event, unit, .. } = after.value_type();
    timeline.stacks.value_type = ValueType { event, unit, ..both.value_type() };
    Ok(Timeline { span: None, ..timeline })
}
