//! What stackmill's stages pass to each other. No I/O happens here.
//!
//! This crate is internal to stackmill and has no stable interface.

mod batch;
mod detach;
mod location;
mod module;
mod notice;
mod numbering;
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
pub use location::{Frame, Location, ModuleName, Origin};
pub use module::{BuildId, Host, Inode, JitDump, Module, ModuleKind};
pub use notice::{Notice, Severity};
pub use numbering::Numbering;
pub use path::folder_of;
pub use profile::{Comparison, Context, FrameName, Label, Measure, Profile, Side, StackTree};
pub use rows::{Row, RowBlock};
pub use sample::{Event, Sample, Unit};
pub use site::{CodeSite, Site, SiteId, SiteTable};
pub use source::{Fill, Source};
pub use space::{AddressSpace, FileOffset, KernelSpace, Mapping, ProcessAddr};
pub use stack::{Arch, Mode, NativeStack, Registers, Segment, Stack, UserState, Word};
pub use tables::{Figure, Owner, Record, Scope, overlap};
pub use tags::{Tag, TagIndex};
pub use text::Text;
pub use timeline::{Grid, Moment, TIMELESS, Thread, Timeline, Whereabouts};
pub use tree::{Node, Step, Tally, Tree};
