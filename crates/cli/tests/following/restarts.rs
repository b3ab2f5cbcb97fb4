//! Checkpoints.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use stackmill_testkit::perf_data::workload::{START, Workload};
use stackmill_testkit::{Folder, Random, Windows, testdata, wait_until};

use crate::log;

const OPTIONS: &str = "trace --window 100ms --checkpoint state";

/// Grows the trace in `steps`, and kills a run after each of 20 rounds.
fn assert_kills_change_nothing(options: &str, bytes: &[u8], steps: usize, expected: &Windows) {
    let (folder, mut random) = (Folder::empty(), Random::new(7));
    let mut pieces = bytes.chunks(bytes.len().div_ceil(steps));
    for _ in 0..20 {
        folder.append("trace", pieces.next().unwrap_or_default());
        let _killed = folder.start_tail(options);
        thread::sleep(Duration::from_micros(random.index(80_000) as u64));
    }
    folder.tail(options).arg("--idle-exit=1s").ok();
    assert_eq!(&folder.windows(), expected);
    assert_eq!(folder.window_names().len(), expected.len(), "{:?}", folder.window_names());
    assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 3);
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
    let folder = Folder::empty();
    folder.append("trace", log::text(0..20));
    let killed = folder.start_tail(OPTIONS);
    wait_until(|| folder.windows() == log::windows(0..20));
    drop(killed);
    folder.append("trace", log::text(20..35));
    fs::rename(folder.path("trace"), folder.path("trace.1")).unwrap();
    folder.append("trace", log::text(35..60));
    folder.tail(OPTIONS).arg("--idle-exit=1s").ok();
    assert_eq!(folder.windows(), log::windows(0..60));
}

#[test]
fn a_checkpoint_of_another_file_or_other_options_is_refused() {
    let folder = Folder::empty();
    folder.append("trace", log::text(0..20));
    let run = |words: &str| folder.tail(words).arg("--idle-exit=1s");
    run(OPTIONS).ok();
    run(OPTIONS).arg("--reverse").exits(1).says("other options: reverse");
    run(&OPTIONS.replace("trace", "other")).exits(1).says("another file");
    fs::write(folder.path("trace"), log::text(1..40)).unwrap();
    run(OPTIONS).exits(1).says("another file");
    assert_eq!(folder.windows(), log::windows(0..20));
}

#[test]
fn a_damaged_checkpoint_is_refused_and_left_as_it_is() {
    let folder = Folder::empty();
    folder.append("trace", log::text(0..20));
    let run = || folder.tail("trace --window 100ms --checkpoint saved --idle-exit 1s -o {start}.folded");
    run().ok();
    let whole = fs::read_to_string(folder.path("saved")).unwrap();
    for (text, words) in [
        (&whole[..whole.len() / 2], "not a stackmill checkpoint"),
        ("", "not a stackmill checkpoint"),
        (&whole.replace("watermark", "waterXark"), "the checkpoint is damaged"),
    ] {
        fs::write(folder.path("saved"), text).unwrap();
        run().exits(1).says(words);
        assert_eq!(fs::read_to_string(folder.path("saved")).unwrap(), text);
    }
}

#[test]
fn a_failing_write_leaves_the_checkpoint_good() {
    let folder = Folder::empty();
    folder.append("trace", log::text(0..20));
    folder.tail(OPTIONS).arg("--idle-exit=1s").ok();
    folder.append("trace", log::text(20..50));
    let run = folder.tail(OPTIONS).arg("--idle-exit=1s");
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\""]).current_dir(folder.root());
    let failed = limited.arg(run.command.get_program()).args(run.command.get_args()).output().unwrap();
    assert_eq!(failed.status.code(), Some(1), "{failed:?}");
    run.ok();
    assert_eq!((folder.windows(), folder.window_names().len()), (log::windows(0..50), 5));
}

#[test]
fn a_checkpoint_of_version_1_is_resumed() {
    let folder = Folder::empty();
    let sample = |name| fs::read_to_string(testdata("checkpoints").join(name)).unwrap();
    folder.append("state", sample("version-1.json").replace("/demo", folder.root().to_str().unwrap()));
    folder.append("trace", sample("version-1.log") + &log::text(20..40));
    folder.tail(OPTIONS).arg("--idle-exit=1s").ok();
    assert_eq!(folder.windows(), log::windows(20..40));
}

#[test]
fn a_restart_removes_what_a_killed_run_had_begun() {
    let folder = Folder::empty();
    folder.append("trace", "a;b 2\n");
    let options = "trace --window 1h --checkpoint state -o out/{start}.jsonl";
    let killed = folder.start_tail(options);
    wait_until(|| !folder.window_names().is_empty());
    drop(killed);
    // As if that had been in an earlier window; and a file of another run.
    folder.append("out/.00000000000000000000.jsonl.stackmill-tmp", "{");
    folder.append("out/.00000000000000000000.other.jsonl.stackmill-tmp", "{");
    folder.tail(options).arg("--idle-exit=1s").ok();
    let hidden: Vec<_> = folder.window_names().into_iter().filter(|name| name.starts_with('.')).collect();
    assert_eq!(hidden, [".00000000000000000000.other.jsonl.stackmill-tmp"]);
}
