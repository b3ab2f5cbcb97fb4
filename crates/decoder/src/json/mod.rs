//! Profiles that are stored as JSON.
//!
//! All but our own JSON Lines are one document, whose tables can come in any order. Such a document streams
//! through a [`parser::Parser`] into a [`stack_table::StackTable`], and its samples leave once it has ended.

mod batch;
mod budget;
mod document;
mod firefox;
mod intervals;
mod lines;
mod number;
mod parser;
mod recognise;
mod series;
mod speedscope;
mod stack_table;
mod stackprof;
mod times;
mod trace_event;
mod v8;

/// In the order in which they are tried.
pub const FORMATS: &[crate::Format] = &[
    lines::FORMAT,
    trace_event::FORMAT,
    v8::HEAP_FORMAT,
    v8::CPU_FORMAT,
    speedscope::FORMAT,
    firefox::FORMAT,
    stackprof::FORMAT,
];
