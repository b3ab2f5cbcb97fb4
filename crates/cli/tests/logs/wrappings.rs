//! The same log, saved or delivered in other ways.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::fixtures::{COLLAPSIBLE, FIXTURES, log};
use crate::support::stackmill;

const BANNER: &str =
    "Last login: Mon Jan  5 10:00:01 2026\n$ ./profile.sh --seconds 30\nWARNING: running as root\n\n";

/// Layers that come off before any format sees the text are combined, to save runs.
fn wrappings(text: &str) -> [(&'static str, Vec<u8>); 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    write!(gzip, "\u{feff}{}", text.trim_end()).unwrap();
    [
        ("UTF-16 and CRLF", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip, a BOM and no final newline", gzip.finish().unwrap()),
        ("a banner", format!("{BANNER}{text}").into()),
    ]
}

#[test]
fn fold_sees_through_them() {
    for fixture in FIXTURES {
        for (wrapping, bytes) in wrappings(&log(fixture.file)) {
            let outcome = fixture.fold().input(bytes).in_pieces_of(7).run();
            let found = (outcome.code, outcome.stacks());
            assert_eq!(
                found,
                (Some(0), fixture.stacks()),
                "{} with {wrapping}: {}",
                fixture.file,
                outcome.stderr
            );
        }
    }
}

#[test]
fn collapse_sees_through_them() {
    for (format, file) in COLLAPSIBLE {
        let collapse = || stackmill(&format!("collapse {format}"));
        let plain = collapse().input(log(file)).ok().text();
        assert!(!plain.is_empty());
        for (wrapping, bytes) in wrappings(&log(file)) {
            let outcome = collapse().input(bytes).in_pieces_of(13).run();
            let found = (outcome.code, outcome.text());
            assert_eq!(found, (Some(0), plain.clone()), "{file} with {wrapping}: {}", outcome.stderr);
        }
    }
}
