//! The JSON files in `batch`'s state, and the run that reuses them. The input is an array: what is
//! stored of an archive, and then of each of its two members.

#![no_main]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use stackmill::{Config, Pipeline};
use stackmill_fuzz::{scratch, testdata};

fn run() {
    let mut config = Config::new([scratch().join("traces.tar")]);
    config.output.push("/dev/null".into());
    config.batch.get_or_insert_default().state = Some(scratch().join("state"));
    let _ = Pipeline::new(config).unwrap().batch();
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// Where the state keeps what it knows of the archive, whose content is never needed.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    fs::write(scratch().join("traces.tar"), "main 1\n").unwrap();
    run();
    entries(&scratch().join("state/inputs")).next().unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok([mut input, first, second]) = serde_json::from_slice::<[Map<String, Value>; 3]>(data) else {
        return;
    };
    // Links are made under names from the state, which must not lead out of the scratch folder.
    if json!(input).to_string().contains("..") {
        return;
    }
    fs::remove_dir_all(&*FOLDER).and_then(|()| fs::create_dir(&*FOLDER)).unwrap();
    let archive = scratch().join("traces.tar").metadata().unwrap();
    let (modified, changed) =
        ([archive.mtime(), archive.mtime_nsec()], [archive.ctime(), archive.ctime_nsec()]);
    input.insert(
        "stamp".to_owned(),
        json!({ "size": archive.len(), "modified": modified, "changed": changed }),
    );

    let sample = entries(&testdata("states/version-1/inputs")).next().unwrap();
    for path in entries(&sample) {
        let name = path.file_name().unwrap().to_str().unwrap();
        // Compression is told by content, so these can stay plain.
        let content = match name.as_bytes() {
            _ if name.ends_with(".pb.gz") => fs::read(&path).unwrap(),
            [b'0', ..] => serde_json::to_vec(&first).unwrap(),
            [b'1', ..] => serde_json::to_vec(&second).unwrap(),
            _ => serde_json::to_vec(&input).unwrap(),
        };
        fs::write(FOLDER.join(name), content).unwrap();
    }
    run();
});
