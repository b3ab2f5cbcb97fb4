//! Turns the figures of a trace or a window into what is missing from it.

use std::cmp::Reverse;

use stackmill_decoder::StackRecording;
use stackmill_model::text::{base_name, percent};
use stackmill_model::{
    DEFAULT_CHAIN_LIMIT, Diagnostic, Interpreter, ModuleName, Remedy, Share, StackCounts, Stats,
};
use stackmill_symbolizer::{Status, SymbolStatus};

use crate::module_usage::{ModuleUsage, ModuleUse};
use crate::tally::ChainCounts;

/// Below this percentage, a shortcoming shows in the figures but gets no advice.
const WORTH_ADVICE: f64 = 1.0;
/// A program that has frame pointers still loses some callers in its libraries, and while it starts.
const WITHOUT_CALLERS_WORTH_ADVICE: f64 = 25.0;
const MIN_CHAINS_WITHOUT_CALLERS: u64 = 10;
/// An interpreter's loop has to have this many frames for every hundred samples.
const INTERPRETER_WORTH_ADVICE: f64 = 5.0;
/// A runtime with a JIT interprets the outer calls of any program, so its interpreter needs this share of all frames.
const JIT_INTERPRETER_WORTH_ADVICE: f64 = 40.0;
/// A runtime leaves some of its stubs out of its map. Past this many nameless frames for a hundred samples, it is more.
const JIT_WORTH_ADVICE: f64 = 10.0;
const MAX_MODULES_LISTED: usize = 6;
const KERNEL: &str = "[kernel.kallsyms]";
const VDSO: &str = "[vdso]";

fn is_notable(share: Share) -> bool {
    percent(share.part, share.whole) >= WORTH_ADVICE
}

/// What a trace or a window has been found to hold.
pub(crate) struct Evidence<'a> {
    pub stats: Stats,
    pub usage: &'a ModuleUsage,
    pub chains: ChainCounts,
    pub deepest_stack: usize,
    pub recording: Option<StackRecording>,
    pub is_from_perf: bool,
}

/// Causes come before what they lead to.
pub(crate) fn advise(evidence: &Evidence<'_>) -> Vec<Diagnostic> {
    let Evidence { stats, usage, recording, is_from_perf, .. } = *evidence;
    // Transforms drop samples after their frames have been counted.
    let samples = stats.samples.kept.max(stats.stacks.total().saturating_add(evidence.chains.all));
    // No copy of any size would have helped the stacks that had none.
    let mut stacks = stats.stacks;
    stacks.truncated -= evidence.chains.without_copy.min(stacks.truncated);
    stacks.complete += stats.stacks.truncated - stacks.truncated;
    let mut diagnostics = on_stacks(stacks, recording.and_then(|recording| recording.copied_bytes));
    diagnostics.extend(on_modules(usage, samples, is_from_perf));
    if is_from_perf {
        diagnostics.extend(on_chains(evidence));
        diagnostics.extend(on_interpreters(usage, samples));
    }
    if evidence.deepest_stack == 0
        || diagnostics.iter().any(|each| matches!(each, Diagnostic::NoFramePointers { .. }))
    {
        diagnostics.retain(|each| !matches!(each, Diagnostic::FramesOutsideModules { .. }));
    }
    diagnostics.sort_by_key(|diagnostic| match diagnostic {
        Diagnostic::ModuleNotFound { frames, refusal: Some(_), .. } if is_notable(*frames) => 0,
        Diagnostic::HiddenInterpreter { .. } => 1,
        Diagnostic::TruncatedStacks { .. }
        | Diagnostic::ChainsAtLimit { .. }
        | Diagnostic::NoFramePointers { .. } => 2,
        Diagnostic::ModuleNotFound { frames, .. } if is_notable(*frames) => 3,
        _ => 4,
    });
    diagnostics
}

/// `copied_bytes` is how much of the stack each sample holds.
pub fn on_stacks(counts: StackCounts, copied_bytes: Option<u32>) -> Vec<Diagnostic> {
    let share = |part| Some(Share { part, whole: counts.total() }).filter(|&share| is_notable(share));
    let truncated =
        share(counts.truncated).map(|stacks| Diagnostic::TruncatedStacks { stacks, copied_bytes });
    let broken = share(counts.broken).map(|stacks| Diagnostic::BrokenStacks { stacks });
    truncated.into_iter().chain(broken).collect()
}

fn on_chains(evidence: &Evidence<'_>) -> Option<Diagnostic> {
    let Evidence { stats, chains, deepest_stack, recording, .. } = *evidence;
    let limit = recording.and_then(|recording| recording.chain_limit);
    let share = |part| Share { part, whole: chains.all };
    let lacks_frame_pointers = chains.without_callers >= MIN_CHAINS_WITHOUT_CALLERS
        && percent(chains.without_callers, chains.all) >= WITHOUT_CALLERS_WORTH_ADVICE;
    if lacks_frame_pointers && (limit.is_some() || deepest_stack > 1) {
        return Some(Diagnostic::NoFramePointers { stacks: share(chains.without_callers) });
    }
    if deepest_stack <= 1 && stats.samples.kept > 0 && stats.stacks.total() == 0 {
        return Some(Diagnostic::NoCallers);
    }
    // A longer chain shows that the limit had been raised.
    let limit = limit.unwrap_or(DEFAULT_CHAIN_LIMIT);
    let is_limit_reached = is_notable(share(chains.at_limit)) && chains.longest <= limit as usize;
    is_limit_reached.then(|| Diagnostic::ChainsAtLimit { stacks: share(chains.at_limit), limit })
}

fn on_interpreters(usage: &ModuleUsage, samples: u64) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for (&interpreter, &frames) in &usage.interpreter_frames {
        let is_hidden = match interpreter {
            Interpreter::Python if usage.has_python_frames => false,
            Interpreter::Jvm | Interpreter::V8 => {
                percent(frames, usage.frames.total()) >= JIT_INTERPRETER_WORTH_ADVICE
            }
            _ => percent(frames, samples) >= INTERPRETER_WORTH_ADVICE,
        };
        if is_hidden {
            diagnostics.push(Diagnostic::HiddenInterpreter { interpreter });
        }
    }
    diagnostics
}

fn on_modules(usage: &ModuleUsage, samples: u64, is_from_perf: bool) -> Vec<Diagnostic> {
    let all_frames = usage.frames.total();
    let mut modules: Vec<_> = usage.modules.iter().collect();
    modules.sort_by_key(|(_, used)| {
        (used.symbol_status.status != Status::Mismatch, Reverse(used.frames.total()))
    });
    let mut diagnostics: Vec<_> =
        modules.iter().filter_map(|(name, used)| on_module(name, used, all_frames, samples)).collect();
    if diagnostics.len() > MAX_MODULES_LISTED + 1 {
        let modules = diagnostics.split_off(MAX_MODULES_LISTED).len() as u64;
        diagnostics.push(Diagnostic::MoreModules { modules });
    }

    let mut unverified = modules
        .iter()
        .map(|(_, used)| &used.symbol_status)
        .filter(|status| status.is_unverified && status.status != Status::Jitdump)
        .filter_map(|status| status.binary.as_ref().or(status.source.as_ref()));
    if let Some(first) = unverified.next() {
        let others = unverified.count() as u64;
        diagnostics.push(Diagnostic::UnverifiedBinaries { first: first.clone(), others, is_from_perf });
    }

    let in_modules = modules.iter().map(|(_, used)| used.frames.unnamed).fold(0, u64::saturating_add);
    let outside = Share { part: usage.frames.unnamed.saturating_sub(in_modules), whole: all_frames };
    if is_from_perf && is_notable(outside) {
        diagnostics.push(Diagnostic::FramesOutsideModules { frames: outside });
    }
    diagnostics
}

fn on_module(name: &ModuleName, used: &ModuleUse, all_frames: u64, samples: u64) -> Option<Diagnostic> {
    let module = String::from_utf8_lossy(&name.path).into_owned();
    let status = &used.symbol_status;
    let frames = Share { part: used.frames.unnamed, whole: all_frames };
    // Each of the frames may lie in another stack.
    let is_in_many_stacks = is_notable(Share { whole: samples, ..frames });
    let refusal = status.refusal().map(ToString::to_string);
    let is_wrong_file =
        status.refusal().is_some_and(|file| file.is_other_build() || file.is_unknown_layout());
    let file = || {
        String::from_utf8_lossy(base_name(status.source.as_deref().unwrap_or_default().as_bytes()))
            .into_owned()
    };
    Some(match status.status {
        Status::Missing | Status::Mismatch => {
            Diagnostic::ModuleNotFound { remedy: remedy_for(&module, status), module, frames, refusal }
        }
        Status::Stripped | Status::ExportedSymbols if is_in_many_stacks && module != VDSO => {
            Diagnostic::ModuleStripped { module, frames, samples, refusal }
        }
        Status::Trace if is_in_many_stacks => Diagnostic::ModuleUnnamedInTrace { module, frames, samples },
        Status::PerfMap | Status::Jitdump if status.is_damaged => Diagnostic::DamagedJitFile { file: file() },
        Status::PerfMap if is_notable(frames) && percent(frames.part, samples) >= JIT_WORTH_ADVICE => {
            Diagnostic::UnnamedJitCode { file: file(), frames }
        }
        Status::Jitdump if status.is_unverified => Diagnostic::JitOnOtherClock,
        _ if !status.missing_parts.is_empty() => Diagnostic::MissingDebugFiles {
            module,
            files: status.missing_parts.len() as u64,
            first: status.missing_parts[0].clone(),
        },
        _ if status.is_damaged => Diagnostic::DamagedDebugInfo { module },
        Status::Dwarf => return None,
        // A debug file or kernel image that was found, or given, and is the wrong one.
        _ if is_wrong_file || module == KERNEL => Diagnostic::RefusedFile { module, refusal: refusal? },
        _ => return None,
    })
}

fn remedy_for(module: &str, status: &SymbolStatus) -> Remedy {
    let pid_of_sought_map = status.tried.iter().find_map(|attempt| {
        let name = attempt.path()?.file_name()?.to_str()?;
        name.strip_prefix("perf-")?.strip_suffix(".map")?.parse().ok()
    });
    match (module, pid_of_sought_map) {
        (KERNEL, _) => Remedy::SupplyKernel,
        (_, Some(pid)) => Remedy::WriteJitMap { pid },
        (VDSO, _) => Remedy::ArchiveVdso,
        _ if module.ends_with(".dll") => Remedy::DisableReadyToRun,
        _ => Remedy::SupplyFile,
    }
}
