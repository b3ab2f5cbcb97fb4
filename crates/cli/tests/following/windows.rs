//! Which window a sample goes to, and how windows come out.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::SystemTime;

use stackmill_testkit::perf_data::{CONTEXT_SWITCHES, SWITCH_RECORDS, Writer, at};
use stackmill_testkit::{Folder, Running, stackmill, sum_of, wait_until};

use crate::log;

#[test]
fn windows_hold_exactly_their_samples_with_any_number_of_jobs() {
    for jobs in [1, 2, 8] {
        let folder = Folder::empty();
        folder.tail(&format!("- --window 100ms --jobs {jobs}")).input(log::text(3..205)).ok();
        assert_eq!(folder.windows(), log::windows(3..205));
    }
}

#[test]
fn a_late_sample_goes_to_an_extra_part() {
    let folder = Folder::empty();
    folder.append("log", log::text(0..20));
    let tail = folder.start_tail("log --window 100ms");
    let mut expected = log::windows(0..20);
    for part in 1..=2 {
        wait_until(|| folder.windows() == expected);
        folder.append("log", log::text(part..part + 1));
        expected
            .insert(format!("00000000005000000000.part{part}.folded"), sum_of(log::windows(part..part + 1)));
    }
    wait_until(|| folder.windows() == expected);
    tail.stops_on("INT");
}

#[test]
fn a_clock_that_jumps_holds_no_window_back() {
    for first in [log::text(0..5) + &log::text(900_000..900_001), log::text(500_000..500_005)] {
        let folder = Folder::empty().with("log", first);
        let _tail = folder.start_tail("log --window 100ms");
        // The writer never pauses, so only the trace's own times can close windows.
        let mut next = 5;
        wait_until(|| {
            folder.append("log", log::text(next..next + 1));
            next += 1;
            std::thread::sleep(std::time::Duration::from_millis(5));
            folder.windows().contains_key("00000000005100000000.folded")
        });
        assert!(next < 300, "{next}");
    }
}

#[test]
fn signals_flush_the_open_window() {
    for signal in ["INT", "TERM"] {
        let folder = Folder::empty();
        folder.append("log", log::text(0..1) + &log::text(9500..9501));
        let tail = folder.start_tail("log --window 100s");
        wait_until(|| !folder.windows().is_empty());
        tail.stops_on(signal);
        assert_eq!(folder.sum_of_windows(), [("app;main;f0".into(), 1), ("app;main;f1".into(), 9501)].into());
    }
}

#[test]
fn a_log_without_times_is_cut_on_arrival() {
    let (folder, now) = (Folder::empty(), || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let before = now();
    folder.tail("- --window 1s").input("a;b 2\na;c 3\n").ok();
    assert_eq!(folder.sum_of_windows(), [("a;b".into(), 2), ("a;c".into(), 3)].into());
    assert!(folder.window_names().iter().all(|name| (before..=now()).contains(&name[..11].parse().unwrap())));
}

#[test]
fn a_pipe_gets_folded_text_or_samples() {
    let run = |words| stackmill(words).input(log::text(0..14)).ok();
    let lines =
        log::windows(0..14).into_values().flatten().map(|(stack, weight)| format!("{stack} {weight}"));
    let folded = run("tail - --window 100ms").text();
    assert_eq!(
        folded.lines().filter(|line| line.starts_with("app")).collect::<Vec<_>>(),
        Vec::from_iter(lines)
    );
    let samples = run("tail - --window 100ms --format jsonl").json_lines();
    assert!(samples.iter().map(|sample| sample["weight"].as_u64().unwrap()).eq(1..=14));
}

#[test]
fn a_closed_pipe_ends_the_run() {
    let mut run = stackmill("tail - --window 100ms");
    let mut tail = Running(run.command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    drop(tail.0.stdout.take());
    tail.0.stdin.as_mut().unwrap().write_all(log::text(0..50).as_bytes()).unwrap();
    tail.succeeds();
}

#[test]
fn each_window_goes_to_every_output() {
    let folder = Folder::empty();
    folder.tail("- --window 100ms -o more/{start}.jsonl -o more/{start}.svg").input(log::text(0..30)).ok();
    assert_eq!(folder.windows(), log::windows(0..30));
    for name in folder.window_names() {
        let read =
            |ending| fs::read_to_string(folder.path("more").join(&name).with_extension(ending)).unwrap();
        assert_eq!(read("jsonl").lines().count(), 10);
        assert!(read("svg").contains("main"));
    }
}

#[test]
fn a_wait_is_clipped_at_the_edges_of_windows() {
    let (folder, thread) = (Folder::empty(), (10, 10));
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    writer.sample(at(1700, &[0x1001]).by(thread)).switch_out(1700, thread).switch_in(3200, thread);
    folder.tail("- --off-cpu --window 1us").input(writer.pipe()).ok();
    let weights: Vec<u64> = folder.windows().values().map(|stacks| stacks.values().sum()).collect();
    assert_eq!(weights, [300, 1000, 200]);
}
