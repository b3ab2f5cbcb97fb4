//! Turns the figures of a trace or a window into what is missing from it.

use std::cmp::Reverse;

use stackmill_model::text::percent;
use stackmill_model::{Diagnostic, ModuleName, Remedy, Share, StackCounts};
use stackmill_symbolizer::{Status, SymbolStatus};

use crate::module_usage::{ModuleUsage, ModuleUse};

/// Below this percentage, a shortcoming shows in the figures but gets no advice.
const WORTH_ADVICE: f64 = 1.0;
const MAX_MODULES_LISTED: usize = 6;
const KERNEL: &str = "[kernel.kallsyms]";
const VDSO: &str = "[vdso]";

fn is_notable(share: Share) -> bool {
    percent(share.part, share.whole) >= WORTH_ADVICE
}

pub fn on_stacks(counts: StackCounts) -> Vec<Diagnostic> {
    let share = |part| Some(Share { part, whole: counts.total() }).filter(|&share| is_notable(share));
    let truncated = share(counts.truncated).map(|stacks| Diagnostic::TruncatedStacks { stacks });
    let broken = share(counts.broken).map(|stacks| Diagnostic::BrokenStacks { stacks });
    truncated.into_iter().chain(broken).collect()
}

pub(crate) fn on_modules(usage: &ModuleUsage, is_from_perf: bool) -> Vec<Diagnostic> {
    let all_frames = usage.frames.total();
    let mut modules: Vec<_> = usage.modules.iter().collect();
    modules.sort_by_key(|(_, used)| {
        (used.symbol_status.status != Status::Mismatch, Reverse(used.frames.total()))
    });
    let mut diagnostics: Vec<_> =
        modules.iter().filter_map(|(name, used)| on_module(name, used, all_frames)).collect();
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

fn on_module(name: &ModuleName, used: &ModuleUse, all_frames: u64) -> Option<Diagnostic> {
    let module = String::from_utf8_lossy(&name.path).into_owned();
    let status = &used.symbol_status;
    let frames = Share { part: used.frames.unnamed, whole: all_frames };
    let refusal = status.refusal().map(ToString::to_string);
    let is_wrong_file =
        status.refusal().is_some_and(|file| file.is_other_build() || file.is_unknown_layout());
    Some(match status.status {
        Status::Missing | Status::Mismatch => {
            Diagnostic::ModuleNotFound { remedy: remedy_for(&module, status), module, frames, refusal }
        }
        Status::Stripped | Status::ExportedSymbols if is_notable(frames) && module != VDSO => {
            Diagnostic::ModuleStripped { module, frames, refusal }
        }
        Status::Trace if is_notable(frames) => Diagnostic::ModuleUnnamedInTrace { module, frames },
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
