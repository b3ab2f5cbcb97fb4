//! From an aggregate to its timeline.

use std::collections::BTreeMap;

use foldhash::HashMap;
use stackmill_model::{
    FrameName, Location, SourceInfo, StackTree, TIMELESS, Text, Thread, TimedSample, Timeline,
};

use crate::aggregate::{Aggregate, Part};
use crate::log::{coarsen, key_of, span_of};
use crate::naming::Naming;

impl Aggregate {
    /// Stacks that were counted without a log have no time and no thread.
    pub fn timeline(&self, naming: &Naming) -> Timeline {
        let mut places = Vec::from_iter(self.parts.iter().map(|part| vec![0; part.trie.nodes.len()]));
        let (sources, names) = self.named_sources(naming, |name| (name.text.clone(), name.origin.is_some()));
        let tree = sources.merge_placing(|part, raw, node| places[part as usize][raw as usize] = node);

        let logs = || {
            self.parts
                .iter()
                .zip(&places)
                .filter_map(|(part, places)| Some((part.trie.log.as_ref()?, places)))
        };
        let mut last_names = BTreeMap::new();
        for (thread, since) in logs().flat_map(|(log, _)| &log.threads) {
            let latest = last_names.entry(key_of(thread)).or_insert((*since, thread));
            *latest = (*since, thread).max(*latest);
        }
        let keys = Vec::from_iter(last_names.keys());
        let mut moments = Vec::with_capacity(logs().map(|(log, _)| log.moments.len()).sum());
        for (log, places) in logs() {
            let numbers = Vec::from_iter(
                log.threads
                    .iter()
                    .map(|(thread, _)| keys.partition_point(|&key| *key < key_of(thread)) as u32),
            );
            moments.extend(log.moments.iter().map(|moment| TimedSample {
                node: places[moment.node as usize],
                thread: numbers[moment.thread as usize],
                ..*moment
            }));
        }
        let mut threads = Vec::from_iter(last_names.values().map(|(_, thread)| Thread::clone(thread)));
        if threads.is_empty() {
            threads.push(Thread::default());
            moments.extend((0..).zip(&tree.nodes).filter(|(_, found)| !found.own.is_empty()).map(
                |(node, found)| {
                    let samples = found.own.samples.try_into().unwrap_or(u32::MAX);
                    TimedSample {
                        node,
                        thread: 0,
                        time: TIMELESS,
                        weight: found.own.weight,
                        samples,
                        is_interval: false,
                    }
                },
            ));
        }
        let grain = logs().map(|(log, _)| log.grain).max().unwrap_or(1);
        coarsen(&mut moments, grain);
        let source_info = self.source_info(&names, naming);
        Timeline {
            span: span_of(&moments),
            stacks: StackTree { tree, names, value_type: self.value_type.clone() },
            source_info,
            moments,
            threads,
            grain,
        }
    }

    fn source_info(&self, names: &[FrameName], naming: &Naming) -> Vec<SourceInfo> {
        let mut hits = HashMap::<*const Location, (&Location, u64)>::default();
        for Part { trie, locations } in &self.parts {
            for (site, location) in locations.iter().enumerate() {
                let (_, count) = hits.entry(&raw const **location).or_insert((location, 0));
                *count = count.saturating_add(trie.hits.get(site).copied().flatten().unwrap_or(0));
            }
        }
        let mut places = HashMap::<(Text, SourceInfo), u64>::default();
        for (location, count) in hits.into_values() {
            for frame in &location.frames {
                let module = location.module.as_ref().map(|module| module.path.clone());
                let place = SourceInfo {
                    function: frame.function.clone(),
                    module,
                    file: frame.file.clone(),
                    line: frame.line,
                };
                let sum = places.entry((naming.name_of(location, frame).text, place)).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        let mut best = HashMap::<Text, (u64, SourceInfo)>::default();
        for ((name, place), count) in places {
            let known = best.entry(name).or_default();
            *known = (count, place).max(std::mem::take(known));
        }
        let of_name = |name: &FrameName| match best.get(&name.text).filter(|_| name.origin.is_some()) {
            Some((_, place)) => place.clone(),
            None => SourceInfo { function: name.text.clone(), ..SourceInfo::default() },
        };
        names.iter().map(of_name).collect()
    }
}
