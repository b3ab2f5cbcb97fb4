//! Counts threads and modules, for `info`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use stackmill_model::{ModuleName, Sample, Site, SiteId, SiteTable, Text};

#[derive(Clone, Debug, Default)]
pub(crate) struct ThreadCount {
    /// Its last name, and where in the trace that was seen.
    pub comm: ((u64, usize), Option<Text>),
    pub samples: u64,
}

/// A pid and a tid, or where the trace has neither, a name.
pub(crate) type ThreadKey = (Option<i64>, Option<i64>, Option<Text>);

#[derive(Debug, Default)]
pub(crate) struct Census {
    pub threads: HashMap<ThreadKey, ThreadCount>,
    pub times: Option<RangeInclusive<u64>>,
    /// Each module's index into `module_samples`.
    modules: BTreeMap<ModuleName, usize>,
    /// The samples with a frame in the module, and the position of the last.
    module_samples: Vec<(u64, (u64, usize))>,
    module_of_site: Vec<Option<usize>>,
}

/// A site's module, as the trace states it.
pub(crate) fn module_of(site: &Site) -> Option<ModuleName> {
    match site {
        Site::Code(code) => {
            Some(ModuleName { path: code.module.path.clone(), build_id: code.module.build_id.clone() })
        }
        Site::Described(location) => location.module.as_deref().cloned(),
        Site::Unmapped(_) => None,
    }
}

impl Census {
    pub fn observe(
        &mut self,
        sample: &Sample<'_>,
        position: (u64, usize),
        stack: &[SiteId],
        sites: &SiteTable,
    ) {
        let name = sample.comm.filter(|_| sample.tid.is_none()).map(Text::from);
        if sample.pid.is_some() || sample.tid.is_some() || name.is_some() {
            let thread = self.threads.entry((sample.pid, sample.tid, name)).or_default();
            thread.samples = thread.samples.saturating_add(sample.count);
            thread.comm.0 = position;
            if thread.comm.1.as_deref() != sample.comm {
                thread.comm.1 = sample.comm.map(Text::from);
            }
        }
        self.cover(sample.time.map(|time| time..=time));
        for site in &sites.as_slice()[self.module_of_site.len()..] {
            let next = self.modules.len();
            self.module_of_site
                .push(module_of(site).map(|module| *self.modules.entry(module).or_insert(next)));
        }
        self.module_samples.resize(self.modules.len(), Default::default());
        for module in stack.iter().filter_map(|site| self.module_of_site[site.0 as usize]) {
            let (samples, last) = &mut self.module_samples[module];
            if std::mem::replace(last, position) != position {
                *samples = samples.saturating_add(sample.count);
            }
        }
    }

    fn cover(&mut self, times: Option<RangeInclusive<u64>>) {
        let ranges = self.times.take().into_iter().chain(times);
        self.times = ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, thread) in other.threads {
            let known = self.threads.entry(key).or_default();
            known.samples = known.samples.saturating_add(thread.samples);
            known.comm = thread.comm.max(known.comm.clone());
        }
        self.cover(other.times);
        for (module, index) in other.modules {
            let next = self.modules.len();
            let own = *self.modules.entry(module).or_insert(next);
            self.module_samples.resize(self.modules.len(), Default::default());
            self.module_samples[own].0 =
                self.module_samples[own].0.saturating_add(other.module_samples[index].0);
        }
    }

    /// The number of samples that have a frame in a module.
    pub fn samples_in(&self, module: &ModuleName) -> u64 {
        self.modules.get(module).map_or(0, |&index| self.module_samples[index].0)
    }
}
