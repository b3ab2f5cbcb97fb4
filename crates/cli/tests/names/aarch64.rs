//! Real aarch64 registers and stacks, with signed return addresses, at every instruction of a program.

use std::fs;

use stackmill_testkit::{stackmill, testdata};

#[test]
fn every_instruction_unwinds_as_in_gdb() {
    assert_unwinds_as_in_gdb("names/aarch64");
}

#[test]
fn frames_with_sve_the_b_key_and_memory_tags_unwind_as_in_gdb() {
    assert_unwinds_as_in_gdb("names/aarch64/sve");
}

fn assert_unwinds_as_in_gdb(folder: &str) {
    let outcome = stackmill("fold --format jsonl --no-inline").arg(testdata(folder).join("perf.data")).ok();
    let backtrace = |sample: &serde_json::Value| {
        let frames = sample["frames"].as_array().unwrap().iter().map(|frame| {
            format!("{}:{}", frame["address"].as_str().unwrap(), frame["function"].as_str().unwrap())
        });
        frames.collect::<Vec<_>>().join(" ")
    };
    let ours: Vec<_> = outcome.says("100% complete").json_lines().iter().map(backtrace).collect();
    let expected = fs::read_to_string(testdata(folder).join("expected.txt")).unwrap();
    assert_eq!(ours.len(), expected.lines().count());
    for (ours, expected) in ours.iter().zip(expected.lines()) {
        assert_eq!(ours, expected);
    }
}

#[test]
fn inlined_frames_and_signal_handlers_keep_their_callers() {
    let stacks = stackmill("fold --by none").arg(testdata("names/aarch64/perf.data")).ok().stacks();
    assert!(stacks.contains_key("_start;main;nested;with_alloca;inlined;leaf"), "{stacks:?}");
    assert!(stacks.contains_key("_start;main;interrupted;sigreturn_trampoline;handler;leaf"), "{stacks:?}");
}
