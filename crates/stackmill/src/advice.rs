//! Turns the accounts of a trace into what is missing and what to do about it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stackmill_model::text::{counted, percent};
use stackmill_model::{ModuleName, Notice};
use stackmill_symbolizer::Status;

use crate::naming::ModuleUse;
use crate::plan::Plan;
use crate::summary::{FrameCounts, StackCounts, Summary, share};
use crate::worker::EventCount;

/// Below this percentage, a shortcoming shows in the figures but gets no advice.
const WORTH_ADVICE: f64 = 1.0;
const MAX_MODULE_NOTICES: usize = 6;
const MAX_EVENTS_LISTED: usize = 12;

pub(crate) fn on_stacks(stacks: StackCounts) -> impl Iterator<Item = Notice> {
    let kinds = [
        (
            stacks.truncated,
            "were cut short: record with a larger copy of the stack, such as `--call-graph dwarf,32768`, or up to 65528 (no size helps those taken during an exec)",
        ),
        (
            stacks.broken,
            "end early, in code without unwind information: JIT code, or a binary that is missing, was built without it, or is not x86-64 or aarch64",
        ),
    ];
    let notable = kinds.into_iter().filter(move |&(count, _)| percent(count, stacks.total()) >= WORTH_ADVICE);
    notable.map(move |(count, advice)| {
        Notice::warning(format!("{} of stacks {advice}", share(count, stacks.total())))
    })
}

pub(crate) fn on_modules(
    modules: &BTreeMap<ModuleName, ModuleUse>,
    frames: FrameCounts,
    is_from_perf: bool,
) -> Vec<Notice> {
    let mut modules: Vec<_> = modules.iter().collect();
    modules.sort_by_key(|(_, used)| {
        (used.symbol_status.status != Status::Mismatch, Reverse(used.frames.total()))
    });
    let mut notices: Vec<_> =
        modules.iter().filter_map(|(name, used)| on_module(name, used, frames.total())).collect();
    if notices.len() > MAX_MODULE_NOTICES + 1 {
        let more = counted(notices.split_off(MAX_MODULE_NOTICES).len() as u64, "more module");
        notices.push(Notice::warning(format!("{more} lack names; `stackmill info` lists them all")));
    }
    let unverified = modules
        .iter()
        .filter(|(_, used)| used.symbol_status.is_unverified && used.symbol_status.status != Status::Jitdump);
    let unverified: Vec<_> = unverified
        .filter_map(|(_, used)| used.symbol_status.binary.as_ref().or(used.symbol_status.source.as_ref()))
        .collect();
    if let [first, others @ ..] = &unverified[..] {
        let others =
            if others.is_empty() { " is".to_owned() } else { format!(" and {} more are", others.len()) };
        let remedy = if is_from_perf { "; record with `--buildid-mmap`" } else { "" };
        notices.push(Notice::warning(format!(
            "the trace has no build ID to confirm that {first}{others} what was recorded{remedy}"
        )));
    }
    let outside =
        modules.iter().fold(frames.unnamed, |rest, (_, used)| rest.saturating_sub(used.frames.unnamed));
    if is_from_perf && percent(outside, frames.total()) >= WORTH_ADVICE {
        notices.push(Notice::warning(format!(
            "{} of frames lie in no known module, as happens in code without frame pointers; \
             build with them, or record with `--call-graph dwarf`",
            share(outside, frames.total())
        )));
    }
    notices
}

fn on_module(name: &ModuleName, used: &ModuleUse, all_frames: u64) -> Option<Notice> {
    let (path, symbol_status) = (String::from_utf8_lossy(&name.path), &used.symbol_status);
    let is_notable = percent(used.frames.unnamed, all_frames) >= WORTH_ADVICE;
    let lack = format!("no names for {path} ({} of frames)", share(used.frames.unnamed, all_frames));
    let refusal = symbol_status.refusal();
    let is_kernel = path == "[kernel.kallsyms]";
    Some(Notice::warning(match symbol_status.status {
        Status::Missing | Status::Mismatch => {
            let sought_map = symbol_status.tried.iter().find_map(|attempt| {
                let name = attempt.path()?.file_name()?.to_str()?;
                (name.starts_with("perf-") && name.ends_with(".map")).then_some(name)
            });
            let remedy = match (&*path, sought_map) {
                _ if is_kernel => "pass --kallsyms or --vmlinux",
                (_, Some(map)) => &format!("have the runtime write a perf map or a jitdump, or put its map beside the trace as {map}"),
                ("[vdso]", _) => "`perf archive` on the recording machine packs it",
                _ if path.ends_with(".dll") => "record .NET with DOTNET_ReadyToRun=0, so that its JIT names this code",
                _ => "put the recorded file beside the trace, or use --debug-dir or --sysroot",
            };
            format!("{lack}: {}; {remedy}", refusal.map_or("not found".to_owned(), ToString::to_string))
        }
        Status::Stripped | Status::ExportedSymbols if is_notable && path != "[vdso]" => {
            let refusal = refusal.map(|refusal| format!(" ({refusal})")).unwrap_or_default();
            format!("{lack}: it is stripped{refusal}; install its debug package, use --debug-dir, or set DEBUGINFOD_URLS")
        }
        Status::Trace if is_notable => format!("{lack}: the trace has none"),
        Status::Jitdump if symbol_status.is_unverified => {
            "JIT code was replaced during the recording, and its times are on another clock; record with `-k mono`".to_owned()
        }
        _ if !symbol_status.missing_parts.is_empty() => {
            let (first, count) = (&symbol_status.missing_parts[0], symbol_status.missing_parts.len() as u64);
            format!("{path} lacks inlined frames: {} not found, such as {first}; use --debug-dir", counted(count, "debug file"))
        }
        _ if symbol_status.is_damaged => {
            format!("{path} may lack inlined frames: its debug information is damaged, or past a limit")
        }
        Status::Dwarf => return None,
        // A debug file or kernel image that was found, or given, and is the wrong one.
        _ => format!("{path}: did not use {}", refusal.filter(|refusal| refusal.is_other_build() || refusal.is_unknown_layout() || is_kernel)?),
    }))
}

pub(crate) fn on_downloads(plan: &Plan) -> Vec<Notice> {
    let complaints = plan.binary_cache.debuginfod.iter().flat_map(|client| client.take_complaints());
    complaints.map(|complaint| Notice::warning(format!("debuginfod: {complaint}"))).collect()
}

pub(crate) fn on_emptiness(summary: &Summary) -> Option<Notice> {
    let cause =
        if summary.samples.read == 0 { "there are no samples" } else { "no sample passed the filters" };
    (summary.samples.kept == 0 && !summary.is_partial()).then(|| Notice::warning(cause))
}

/// Events with their numbers of samples, for a message.
pub(crate) fn event_list<'a>(events: impl Iterator<Item = &'a EventCount>) -> String {
    let mut listed: Vec<_> =
        events.map(|count| format!("{} ({})", count.event.name, counted(count.read, "sample"))).collect();
    if listed.len() > MAX_EVENTS_LISTED {
        let more = listed.split_off(MAX_EVENTS_LISTED).len();
        listed.push(format!("and {more} more"));
    }
    listed.join(", ")
}
