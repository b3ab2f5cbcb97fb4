//! The same log, saved or delivered in other ways.

use stackmill_testkit::packing::{bzip2, gzip, zstd};
use stackmill_testkit::stackmill;

use crate::fixtures::{COLLAPSIBLE, FIXTURES, log};

const BANNER: &str =
    "Last login: Mon Jan  5 10:00:01 2026\n$ ./profile.sh --seconds 30\nWARNING: running as root\n\n";

/// Layers that come off before any format sees the text are combined, to save runs.
fn wrappings(text: &str) -> [(&'static str, Vec<u8>); 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        ("UTF-16 and CRLF", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip, a BOM and no final newline", gzip(format!("\u{feff}{}", text.trim_end()).as_bytes())),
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

#[test]
fn zeros_that_pad_a_compressed_stream_are_no_damage() {
    for pack in [gzip, bzip2, zstd] {
        let stream = pack(b"main;leaf 1\n");
        let padded = |len: usize| [stream.clone(), vec![0; len - stream.len()]].concat();
        let cases = [
            (padded(stream.len() + 1), 1),
            (padded(300_000), 1),
            (stream.repeat(2), 2),
            (padded(10_240).repeat(2), 2),
        ];
        for (bytes, count) in cases {
            assert_eq!(stackmill("fold -").input(bytes).ok().text(), format!("main;leaf {count}\n"));
        }
        for damaged in [padded(777).repeat(2), [&padded(10_240)[..], b"other bytes"].concat()] {
            assert_eq!(
                stackmill("fold -").input(damaged).exits(3).says("reading failed").text(),
                "main;leaf 1\n"
            );
        }
    }
}

#[test]
fn no_break_spaces_are_spaces() {
    for fixture in FIXTURES {
        let outcome = fixture.fold().input(log(fixture.file).replace(' ', "\u{a0}")).run();
        // These two are not searched for them, for the sake of speed.
        match fixture.file.ends_with("perf-script.txt") || fixture.file.ends_with("folded.txt") {
            true => assert_eq!(outcome.says("no-break spaces").code, Some(1), "{}", fixture.file),
            false => {
                assert_eq!((outcome.code, outcome.stacks()), (Some(0), fixture.stacks()), "{}", fixture.file)
            }
        }
    }
}

#[test]
fn ghc_reports_are_read_by_their_columns() {
    let fixture = FIXTURES.iter().find(|fixture| fixture.file == "written/ghcprof.txt").unwrap();
    let text = log(fixture.file);
    for changed in [text.replace("  bytes\n", "  bytes note\n"), text.replace('\n', "\n\n") + "\n\nDone.\n"] {
        assert_eq!(fixture.fold().input(changed).ok().stacks(), fixture.stacks());
    }
    fixture.fold().input(text.replace("ticks     bytes", "")).exits(1).says("do not match the header");
}

#[test]
fn an_exception_group_needs_no_margin() {
    let fixture = FIXTURES.iter().find(|fixture| fixture.file == "recorded/traceback.txt").unwrap();
    let text = String::from_iter(log(fixture.file).lines().map(|line| format!("{}\n", line.trim_start())));
    assert_eq!(fixture.fold().input(text).ok().stacks(), fixture.stacks());
}
