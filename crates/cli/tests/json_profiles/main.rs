//! Other profilers' JSON, and our own outputs as inputs.

mod checks;
mod damage;
mod firefox;
mod limits;
mod parquet;
mod read_back;
mod recognition;
mod recorded;
mod speedscope;
mod stackprof;
mod trace_events;
mod v8;

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::Value;
use stackmill_testkit::{Folder, Run, files_under, stackmill, testdata};

/// A folder with the files of `testdata/json/recorded`, unpacked.
fn recorded() -> Folder {
    let folder = Folder::empty();
    for path in files_under(&testdata("json/recorded")) {
        let (name, bytes) = (path.file_name().unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
        let mut unpacked = Vec::new();
        match name.strip_suffix(".gz") {
            Some(name) => {
                GzDecoder::new(&*bytes).read_to_end(&mut unpacked).unwrap();
                folder.write(name, unpacked);
            }
            None => folder.write(name, bytes),
        }
    }
    folder
}

/// The profiles in that folder, each with its format.
const PROFILES: [(&str, &str); 9] = [
    ("node.cpuprofile", "cpuprofile"),
    ("node.heapprofile", "heapprofile"),
    ("node-timeline.json", "trace-event"),
    ("first.json", "trace-event"),
    ("python-chrometrace.json", "trace-event"),
    ("python-speedscope.json", "speedscope"),
    ("samply.json", "firefox"),
    ("ruby.json", "stackprof"),
    ("ruby.dump", "stackprof"),
];

fn fold(document: &Value, options: &str) -> Run {
    stackmill(&format!("fold - {options}")).input(document.to_string())
}

/// One key of each sample.
fn column(run: Run, key: &str) -> Value {
    let samples = run.arg("--format=jsonl").ok().json_lines();
    samples.iter().map(|sample| sample[key].clone()).collect()
}
