//! Reads traces one after another, and merges their profiles.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use stackmill_aggregator::{BreakdownSum, Profile, ProfileSum};
use stackmill_engine::{Delivery, EventCounts, Requirements, TraceResult};
use stackmill_filter::WantedEvents;
use stackmill_model::{Diagnostic, Event, LabelKey, NamedCount, folder_of};

use crate::branches::Branches;
use crate::error::{Error, ErrorKind, input_name};
use crate::input::open;
use crate::plan::Plan;
use crate::run_log::RunLog;
use crate::store::{StorePart, is_store};
use crate::trace::{Deliver, TraceJob, check_readable, on_absent_roots, warn_of_few_samples};

/// A few profiles are merged fastest when they are written. Past this many parts, equal stacks are joined early.
const MAX_PARTS: usize = 256;
/// Of damage, and again of other things, so many traces are named. The rest are counted.
const MAX_TRACES_NAMED: u64 = 100;

/// What a command has read, by whichever way.
#[derive(Default)]
pub(crate) struct Merged {
    /// By branch.
    pub profiles: Vec<Profile>,
    /// The stacks, if the branches have a grouping. The profile then has only its header.
    pub groups: BreakdownSum,
    pub log: RunLog,
    pub label_keys: BTreeSet<LabelKey>,
    /// The events that have samples, whether or not they were chosen. One can come several times.
    pub events: Vec<Arc<Event>>,
    /// If not, it is unknown whether the samples have the label `stack`.
    pub has_read_stacks: bool,
    /// Whether some trace's stacks may begin with frames that stand for its threads.
    pub has_roots_as_frames: bool,
    /// The rest of what is known of the trace, if there is only one.
    pub only_trace: Option<TraceResult>,
}

impl Merged {
    /// Checks what can be judged only of all traces together, and gives the profiles their diagnostics.
    pub fn conclude(&mut self, plan: &Plan, branches: &Branches) -> Result<(), Error> {
        if self.log.stats.samples.read > self.log.stats.samples.rejected {
            branches.check_keys_exist(plan, &self.label_keys, self.has_read_stacks)?;
        }
        self.log.diagnostics.extend(plan.take_download_diagnostics());
        let is_estimated = |profile: &Profile| profile.header.dates.is_some_and(|dates| dates.is_estimated);
        if branches.uses_dates && self.profiles.iter().any(is_estimated) {
            self.log.diagnostics.push(Diagnostic::EstimatedDates);
        }
        if self.only_trace.as_ref().is_none_or(|trace| trace.tables.0.is_empty()) {
            self.log.explain_emptiness();
        }
        self.groups.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
        for profile in &mut self.profiles {
            profile.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
            profile.header.diagnostics = self.log.stored_diagnostics();
        }
        Ok(())
    }
}

/// The traces that have been read so far.
struct Merger<'a> {
    branches: &'a Branches,
    /// Narrows as the first traces settle which events add up.
    requirements: Arc<Requirements>,
    has_many: bool,
    merged: Merged,
    /// By branch: the stacks that have been taken out of `merged`.
    sums: Vec<Option<ProfileSum>>,
    events: EventCounts,
    declared: HashSet<Arc<Event>>,
    damaged_traces: u64,
    remarked_traces: u64,
}

pub(crate) fn merge(
    plan: &Arc<Plan>,
    branches: &Branches,
    traces: &[PathBuf],
    deliver: Deliver<'_>,
) -> Result<Merged, Error> {
    plan.check_inputs(traces)?;
    let mut merger = Merger {
        branches,
        requirements: Arc::new(branches.requirements.clone()),
        has_many: traces.len() > 1,
        merged: Merged { profiles: vec![Profile::default(); branches.plans.len()], ..Merged::default() },
        sums: branches.plans.iter().map(|_| None).collect(),
        events: EventCounts::default(),
        declared: HashSet::default(),
        damaged_traces: 0,
        remarked_traces: 0,
    };
    for path in traces {
        if !is_store(path) {
            let result = read(plan, path, None, &mut merger, deliver)?;
            merger.add(path, result)?;
            continue;
        }
        let parts = StorePart::all_of(plan, path, &merger.requirements)?;
        merger.has_many |= parts.len() > 1;
        for part in parts {
            let result = read(plan, path, Some(part), &mut merger, deliver)?;
            merger.add(path, result)?;
        }
    }
    merger.merged.log.diagnostics.extend(plan.labelling.on_unmatched(traces));
    let mut merged = merger.finish()?;
    merged.conclude(plan, branches)?;
    Ok(merged)
}

fn read(
    plan: &Arc<Plan>,
    path: &Path,
    part: Option<StorePart>,
    merger: &mut Merger<'_>,
    deliver: Deliver<'_>,
) -> Result<TraceResult, Error> {
    plan.progress.set_stage("reading");
    let is_stored = |found: &Metadata| path.as_os_str() != "-" && (found.is_file() || found.is_dir());
    let metadata = path.metadata().ok().filter(is_stored);
    let modified = metadata.as_ref().and_then(|found| found.modified().ok());
    let (file, mut requirements) = (metadata.filter(Metadata::is_file), merger.requirements.clone());
    let grouping = merger.branches.grouping.as_ref();
    if part.is_some() && grouping.is_some() {
        Arc::make_mut(&mut requirements).pieces = true;
    }
    let needs_dates = merger.branches.uses_dates || requirements.inventory;
    let job = TraceJob {
        name: path,
        dated_file: (needs_dates && file.is_some()).then(|| path.to_owned()),
        size: file.map(|file| file.len()),
        modified,
        registry: plan.registry(
            [folder_of(path), path].into_iter().filter(|folder| folder.is_dir()).map(Path::to_owned),
            modified,
            requirements.addresses,
        ),
        requirements,
        jobs: plan.jobs,
    };
    let (own_plan, own_path, requirements) = (plan.clone(), path.to_owned(), job.requirements.clone());
    let open = move || {
        if let Some(part) = part {
            return Ok(part.open(&own_plan, &requirements));
        }
        let perf = own_plan.perf_options();
        open::open(&own_path, own_plan.format, own_plan.collapse.as_ref(), perf, &own_plan.progress.read)
    };
    job.run(plan, open, &mut |delivery| {
        if matches!(delivery, Delivery::InputEnd) {
            plan.progress.set_stage("naming");
        }
        if let (Delivery::Piece { profile, .. }, Some(grouping)) = (&delivery, grouping) {
            merger.merged.groups.add(0, &grouping.tree_of(profile));
        }
        deliver(delivery)
    })
}

impl Merger<'_> {
    fn add(&mut self, path: &Path, mut result: TraceResult) -> Result<(), Error> {
        if !self.has_many {
            check_readable(path, &result)?;
        }
        let mut diagnostics = std::mem::take(&mut result.diagnostics);
        if !self.has_many {
            warn_of_few_samples(&result, &mut diagnostics);
        }
        diagnostics.extend(on_absent_roots(self.branches, &result));
        let takes_nothing = |branch| result.events.selected_by(branch).next().is_none();
        if self.has_many && !result.events.is_empty() && self.branches.visible().any(takes_nothing) {
            // With their units, since the merged event may have the same name.
            let events = result
                .events
                .iter()
                .map(|count| NamedCount { name: count.event.full_name(), count: count.read });
            diagnostics.push(Diagnostic::TraceLeftOut { events: events.collect() });
        }
        self.add_diagnostics(path, diagnostics);

        for (index, profile) in std::mem::take(&mut result.profiles).into_iter().enumerate() {
            if !self.has_many {
                self.add_profile(index, profile);
                continue;
            }
            // A trace of which nothing is kept neither settles the event nor stretches the dates.
            let has_tree =
                self.requirements.branches[index].tree.is_some() && self.branches.grouping.is_none();
            let is_empty = if has_tree { profile.is_empty() } else { result.stats.samples.kept == 0 };
            if let Some(event) = result.events.selected_by(index).next().filter(|_| !is_empty) {
                self.branches.restrict(Arc::make_mut(&mut self.requirements), index, event);
                self.add_profile(index, profile);
            }
        }
        self.merged.log.stats += result.stats;
        self.merged.label_keys.extend(result.label_keys.iter().cloned());
        self.merged.has_read_stacks |= result.has_read_stacks;
        self.merged.has_roots_as_frames |= result.format.is_some_and(|format| format.has_roots_as_frames);
        self.events.merge(result.events.clone());
        self.declared.extend(result.declared.iter().cloned());
        self.merged.only_trace = Some(result).filter(|_| !self.has_many);
        Ok(())
    }

    fn add_diagnostics(&mut self, path: &Path, diagnostics: Vec<Diagnostic>) {
        self.damaged_traces += u64::from(diagnostics.iter().any(Diagnostic::is_damage));
        self.remarked_traces += u64::from(!diagnostics.iter().all(Diagnostic::is_damage));
        for diagnostic in diagnostics {
            let traces = if diagnostic.is_damage() { self.damaged_traces } else { self.remarked_traces };
            if !self.has_many && !diagnostic.is_damage() || matches!(diagnostic, Diagnostic::InTrace { .. }) {
                self.merged.log.diagnostics.push(diagnostic);
            } else if traces <= MAX_TRACES_NAMED {
                self.merged.log.diagnostics.push(diagnostic.in_trace(&input_name(path)));
            }
        }
    }

    fn add_profile(&mut self, index: usize, profile: Profile) {
        let all = &mut self.merged.profiles[index];
        if let Some(grouping) = &self.branches.grouping {
            self.merged.groups.add(0, &grouping.tree_of(&profile));
            return all.header.merge(&profile.header);
        }
        if let Some(granularity) = self.branches.granularity(index).filter(|_| all.part_count() >= MAX_PARTS)
        {
            self.sums[index].get_or_insert_with(|| ProfileSum::new(granularity)).add(all);
            *all = Profile::new(all.header.clone(), Vec::new(), 1);
        }
        all.append(profile);
    }

    fn finish(self) -> Result<Merged, Error> {
        let Self { branches, mut merged, events, .. } = self;
        let known = events.iter().map(|count| &count.event).chain(&self.declared);
        branches.check_events_exist(branches.visible(), &events.named(), "sample", known)?;
        for (profile, sum) in merged.profiles.iter_mut().zip(self.sums) {
            if let Some(sum) = sum {
                profile.append(sum.finish());
            }
        }
        let diagnostics = &mut merged.log.diagnostics;
        if self.damaged_traces > MAX_TRACES_NAMED {
            diagnostics.push(Diagnostic::MoreDamagedFiles { files: self.damaged_traces - MAX_TRACES_NAMED });
        }
        if self.remarked_traces > MAX_TRACES_NAMED {
            diagnostics.push(Diagnostic::MoreWarnings { has_manifest: false });
        }
        diagnostics.extend(on_other_events(branches, &events));
        merged.events = events.iter().map(|count| count.event.clone()).collect();
        Ok(merged)
    }
}

/// Tells of the events that were passed over for the default.
pub(crate) fn on_other_events(branches: &Branches, events: &EventCounts) -> Option<Diagnostic> {
    let shown = events
        .iter()
        .find(|count| count.kept > 0)
        .map(|count| &count.event)
        .or(events.selected_by(0).next())?
        .family
        .clone();
    let mut others = events.left_out_by(0);
    others.retain(|other| other.name != shown);
    let is_default = branches.requirements.criteria.events.wanted == WantedEvents::Default;
    (is_default && !others.is_empty()).then_some(Diagnostic::OtherEvents { shown, others })
}
