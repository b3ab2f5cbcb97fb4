//! For each common mistake of recording, the first warning names the cause, and its remedy ends the warnings.

use stackmill_testkit::{Folder, binary, output_of};

/// Spins for 0.4 s of CPU time under `depth` calls, each with `PAD` bytes of stack. With a second argument, it spends
/// most of that time in the kernel.
const PROGRAM: &str = r#"
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
volatile long sink;
static char buffer[1 << 16];
int zeros;
__attribute__((noinline)) void spin(void) {
    volatile long own[2] = {0};
    for (long i = 0; i < (zeros ? 500 : 1000000); i++) own[0] += i;
    sink = own[0] + (zeros ? read(zeros, buffer, sizeof buffer) : 0);
}
__attribute__((noinline)) void down(int depth) {
    volatile char pad[PAD];
    pad[0] = 1;
    if (depth) down(depth - 1); else spin();
    sink += pad[0];
}
int main(int count, char **arguments) {
    if (count > 2) zeros = open("/dev/zero", O_RDONLY);
    while (clock() < CLOCKS_PER_SEC * 0.4)
        for (int i = 0; i < (zeros ? 200 : 1); i++) down(atoi(arguments[1]));
}
"#;

fn built(flags: &str) -> Folder {
    let folder = Folder::empty().with("a.c", PROGRAM);
    folder.sh(&format!("cc -O1 -g -DPAD=16 -fno-omit-frame-pointer {flags} a.c -o a"));
    folder
}

/// Leaves out what depends on the machine: whether the C library has names, and whether a sample was lost.
fn warnings(messages: &str) -> Vec<String> {
    let all = messages.lines().filter_map(|line| line.strip_prefix("warning: "));
    all.filter(|warning| !warning.contains("libc.so") && !warning.contains("recorder lost"))
        .map(str::to_owned)
        .collect()
}

fn warnings_of(folder: &Folder, recording: &str) -> Vec<String> {
    folder.perf_record(recording);
    warnings(&folder.stackmill("fold -o /dev/null").ok().stderr)
}

#[track_caller]
fn check_first(warnings: &[String], words: &[&str]) {
    assert!(
        warnings.first().is_some_and(|first| words.iter().all(|word| first.contains(word))),
        "{warnings:?}"
    );
}

const NONE: [&str; 0] = [];

#[test]
fn a_sound_recording_gives_no_warning() {
    let folder = built("");
    for options in ["-e cpu-clock -g", "-e cpu-clock:u -F 997 -g", "-e cpu-clock -F 999 --call-graph dwarf"] {
        assert_eq!(warnings_of(&folder, &format!("{options} ./a 3")), NONE, "{options}");
    }
}

#[test]
fn chains_that_stop_at_the_limit() {
    let folder = built("");
    check_first(&warnings_of(&folder, "-e cpu-clock -g ./a 200"), &["limit of 127 frames", "dwarf,65528"]);
    let groups = folder.stackmill("report --group stack --json").ok().json();
    assert_eq!(groups["groups"][0]["value"], "truncated");
    let text = output_of(&mut folder.perf("script"));
    check_first(
        &warnings(&folder.stackmill("fold - -o /dev/null").input(text).ok().stderr),
        &["limit of 127 frames"],
    );
    assert_eq!(warnings_of(&folder, "-e cpu-clock -F 299 --call-graph dwarf,65528 ./a 200"), NONE);
}

#[test]
fn code_without_frame_pointers() {
    let folder = built("-fomit-frame-pointer");
    check_first(
        &warnings_of(&folder, "-e cpu-clock -g ./a 3"),
        &["without frame pointers", "--call-graph dwarf"],
    );
    assert_eq!(warnings_of(&folder, "-e cpu-clock -F 999 --call-graph dwarf ./a 3"), NONE);
}

#[test]
fn the_advice_on_a_cut_stack_goes_past_the_copy_that_was_made() {
    let folder = built("-UPAD -DPAD=1000");
    let record = |size: u32, depth: u32| {
        warnings_of(&folder, &format!("-e cpu-clock -F 299 --call-graph dwarf,{size} ./a {depth}"))
    };
    check_first(&record(8192, 40), &["cut short", "dwarf,32768"]);
    check_first(&record(32768, 40), &["cut short", "largest", "dwarf,65528"]);
    assert_eq!(record(65528, 40), NONE);
    check_first(&record(65528, 100), &["cut short", "frame pointers"]);
    assert_eq!(warnings_of(&folder, "-e cpu-clock -g ./a 100"), NONE);
}

#[test]
fn an_event_that_hides_system_time() {
    let folder = built("");
    check_first(
        &warnings_of(&folder, "-e cpu-clock:u -F 1999 --call-graph dwarf ./a 1 read"),
        &["system time", "without `:u`"],
    );
    assert_eq!(warnings_of(&folder, "-e cpu-clock -F 1999 --call-graph dwarf ./a 1 read"), NONE);
}

#[test]
fn too_few_samples() {
    check_first(&warnings_of(&built(""), "-e cpu-clock -F 20 -g ./a 3"), &["too few samples", "-F"]);
}

#[test]
fn a_rebuilt_binary_is_named_before_what_follows_from_it() {
    let folder = built("");
    folder.perf_record("-e cpu-clock -F 999 --call-graph dwarf ./a 3");
    folder.sh("mv perf.data old.data; mkdir kept; mv a kept; cc -O0 -g -DPAD=16 a.c -o a");
    check_first(
        &warnings(&folder.stackmill("fold old.data -o /dev/null").ok().stderr),
        &["no names for", "build ID", "--debug-dir"],
    );
    assert_eq!(warnings(&folder.stackmill("fold old.data --debug-dir kept -o /dev/null").ok().stderr), NONE);

    folder.perf_record("-e cpu-clock -F 999 --call-graph dwarf ./a 3");
    let both = folder.sh(&format!("{} diff old.data perf.data 2>&1", binary().display()));
    assert!(both.starts_with("warning: one side has lost its names"), "{both}");
    assert!(both.lines().nth(1).unwrap().starts_with("warning: old.data: no names for"), "{both}");
}

#[test]
fn an_interpreter_whose_frames_are_hidden() {
    let folder = Folder::empty().with("a.py", "sum(i * i for i in range(10_000_000))\n");
    for stacks in ["-g", "--call-graph dwarf"] {
        let warnings = warnings_of(&folder, &format!("-e cpu-clock -F 999 {stacks} /usr/bin/python3 a.py"));
        check_first(&warnings, &["written in Python", "-X perf"]);
    }
}
