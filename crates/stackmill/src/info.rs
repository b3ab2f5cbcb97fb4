//! `info`: what a trace holds, and which of its modules can be named.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use stackmill_engine::TraceResult;
use stackmill_filter::WantedEvents;
use stackmill_model::text::{Decimal, Grouped, percent, printable, share};
use stackmill_sink::table::{columns, fit};

use crate::amount::Amount;
use crate::branches::Branches;
use crate::error::Error;
use crate::input::globs;
use crate::merge::merge;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::summary::Summary;

const THREADS_SHOWN: usize = 20;

/// What a trace holds. It displays as tables.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The name of its format, as `--input-format` takes it.
    pub format: String,
    /// The time of the first sample, on the trace's clock.
    pub start_ns: Option<u64>,
    /// The time from the first sample to the last.
    pub duration_ns: Option<u64>,
    /// The date of the first sample, in nanoseconds since 1970.
    pub start_unix_ns: Option<i64>,
    /// Whether that comes from the trace's path or from the time of its file, since the trace has no date.
    pub is_date_estimated: bool,
    /// The events that have samples; the default comes first.
    pub events: Vec<EventInfo>,
    /// The threads that have samples, busiest first.
    pub threads: Vec<ThreadInfo>,
    /// The modules that samples pass through, busiest first.
    pub modules: Vec<ModuleInfo>,
    /// The values of each label, sorted; but not of `comm`, `pid`, `tid`, `cpu`, `event` and `file`.
    pub labels: BTreeMap<String, Vec<String>>,
    /// The labels that have more values than the 1,000 that are listed.
    pub labels_with_more_values: Vec<String>,
}

/// One event of a trace.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EventInfo {
    /// The event's name, as `--event` takes it.
    pub name: String,
    /// The number of its samples.
    pub samples: u64,
    /// The summed weight of its samples.
    pub weight: Amount,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// What it is about, such as `cpu` or `alloc`, if that is known. `--event` takes this too.
    pub kind: Option<String>,
}

/// One thread of a trace. What the trace lacks is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// The thread's process.
    pub pid: Option<i64>,
    /// The thread's id.
    pub tid: Option<i64>,
    /// The thread's name at its last sample.
    pub comm: Option<String>,
    /// The number of its samples, of all events.
    pub samples: u64,
}

/// One program, library or other piece of code.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// The module's path on the recording machine.
    pub path: String,
    /// The recorded build ID, in hexadecimal.
    pub build_id: Option<String>,
    /// Where its names come from, such as `dwarf` or `symbols`; or `missing`, `mismatch` or `stripped`.
    pub status: String,
    /// The file that they come from.
    pub source: Option<String>,
    /// The places where it, or a better source of names, was sought in vain.
    pub tried: Vec<String>,
    /// The number of samples that have a frame in it.
    pub samples: u64,
    /// The share of all samples that have a frame in it, from 0 to 1.
    pub share: f64,
}

pub(crate) fn run(plan: &Arc<Plan>) -> Result<(Info, Summary), Error> {
    let traces = globs::expand(&plan.config.traces);
    if traces.len() > 1 {
        return Err(Error::usage("info takes one trace"));
    }
    let outputs = Outputs::for_stats(&plan.config)?;
    let mut branches = Branches::for_query(plan)?;
    let requirements = &mut branches.requirements;
    requirements.inventory = true;
    if requirements.criteria.events.wanted == WantedEvents::Default {
        requirements.criteria.events.wanted = WantedEvents::All;
    }
    let merged = merge(plan, &branches, &traces, &mut |_| Ok(()))?;
    Ok((Info::of(&merged.only_trace.unwrap_or_default()), outputs.finish(&plan.config, merged.log)?))
}

impl Info {
    fn of(trace: &TraceResult) -> Self {
        let (inventory, text) =
            (&trace.inventory, |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        let events = trace.events.iter().filter(|count| count.kept > 0);
        let labels = inventory.labels.iter().map(|(key, label)| (key.to_string(), label));
        let threads = inventory.threads.iter().map(|(&(pid, tid, _), thread)| ThreadInfo {
            pid,
            tid,
            comm: thread.comm.as_deref().map(text),
            samples: thread.samples,
        });
        let modules = trace.modules.iter().map(|(module, used)| {
            let (samples, symbol_status) = (inventory.samples_in(module), &used.symbol_status);
            let missing_parts = symbol_status.missing_parts.iter().map(|path| format!("{path}: not found"));
            ModuleInfo {
                path: text(&module.path),
                build_id: module.build_id.as_ref().map(ToString::to_string),
                status: symbol_status.status.name().to_owned(),
                source: symbol_status.source.clone(),
                tried: symbol_status.tried.iter().map(ToString::to_string).chain(missing_parts).collect(),
                samples,
                share: percent(samples, trace.stats.samples.kept) / 100.0,
            }
        });
        let mut info = Self {
            format: trace.format.map(|format| format.name).unwrap_or_default().to_owned(),
            start_unix_ns: trace.dates.map(|dates| dates.start),
            is_date_estimated: trace.dates.is_some_and(|dates| dates.is_estimated),
            start_ns: inventory.times().map(|times| *times.start()),
            duration_ns: inventory.times().map(|times| times.end() - times.start()),
            events: events
                .map(|count| EventInfo {
                    name: count.event.name.clone(),
                    samples: count.kept,
                    weight: Amount::of_billionths(count.kept_weight),
                    unit: count.event.unit.name().to_owned(),
                    kind: count.event.kind.map(|kind| kind.name().to_owned()),
                })
                .collect(),
            threads: threads.collect(),
            modules: modules.collect(),
            labels: labels
                .clone()
                .map(|(key, label)| (key, label.values.iter().map(|value| text(value)).collect()))
                .collect(),
            labels_with_more_values: labels.filter(|(_, label)| label.has_more).map(|(key, _)| key).collect(),
        };
        info.threads
            .sort_by_key(|thread| (Reverse(thread.samples), thread.pid, thread.tid, thread.comm.clone()));
        info.modules.sort_by_key(|module| Reverse(module.samples));
        info
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let safe = |text: &str| printable(text.as_bytes());
        let seconds = |units| Decimal { units, decimals: 9 };
        writeln!(f, "Format: {}", self.format)?;
        if let Some((start, duration)) = self.start_ns.zip(self.duration_ns) {
            writeln!(
                f,
                "Time:   {:.3} s, from {} on the trace's clock",
                seconds(duration).to_f64(),
                seconds(start)
            )?;
        }
        if let Some(date) = self.start_unix_ns {
            let estimate = if self.is_date_estimated { ", estimated" } else { "" };
            writeln!(f, "Date:   {}{estimate}", stackmill_filter::format_date(date))?;
        }
        writeln!(f, "\n{:>12}  {:>20}  Event", "Samples", "Weight")?;
        for event in &self.events {
            writeln!(f, "{:>12}  {:>20}  {}", Grouped(event.samples), event.weight, safe(&event.name))?;
        }
        let width = self
            .threads
            .iter()
            .filter_map(|thread| thread.tid)
            .map(|tid| tid.to_string().len())
            .fold(9, usize::max);
        if !self.threads.is_empty() {
            writeln!(f, "\n{:>12}  {:>9}  {:>width$}  Thread", "Samples", "PID", "TID")?;
        }
        for thread in self.threads.iter().take(THREADS_SHOWN) {
            let [pid, tid] =
                [thread.pid, thread.tid].map(|id| id.map_or("-".to_owned(), |id| id.to_string()));
            writeln!(
                f,
                "{:>12}  {pid:>9}  {tid:>width$}  {}",
                Grouped(thread.samples),
                safe(thread.comm.as_deref().unwrap_or("-"))
            )?;
        }
        if self.threads.len() > THREADS_SHOWN {
            writeln!(
                f,
                "{:>12}  and {} more threads, which --json lists",
                "",
                self.threads.len() - THREADS_SHOWN
            )?;
        }
        if !self.labels.is_empty() {
            writeln!(f, "\n{:>12}  Label", "Values")?;
        }
        for (key, values) in &self.labels {
            let more = if self.labels_with_more_values.contains(key) { "+" } else { "" };
            let line = format!(
                "{:>12}  {key}: {}",
                format!("{}{more}", Grouped(values.len() as u64)),
                values.join(", ")
            );
            writeln!(f, "{}", fit(&line, columns(f)))?;
        }
        if !self.modules.is_empty() {
            writeln!(f, "\n{:>12}  {:<20}  Module", "In samples", "Names")?;
        }
        let all = self.events.iter().fold(0u64, |all, event| all.saturating_add(event.samples));
        for module in &self.modules {
            writeln!(f, "{:>12}  {:<20}  {}", share(module.samples, all), module.status, safe(&module.path))?;
            let id = module.build_id.iter().map(|id| ("build ID", id));
            let source =
                module.source.iter().filter(|&source| *source != module.path).map(|source| ("from", source));
            for (label, text) in id.chain(source).chain(module.tried.iter().map(|place| ("tried", place))) {
                writeln!(f, "{label:>34}  {}", safe(text))?;
            }
        }
        Ok(())
    }
}
