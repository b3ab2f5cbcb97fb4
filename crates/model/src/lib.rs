//! What stackmill's stages pass to each other. No I/O happens here.
//!
//! This crate is internal to stackmill and has no stable interface.

mod batch;
mod date;
mod diagnostic;
mod event;
mod interner;
mod label;
mod location;
mod module;
mod notice;
mod path;
mod position;
pub mod pprof;
mod profile;
mod rows;
mod sample;
mod site;
mod source;
mod space;
mod stack;
mod stats;
mod tables;
pub mod text;
mod timeline;
mod tree;

pub use batch::{Batch, Place, Visitor};
pub use date::{Clock, DateRange};
pub use diagnostic::{Diagnostic, Fallback, NamedCount, Remedy, Share};
pub use event::{Event, EventKind, SumKey, Unit};
pub use interner::Interner;
pub use label::{Label, LabelKey, LabelSelection, LabelSet, LabelValue, SampleLabels, TraceLabels};
pub use location::{Frame, Location, ModuleName, Origin};
pub use module::{BuildId, Host, Inode, JitDump, Module, ModuleKind};
pub use notice::{Notice, Severity};
pub use path::{folder_of, is_injected_jit_code, uncompressed_module_path};
pub use position::{BatchPosition, InputPosition};
pub use profile::{Comparison, FrameName, LocationTree, NodeKey, ProfileHeader, Side, StackTree, ValueType};
pub use rows::{Row, RowBlock};
pub use sample::Sample;
pub use site::{CodeSite, Site, SiteId, SiteTable};
pub use source::{Fill, Source};
pub use space::{AddressSpace, FileOffset, KernelSpace, Mapping, ProcessAddr};
pub use stack::{Arch, Mode, NativeStack, Registers, Segment, Stack, StackEnd, UserState, Word};
pub use stats::{CacheCounts, DwarfCounts, FileCounts, FrameCounts, SampleCounts, StackCounts, Stats};
pub use tables::{Cell, Owner, Record, Scope, overlap};
pub use text::Text;
pub use timeline::{SourceInfo, TIMELESS, Thread, TimedSample, Timeline};
pub use tree::{Counts, Node, Tree, WalkStep};
