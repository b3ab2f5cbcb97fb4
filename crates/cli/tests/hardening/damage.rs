//! Seeded cuts and flipped bytes in every file of testdata/.

use std::fs;
use std::path::Path;

use stackmill_testkit::packing::{gunzip, gzip};
use stackmill_testkit::{Folder, Random, files_under, testdata};

use crate::capped;

/// What makes or describes the fixtures.
const SOURCES: [&str; 11] = ["c", "cjs", "cs", "go", "java", "md", "php", "py", "rb", "rs", "sh"];
/// For each round, how many bytes change. With none, the file is cut.
const FLIPS: [usize; 4] = [0, 1, 4, 24];

/// The same for each file whatever the others are, so that a failure repeats.
fn damaged(whole: &[u8], flips: usize) -> Vec<u8> {
    // Inside gzip, or the checksum would be all that is tested.
    if whole.starts_with(b"\x1f\x8b") && flips > 1 {
        return gzip(&damaged(&gunzip(whole), flips));
    }
    let mut bytes = whole.to_vec();
    let mut random = Random::new((whole.len() * 31 + flips) as u64);
    for _ in 0..flips {
        // Headers and tables lie at the ends.
        let near_end = random.index(whole.len().min(2048));
        let place = [near_end, whole.len() - 1 - near_end, random.index(whole.len())][random.index(3)];
        bytes[place] ^= [0xff, 1 << random.index(8)][random.index(2)];
    }
    bytes.truncate(if flips == 0 { random.index(whole.len()) } else { whole.len() });
    bytes
}

/// The command has to succeed, or to say why not.
fn check_ends_well(words: &str, folder: &Folder, damaged_file: &Path, flips: usize) {
    let outcome = capped(words, folder.root()).run();
    let context = format!("`{words}` on {} with {flips} flips: {}", damaged_file.display(), outcome.stderr);
    assert!(matches!(outcome.code, Some(0..=3)) && !outcome.stderr.contains("Usage:"), "{context}");
    assert!(outcome.code == Some(0) || !outcome.stderr.is_empty(), "{context}");
}

/// Runs the commands on each damaged copy of the files that `commands` has any for.
fn try_damaged(commands: impl Fn(&Path, &[u8]) -> Vec<String>) {
    let mut runs = 0;
    for path in files_under(&testdata("")) {
        if SOURCES.iter().any(|source| path.extension().is_some_and(|own| own == *source)) {
            continue;
        }
        let whole = fs::read(&path).unwrap();
        for (flips, words) in FLIPS
            .iter()
            .flat_map(|&flips| commands(&path, &whole).into_iter().map(move |words| (flips, words)))
        {
            let folder = Folder::empty();
            // Under the name by which the recordings look for it.
            let name = if path.starts_with(testdata("names/aarch64")) { "program" } else { "demo" };
            fs::write(folder.path(name), damaged(&whole, flips)).unwrap();
            for (link, trace) in
                [("demo.data", "demo/perf.data"), ("program.data", "names/aarch64/perf.data")]
            {
                fs::copy(testdata(trace), folder.path(link)).unwrap();
            }
            fs::copy(testdata("checkpoints/version-1.log"), folder.path("trace")).unwrap();
            check_ends_well(&words.replace("FILE", name), &folder, &path, flips);
            runs += 1;
        }
    }
    assert!(runs >= FLIPS.len());
}

fn only_if(applies: bool, commands: &[&str]) -> Vec<String> {
    commands.iter().filter(|_| applies).map(|&words| words.to_owned()).collect()
}

#[test]
fn as_a_trace() {
    try_damaged(|_, bytes| {
        only_if(!bytes.starts_with(b"\x7fELF"), &["fold -j2 --lines FILE -o out.svg -o out.pb.gz"])
    });
}

#[test]
fn as_the_source_of_tables() {
    let has_tables = |path: &Path| path.extension().is_some_and(|own| own == "mlpd" || own == "syscap");
    try_damaged(|path, bytes| {
        only_if(has_tables(path) || bytes.starts_with(b"PERFILE2"), &["report -j2 FILE"])
    });
}

#[test]
fn as_a_binary() {
    let commands = ["fold -j2 --lines FILE.data", "functions -j2 FILE"];
    try_damaged(|_, bytes| only_if(bytes.starts_with(b"\x7fELF"), &commands));
}

#[test]
fn as_a_checkpoint() {
    let command = "tail -j2 trace --window 100ms --checkpoint FILE --idle-exit 50ms -o {start}.folded";
    try_damaged(|path, _| only_if(path.extension().is_some_and(|own| own == "json"), &[command]));
}

/// Each file of a store is damaged in turn, while the others stay whole.
#[test]
fn as_a_part_of_a_store() {
    let store = testdata("stores/version-1");
    let commands = ["report history", "trend history", "outliers history", "compact history"];
    let files = files_under(&store);
    assert!(files.len() >= 5);
    for path in &files {
        for flips in FLIPS {
            let folder = Folder::empty();
            for file in &files {
                let whole = fs::read(file).unwrap();
                let name = format!("history/{}", file.strip_prefix(&store).unwrap().display());
                folder.write(&name, if file == path { damaged(&whole, flips) } else { whole });
            }
            for words in commands {
                check_ends_well(words, &folder, path, flips);
            }
        }
    }
}
