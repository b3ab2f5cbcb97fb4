//! `tail`'s checkpoint, and the run that goes on from it.

#![no_main]

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use stackmill::{Config, Pipeline};
use stackmill_fuzz::{scratch, testdata};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(Value::Object(mut saved)) = serde_json::from_slice(data) else { return };
    // A restart renames the files that are listed here, wherever they lie.
    saved.insert("staged".to_owned(), json!([]));
    let folder = tempfile::tempdir_in(scratch()).unwrap();
    let [trace, out, checkpoint] = ["trace", "out", "checkpoint"].map(|name| folder.path().join(name));
    let text = Value::Object(saved).to_string().replace("/demo", folder.path().to_str().unwrap());
    fs::write(&checkpoint, text).and_then(|()| fs::create_dir(&out)).unwrap();
    fs::copy(testdata("checkpoints/version-1.log"), &trace).unwrap();

    let mut config = Config::new([trace]);
    config.output.push(out.join("{start}.folded"));
    let follow = config.follow.get_or_insert_default();
    (follow.window, follow.idle_exit) = (Duration::from_millis(100), Some(Duration::from_nanos(1)));
    follow.checkpoint = Some(checkpoint);
    let _ = Pipeline::new(config).unwrap().tail();
});
