//! Puts what a recording lacks into the terms of `record`, where the usual advice would speak of perf.

use std::collections::BTreeMap;

use stackmill_model::{Diagnostic, Interpreter, JitRuntime};

use crate::missing_names::is_about_jit_names;

/// `runtimes` tells of each whether it has kept frame pointers.
pub(super) fn reword(diagnostics: &mut Vec<Diagnostic>, runtimes: &BTreeMap<JitRuntime, bool>) {
    let lacks_names = diagnostics.iter().any(is_about_jit_names);
    let lacks_callers =
        diagnostics.iter().any(|diagnostic| matches!(diagnostic, Diagnostic::BrokenStacks { .. }));
    let mut of_runtimes = Vec::new();
    for (&runtime, &has_frame_pointers) in runtimes {
        let lacks_frame_pointers = !has_frame_pointers && (lacks_callers || lacks_names);
        if lacks_names || lacks_frame_pointers {
            of_runtimes.push(Diagnostic::MissingJitFlags { runtime, lacks_names, lacks_frame_pointers });
        }
    }
    if !of_runtimes.is_empty() {
        diagnostics.retain(|diagnostic| !is_about_jit_names(diagnostic));
    }
    // The recorder itself says why Python's frames are missing.
    diagnostics.retain(|diagnostic| {
        !matches!(
            diagnostic,
            Diagnostic::NoCallers | Diagnostic::HiddenInterpreter { interpreter: Interpreter::Python }
        )
    });
    for diagnostic in diagnostics.iter_mut() {
        match *diagnostic {
            Diagnostic::LostSamples { samples } => *diagnostic = Diagnostic::DroppedSamples { samples },
            Diagnostic::TruncatedStacks { stacks, .. } => {
                *diagnostic = Diagnostic::UnreadDeepStacks { stacks }
            }
            Diagnostic::BlockedWithoutStack { time } => *diagnostic = Diagnostic::UnreadWaits { time },
            _ => {}
        }
    }
    diagnostics.splice(..0, of_runtimes);
}
