//! The formats that pprof read before it had its own: those of gperftools, jemalloc, Go's `debug=1` and Java.
//!
//! Stacks are leaf first. What their addresses mean comes at the end of the file, so all of it is read before the
//! first batch, and each distinct stack is held once.

mod body;
mod cpu;
mod ending;
mod go_names;
mod profile;
mod scaling;
mod title;

use self::title::Title;
use crate::Format;

pub const FORMATS: &[Format] = &[
    Format { can_grow: false, ..Format::new("pprof-cpu", cpu::recognises, cpu::open) },
    Format { can_grow: false, ..Format::new("pprof-text", |head| Title::of(head).is_some(), body::open) },
];
