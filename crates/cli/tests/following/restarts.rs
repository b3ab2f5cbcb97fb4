//! Checkpoints.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use stackmill_testkit::packing::gzip;
use stackmill_testkit::perf_data::workload::{START, Workload};
use stackmill_testkit::{Folder, Random, Windows, sum_of, testdata, wait_until};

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
        (&whole.replace("flushed_at", "flushed_Xt"), "the checkpoint is damaged"),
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

/// A folder with a checkpoint from `testdata`, which has read the log that is returned.
fn with_stored_checkpoint(name: &str) -> (Folder, String) {
    let folder = Folder::empty();
    let sample = |name| fs::read_to_string(testdata("checkpoints").join(name)).unwrap();
    folder.append("state", sample(name).replace("/demo", folder.root().to_str().unwrap()));
    (folder, sample("version-1.log"))
}

#[test]
fn checkpoints_of_all_versions_are_resumed() {
    for name in ["version-1.json", "version-2.json"] {
        let (folder, read) = with_stored_checkpoint(name);
        folder.append("trace", read + &log::text(20..40));
        folder.tail(OPTIONS).arg("--idle-exit=1s").ok();
        assert_eq!(folder.windows(), log::windows(20..40), "{name}");
    }
}

#[test]
fn checkpoints_of_all_versions_find_their_file_in_a_compressed_copy() {
    for name in ["version-1.json", "version-2.json"] {
        let (folder, read) = with_stored_checkpoint(name);
        folder.append("trace.2.gz", gzip((read + &log::text(20..30)).as_bytes()));
        folder.append("trace.1", log::text(30..40));
        folder.append("trace", log::text(40..50));
        folder.tail(OPTIONS).arg("--idle-exit=1s").ok();
        assert_eq!(folder.windows(), log::windows(20..50), "{name}");
    }
}

#[test]
fn a_checkpoint_whose_file_is_gone_gives_a_gap_and_goes_on() {
    for name in ["version-1.json", "version-2.json"] {
        let (folder, _) = with_stored_checkpoint(name);
        folder.append("trace", log::text(30..50));
        folder.tail(OPTIONS).arg("--idle-exit=1s").exits(3).says("trace: a gap of unknown size");
        folder.tail(OPTIONS).arg("--idle-exit=50ms").ok();
        assert_eq!(folder.windows(), log::windows(30..50), "{name}");
    }
}

#[test]
fn a_restart_goes_on_near_the_end_of_a_log() {
    let traceback = |name: u64| {
        format!("Traceback (most recent call last):\n  File \"a.py\", line 1, in f{name}\nOSError: no\n")
    };
    let logs: [&dyn Fn(u64) -> String; 3] =
        [&|number| log::text(number..number + 1), &|number| format!("main;f{number} 1\n"), &traceback];
    for record in logs {
        let folder = Folder::empty().with("trace", String::from_iter((0..2000).map(record)));
        let run = || folder.tail("trace --window 1h --checkpoint state --idle-exit 100ms").ok();
        run();
        folder.append("trace", record(2000));
        run().says("1 sample read: 1 kept");
        let done = &folder.json("state")["files"][0]["position"]["done"];
        assert!(done["replay_from"].as_u64().unwrap() + 200 > folder.read("trace").len() as u64, "{done}");
        assert_eq!(folder.sum_of_windows(), folder.stackmill("fold trace").ok().stacks());
    }
}

#[test]
fn a_restart_keeps_a_logs_languages_and_dates() {
    let python = "2026-12-25T14:05:01Z ERROR no\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\nOSError: no\n";
    let java = "2026-12-25T14:06:02Z ERROR no\njava.lang.Error: no\n\tat App.main(App.java:3)\n";
    let folder = Folder::empty();
    for record in [python, java] {
        folder.append("log", record);
        folder
            .stackmill(
                "tail log --window 1m --checkpoint state --idle-exit 100ms -o out/{date}-{exception}.folded",
            )
            .ok();
    }
    let names = Vec::from_iter(folder.windows().into_keys());
    assert_eq!(names, ["20261225T140500Z-OSError.folded", "20261225T140600Z-java.lang.Error.folded"]);
}

#[test]
fn a_second_run_cannot_take_a_checkpoint() {
    let folder = Folder::empty().with("trace", log::text(0..20));
    let first = folder.start_tail(OPTIONS);
    wait_until(|| !folder.windows().is_empty());
    folder.tail(OPTIONS).exits(1).says("another run is using this checkpoint");
    folder.append("trace", log::text(20..40));
    wait_until(|| folder.sum_of_windows() == sum_of(log::windows(0..40)));
    first.stops_on("TERM");
}

#[test]
fn the_folder_of_the_windows_and_of_the_checkpoint_is_made_again() {
    let folder = Folder::empty().with("trace", log::text(0..20));
    let tail = folder.start_tail("trace --window 100ms --checkpoint out/.state");
    wait_until(|| folder.windows() == log::windows(0..20));
    fs::remove_dir_all(folder.path("out")).unwrap();
    folder.append("trace", log::text(20..40));
    wait_until(|| folder.windows() == log::windows(20..40));
    tail.stops_on("TERM");
    assert!(folder.path("out/.state").exists());
}

#[test]
fn the_files_of_a_finished_recording_count_once_however_often_it_is_followed() {
    let (folder, workload) = (Folder::empty(), Workload::new(300));
    let options = "parts --window 100ms --addrs --checkpoint state";
    for number in 1..=3 {
        folder.write(&format!("parts/perf.data.202612251405000{number}"), workload.recorded().file());
        if number == 3 {
            fs::remove_file(folder.path("parts/perf.data.2026122514050001")).unwrap();
        }
        folder.tail(options).ok();
        folder.tail(options).arg("--idle-exit=100ms").ok();
        let expected = workload.stacks().into_iter().map(|(stack, weight)| (stack, number * weight));
        assert_eq!(folder.sum_of_windows(), expected.collect());
    }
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

#[test]
fn a_folder_that_is_absent_for_one_start_goes_on_where_it_was() {
    let folder = Folder::empty().with("volume/app.log", log::text(0..20));
    let run = || folder.tail("volume/*.log --window 100ms --checkpoint state --idle-exit 500ms");
    run().ok();
    fs::rename(folder.path("volume"), folder.path("unmounted")).unwrap();
    run().exits(3).says("gap");
    fs::rename(folder.path("unmounted"), folder.path("volume")).unwrap();
    folder.append("volume/app.log", log::text(20..40));
    run().ok();
    assert_eq!(folder.sum_of_windows(), sum_of(log::windows(0..40)));
}
