//! Checkpoints.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::log;
use crate::scene::{Scene, Windows, wait_until};
use crate::support::testdata;
use crate::writer::workload::{Random, START, Workload};

const OPTIONS: &str = "trace --window 100ms --checkpoint state";

/// Grows the trace in `steps`, and kills a run after each of 20 rounds.
fn assert_kills_change_nothing(options: &str, bytes: &[u8], steps: usize, expected: &Windows) {
    let (scene, mut random) = (Scene::empty(), Random(7));
    let mut pieces = bytes.chunks(bytes.len().div_ceil(steps));
    for _ in 0..20 {
        scene.append("trace", pieces.next().unwrap_or_default());
        let _killed = scene.start(options);
        thread::sleep(Duration::from_micros(random.below(80_000) as u64));
    }
    scene.tail(options).arg("--idle-exit=1s").ok();
    assert_eq!(&scene.windows(), expected);
    assert_eq!(scene.names().len(), expected.len(), "{:?}", scene.names());
    assert_eq!(fs::read_dir(scene.path("")).unwrap().count(), 3);
}

#[test]
fn kills_change_no_window_of_a_log() {
    for steps in [1, 17] {
        assert_kills_change_nothing(OPTIONS, log::text(0..1000).as_bytes(), steps, &log::windows(0..1000));
    }
}

#[test]
fn kills_change_no_window_of_a_recording() {
    let (workload, length) = (Workload::new(8000), 100_000_000);
    let window = |start| {
        (
            format!("{start:020}.folded"),
            workload.stacks_where(|sample| sample.time / length == start / length),
        )
    };
    let expected = (0..80).map(|index| window(START + index * length)).collect();
    for (bytes, steps) in [(workload.recorded().file(), 1), (workload.recorded().unfinished_file(), 17)] {
        assert_kills_change_nothing(&format!("{OPTIONS} --addrs"), &bytes, steps, &expected);
    }
}

#[test]
fn a_restart_crosses_a_quiet_period_and_a_rotation() {
    let scene = Scene::empty();
    scene.append("trace", log::text(0..20));
    let killed = scene.start(OPTIONS);
    wait_until(|| scene.windows() == log::windows(0..20));
    drop(killed);
    scene.append("trace", log::text(20..35));
    fs::rename(scene.path("trace"), scene.path("trace.1")).unwrap();
    scene.append("trace", log::text(35..60));
    scene.tail(OPTIONS).arg("--idle-exit=1s").ok();
    assert_eq!(scene.windows(), log::windows(0..60));
}

#[test]
fn a_checkpoint_of_another_file_or_other_options_is_refused() {
    let scene = Scene::empty();
    scene.append("trace", log::text(0..20));
    let run = |words: &str| scene.tail(words).arg("--idle-exit=1s");
    run(OPTIONS).ok();
    run(OPTIONS).arg("--reverse").exits(1).says("other options: reverse");
    run(&OPTIONS.replace("trace", "other")).exits(1).says("another file");
    fs::write(scene.path("trace"), log::text(1..40)).unwrap();
    run(OPTIONS).exits(1).says("another file");
    assert_eq!(scene.windows(), log::windows(0..20));
}

#[test]
fn a_damaged_checkpoint_is_refused_and_left_as_it_is() {
    let scene = Scene::empty();
    scene.append("trace", log::text(0..20));
    let run = || scene.tail("trace --window 100ms --checkpoint saved --idle-exit 1s -o {start}.folded");
    run().ok();
    let whole = fs::read_to_string(scene.path("saved")).unwrap();
    for (text, words) in [
        (&whole[..whole.len() / 2], "not a stackmill checkpoint"),
        ("", "not a stackmill checkpoint"),
        (&whole.replace("watermark", "waterXark"), "the checkpoint is damaged"),
    ] {
        fs::write(scene.path("saved"), text).unwrap();
        run().exits(1).says(words);
        assert_eq!(fs::read_to_string(scene.path("saved")).unwrap(), text);
    }
}

#[test]
fn a_failing_write_leaves_the_checkpoint_good() {
    let scene = Scene::empty();
    scene.append("trace", log::text(0..20));
    scene.tail(OPTIONS).arg("--idle-exit=1s").ok();
    scene.append("trace", log::text(20..50));
    let run = scene.tail(OPTIONS).arg("--idle-exit=1s");
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\""]).current_dir(scene.path(""));
    let failed = limited.arg(run.command.get_program()).args(run.command.get_args()).output().unwrap();
    assert_eq!(failed.status.code(), Some(1), "{failed:?}");
    run.ok();
    assert_eq!((scene.windows(), scene.names().len()), (log::windows(0..50), 5));
}

#[test]
fn a_checkpoint_of_version_1_is_resumed() {
    let scene = Scene::empty();
    let sample = |name| fs::read_to_string(testdata("checkpoints").join(name)).unwrap();
    let folder = scene.path("").canonicalize().unwrap();
    scene.append("state", sample("version-1.json").replace("/demo", folder.to_str().unwrap()));
    scene.append("trace", sample("version-1.log") + &log::text(20..40));
    scene.tail(OPTIONS).arg("--idle-exit=1s").ok();
    assert_eq!(scene.windows(), log::windows(20..40));
}

#[test]
fn a_restart_removes_what_a_killed_run_had_begun() {
    let scene = Scene::empty();
    scene.append("trace", "a;b 2\n");
    let options = "trace --window 1h --checkpoint state -o out/{start}.jsonl";
    let killed = scene.start(options);
    wait_until(|| !scene.names().is_empty());
    drop(killed);
    // As if that had been in an earlier window; and a file of another run.
    scene.append("out/.00000000000000000000.jsonl.stackmill-tmp", "{");
    scene.append("out/.00000000000000000000.other.jsonl.stackmill-tmp", "{");
    scene.tail(options).arg("--idle-exit=1s").ok();
    let hidden: Vec<_> = scene.names().into_iter().filter(|name| name.starts_with('.')).collect();
    assert_eq!(hidden, [".00000000000000000000.other.jsonl.stackmill-tmp"]);
}
