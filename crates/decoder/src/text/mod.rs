//! Text logs. A format implements one of two traits. [`chunks::Splitter`] is for those that run to gigabytes,
//! which are split at record boundaries and parsed on the workers. [`lines::Parser`] is for the rest, and
//! sees one line after another.

pub mod bcc;
pub mod bpftrace;
pub mod builder;
pub mod chain_cache;
pub mod chunks;
pub mod dtrace;
pub mod eu_stack;
pub mod folded;
pub mod frame;
pub mod gdb;
pub mod ghcprof;
pub mod go;
pub mod jstack;
pub mod lines;
pub mod macos_sample;
pub mod massif;
pub mod perf_script;
pub mod python;
pub mod syntax;
pub mod systemtap;
pub mod table;
pub mod valgrind;
pub mod vsprof;
pub mod vtune;
pub mod xctrace;

/// In the order in which they are tried.
pub const FORMATS: &[crate::Format] = &[
    xctrace::FORMAT,
    vsprof::FORMAT,
    vtune::FORMAT,
    macos_sample::FORMAT,
    ghcprof::FORMAT,
    massif::FORMAT,
    valgrind::FORMAT,
    bpftrace::JSON_FORMAT,
    bpftrace::FORMAT,
    jstack::FORMAT,
    go::FORMAT,
    python::FORMAT,
    eu_stack::FORMAT,
    gdb::FORMAT,
    bcc::FORMAT,
    systemtap::FORMAT,
    dtrace::FORMAT,
    perf_script::FORMAT,
    folded::DIFFERENTIAL,
    folded::FORMAT,
];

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

/// The table entry of a format that is read line by line, and known by a pattern.
macro_rules! line_format {
    ($name:literal, $signature:literal, $parser:ty) => {
        crate::Format::new(
            $name,
            |head| crate::text::pattern!($signature).is_match(&crate::text::lines::with_plain_spaces(head)),
            |trace| Ok(crate::text::lines::decoder(trace.source, <$parser>::default())),
        )
    };
}
pub(crate) use line_format;
