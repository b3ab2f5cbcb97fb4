//! A recorded command behaves as it would alone.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{Bench, User, messages};

#[test]
fn it_keeps_its_input_its_output_and_its_exit_code() {
    let bench = Bench::new("-O2");
    let mut recorder = bench.recorder(User::Plain, "", &["sh", "-c", "./states 2 >/dev/null; cat; exit 7"]);
    let mut child =
        recorder.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"hello").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"hello"[..]));
    assert!(
        messages(&output).lines().any(|line| line.contains('%') && line.ends_with(" work")),
        "{}",
        messages(&output)
    );
    assert!(bench.folder.text("profile.html").starts_with("<!doctype html>"));
    assert_eq!(
        bench.folder.stackmill("report profile.parquet --json").ok().json()["functions"][0]["name"],
        "work"
    );

    for (command, code) in
        [(&["./absent"][..], 127), (&["/dev/null"], 126), (&["sh", "-c", "kill -9 $$"], 137), (&["true"], 0)]
    {
        assert_eq!(
            bench.recorder(User::Plain, "", command).output().unwrap().status.code(),
            Some(code),
            "{command:?}"
        );
    }
}

#[test]
fn a_mistake_is_found_before_it_starts() {
    let bench = Bench::new("-O2");
    for (options, code) in
        [("-o absent/out.svg", 1), ("--focus (", 2), ("--pid 1", 2), ("--window 1s -o one.svg", 2)]
    {
        let output = bench.recorder(User::Plain, options, &["touch", "started"]).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{options}: {}", messages(&output));
        assert!(!bench.folder.path("started").exists());
    }
}

/// It has worked for a moment, and goes on until its input ends.
fn started(bench: &Bench) -> (Child, BufReader<std::process::ChildStdout>) {
    let mut recorder =
        bench.recorder(User::Plain, "-o out.parquet", &["sh", "-c", "./states 1; read line; echo unharmed"]);
    let mut child = recorder
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    (child, output)
}

#[test]
fn a_signal_ends_the_command_and_the_profile_is_written() {
    let bench = Bench::new("-O2");
    let (mut child, _output) = started(&bench);
    // Waiting closes the input, so where the test's caller ignores SIGINT, the test fails and does not hang.
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert!(bench.stacks("").keys().any(|stack| stack.ends_with(";work")));

    let (mut child, _output) = started(&bench);
    let _input = child.stdin.take();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

#[test]
fn the_command_outlives_a_recorder_that_is_killed() {
    let bench = Bench::new("-O2");
    let (mut child, mut output) = started(&bench);
    let input = child.stdin.take();
    child.kill().unwrap();
    child.wait().unwrap();
    drop(input);
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "unharmed\n");
}

#[test]
fn it_ignores_the_signals_that_it_would_ignore_alone() {
    let bench = Bench::new("-O2");
    for setting in ["true", "trap '' PIPE HUP"] {
        // The C library keeps the signals from 32 on for itself.
        let ignored = |before: &str| {
            let line = bench.folder.sh(&format!("{setting}; {before} grep SigIgn /proc/self/status"));
            u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap() & 0x7fff_ffff
        };
        assert_eq!(ignored("./stackmill record -q -o /dev/null --"), ignored(""), "{setting}");
    }
}
