//! ELF and DWARF: finding files, unwind rules, symbols and inline chains. It knows no traces.
//!
//! This crate is internal to stackmill and has no stable interface.

mod attempt;
mod augmentation;
mod binary;
mod cfi;
mod debuginfod;
mod decompress;
#[cfg_attr(not(feature = "disassembler"), path = "disassembly/disabled.rs")]
mod disassembly;
mod dwarf;
mod elf;
mod finder;
mod frame_cache;
mod frame_table;
mod go;
mod instruction;
mod plt;
mod probe;
mod query;
mod range_map;
pub mod registers;
mod relocate;
mod rule;
mod symbols;

pub use attempt::{Attempt, Refusal, SearchPlace};
pub use binary::{Binary, Detail, NameSource, SourceFrame};
pub use cfi::{RuleContext, RuleRange};
pub use debuginfod::{Debuginfod, DownloadProgress};
pub use dwarf::UnitCounts;
pub use elf::{Elf, ElfError, ElfMachine, LinkAddr};
pub use finder::{Finder, Identity, Route, WantedBinary};
pub use frame_table::{Found, FrameTable, FrameTableBuilder, Lookup};
pub use instruction::{CallTarget, FrameLayout, Instruction};
pub use probe::{ProbePoint, ProbeSpec, Prober, ResolvedSpec};
pub use query::{FunctionCopy, FunctionQuery, Kinds, Pattern, Shortcuts, SourceFunction, SourceLine};
pub use rule::{Expression, GeneralRule, RegisterRule, SimpleRule, UnwindRule};
pub use symbols::is_local_label;
