//! Says what a file of no known format looks like, and what to do about it.

use bstr::ByteSlice;
use stackmill_model::text::printable;

const LIST_FORMATS: &str =
    "if it does hold stacks, name its format with --input-format, whose help lists them";
const GIVE_THE_TRACE: &str = "give the trace that it was made from";
const CONVERT: &str = "convert it to pprof or to folded stacks first";
const UNPACK: &str = "unpack it first";
const NAME_SOURCE: &str = "it gives names to a trace, so put it beside that and give the trace";
const GIT_LFS: &[u8] = b"version https://git-lfs";
const LZ4: &[u8] = b"\x04\x22\x4d\x18";
const MEMRAY: &[u8] = b"memray\0";
const FROM_MEMRAY: &str = "convert it with `memray transform speedscope FILE`";
const CPROFILE: &str = "a profile of Python's cProfile";
const FROM_CPROFILE: &str = "it has calls but no whole stacks; after `pip install flameprof`, `python -m flameprof \
                             --format=log FILE` estimates them as folded text";
const FROM_CALLGRIND: &str = r"it has calls but no whole stacks; each function's own cost becomes folded text with `callgrind_annotate --auto=no --threshold=100 --show-percs=no FILE | sed -nE 's/^ *([0-9,]+) [^:]*:(.*)/\2 \1/p' | tr -d ,`";
const QUOTED_BYTES: usize = 60;
/// How far into a text its telling words are sought.
const SEARCHED_BYTES: usize = 4096;

/// The first bytes, what such a file is, and the remedy.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (
        b"\x7fELF",
        "a program or a core dump",
        "record the program, as with `perf record -g`, and give the recording",
    ),
    (b"Nettrace", "a .NET trace", "convert it with `dotnet-trace convert --format speedscope FILE`"),
    (
        b"go 1.",
        "a Go execution trace",
        "convert it with `go tool trace -pprof=sched FILE >sched.pprof`, or with `sync`, `net` or `syscall` for \
         other waits",
    ),
    (MEMRAY, "a capture of memray", FROM_MEMRAY),
    // Python's marshal format: a dictionary whose first key is a triple. Each may be marked for later references.
    (b"\xfb)\x03", CPROFILE, FROM_CPROFILE),
    (b"\xfb\xa9\x03", CPROFILE, FROM_CPROFILE),
    (b"{)\x03", CPROFILE, FROM_CPROFILE),
    (b"{\xa9\x03", CPROFILE, FROM_CPROFILE),
    (b"{(\x03\0\0\0", CPROFILE, FROM_CPROFILE),
    (b"JAVA PROFILE", "a Java heap dump", "it holds objects, and no samples"),
    (b"DTiJ", "a jitdump", NAME_SOURCE),
    (b"\x89PNG", "a picture", GIVE_THE_TRACE),
    (b"\xff\xd8\xff", "a picture", GIVE_THE_TRACE),
    (b"%PDF", "a PDF document", GIVE_THE_TRACE),
    (b"7z\xbc\xaf", "a 7-Zip archive", UNPACK),
    (b"Rar!", "a RAR archive", UNPACK),
    (LZ4, "LZ4 data", UNPACK),
    (b"SQLite format", "an SQLite database", CONVERT),
    (GIT_LFS, "a pointer of Git LFS", "fetch the file itself with `git lfs pull`"),
    (b"#!", "a script", "record it, as with `perf record -g`, and give the recording"),
];

/// Files that are known by words near the start of their text.
const TELLING_WORDS: &[(&[u8], &str, &str)] = &[
    (b"<svg", "an SVG picture", GIVE_THE_TRACE),
    (b"<html", "a web page", "if it was downloaded, the server sent a page in place of the trace"),
    (b"<!doctype html", "a web page", "if it was downloaded, the server sent a page in place of the trace"),
    (b"# Overhead", "the output of `perf report`", "give perf.data itself, or the output of `perf script`"),
    (b"# Children", "the output of `perf report`", "give perf.data itself, or the output of `perf script`"),
    (
        b"Performance counter stats",
        "the output of `perf stat`",
        "it has no stacks; record with `perf record -g`",
    ),
    (
        b"[ perf record:",
        "what `perf record` printed",
        "give the file that it wrote, which is perf.data by default",
    ),
    (b" T _stext\n", "a copy of kallsyms", "pass it as --kallsyms, and give the trace"),
    (b"Flat profile:", "the output of gprof", "it has no stacks; record with `perf record -g`"),
];

/// Whether a file is surely of another kind, though some text in it may read as stacks.
pub(crate) fn is_foreign(head: &[u8]) -> bool {
    let is_binary = head[..head.len().min(SEARCHED_BYTES)].contains(&0);
    head.starts_with(GIT_LFS)
        || is_callgrind(head)
        || is_binary && SIGNATURES.iter().any(|(signature, ..)| head.starts_with(signature))
}

/// Callgrind's lines of costs end in numbers, as folded text does. Older files and Xdebug's lack the first line.
fn is_callgrind(head: &[u8]) -> bool {
    let start = &head[..head.len().min(SEARCHED_BYTES)];
    start.starts_with(b"# callgrind format")
        || start.starts_with(b"version: ") && start.contains_str("\nevents: ")
}

/// What a file is and how to get stacks from it, if its kind is known.
pub(crate) fn known_kind(head: &[u8]) -> Option<String> {
    if is_callgrind(head) {
        return Some(format!("it looks like a Callgrind profile; {FROM_CALLGRIND}"));
    }
    // memray compresses its captures, and LZ4 stores the first bytes as they are.
    if head.starts_with(LZ4) && head[..head.len().min(QUOTED_BYTES)].contains_str(MEMRAY) {
        return Some(format!("it looks like a capture of memray; {FROM_MEMRAY}"));
    }
    let start = &head[..head.len().min(SEARCHED_BYTES)];
    let is_text = !start.contains(&0);
    let lowered = start.to_ascii_lowercase();
    let by_signature = SIGNATURES.iter().find(|(signature, ..)| head.starts_with(signature));
    let by_words = || {
        TELLING_WORDS.iter().find(|(words, ..)| is_text && lowered.contains_str(words.to_ascii_lowercase()))
    };
    by_signature.or_else(by_words).map(|(_, what, remedy)| format!("it looks like {what}; {remedy}"))
}

pub(crate) fn describe(head: &[u8]) -> String {
    if let Some(kind) = known_kind(head) {
        return kind;
    }
    if head[..head.len().min(SEARCHED_BYTES)].contains(&0) {
        let bytes = Vec::from_iter(head.iter().take(8).map(|byte| format!("{byte:02x}")));
        return format!(
            "it is binary, and begins with the bytes {}; it may have lost its start, or be no trace",
            bytes.join(" ")
        );
    }
    let Some(line) = head.lines().map(<[u8]>::trim_ascii).find(|line| !line.is_empty()) else {
        return "it holds only blank lines".to_owned();
    };
    let kind = if line.starts_with(b"{") || line.starts_with(b"[{") { "JSON" } else { "text" };
    let more = if line.len() > QUOTED_BYTES { "…" } else { "" };
    let line = printable(&line[..line.len().min(QUOTED_BYTES)]);
    format!("it is {kind} with no stacks in it, and begins with `{line}{more}`; {LIST_FORMATS}")
}
