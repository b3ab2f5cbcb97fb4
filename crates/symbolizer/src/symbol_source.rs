//! What can name the code of a module.

use std::sync::Arc;

use stackmill_debuginfo::{Attempt, Binary, LinkAddr, NameSource, SearchPlace};
use stackmill_model::{FileOffset, Text};

use crate::jit::Jit;
use crate::kernel::{Kallsyms, Kernel};

/// A binary, and how a module's offsets relate to its addresses.
#[derive(Debug)]
pub(crate) struct ModuleImage {
    pub binary: Arc<Binary>,
    /// The amount to add to an offset, where the program headers cannot place it.
    pub shift: Option<u64>,
    /// False if nothing but its name and layout says that it is the recorded file.
    pub is_verified: bool,
}

impl ModuleImage {
    #[inline]
    pub fn address(&self, offset: FileOffset) -> Option<LinkAddr> {
        match self.shift {
            Some(shift) => Some(LinkAddr(offset.0.wrapping_add(shift))),
            None => self.binary.elf.address_of(offset.0),
        }
    }

    pub fn symbol_status(&self) -> SymbolStatus {
        let binary = &self.binary;
        let status = match binary.name_source() {
            NameSource::Dwarf => Status::Dwarf,
            NameSource::GoTable => Status::GoTable,
            NameSource::Symbols => Status::Symbols,
            NameSource::ExportedSymbols => Status::ExportedSymbols,
            NameSource::Nothing => Status::Stripped,
        };
        let debug = binary.debug_file();
        let missing = binary.missing_parts().into_iter().map(|path| path.display().to_string());
        SymbolStatus {
            source: Some(debug.unwrap_or(&binary.elf).path.display().to_string()),
            binary: Some(binary.elf.path.display().to_string()),
            missing_parts: missing.collect(),
            is_unverified: !self.is_verified,
            is_damaged: binary.damage().is_some(),
            ..SymbolStatus::with_attempts(status, &binary.attempts())
        }
    }
}

#[derive(Debug)]
pub(crate) enum SymbolSource {
    Image(ModuleImage),
    Jit(Box<Jit>),
    Kernel(Arc<Kernel>),
    /// A kernel module that a kallsyms file of the recorded boot lists under `name`.
    KernelModule {
        symbols: Arc<Kallsyms>,
        name: Vec<u8>,
        start: u64,
    },
    /// One function, named by the trace.
    Named(Text),
    Foreign,
    Missing(Vec<Attempt>),
}

impl SymbolSource {
    pub fn binary(&self) -> Option<&Arc<Binary>> {
        match self {
            Self::Image(image) => Some(&image.binary),
            Self::Kernel(kernel) => kernel.image.as_ref().map(|image| &image.binary),
            _ => None,
        }
    }

    pub fn symbol_status(&self) -> SymbolStatus {
        match self {
            Self::Image(image) => image.symbol_status(),
            Self::Jit(jit) => jit.symbol_status(),
            Self::Kernel(kernel) => kernel.symbol_status(),
            Self::KernelModule { symbols, .. } => SymbolStatus::from(Status::Kallsyms, &symbols.source),
            Self::Named(_) => SymbolStatus::from(Status::Trace, "the trace"),
            Self::Foreign => SymbolStatus::with_attempts(Status::Foreign, &[]),
            Self::Missing(attempts) => SymbolStatus::without_names(attempts),
        }
    }
}

/// Where names come from, or why there are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Dwarf,
    GoTable,
    Symbols,
    ExportedSymbols,
    Kallsyms,
    PerfMap,
    Jitdump,
    Trace,
    Stripped,
    Foreign,
    Missing,
    /// A file is there, but it is not the recorded one, or cannot be read.
    Mismatch,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dwarf => "dwarf",
            Self::GoTable => "go-table",
            Self::Symbols => "symbols",
            Self::ExportedSymbols => "exported-symbols",
            Self::Kallsyms => "kallsyms",
            Self::PerfMap => "perf-map",
            Self::Jitdump => "jitdump",
            Self::Trace => "trace",
            Self::Stripped => "stripped",
            Self::Foreign => "foreign",
            Self::Missing => "missing",
            Self::Mismatch => "mismatch",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SymbolStatus {
    pub status: Status,
    /// The file that the names come from.
    pub source: Option<String>,
    /// The file that was taken for the module, if it is a binary.
    pub binary: Option<String>,
    /// The places where something better was sought, each with what was found there.
    pub tried: Vec<Attempt>,
    /// Split DWARF and dwz files that were needed and not found.
    pub missing_parts: Vec<String>,
    pub is_unverified: bool,
    /// Whether some of its DWARF, or of a JIT's file, cannot be read.
    pub is_damaged: bool,
}

impl SymbolStatus {
    /// The first file that was found and not used, and why.
    pub fn refusal(&self) -> Option<&Attempt> {
        self.tried.iter().find(|attempt| attempt.is_refused())
    }

    pub fn from(status: Status, source: &str) -> Self {
        Self { source: Some(source.to_owned()), ..Self::with_attempts(status, &[]) }
    }

    pub(crate) fn with_attempts(status: Status, attempts: &[Attempt]) -> Self {
        Self {
            status,
            source: None,
            binary: None,
            tried: attempts.to_vec(),
            missing_parts: Vec::new(),
            is_unverified: false,
            is_damaged: false,
        }
    }

    pub(crate) fn without_names(attempts: &[Attempt]) -> Self {
        let is_refused =
            attempts.iter().any(|attempt| attempt.is_refused() && attempt.place != SearchPlace::Debuginfod);
        Self::with_attempts(if is_refused { Status::Mismatch } else { Status::Missing }, attempts)
    }
}
