//! One file of a store, and the commands that read it. The first byte chooses the file, and the second the command.

#![no_main]

use std::fs;
use std::path::{Path, PathBuf};

use stackmill::{Config, Pipeline, Query, TrendQuery};
use stackmill_fuzz::{scratch, testdata};

const TABLES: [&str; 4] =
    ["samples/date=2026-12-14", "stacks/date=2026-12-14", "frames/date=2026-12-14", "traces"];
const OTHER_FILES: [&str; 2] = ["stackmill-store.json", "_work/00000000000000000000000000000001.journal"];

/// Returns the paths of `TABLES` and `OTHER_FILES`. Each table has its file twice, so that there is something to merge.
fn copy_sample(store: &Path) -> Vec<PathBuf> {
    let (sample, mut files) = (testdata("stores/version-1"), Vec::new());
    for table in TABLES {
        let source = sample.join(table).read_dir().unwrap().next().unwrap().unwrap().path();
        let copies = [1, 2].map(|id| store.join(table).join(format!("{id:032x}.parquet")));
        fs::create_dir_all(store.join(table)).unwrap();
        copies.iter().for_each(|copy| _ = fs::copy(&source, copy).unwrap());
        files.push(copies[0].clone());
    }
    fs::create_dir(store.join("_work")).unwrap();
    fs::copy(sample.join(OTHER_FILES[0]), store.join(OTHER_FILES[0])).unwrap();
    files.extend(OTHER_FILES.map(|name| store.join(name)));
    files
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [file, command, content @ ..] = data else { return };
    let folder = tempfile::tempdir_in(scratch()).unwrap();
    let files = copy_sample(folder.path());
    fs::write(&files[usize::from(*file) % files.len()], content).unwrap();

    let pipeline = || Pipeline::new(Config::new([folder.path()])).unwrap();
    // A report reads the sums, and an inventory the rows.
    match command % 5 {
        0 => drop(pipeline().report(&Query::default())),
        1 => drop(pipeline().info()),
        2 => drop(pipeline().trend(&TrendQuery::default())),
        3 => drop(pipeline().outliers("service")),
        _ => drop(pipeline().compact()),
    }
});
