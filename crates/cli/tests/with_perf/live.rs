//! Records small programs of ours in each way that perf offers.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use stackmill_testkit::{Folder, Outcome, Running, output_of, stackmill, testdata, wait_until, weight_under};

use crate::script::assert_agreement;

/// A folder with the binary of `testdata/recordings/PROGRAM.c`.
fn compile(program: &str) -> Folder {
    let folder = Folder::empty();
    let mut compiler = Command::new("cc");
    compiler.args(["-O0", "-g", "-fno-omit-frame-pointer", "-pthread", "-Wl,--build-id", "-o"]);
    output_of(compiler.arg(folder.path(program)).arg(testdata(&format!("recordings/{program}.c"))));
    folder
}

/// Each of the three threads of `busy` spins for 150 ms.
#[track_caller]
fn assert_shows_busy(folded: &Outcome) {
    for frames in [";main;in_main;spin", ";main;in_child;spin", ";in_thread;spin"] {
        assert!(weight_under(&folded.stacks(), frames) > 50_000_000, "{frames}:\n{}", folded.text());
    }
}

#[track_caller]
fn assert_busy_agrees(options: &str) {
    let folder = compile("busy");
    let trace = folder.perf_record(&format!("{options} ./busy"));
    assert!(assert_agreement(&folder) > 100);
    assert_shows_busy(&stackmill("fold").arg(trace).ok());
}

#[test]
fn a_plain_recording_agrees_with_perf() {
    assert_busy_agrees("-e cpu-clock -g");
}

#[test]
fn a_compressed_recording_agrees_with_perf() {
    assert_busy_agrees("-e cpu-clock -g -z -m 8");
}

#[test]
fn a_folder_agrees_with_perf() {
    assert_busy_agrees("-e cpu-clock -g --threads");
    assert_busy_agrees("-e cpu-clock -g --threads -z");
}

#[test]
fn deferred_chains_agree_with_perf() {
    assert_busy_agrees("-e cpu-clock --call-graph fp,defer");
}

#[test]
fn several_events_and_groups_agree_with_perf() {
    assert_busy_agrees("-e cpu-clock -e page-faults/period=1/ -g");
    assert_busy_agrees("-e {cpu-clock,task-clock}:S -g");
}

#[test]
fn a_pipe_agrees_with_perf() {
    let folder = compile("busy");
    let captured = output_of(&mut folder.perf("record -N -e cpu-clock -g -o - ./busy"));
    fs::write(folder.path("perf.data"), &captured).unwrap();
    assert!(assert_agreement(&folder) > 100);
    let piped = stackmill("fold -").input(captured).in_pieces_of(4099).ok();
    assert_shows_busy(&piped);
    assert_eq!(piped.text(), stackmill("fold").arg(folder.path("perf.data")).ok().text());
}

#[test]
fn a_killed_recorder_leaves_its_samples() {
    for options in ["-g", "-g -z", "--call-graph dwarf -m 64"] {
        let folder = compile("busy");
        let mut recorder =
            folder.perf(&format!("record -N -e cpu-clock -m 8 {options} -o perf.data ./busy forever"));
        let recorder = Running(recorder.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let trace = folder.path("perf.data");
        let enough = if options.contains("dwarf") { 1 << 20 } else { 40 << 10 };
        wait_until(|| trace.metadata().is_ok_and(|file| file.len() >= enough));
        drop(recorder);
        let folded = stackmill("fold --weight samples").arg(trace).exits(3).says("unfinished");
        assert!(weight_under(&folded.stacks(), ";main;in_main;spin") >= 50, "{options}:\n{}", folded.text());
    }
}

#[test]
fn sleeps_show_their_lengths_under_off_cpu() {
    for event in ["context-switches -c 1", "sched:sched_switch"] {
        let folder = compile("sleeper");
        // The C library has no frame pointers, and would hide its caller.
        let trace = folder.perf_record(&format!("-e {event} --switch-events --call-graph dwarf ./sleeper"));
        let folded = stackmill("fold --off-cpu").arg(trace).ok();
        for (frames, slept) in [(";main;sleep_thrice;", 300_000_000), (";main;sleep_once;", 100_000_000)] {
            let shown = weight_under(&folded.stacks(), frames);
            assert!(shown.abs_diff(slept) <= slept / 10, "{event}: {shown} ns under {frames}");
        }
    }
}
