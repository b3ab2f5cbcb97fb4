//! The table of output formats.

use std::path::Path;

use crate::writer::Writer;
use crate::{callgrind, firefox, folded, jsonl, pprof, speedscope, svg};

#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    /// The endings of its file names. The first is given to the files that stackmill names.
    pub endings: &'static [&'static str],
    /// The starts of file names that also stand for the format.
    pub prefixes: &'static [&'static str],
    pub writer: Writer,
    /// Whether several outputs, one after another, are again one.
    pub can_concatenate: bool,
    /// Whether the format stores all of a sample's labels, and not only the roots.
    pub has_labels: bool,
    pub has_dates: bool,
    /// Whether its rows have files and lines without `--lines`.
    pub stores_lines: bool,
    /// Whether its rows have the run-time address of each frame.
    pub stores_addresses: bool,
    /// Whether only their position tells inlined frames from their host.
    pub inlines_by_position: bool,
}

/// The format in which profiles are kept for later runs.
pub const PPROF: Format = Format {
    has_labels: true,
    has_dates: true,
    inlines_by_position: true,
    ..Format::new("pprof", &[".pb.gz", ".pb", ".pprof"], Writer::Addresses(pprof::write))
};

/// The verdict of a comparison. It is no format for a profile, and so is not among the others.
pub const MARKDOWN: Format = Format::new("md", &[".md"], Writer::Answer);

/// All output formats. The first is the default.
pub static FORMATS: &[Format] = &[
    Format {
        can_concatenate: true,
        ..Format::new(
            "folded",
            &[".folded", ".txt"],
            Writer::Names {
                write: folded::write,
                compare: folded::write_comparison,
                is_folded: true,
                marks_cuts: false,
                max_parts: None,
            },
        )
    },
    Format::new(
        "svg",
        &[".svg"],
        Writer::Names {
            write: svg::write,
            compare: svg::difference::write,
            is_folded: false,
            marks_cuts: true,
            max_parts: Some(svg::MAX_PARTS),
        },
    ),
    Format {
        can_concatenate: true,
        has_labels: true,
        has_dates: true,
        stores_addresses: true,
        ..Format::new("jsonl", &[".jsonl"], Writer::Samples(jsonl::writer))
    },
    PPROF,
    Format::new("speedscope", &[".speedscope.json"], Writer::Samples(speedscope::writer)),
    Format::new("firefox", &[".firefox.json"], Writer::Samples(firefox::writer)),
    Format {
        // KCachegrind lists the files that are named so.
        prefixes: &["callgrind.out"],
        ..Format::new("callgrind", &[".callgrind"], Writer::Addresses(callgrind::write))
    },
    #[cfg(feature = "parquet")]
    Format {
        has_labels: true,
        has_dates: true,
        stores_lines: true,
        ..Format::new("parquet", &[".parquet"], Writer::Samples(crate::parquet::writer))
    },
    #[cfg(not(feature = "parquet"))]
    Format::new("parquet", &[".parquet"], Writer::Disabled { feature: "parquet" }),
    #[cfg(feature = "viewer")]
    Format::new("html", &[".html"], Writer::Page),
    #[cfg(not(feature = "viewer"))]
    Format::new("html", &[".html"], Writer::Disabled { feature: "viewer" }),
];

impl Format {
    /// An entry whose other properties are those of most formats.
    const fn new(name: &'static str, endings: &'static [&'static str], writer: Writer) -> Self {
        Self {
            name,
            endings,
            prefixes: &[],
            writer,
            can_concatenate: false,
            has_labels: false,
            has_dates: false,
            stores_lines: false,
            stores_addresses: false,
            inlines_by_position: false,
        }
    }

    pub fn has_ending_of(&self, path: &Path) -> bool {
        let name = path.to_string_lossy().to_lowercase();
        self.endings.iter().any(|ending| name.ends_with(ending))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// The format that a file's name stands for, with or without `.gz` or `.zst`.
    pub fn of(path: &Path) -> Option<&'static Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
        let by_ending =
            FORMATS.iter().find(|format| format.endings.iter().any(|ending| name.ends_with(ending)));
        by_ending.or_else(|| {
            FORMATS.iter().find(|format| format.prefixes.iter().any(|prefix| name.starts_with(prefix)))
        })
    }

    /// All names, for messages.
    pub fn list() -> String {
        FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
    }
}
