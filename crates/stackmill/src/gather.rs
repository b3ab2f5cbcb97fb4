//! Reads the traces one after another, names what the workers counted, and settles the accounts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use stackmill_aggregator::{Aggregate, Part, Transforms};
use stackmill_filter::{Criteria, EventChoice};
use stackmill_model::text::{Grouped, counted};
use stackmill_model::{Event, ModuleName, Notice, Record, Severity, Unit, ValueType};

use crate::census::Census;
use crate::error::input_name;
use crate::feed::Fed;
use crate::naming::{ModuleUse, name_sites};
use crate::open::Opened;
use crate::pass::{Pass, Passed, RowSink};
use crate::plan::Plan;
use crate::threads::lock;
use crate::worker::{EventCount, Needs, WorkerStats};
use crate::{By, Error, ErrorKind, Summary, advice, open, threads};

/// All that is known once the traces have been read.
#[derive(Default)]
pub(crate) struct Gathered {
    pub summary: Summary,
    /// The format of the last trace.
    pub format: &'static str,
    /// By rank, then by first sample.
    pub events: Vec<EventCount>,
    pub modules: BTreeMap<ModuleName, ModuleUse>,
    pub census: Census,
    pub has_comm: bool,
    pub tables: Record,
    parts: Vec<Part>,
    counts_samples: bool,
    jobs: usize,
}

pub(crate) fn gather(
    plan: &Arc<Plan>,
    traces: &[impl AsRef<Path>],
    events: EventChoice,
    needs: &Needs,
    rows: RowSink<'_>,
) -> Result<Gathered, Error> {
    let open = |path: &Path| {
        let (plan, path) = (plan.clone(), path.to_owned());
        move || open::open(&path, &plan)
    };
    gather_from(plan, traces, events, needs, open, rows)
}

/// `open` gives the function that makes a trace's decoder, on the thread that will run it.
pub(crate) fn gather_from<F: FnOnce() -> Result<Opened, Error> + Send + 'static>(
    plan: &Arc<Plan>,
    traces: &[impl AsRef<Path>],
    events: EventChoice,
    needs: &Needs,
    open: impl Fn(&Path) -> F,
    rows: RowSink<'_>,
) -> Result<Gathered, Error> {
    let mut gathered = Gathered { counts_samples: needs.counts_samples, ..Gathered::default() };
    let mut criteria = Criteria { events: events.clone(), ..plan.criteria.clone() };
    let mut unmatched: Option<Vec<String>> = None;
    for path in traces.iter().map(AsRef::as_ref) {
        plan.progress.set_stage("reading");
        let pass = Pass {
            path,
            criteria: criteria.clone(),
            needs,
            registry: plan.registry(path, needs.lines),
            jobs: plan.jobs,
        };
        let passed = pass.run(open(path), &mut |result| {
            plan.progress.add_samples(result.samples);
            rows(result)
        })?;
        plan.progress.set_stage("naming");
        let missing = gathered.add(plan, &pass, passed, traces.len() > 1)?;
        unmatched.get_or_insert_with(|| missing.clone()).retain(|name| missing.contains(name));
        // Different events never add up, so the first trace's event is that of all.
        if let (EventChoice::First, Some(first)) = (&criteria.events, gathered.selected()) {
            criteria.events = EventChoice::Like(first.clone());
        }
    }
    if let (EventChoice::Named(_), Some([name, ..])) = (&events, unmatched.as_deref())
        && !gathered.events.is_empty()
    {
        let known = advice::event_list(gathered.events.iter());
        return Err(Error::usage(format_args!("there is no event `{name}`; the events are {known}")));
    }
    gathered.conclude(plan, &events);
    Ok(gathered)
}

/// One trace of a batch, which draws its own conclusions.
pub(crate) fn gather_one(
    plan: &Plan,
    pass: &Pass<'_>,
    open: impl FnOnce() -> Result<Opened, Error> + Send + 'static,
    rows: RowSink<'_>,
) -> Result<Gathered, Error> {
    let mut gathered = Gathered { counts_samples: pass.needs.counts_samples, ..Gathered::default() };
    gathered.add(plan, pass, pass.run(open, rows)?, false).map(|_| gathered)
}

impl Gathered {
    pub fn selected(&self) -> Option<&Arc<Event>> {
        self.events.iter().find(|count| count.is_selected).map(|count| &count.event)
    }

    /// Takes in one trace. Returns the chosen events that it does not have.
    fn add(
        &mut self,
        plan: &Plan,
        pass: &Pass<'_>,
        passed: Passed,
        is_one_of_many: bool,
    ) -> Result<Vec<String>, Error> {
        let Passed { fed, mut harvests, rejections } = passed;
        let mut named = name_sites(&harvests, &pass.registry, pass.jobs)?;
        let mut counts = WorkerStats { skipped_lines: fed.lines_before, ..WorkerStats::default() };
        for harvest in &mut harvests {
            named.absorb(std::mem::take(&mut harvest.counts.retired));
            counts.absorb(std::mem::take(&mut harvest.counts));
            harvest.census.take().into_iter().for_each(|census| self.census.absorb(census));
        }
        let tries = harvests
            .into_iter()
            .zip(named.locations)
            .filter_map(|(harvest, locations)| Some((harvest.trie?, locations)));
        let tries: Vec<_> = tries.map(|trie| Mutex::new(Some(trie))).collect();
        let transforms =
            if pass.needs.reshapes_later { &Transforms::default() } else { &pass.needs.transforms };
        let shape = |_: &mut (), index: usize| {
            let (trie, locations) = lock(&tries[index]).take()?;
            Some(Part::new(trie, locations, transforms))
        };
        let summary = &mut counts.summary;
        for (part, dropped) in threads::map(pass.jobs, tries.len(), || (), shape)?.into_iter().flatten() {
            summary.samples.drop_kept(dropped);
            self.parts.push(part);
        }
        let units = pass.registry.unit_counts();
        (summary.dwarf.units, summary.dwarf.units_indexed) = (units.units, units.indexed);
        (summary.frames, summary.samples.lost) = (named.frames, fed.findings.lost);

        let mut notices: Vec<_> =
            rejections.iter().map(|(place, cause)| Notice::damage(format!("{place}: {cause}"))).collect();
        let unlisted = summary.samples.rejected - rejections.len() as u64;
        notices.extend(
            (unlisted > 0)
                .then(|| Notice::damage(format!("{} more records were rejected", Grouped(unlisted)))),
        );
        notices.extend(fed.findings.diagnostics.iter().map(stackmill_model::Diagnostic::notice));
        let damage: Vec<_> = notices
            .iter()
            .filter(|notice| notice.severity == Severity::Damage)
            .map(|notice| &*notice.message)
            .collect();
        if summary.samples.read == summary.samples.rejected
            && !damage.is_empty()
            && !is_one_of_many
            && !fed.findings.is_sound_at_start
        {
            return Err(Error::input(
                pass.path,
                format_args!("no sample can be read: {}", damage[..damage.len().min(2)].join("; ")),
            ));
        }
        notices.extend(advice::on_stacks(summary.stacks));
        notices.extend(advice::on_modules(&named.modules, named.frames, fed.format.starts_with("perf")));
        notices.extend(remarks(plan, &fed, &counts));
        if is_one_of_many && !counts.events.is_empty() && counts.events.iter().all(|count| !count.is_selected)
        {
            notices.push(Notice::warning(format!(
                "left out, since it has only other events: {}",
                advice::event_list(counts.events.iter())
            )));
        }
        for notice in
            notices.iter_mut().filter(|notice| is_one_of_many || notice.severity == Severity::Damage)
        {
            notice.message = Notice::note(format!("{}: {}", input_name(pass.path), notice.message)).message;
        }

        let seen =
            counts.events.iter().map(|count| &*count.event).chain(fed.declared.iter().map(|event| &**event));
        let missing = fed.settled.filter.unmatched(&seen.collect::<Vec<_>>()).cloned().collect();
        self.summary.absorb(Summary { notices, ..counts.summary });
        merge_events(&mut self.events, counts.events);
        self.has_comm |= fed.settled.survey.has_comm;
        (self.format, self.modules) = (fed.format, named.modules);
        self.jobs = pass.jobs;
        self.tables = fed.findings.tables;
        Ok(missing)
    }

    fn conclude(&mut self, plan: &Plan, events: &EventChoice) {
        let mut notices = advice::on_downloads(plan);
        let others = advice::event_list(self.events.iter().filter(|count| !count.is_selected));
        if let Some(shown) = self.selected().filter(|_| *events == EventChoice::First && !others.is_empty()) {
            notices.push(Notice::note(format!(
                "showing the event {}; --event chooses among the others: {others}",
                shown.family
            )));
        }
        notices.extend(advice::on_emptiness(&self.summary).filter(|_| self.tables.0.is_empty()));
        self.summary.absorb(Summary { notices, ..Summary::default() });
    }

    /// The stacks of all traces. Call it once.
    pub fn take_aggregate(&mut self) -> Result<Aggregate, Error> {
        let mut selected: Vec<_> =
            self.events.iter().filter(|count| count.is_selected).map(|count| &count.event).collect();
        selected.dedup_by(|later, earlier| later.is_like(earlier));
        let unit = match selected[..] {
            _ if self.counts_samples => Unit::Samples,
            [only] => only.unit,
            [] => Unit::Samples,
            _ => Unit::Events,
        };
        let event = selected.iter().map(|event| &*event.family).collect::<Vec<_>>().join(", ");
        let value_type = ValueType { event, unit, decimals: 0 };
        Aggregate::new(std::mem::take(&mut self.parts), value_type)
            .map(|aggregate| aggregate.with_jobs(self.jobs))
            .map_err(|cause| Error::new(ErrorKind::Input, cause))
    }
}

impl WorkerStats {
    fn absorb(&mut self, other: Self) {
        self.summary.absorb(other.summary);
        merge_events(&mut self.events, other.events);
        other.remarks.into_iter().for_each(|(what, count)| *self.remarks.entry(what).or_default() += count);
        self.skipped_lines += other.skipped_lines;
        self.deepest = self.deepest.max(other.deepest);
    }
}

fn merge_events(events: &mut Vec<EventCount>, more: Vec<EventCount>) {
    for count in more {
        let is_same = |known: &&mut EventCount| {
            (&known.event.name, &known.event.family) == (&count.event.name, &count.event.family)
        };
        let Some(known) = events.iter_mut().find(is_same) else {
            events.push(count);
            continue;
        };
        known.first_seen = known.first_seen.min(count.first_seen);
        (known.read, known.kept) =
            (known.read.saturating_add(count.read), known.kept.saturating_add(count.kept));
        known.kept_weight += count.kept_weight;
    }
    events.sort_by_key(|count| (count.event.rank, count.first_seen));
}

/// What is worth saying about one trace, besides its damage and its names.
fn remarks(plan: &Plan, fed: &Fed, counts: &WorkerStats) -> Vec<Notice> {
    let mut notices: Vec<_> = counts
        .remarks
        .iter()
        .map(|(what, &count)| Notice::warning(format!("{what}: {}", Grouped(count))))
        .collect();
    let survey = &fed.settled.survey;
    let fields = [
        (By::Comm, "comm", survey.has_comm),
        (By::Pid, "pid", survey.has_pid),
        (By::Tid, "tid", survey.has_tid),
        (By::Cpu, "cpu", survey.has_cpu),
    ];
    let lacking = fields
        .into_iter()
        .filter(|(by, _, is_there)| !is_there && !survey.is_empty() && plan.config.shape.by.contains(by));
    notices.extend(lacking.map(|(_, name, _)| {
        Notice::warning(format!("--by {name} adds no root, since the samples have no {name}"))
    }));
    if counts.deepest == 1 && fed.format.starts_with("perf") && counts.summary.stacks.total() == 0 {
        notices.push(Notice::note(
            "the samples have no callers; record with `-g` or `--call-graph dwarf` to get stacks",
        ));
    }
    if counts.skipped_lines > 0 {
        notices.push(Notice::note(format!(
            "skipped {} outside any stack",
            counted(counts.skipped_lines, "line")
        )));
    }
    notices
}
