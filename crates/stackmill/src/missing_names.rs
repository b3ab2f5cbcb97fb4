//! Tells which warnings are about the same missing names, so that each lack is told once.

use stackmill_model::{Diagnostic, Remedy};

pub(crate) fn is_about_jit_names(diagnostic: &Diagnostic) -> bool {
    matches!(
        diagnostic,
        Diagnostic::ModuleNotFound { remedy: Remedy::WriteJitMap { .. }, .. }
            | Diagnostic::UnnamedJitCode { .. }
            | Diagnostic::MissingJitFlags { lacks_names: true, .. }
    )
}

/// A stored profile names the module of JIT code after the runtime's map.
pub(crate) fn is_jit_module(module: &str) -> bool {
    module.starts_with("perf-")
}

/// Reading a stored profile finds only that names are missing. The warning that the profile has stored also says why.
pub(crate) fn drop_repeats(diagnostics: &mut Vec<Diagnostic>) {
    let inherited = diagnostics.iter().filter(|found| matches!(found, Diagnostic::Inherited { .. }));
    let causes = Vec::from_iter(inherited.map(|found| found.cause().clone()));
    diagnostics.retain(|found| !causes.iter().any(|cause| explains(cause, found)));
}

fn explains(cause: &Diagnostic, found: &Diagnostic) -> bool {
    match found {
        Diagnostic::ModuleUnnamedInTrace { module, .. } => {
            unnamed_module(cause) == Some(module) || is_jit_module(module) && is_about_jit_names(cause)
        }
        Diagnostic::MoreModules { .. } => matches!(cause, Diagnostic::MoreModules { .. }),
        _ => false,
    }
}

fn unnamed_module(diagnostic: &Diagnostic) -> Option<&String> {
    match diagnostic {
        Diagnostic::ModuleNotFound { module, .. }
        | Diagnostic::ModuleStripped { module, .. }
        | Diagnostic::ModuleUnnamedInTrace { module, .. } => Some(module),
        _ => None,
    }
}
