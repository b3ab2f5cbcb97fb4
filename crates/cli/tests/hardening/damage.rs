//! Seeded cuts and flipped bytes in every file of testdata/.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::capped;
use crate::support::testdata;

/// What makes or describes the fixtures.
const SOURCES: [&str; 8] = ["c", "cs", "go", "java", "md", "py", "rs", "sh"];
/// For each round, how many bytes change. With none, the file is cut.
const FLIPS: [usize; 4] = [0, 1, 4, 24];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The same for each file whatever the others are, so that a failure repeats.
fn damaged(whole: &[u8], flips: usize) -> Vec<u8> {
    // Inside gzip, or the checksum would be all that is tested.
    if whole.starts_with(b"\x1f\x8b") && flips > 1 {
        let (mut content, mut packed) = (Vec::new(), GzEncoder::new(Vec::new(), Compression::fast()));
        GzDecoder::new(whole).read_to_end(&mut content).unwrap();
        packed.write_all(&damaged(&content, flips)).unwrap();
        return packed.finish().unwrap();
    }
    let (mut bytes, mut seed) = (whole.to_vec(), (whole.len() * 31 + flips) as u64);
    let mut below = |end: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % end
    };
    for _ in 0..flips {
        // Headers and tables lie at the ends.
        let near_end = below(whole.len().min(2048));
        let place = [near_end, whole.len() - 1 - near_end, below(whole.len())][below(3)];
        bytes[place] ^= [0xff, 1 << below(8)][below(2)];
    }
    bytes.truncate(if flips == 0 { below(whole.len()) } else { whole.len() });
    bytes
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
            let folder = tempfile::tempdir().unwrap();
            // Under the name by which the recordings look for it.
            let name = if path.starts_with(testdata("names/aarch64")) { "program" } else { "demo" };
            fs::write(folder.path().join(name), damaged(&whole, flips)).unwrap();
            for (link, trace) in
                [("demo.data", "demo/perf.data"), ("program.data", "names/aarch64/perf.data")]
            {
                fs::copy(testdata(trace), folder.path().join(link)).unwrap();
            }
            fs::copy(testdata("checkpoints/version-1.log"), folder.path().join("trace")).unwrap();
            let outcome = capped(&words.replace("FILE", name), folder.path()).run();
            let context = format!("`{words}` on {} with {flips} flips: {}", path.display(), outcome.stderr);
            assert!(matches!(outcome.code, Some(0..=3)) && !outcome.stderr.contains("Usage:"), "{context}");
            assert!(outcome.code == Some(0) || !outcome.stderr.is_empty(), "{context}");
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
