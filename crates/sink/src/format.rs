//! The table of output formats.

use std::path::Path;

use crate::{Writer, folded, jsonl, svg};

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
        writer: Writer::Names { write: folded::write, is_folded: true },
    },
    Format { name: "svg", endings: &[".svg"], writer: Writer::Names { write: svg::write, is_folded: false } },
    Format { name: "jsonl", endings: &[".jsonl"], writer: Writer::Samples(jsonl::writer) },
];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// The format that a file's name stands for, with or without `.gz` or `.zst`.
    pub fn of(path: &Path) -> Option<&'static Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
        FORMATS.iter().find(|format| format.endings.iter().any(|ending| name.ends_with(ending)))
    }

    /// All names, for messages.
    pub fn list() -> String {
        FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
    }
}
