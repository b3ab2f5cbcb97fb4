//! What stackmill's stages pass to each other. No I/O happens here.
//!
//! This crate is internal to stackmill and has no stable interface.

mod address_space;
mod batch;
mod captured;
mod date;
mod decoder_filter;
mod diagnostic;
mod event;
mod interner;
mod label;
mod location;
mod module;
pub mod names;
mod notice;
pub mod parquet;
mod path;
pub mod pprof;
mod profile;
mod rows;
mod sample;
mod sample_labels;
mod site;
mod source;

mod stack;
mod stats;
pub mod stored;
mod tables;
mod tag_index;
pub mod text;
mod timeline;
mod tree;

pub use address_space::{AddressSpace, FileOffset, KernelSpace, Mapping, ProcessAddr};
pub use batch::{Batch, Place, Visitor};
pub use captured::{Captured, InterpreterCall, Joint, KernelRecord};
pub use date::{Clock, DateRange};
pub use decoder_filter::{DecoderFilter, Owner};
pub use diagnostic::{Diagnostic, Fallback, Interpreter, JitRuntime, NamedCount, Remedy, Share, Suggestion};
pub use event::{Event, EventKind, SumKey, Unit};
pub use interner::Interner;
pub use label::{Label, LabelKey, LabelSelection, LabelSet, LabelValue, TraceLabels};
pub use location::{Frame, Location, ModuleName, Origin};
pub use module::{BuildId, Host, Inode, JitDump, Module, ModuleKind};
pub use notice::{Notice, Severity};
pub use path::{folder_of, is_injected_jit_code, uncompressed_module_path};
pub use profile::{
    Comparison, FrameName, LocationTree, NodeKey, ProfileHeader, SideWeights, StackTree, ValueType,
};
pub use rows::{Row, RowBlock};
pub use sample::Sample;
pub use sample_labels::SampleLabels;
pub use site::{CodeSite, Site, SiteId, SiteTable};
pub use source::{Fill, Source};
pub use stack::{
    Arch, ChainSegment, CpuMode, DEFAULT_CHAIN_LIMIT, NativeStack, Registers, Stack, StackEnd, UserState,
    Word,
};
pub use stats::{CacheCounts, DwarfCounts, FileCounts, FrameCounts, SampleCounts, StackCounts, Stats};
pub use tables::{Cell, TableRow};
pub use tag_index::{Tag, TagIndex};
pub use text::Text;
pub use timeline::{NO_TIME, SourceInfo, Thread, TimedSample, Timeline, Track, overlap};
pub use tree::{Counts, Node, Tree, WalkStep};
