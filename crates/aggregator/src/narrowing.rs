//! The part of a profile that is selected in its timeline. Unlike a selection's tree, it still has lines and addresses.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_model::{Counts, Location, Text, Timeline};
use stackmill_sys::threads;

use crate::named_trie::NamedTrie;
use crate::profile::Profile;
use crate::timeline::samples_of;
use crate::tracks::value_of;
use crate::trie::Trie;

impl Profile {
    /// The stacks that hold `function`, with their counts within `times` on the flagged `tracks` of the profile's
    /// `timeline`.
    pub fn narrowed(
        &self,
        function: &[u8],
        timeline: &Timeline,
        times: Option<&Range<u64>>,
        tracks: &[bool],
    ) -> Self {
        let text_of = |&name: &u32| timeline.stacks.names[name as usize].text.clone();
        let mut threads_by_values = HashMap::<Vec<Text>, HashSet<u32>>::default();
        for (track, _) in timeline.tracks.iter().zip(tracks).filter(|(_, is_flagged)| **is_flagged) {
            let values = track.values.iter().map(text_of).collect();
            threads_by_values.entry(values).or_default().insert(track.thread);
        }
        let narrow = |part: &Arc<NamedTrie>| {
            let has_function =
                |location: &Arc<Location>| location.frames.iter().any(|frame| *frame.function == *function);
            let is_wanted_site = Vec::from_iter(part.locations.iter().map(has_function));
            let mut samples = Vec::from_iter(samples_of(&part.trie, &timeline.threads));
            samples.sort_unstable_by_key(|timed| timed.node);
            let mut trie = Trie::with_decimals(part.trie.decimals);
            for (root, root_node) in &part.trie.roots {
                let values = timeline.label_keys.iter().map(|key| value_of(&root.labels, key));
                let Some(wanted_threads) = threads_by_values.get(&Vec::from_iter(values)) else { continue };
                part.trie.for_each_stack(*root_node, |sites, _, node| {
                    if !sites.iter().any(|site| is_wanted_site[site.0 as usize]) {
                        return;
                    }
                    let mut counts = Counts::default();
                    let later = &samples[samples.partition_point(|timed| timed.node < node)..];
                    for timed in later.iter().take_while(|timed| timed.node == node) {
                        if wanted_threads.contains(&timed.thread) {
                            counts += timed.clipped(times);
                        }
                    }
                    if !counts.is_empty() {
                        let root = trie.root(root.clone());
                        trie.enqueue(root, 0, sites, counts, part.trie.decimals);
                    }
                });
            }
            NamedTrie::new(trie.freeze(), part.locations.clone())
        };
        Self::new(
            self.header.clone(),
            threads::map(self.jobs, self.parts.iter().collect(), narrow),
            self.jobs,
        )
    }
}
