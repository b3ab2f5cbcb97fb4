//! Text logs. A format is a [`chunks::Splitter`], which cuts a log at record boundaries for the workers to parse. Most
//! get theirs from a [`lines::Parser`], which sees one line after another.

pub mod bcc;
pub mod bpftrace;
pub mod builder;
pub mod chain_cache;
pub mod chunks;
pub mod csv;
pub mod dtrace;
mod envelope;
pub mod escapes;
pub mod eu_stack;
pub mod folded;
pub mod frame;
pub mod gdb;
pub mod ghcprof;
mod json_value;
mod late_nuls;
pub mod lines;
pub mod macos_sample;
pub mod massif;
pub mod perf_script;
pub mod plain;
pub mod recognition;
mod records;
mod search;
pub mod service;
mod stamp;
pub mod syntax;
pub mod systemtap;
pub mod tree_path;
pub mod valgrind;
pub mod vsprof;
pub mod vtune;
pub mod xctrace;

/// A regular expression over bytes, compiled at its first use. `^` and `$` work on lines.
macro_rules! pattern {
    ($pattern:literal) => {{
        static COMPILED: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
            regex::bytes::Regex::new(concat!("(?mR-u)", $pattern)).expect("the pattern is a valid literal")
        });
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// The table entry of a format that is read line by line, and known by a pattern. One whose records stand alone
/// names `records` as its decoder.
macro_rules! line_format {
    ($name:literal, $signature:literal, $parser:ty) => {
        crate::text::line_format!($name, $signature, $parser, lines)
    };
    ($name:literal, $signature:literal, $parser:ty, $decoder:ident) => {
        crate::Format::new(
            $name,
            |head| crate::text::pattern!($signature).is_match(head),
            |trace| Ok(crate::text::$decoder::decoder::<$parser>(trace)),
        )
    };
}
pub(crate) use line_format;
