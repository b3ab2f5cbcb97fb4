//! Sends named samples down several branches, each with its own filters, transforms and outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackmill_aggregator::{Naming, Transformer, Transforms};
use stackmill_filter::{Criteria, EventChoice, Filter};
use stackmill_model::text::Decimal;
use stackmill_model::{Event, Notice, Row, RowBlock, SiteId, Unit};
use stackmill_sink::{Caption, Writer};

use crate::caption::caption;
use crate::feed::Settled;
use crate::output_paths::check_distinct;
use crate::outputs::{Outputs, format_of};
use crate::plan::{Plan, check_event_names, criteria, roots, transforms};
use crate::window::Window;
use crate::worker::{BatchResult, Needs};
use crate::{Branch, Config, Error, Sink, Summary, Weight};

pub(crate) const START: &str = "{start}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WindowId {
    pub start: u64,
    /// Set for the samples that came after the window was emitted.
    pub part: Option<u64>,
}

/// One branch, or the pipeline's own outputs.
struct Lane {
    /// Holds its outputs and their format.
    config: Config,
    criteria: Criteria,
    transforms: Transforms,
    naming: Naming,
    counts_samples: bool,
    sink: Option<Box<dyn Sink>>,
    filter: Option<Filter>,
    /// For the locations of the current block.
    transformer: Transformer,
    windows: BTreeMap<u64, Window>,
}

pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    settled: Option<Arc<Settled>>,
    open: BTreeSet<u64>,
    stack: Vec<SiteId>,
    /// Whether the branches choose the events, so that the workers have to keep all.
    choose_events: bool,
    has_branches: bool,
    /// Without windows, the events met so far. A growing trace may bring any event later.
    events_met: Option<Vec<Arc<Event>>>,
    pub notices: Vec<Notice>,
    /// For the flame graphs of all branches.
    pub caption: Caption,
}

impl Lanes {
    pub fn new(plan: &Plan, mut sink: Option<Box<dyn Sink>>, has_windows: bool) -> Result<Self, Error> {
        let config = &plan.config;
        let mut own =
            Branch { output: config.output.clone(), format: config.format.clone(), ..Branch::default() };
        if own.output.is_empty() && sink.is_none() && config.branches.is_empty() {
            own.output.push("-".into());
        }
        let choose_events = plan.criteria.events == EventChoice::First
            && config.branches.iter().any(|branch| !branch.filters.event.is_empty());
        let mut lanes = Vec::new();
        for branch in [&own]
            .into_iter()
            .filter(|own| !own.output.is_empty() || sink.is_some())
            .collect::<Vec<_>>()
            .into_iter()
            .chain(&config.branches)
        {
            let mut criteria = criteria(&branch.filters, false)?;
            if criteria.events == EventChoice::First && !choose_events {
                criteria.events = EventChoice::All;
            }
            let roots =
                if branch.shape.by.is_empty() { plan.naming.roots.clone() } else { roots(&branch.shape.by)? };
            let lane = Lane {
                config: Config {
                    output: branch.output.clone(),
                    format: branch.format.clone(),
                    traces: config.traces.clone(),
                    ..Config::default()
                },
                criteria,
                transforms: transforms(&branch.shape)?,
                naming: Naming {
                    roots,
                    annotate: plan.naming.annotate || branch.shape.annotate,
                    ..plan.naming.clone()
                },
                counts_samples: branch.shape.weight == Weight::Samples,
                sink: sink.take(),
                filter: None,
                transformer: Transformer::new(Transforms::default()),
                windows: BTreeMap::new(),
            };
            lane.check(branch, plan, has_windows)?;
            lanes.push(lane);
        }
        check_distinct(
            &config.traces,
            lanes.iter().flat_map(|lane| &lane.config.output).chain(&config.stats),
        )?;
        Ok(Self {
            lanes,
            settled: None,
            open: BTreeSet::new(),
            stack: Vec::new(),
            choose_events,
            has_branches: !config.branches.is_empty(),
            events_met: (!has_windows).then(Vec::new),
            notices: Vec::new(),
            caption: caption(&config.traces, &Summary::default()),
        })
    }

    pub fn has_branches_or_sink(&self) -> bool {
        self.has_branches || self.lanes.iter().any(|lane| lane.sink.is_some())
    }

    pub fn events(&self, plan: &Plan) -> EventChoice {
        if self.choose_events { EventChoice::All } else { plan.criteria.events.clone() }
    }

    pub fn needs(&self, plan: &Plan) -> Needs {
        let mut writers = self
            .lanes
            .iter()
            .flat_map(|lane| lane.config.output.iter().filter_map(|path| format_of(&lane.config, path).ok()));
        let lines = writers.any(|format| matches!(format.writer, Writer::Addresses(_) | Writer::Page));
        Needs { rows: true, lines, row_lines: true, ..plan.needs() }
    }

    /// Without windows, every output is written even if no sample reaches it.
    pub fn open_whole(&mut self) -> Result<(), Error> {
        for lane in &mut self.lanes {
            let whole = lane.open(None, &mut self.notices)?;
            lane.windows.insert(0, whole);
        }
        Ok(())
    }

    /// Call before a block's rows.
    pub fn begin(&mut self, result: &BatchResult) -> Result<(), Error> {
        let is_new =
            |settled: &&Arc<Settled>| !self.settled.as_ref().is_some_and(|known| Arc::ptr_eq(known, settled));
        let new = result.settled.as_ref().filter(is_new);
        for lane in &mut self.lanes {
            lane.transformer = Transformer::new(lane.transforms.clone());
            if let Some(Settled { survey, declared, origin, .. }) = new.map(|settled| &**settled) {
                lane.filter = Some(lane.criteria.settle(survey, declared, *origin).map_err(Error::usage)?);
            }
        }
        if let Some(settled) = new {
            settled.declared.iter().chain(settled.survey.events()).for_each(|event| self.meet(event));
        }
        self.settled = result.settled.clone().or(self.settled.take());
        Ok(())
    }

    fn meet(&mut self, event: &Arc<Event>) {
        if let Some(met) = &mut self.events_met
            && !met.iter().any(|known| Arc::ptr_eq(known, event) || known.name == event.name)
        {
            met.push(event.clone());
        }
    }

    /// A misspelt event must not pass for one without samples.
    fn check_events_exist(&self) -> Result<(), Error> {
        let met: Vec<&Event> = self.events_met.iter().flatten().map(|event| &**event).collect();
        let naming = self.lanes.iter().filter(|lane| matches!(lane.criteria.events, EventChoice::Named(_)));
        match naming.filter_map(|lane| lane.filter.as_ref()).find_map(|filter| filter.unmatched(&met).next())
        {
            Some(name) if !met.is_empty() => {
                let known = Vec::from_iter(met.iter().map(|event| &*event.name)).join(", ");
                Err(Error::usage(format_args!("there is no event `{name}`; the events are {known}")))
            }
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, window: Option<WindowId>, row: &Row, block: &RowBlock) -> Result<(), Error> {
        let (start, frames) = (window.map_or(0, |window| window.start), block.stack(row));
        self.meet(&row.event);
        self.stack.clear();
        self.stack.extend(frames.iter().map(|&(location, _)| SiteId(location)));
        for lane in &mut self.lanes {
            let Some(row) = lane.admit(row) else { continue };
            if lane.transformer.apply(&self.stack, |site| &block.locations[site.0 as usize]).is_none() {
                continue;
            }
            if !lane.windows.contains_key(&start) {
                let opened = lane.open(window, &mut self.notices)?;
                lane.windows.insert(start, opened);
                self.open.insert(start);
            }
            lane.windows.entry(start).and_modify(|window| window.add(row, lane.transformer.shaped(), frames));
        }
        Ok(())
    }

    pub fn end_block(&mut self) -> Result<(), Error> {
        self.lanes.iter_mut().flat_map(|lane| lane.windows.values_mut()).try_for_each(Window::end_block)
    }

    /// The starts of the windows that hold samples.
    pub fn open_windows(&self) -> &BTreeSet<u64> {
        &self.open
    }

    /// Writes the windows that start at or before `until`. Their files have yet to be published.
    pub fn close(&mut self, until: u64) -> Result<Vec<Outputs>, Error> {
        self.check_events_exist()?;
        self.open.retain(|&start| start > until);
        let mut written = Vec::new();
        for lane in &mut self.lanes {
            for (_, window) in lane.windows.extract_if(..=until, |_, _| true) {
                written.push(window.close(&lane.naming, self.caption.clone(), lane.sink.as_deref_mut())?);
            }
        }
        Ok(written)
    }
}

impl Lane {
    fn check(&self, branch: &Branch, plan: &Plan, has_windows: bool) -> Result<(), Error> {
        if branch.output.is_empty() && self.sink.is_none() {
            return Err(Error::usage("a branch has no output"));
        }
        if branch.shape.off_cpu {
            return Err(Error::usage("off-cpu holds for the whole pipeline, not for one branch"));
        }
        let events =
            if branch.filters.event.is_empty() { &plan.config.filters.event } else { &branch.filters.event };
        for path in &branch.output {
            let (format, name) = (format_of(&self.config, path)?, path.to_string_lossy());
            check_event_names(
                events,
                Some(&*self.naming.roots).filter(|_| !matches!(format.writer, Writer::Samples(_))),
            )?;
            let can_follow_itself =
                name == "/dev/null" || name == "-" && matches!(format.name, "folded" | "jsonl");
            match (has_windows, name.contains(START)) {
                (true, false) if !can_follow_itself => {
                    return Err(Error::usage(format_args!(
                        "each window needs a file of its own: put {START} into the name {name}"
                    )));
                }
                (false, true) => {
                    return Err(Error::usage(format_args!("{name}: only tail has windows for {START}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The row as this lane weighs it, if it passes the filter.
    fn admit(&mut self, row: &Row) -> Option<Row> {
        let mut sample = row.sample();
        self.filter.as_mut().filter(|filter| filter.selects(&row.event))?.admits(&mut sample).then_some(())?;
        if self.criteria.events == EventChoice::First {
            self.criteria.events = EventChoice::Like(row.event.clone());
        }
        let (weight, unit) = match self.counts_samples && row.unit != Unit::Samples {
            true => (Decimal { units: sample.count, decimals: 0 }, Unit::Samples),
            false => (Decimal { units: sample.weight, ..row.weight }, row.unit),
        };
        Some(Row { time: sample.time, count: sample.count, weight, unit, ..row.clone() })
    }

    fn open(&self, window: Option<WindowId>, notices: &mut Vec<Notice>) -> Result<Window, Error> {
        let paths = self
            .config
            .output
            .iter()
            .map(|path| window.map_or(Ok(path.clone()), |window| window_path(path, window)));
        let mut outputs =
            Outputs::open_as(&self.config, &paths.collect::<Result<Vec<_>, _>>()?, window.is_some())?;
        notices.extend(outputs.notices.drain(..).take(usize::from(notices.is_empty())));
        Ok(Window::new(window, outputs, &self.naming, self.sink.is_some()))
    }
}

/// The name of a window's file, whose folder is made if need be.
fn window_path(pattern: &Path, window: WindowId) -> Result<PathBuf, Error> {
    let part = window.part.map(|part| format!(".part{part}")).unwrap_or_default();
    let path =
        PathBuf::from(pattern.to_string_lossy().replace(START, &format!("{:020}{part}", window.start)));
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|cause| Error::output(&path, cause))?;
    Ok(path)
}
