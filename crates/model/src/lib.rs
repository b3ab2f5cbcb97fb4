//! What stackmill's stages pass to each other. No I/O happens here.
//!
//! This crate is internal to stackmill and has no stable interface.

mod batch;
mod detach;
mod interner;
mod location;
mod module;
mod notice;
pub mod ordered;
mod path;
pub mod pprof;
mod profile;
mod rows;
mod sample;
mod site;
mod source;
mod space;
mod stack;
mod tables;
mod tags;
pub mod text;
mod timeline;
mod tree;

pub use batch::{Batch, Place, Visitor};
pub use detach::detach;
pub use interner::Interner;
pub use location::{Frame, Location, ModuleName, Origin};
pub use module::{BuildId, Host, Inode, JitDump, Module, ModuleKind};
pub use notice::{Notice, Severity};
pub use path::folder_of;
pub use profile::{Comparison, Context, FrameName, LocationTree, NodeKey, Side, StackTree, ValueType};
pub use rows::{Row, RowBlock};
pub use sample::{Event, Sample, Unit};
pub use site::{CodeSite, Site, SiteId, SiteTable};
pub use source::{Fill, Source};
pub use space::{AddressSpace, FileOffset, KernelSpace, Mapping, ProcessAddr};
pub use stack::{Arch, Mode, NativeStack, Registers, Segment, Stack, UserState, Word};
pub use tables::{Cell, Owner, Record, Scope, overlap};
pub use tags::{Tag, TagIndex};
pub use text::Text;
pub use timeline::{Grid, SourceInfo, TIMELESS, Thread, TimedSample, Timeline};
pub use tree::{Counts, Node, Tree, WalkStep};
