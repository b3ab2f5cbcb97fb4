//! From a profile to its timeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    FrameName, Location, NO_TIME, SourceInfo, StackTree, Text, Thread, TimedSample, Timeline,
};

use crate::naming::Naming;
use crate::profile::Profile;
use crate::sample_log::{coarsen, key_of, span_of};

impl Profile {
    /// Stacks that were counted without a log have no time and no thread.
    pub fn timeline(&self, naming: &Naming) -> Timeline {
        let mut new_nodes = Vec::from_iter(self.parts.iter().map(|part| vec![0; part.trie.nodes.len()]));
        let (inputs, names) = self.named_inputs(naming, |name| (name.text.clone(), name.origin.is_some()));
        let tree = inputs.merge_with(|part, old, new| new_nodes[part as usize][old as usize] = new);
        let logs = self
            .parts
            .iter()
            .zip(&new_nodes)
            .filter_map(|(part, nodes)| Some((part.trie.log.as_ref()?, nodes)));
        let logs = Vec::from_iter(logs);

        let mut last_names = BTreeMap::new();
        for (thread, since) in logs.iter().flat_map(|(log, _)| &log.threads) {
            let latest = last_names.entry(key_of(thread)).or_insert((*since, thread));
            *latest = (*since, thread).max(*latest);
        }
        let keys = Vec::from_iter(last_names.keys());
        let mut timed_samples = Vec::with_capacity(logs.iter().map(|(log, _)| log.timed_samples.len()).sum());
        for (log, nodes) in &logs {
            let number =
                |(thread, _): &(Thread, u64)| keys.partition_point(|&key| *key < key_of(thread)) as u32;
            let numbers = Vec::from_iter(log.threads.iter().map(number));
            timed_samples.extend(log.timed_samples.iter().map(|timed| TimedSample {
                node: nodes[timed.node as usize],
                thread: numbers[timed.thread as usize],
                ..*timed
            }));
        }
        let mut threads = Vec::from_iter(last_names.values().map(|(_, thread)| Thread::clone(thread)));
        if threads.is_empty() {
            threads.push(Thread::default());
            for (node, found) in (0..).zip(&tree.nodes).filter(|(_, found)| !found.own.is_empty()) {
                let samples = found.own.samples.try_into().unwrap_or(u32::MAX);
                let weight = found.own.weight;
                timed_samples.push(TimedSample {
                    node,
                    thread: 0,
                    time: NO_TIME,
                    weight,
                    samples,
                    is_interval: false,
                });
            }
        }
        let resolution = logs.iter().map(|(log, _)| log.resolution).max().unwrap_or(1);
        coarsen(&mut timed_samples, resolution);
        Timeline {
            span: span_of(&timed_samples),
            source_info: self.source_info(&names, naming),
            stacks: StackTree { tree, names, value_type: self.value_type() },
            timed_samples,
            threads,
            resolution,
        }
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
        let mut source_hits = HashMap::<(Text, SourceInfo), u64>::default();
        for (location, count) in hits.into_values() {
            for frame in &location.frames {
                let module = location.module.as_ref().map(|module| module.path.clone());
                let source = SourceInfo {
                    function: frame.function.clone(),
                    module,
                    file: frame.file.clone(),
                    line: frame.line,
                };
                let sum = source_hits.entry((naming.name_of(location, frame).text, source)).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        let mut best = HashMap::<Text, (u64, SourceInfo)>::default();
        for ((name, source), count) in source_hits {
            let known = best.entry(name).or_default();
            let candidate = (count, source);
            if candidate > *known {
                *known = candidate;
            }
        }
        let of_name = |name: &FrameName| match best.get(&name.text).filter(|_| name.origin.is_some()) {
            Some((_, source)) => source.clone(),
            None => SourceInfo { function: name.text.clone(), ..SourceInfo::default() },
        };
        names.iter().map(of_name).collect()
    }
}
