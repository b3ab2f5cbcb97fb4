//! The table of output formats.

use std::path::Path;

use crate::{Writer, callgrind, firefox, folded, jsonl, parquet, pprof, speedscope, svg};

pub struct Format {
    pub name: &'static str,
    pub endings: &'static [&'static str],
    pub writer: Writer,
}

/// The first is the default.
pub static FORMATS: &[Format] = &[
    Format {
        name: "folded",
        endings: &[".folded", ".txt"],
        writer: Writer::Names {
            write: folded::write,
            compare: folded::write_both,
            is_folded: true,
            finest: None,
        },
    },
    Format {
        name: "svg",
        endings: &[".svg"],
        writer: Writer::Names {
            write: svg::write,
            compare: svg::difference::write,
            is_folded: false,
            finest: Some(svg::FINEST),
        },
    },
    Format { name: "jsonl", endings: &[".jsonl"], writer: Writer::Samples(jsonl::writer) },
    Format { name: "pprof", endings: &[".pb", ".pprof"], writer: Writer::Addresses(pprof::write) },
    Format {
        name: "speedscope",
        endings: &[".speedscope.json"],
        writer: Writer::Samples(speedscope::writer),
    },
    Format { name: "firefox", endings: &[".firefox.json"], writer: Writer::Samples(firefox::writer) },
    Format { name: "callgrind", endings: &[".callgrind"], writer: Writer::Addresses(callgrind::write) },
    Format { name: "parquet", endings: &[".parquet"], writer: Writer::Samples(parquet::writer) },
    Format { name: "html", endings: &[".html"], writer: Writer::Page },
];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// The format that a file's name stands for, with or without `.gz` or `.zst`.
    pub fn of(path: &Path) -> Option<&'static Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
        let by_ending =
            FORMATS.iter().find(|format| format.endings.iter().any(|ending| name.ends_with(ending)));
        // KCachegrind lists the files that are named so.
        by_ending.or_else(|| Self::named("callgrind").filter(|_| name.starts_with("callgrind.out")))
    }

    /// All names, for messages.
    pub fn list() -> String {
        FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
    }
}
