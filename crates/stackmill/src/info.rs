//! `info`: what a trace holds, and which of its modules can be named.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use stackmill_filter::EventChoice;
use stackmill_model::text::{Decimal, Grouped, percent, printable};

use crate::gather::{Gathered, gather};
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::summary::share;
use crate::worker::Needs;
use crate::{Amount, Error, Summary};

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
    /// The events that have samples; the default comes first.
    pub events: Vec<EventInfo>,
    /// The threads that have samples, busiest first.
    pub threads: Vec<ThreadInfo>,
    /// The modules that samples pass through, busiest first.
    pub modules: Vec<ModuleInfo>,
}

/// One event of a trace.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EventInfo {
    /// Its name, as `--event` takes it.
    pub name: String,
    /// The number of its samples.
    pub samples: u64,
    /// Their summed weight.
    pub weight: Amount,
}

/// One thread of a trace. What the trace lacks is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// Its process.
    pub pid: Option<i64>,
    /// Its id.
    pub tid: Option<i64>,
    /// Its name at its last sample.
    pub comm: Option<String>,
    /// The number of its samples, of all events.
    pub samples: u64,
}

/// One program, library or other piece of code.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// Its path on the recording machine.
    pub path: String,
    /// Its recorded build ID, in hexadecimal.
    pub build_id: Option<String>,
    /// Where its names come from, such as `dwarf` or `symbols`; or `missing`, `mismatch` or `stripped`.
    pub status: String,
    /// The file that they come from.
    pub source: Option<String>,
    /// The places where it, or a better source of names, was sought in vain.
    pub tried: Vec<String>,
    /// The number of samples that have a frame in it.
    pub samples: u64,
    /// Their share of all samples, from 0 to 1.
    pub share: f64,
}

pub(crate) fn run(plan: &Arc<Plan>) -> Result<(Info, Summary), Error> {
    let config = &plan.config;
    if config.traces.len() > 1 {
        return Err(Error::usage("info takes one trace"));
    }
    let outputs = Outputs::open(config, &[])?;
    plan.check_inputs()?;
    let events = Some(plan.criteria.events.clone()).filter(|events| *events != EventChoice::First);
    let needs = Needs { census: true, ..Needs::default() };
    let gathered = gather(plan, &config.traces, events.unwrap_or(EventChoice::All), &needs, &mut |_| Ok(()))?;
    Ok((Info::of(&gathered), outputs.finish(config, gathered.summary)?))
}

impl Info {
    fn of(gathered: &Gathered) -> Self {
        let (census, text) = (&gathered.census, |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        let events = gathered.events.iter().filter(|count| count.kept > 0);
        let threads = census.threads.iter().map(|(&(pid, tid, _), thread)| ThreadInfo {
            pid,
            tid,
            comm: thread.comm.1.as_deref().map(text),
            samples: thread.samples,
        });
        let modules = gathered.modules.iter().map(|(module, used)| {
            let (samples, symbol_status) = (census.samples_in(module), &used.symbol_status);
            let missing_parts = symbol_status.missing_parts.iter().map(|path| format!("{path}: not found"));
            ModuleInfo {
                path: text(&module.path),
                build_id: module.build_id.as_ref().map(ToString::to_string),
                status: symbol_status.status.name().to_owned(),
                source: symbol_status.source.clone(),
                tried: symbol_status.tried.iter().map(ToString::to_string).chain(missing_parts).collect(),
                samples,
                share: percent(samples, gathered.summary.samples.kept) / 100.0,
            }
        });
        let mut info = Self {
            format: gathered.format.to_owned(),
            start_ns: census.times.as_ref().map(|times| *times.start()),
            duration_ns: census.times.as_ref().map(|times| times.end() - times.start()),
            events: events
                .map(|count| EventInfo {
                    name: count.event.name.clone(),
                    samples: count.kept,
                    weight: count.kept_weight,
                })
                .collect(),
            threads: threads.collect(),
            modules: modules.collect(),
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
