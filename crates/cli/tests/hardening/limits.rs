//! Input that asks for far more memory than it is long, or that lies past a limit of docs/limits.md.

use std::fs::File;
use std::io::Write;

use stackmill_testkit::{Folder, Run, testdata};

use crate::capped;

/// Runs on `file`, which is `head` and then a hole up to 3 GiB.
fn on_huge(head: &[u8], words: &str, check: impl FnOnce(Run)) {
    let folder = Folder::empty();
    let mut file = File::create(folder.path("file")).unwrap();
    file.write_all(head).and_then(|()| file.set_len(3 << 30)).unwrap();
    check(capped(words, folder.root()));
}

fn on_input(input: impl Into<Vec<u8>>, words: &str) -> Run {
    capped(words, &testdata("")).input(input)
}

#[test]
fn files_that_are_read_whole_are_refused_by_their_size() {
    on_huge(b"", "run file", |run| drop(run.exits(1).says("limit of 4 MiB")));
    on_huge(b"", "batch --files-from file -o -", |run| drop(run.exits(1).says("limit of 256 MiB")));
    on_huge(b"", "fold --input-format pprof file", |run| drop(run.exits(1).says("larger than 2 GiB")));
    on_huge(b"", "tail file --checkpoint file -o {start}.folded", |run| {
        drop(run.exits(1).says("not a stackmill checkpoint"))
    });
}

#[test]
fn an_endless_line_ends_the_reading() {
    on_huge(b"main 1\n", "fold -j1 --input-format folded file", |run| {
        assert_eq!(run.exits(3).says("limit of 256 MiB").text(), "main 1\n");
    });
    for command in ["fold", "tail --idle-exit 60s"] {
        on_huge(b"main 1\n", &format!("{command} -j1 --input-format folded file --format jsonl"), |run| {
            assert_eq!(run.exits(3).says("limit of 256 MiB").json_lines().len(), 1);
        });
    }
}

/// A zstd frame with a window of 2^`log` bytes: `text`, and then so many blocks of 128 KiB of `a`.
fn zstd_frame(log: u8, text: &[u8], blocks: usize) -> Vec<u8> {
    let start = [0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, (text.len() as u8) << 3, 0, 0];
    [&start, text, &[2, 0, 0x10, b'a'].repeat(blocks), &[1, 0, 0]].concat()
}

#[test]
fn so_does_one_that_comes_out_of_a_small_file() {
    let outcome = on_input(zstd_frame(20, b"main 1\n", 16_000), "fold -j1 --input-format folded -").exits(3);
    assert_eq!(outcome.says("limit of 256 MiB").text(), "main 1\n");
}

#[test]
fn a_decompressor_that_wants_gigabytes_is_named() {
    on_input(zstd_frame(31, b"main 1\n", 0), "fold -").exits(1).says("zstd window");
    // The headers of a stream, and of a block with a dictionary of 2 GiB.
    let (block, mut checksum) = ([2, 0, 0x21, 1, 38, 0, 0, 0], flate2::Crc::new());
    checksum.update(&block);
    let xz = [&b"\xfd7zXZ\0\0\x04\xe6\xd6\xb4\x46"[..], &block, &checksum.sum().to_le_bytes(), &[0; 32]];
    on_input(xz.concat(), "fold -").exits(1).says("limit of 520 MiB");
}

#[test]
fn an_endless_name_in_a_tar_is_not_kept() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(2 << 30);
    header.set_cksum();
    on_huge(header.as_bytes(), "batch -j1 file -o -", |run| drop(run.exits(1).says("limit of 64 MiB")));
}

#[test]
fn short_lines_for_deep_stacks_do_not_pile_up() {
    // Held all at once, the frames would take 1.1 GB. The filter saves the time of counting them.
    let stack = "Thread 0x1 (most recent call first):\n  File \"a.py\", line 1 in f\n  [Previous line repeated 1000000 more times]\n";
    let last = "Thread 0x2 (most recent call first):\n  File \"a.py\", line 1 in g\n";
    let outcome = on_input(stack.repeat(140) + last, "fold -j1 --tid 2 -").ok();
    assert_eq!(Vec::from_iter(outcome.stacks().into_values()), [1]);
}

#[test]
fn references_cannot_double_a_stack() {
    let doubled = |id| {
        format!(
            r#"<row><backtrace id="{}"><backtrace ref="{id}"/><backtrace ref="{id}"/></backtrace></row>"#,
            id + 1
        )
    };
    assert_eq!(
        on_input(XCTRACE.to_owned() + &String::from_iter((0..64).map(doubled)), "fold -j1 -").ok().text(),
        "f 65\n"
    );
}

const MAX_FRAMES: usize = 1 << 20;
const TOO_DEEP: &str = "deeper than the limit of 1,048,576 frames";

#[test]
fn a_stack_past_the_deepest_is_rejected_and_the_next_is_read() {
    let folded = "f;".repeat(MAX_FRAMES) + "f 1\napp;main 1\n";
    let header = "app 7 1.000000: cycles:\n";
    let script = [header, &"\t1 f (/a)\n".repeat(MAX_FRAMES + 1), "\n", header, "\t2 main (/a)\n\n"].concat();
    for (log, words) in [(&folded, "fold -"), (&folded, "collapse recursive"), (&script, "fold -")] {
        assert_eq!(on_input(&**log, words).exits(3).says(TOO_DEEP).text(), "app;main 1\n", "{words}");
    }
}

#[test]
fn an_endless_stack_ends_the_reading() {
    let log = "  a`main\n  1\n\n".to_owned() + &"  f\n".repeat(MAX_FRAMES + 9) + "  5\n";
    let outcome = on_input(log, "fold -").exits(3).says(TOO_DEEP);
    assert_eq!(outcome.says(&format!("line {}:", MAX_FRAMES + 4)).text(), "main 1\n");
}

const XCTRACE: &str = r#"<trace-query-result><row><backtrace id="0"><frame name="f"/></backtrace></row>"#;

#[test]
fn an_export_on_one_line_is_read_in_pieces() {
    let row = |id| format!(r#"<row><backtrace ref="{id}"/></row><!--{}-->"#, "x".repeat(1000));
    let export = [XCTRACE, &row(0).repeat(3000), &row(9), "\n", &row(9)].concat();
    assert_eq!(on_input(export, "fold -").exits(3).says("line 1:").says("line 2:").text(), "f 3001\n");
}

#[test]
fn an_endless_row_is_not_kept() {
    let long = format!("<!--{}-->\n", "x".repeat(1 << 16)).repeat(256);
    let export = [XCTRACE, "<row>\n", &long, r#"</row><row><backtrace ref="0"/></row>"#].concat();
    assert_eq!(
        on_input(export, "fold -").exits(3).says("limit of 16 MiB").says("1 rejected").text(),
        "f 2\n"
    );
}

/// A pprof profile with one sample of the function `f`, whose location is 1.
const PPROF: &[u8] = b"\x0a\x02\x08\x01\x32\x00\x32\x07samples\x32\x01f\x2a\x04\x08\x01\x10\x02\
                       \x22\x06\x08\x01\x22\x02\x08\x01\x12\x04\x08\x01\x10\x01";

#[test]
fn a_profile_of_countless_strings_is_refused() {
    on_input([PPROF, &b"\x32\x00".repeat(1 << 24)].concat(), "fold -").exits(1).says("limit of 16,777,216");
}

#[test]
fn a_profile_loses_only_the_sample_that_is_too_large() {
    let field = |key: u8, content: &[u8]| {
        let len = [0, 7, 14, 21].map(|shift| (content.len() >> shift) as u8 | 0x80);
        [&[key][..], &len, &[0], content].concat()
    };
    for (frames, words) in [(MAX_FRAMES + 1, TOO_DEEP), (8 << 20, "limit of 8 MiB")] {
        let sample = field(0x12, &[&field(0x0a, &vec![1; frames]), &b"\x10\x01"[..]].concat());
        assert_eq!(on_input([PPROF, &sample].concat(), "fold -").exits(3).says(words).text(), "f 1\n");
    }
}
