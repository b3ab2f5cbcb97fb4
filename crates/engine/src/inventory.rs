//! Counts the threads, modules and label values of a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use foldhash::HashMap;
use stackmill_model::{LabelKey, LabelSelection, ModuleName, SampleLabels, Site, SiteId, SiteTable, Text};

use crate::tally::{MAX_LABEL_KEYS, SamplePosition, Span};

#[derive(Clone, Debug, Default)]
pub struct ThreadCount {
    /// The thread's name at its last sample.
    pub comm: Option<Text>,
    pub samples: u64,
    last_seen: SamplePosition,
}

/// The values of one label.
#[derive(Clone, Debug, Default)]
pub struct LabelValues {
    /// The first in sorted order, so that they do not depend on which worker saw what.
    pub values: BTreeSet<Text>,
    pub has_more: bool,
    /// The samples that bear the label.
    pub samples: u64,
}

impl LabelValues {
    pub const MAX_LISTED: usize = 1000;

    fn insert(&mut self, value: &[u8]) {
        if self.values.len() == Self::MAX_LISTED && self.values.last().is_some_and(|last| **last < *value) {
            self.has_more = true;
        } else if !self.values.contains(value) {
            self.values.insert(value.into());
        }
        if self.values.len() > Self::MAX_LISTED {
            self.values.pop_last();
            self.has_more = true;
        }
    }
}

/// A pid and a tid, or where the trace has no tid, a pid and a name.
type ThreadKey = (Option<i64>, Option<i64>, Option<Text>);

#[derive(Debug, Default)]
pub struct Inventory {
    pub threads: HashMap<ThreadKey, ThreadCount>,
    /// All but the standard labels.
    pub labels: BTreeMap<LabelKey, LabelValues>,
    times: Span<u64>,
    /// The samples that have a frame in each module.
    modules: BTreeMap<ModuleName, u64>,
}

impl Inventory {
    pub fn times(&self) -> Option<RangeInclusive<u64>> {
        self.times.range()
    }

    /// The number of samples that have a frame in a module.
    pub fn samples_in(&self, module: &ModuleName) -> u64 {
        self.modules.get(module).copied().unwrap_or(0)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (key, thread) in other.threads {
            let known = self.threads.entry(key).or_default();
            known.samples = known.samples.saturating_add(thread.samples);
            if thread.last_seen > known.last_seen {
                (known.last_seen, known.comm) = (thread.last_seen, thread.comm);
            }
        }
        for (key, label) in other.labels {
            let known = self.labels.entry(key).or_default();
            known.samples = known.samples.saturating_add(label.samples);
            known.has_more |= label.has_more;
            for value in label.values {
                known.insert(&value);
            }
        }
        self.times.merge(other.times);
        for (module, samples) in other.modules {
            let known = self.modules.entry(module).or_default();
            *known = known.saturating_add(samples);
        }
    }
}

/// Samples in a row that have the same labels.
#[derive(Debug, Default)]
struct LabelRun {
    encoded: Vec<u8>,
    keys: Vec<LabelKey>,
    samples: u64,
}

#[derive(Debug, Default)]
pub(crate) struct InventoryBuilder {
    inventory: Inventory,
    /// Each module's index into `module_samples`.
    modules: BTreeMap<ModuleName, usize>,
    /// The samples with a frame in the module, and the position of the last.
    module_samples: Vec<(u64, SamplePosition)>,
    module_of_site: Vec<Option<usize>>,
    run: LabelRun,
    key: Vec<u8>,
}

impl InventoryBuilder {
    pub fn add(
        &mut self,
        labels: SampleLabels<'_>,
        position: SamplePosition,
        stack: &[SiteId],
        sites: &SiteTable,
    ) {
        let sample = labels.sample;
        if let Some(time) = sample.time {
            self.inventory.times.add(time);
        }
        self.add_thread(labels, position);
        self.add_labels(labels);

        for site in &sites.as_slice()[self.module_of_site.len()..] {
            let next = self.modules.len();
            self.module_of_site
                .push(module_of(site).map(|module| *self.modules.entry(module).or_insert(next)));
        }
        self.module_samples.resize(self.modules.len(), Default::default());
        for module in stack.iter().filter_map(|site| self.module_of_site[site.0 as usize]) {
            let (samples, last) = &mut self.module_samples[module];
            if *last != position {
                *last = position;
                *samples = samples.saturating_add(sample.count);
            }
        }
    }

    fn add_thread(&mut self, labels: SampleLabels<'_>, position: SamplePosition) {
        let (pid, tid, comm) = (labels.number(&LabelKey::Pid), labels.number(&LabelKey::Tid), labels.comm());
        let name = comm.filter(|_| tid.is_none()).map(Text::from);
        if pid.is_none() && tid.is_none() && name.is_none() {
            return;
        }
        let thread = self.inventory.threads.entry((pid, tid, name)).or_default();
        thread.samples = thread.samples.saturating_add(labels.sample.count);
        thread.last_seen = position;
        if thread.comm.as_deref() != comm {
            thread.comm = comm.map(Text::from);
        }
    }

    fn add_labels(&mut self, labels: SampleLabels<'_>) {
        let selection = LabelSelection { keys: Vec::new(), has_all_others: true };
        self.key.clear();
        labels.encode(&selection, &mut self.key);
        if self.key != self.run.encoded {
            self.end_run();
            std::mem::swap(&mut self.key, &mut self.run.encoded);
            let all = labels.select(&selection);
            for (key, value) in all.first_values().filter(|(key, _)| !key.is_standard()) {
                if self.inventory.labels.len() < MAX_LABEL_KEYS || self.inventory.labels.contains_key(key) {
                    self.inventory.labels.entry(key.clone()).or_default().insert(&value.text());
                    self.run.keys.push(key.clone());
                }
            }
        }
        self.run.samples = self.run.samples.saturating_add(labels.sample.count);
    }

    fn end_run(&mut self) {
        let samples = std::mem::take(&mut self.run.samples);
        for key in self.run.keys.drain(..) {
            let label = self.inventory.labels.entry(key).or_default();
            label.samples = label.samples.saturating_add(samples);
        }
    }

    pub fn finish(mut self) -> Inventory {
        self.end_run();
        let counts = self.modules.into_iter().map(|(module, index)| (module, self.module_samples[index].0));
        Inventory { modules: counts.collect(), ..self.inventory }
    }
}

/// A site's module, as the trace states it.
pub(crate) fn module_of(site: &Site) -> Option<ModuleName> {
    match site {
        Site::Code(code) => {
            Some(ModuleName { path: code.module.path.clone(), build_id: code.module.build_id.clone() })
        }
        Site::Named(location) => location.module.as_deref().cloned(),
        Site::Unmapped(_) => None,
    }
}
