//! Which addresses make up a sample's stack.

use stackmill_testkit::perf_data::*;

use crate::running::{column, fold};

const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// The addresses of each sample's frames, leaf first.
fn chains(writer: &Writer) -> Vec<Vec<u64>> {
    let address = |frame: &serde_json::Value| {
        u64::from_str_radix(&frame["address"].as_str().unwrap()[2..], 16).unwrap()
    };
    let samples = fold("--format jsonl", &writer.file()).json_lines();
    samples.iter().map(|sample| sample["frames"].as_array().unwrap().iter().map(address).collect()).collect()
}

fn in_kernel(time: u64, chain: &[u64]) -> Sample {
    Sample { mode: KERNEL_MODE, chain: [&[IN_KERNEL], chain].concat(), ..at(time, chain) }
}

#[test]
fn kernel_frames_sit_on_the_user_stack_and_markers_are_no_frames() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(in_kernel(1, &[KERNEL + 1, KERNEL + 2, IN_USER, 0x1001, 0x1002, 0]));
    assert_eq!(chains(&writer), [[KERNEL + 1, KERNEL + 2, 0x1001, 0x1002]]);
    let text = fold("--annotate", &writer.file()).text();
    assert!(text.starts_with("app;app+0x2;app+0x1;") && text.matches("_[k]").count() == 2, "{text}");
}

#[test]
fn without_a_chain_the_instruction_pointer_is_the_stack() {
    for event in [CYCLES, CYCLES.without(CALLCHAIN)] {
        let mut writer = Writer::of_app(&[event]);
        writer.sample(Sample { chain: Vec::new(), ..at(1, &[0x1001]) });
        writer.sample(Sample { chain: vec![IN_USER], ..at(2, &[0x1002]) });
        assert_eq!(chains(&writer), [[0x1001], [0x1002]]);
    }
}

#[test]
fn lbr_calls_replace_the_user_chain() {
    let branches = vec![(0x1200, 0x1100), (0x1300, 0x11f0)];
    for kind in [BRANCH_CALL_STACK, BRANCH_CALL_STACK | BRANCH_HW_INDEX] {
        let mut writer = Writer::of_app(&[Event { branches: kind, ..CYCLES.with(BRANCH_STACK) }]);
        writer
            .sample(Sample { branches: branches.clone(), ..in_kernel(1, &[KERNEL, IN_USER, 0x1111, 0xbad]) });
        writer.sample(Sample { branches: branches.clone(), ..in_kernel(2, &[KERNEL]) });
        assert_eq!(chains(&writer), [[KERNEL, 0x1111, 0x1200, 0x1300], [KERNEL, 0x1100, 0x1200, 0x1300]]);
    }
}

#[test]
fn a_history_of_jumps_is_no_stack() {
    let mut writer = Writer::of_app(&[Event { branches: BRANCH_ANY, ..CYCLES.with(BRANCH_STACK) }]);
    writer.sample(Sample { branches: vec![(0x1200, 0x1100)], ..at(1, &[0x1001, 0x1002]) });
    assert_eq!(chains(&writer), [[0x1001, 0x1002]]);
}

#[test]
fn a_deferred_chain_serves_all_samples_with_its_cookie_across_rounds() {
    let mut writer = Writer::of_app(&[CYCLES.flagged(DEFER_CALLCHAIN)]);
    writer.sample(in_kernel(1, &[KERNEL + 1, DEFERRED, 6])).sample(in_kernel(2, &[KERNEL + 2, DEFERRED, 7]));
    writer.sample(Sample { chain: vec![DEFERRED, 7], ..at(3, &[0x1050]).by((10, 11)) }).finish_round();
    writer.deferred_chain(4, (10, 11), 7, &[0x1050, 0x1060]).finish_round();
    writer.sample(in_kernel(5, &[KERNEL + 3, DEFERRED, 7])).finish_round().finish_round();
    writer.deferred_chain(6, (10, 10), 7, &[0x1001, 0x1002]).sample(in_kernel(7, &[KERNEL + 4, DEFERRED, 8]));
    let expected: [&[u64]; 5] = [
        &[KERNEL + 1],
        &[KERNEL + 2, 0x1001, 0x1002],
        &[0x1050, 0x1060],
        &[KERNEL + 3, 0x1001, 0x1002],
        &[KERNEL + 4],
    ];
    assert_eq!(chains(&writer), expected);
    assert_eq!(column(&fold("--format jsonl", &writer.file()), "time_ns"), [1, 2, 3, 5, 7]);
}

#[test]
fn a_deferred_chain_also_serves_a_later_sample_with_its_cookie() {
    let mut writer = Writer::of_app(&[CYCLES.flagged(DEFER_CALLCHAIN)]);
    writer.sample(in_kernel(1, &[KERNEL + 1, DEFERRED, 7])).deferred_chain(2, (10, 10), 7, &[0x1001, 0x1002]);
    writer.sample(in_kernel(3, &[KERNEL + 2, DEFERRED, 7]));
    assert_eq!(chains(&writer), [[KERNEL + 1, 0x1001, 0x1002], [KERNEL + 2, 0x1001, 0x1002]]);
}

#[test]
fn a_sample_that_waits_for_its_chain_keeps_the_mappings_of_its_time() {
    let mut writer = Writer::of_app(&[CYCLES.flagged(DEFER_CALLCHAIN)]);
    writer.sample(Sample { chain: vec![DEFERRED, 7], ..at(1, &[0x1001]) });
    writer.map(2, 10, 0x1000..0x2000, 0, "/demo/next").deferred_chain(3, (10, 10), 7, &[0x1001, 0x1002]);
    assert_eq!(fold("", &writer.file()).text(), "app;app+0x2;app+0x1 1\n");
}

#[test]
fn guest_addresses_are_kept_apart_from_those_of_the_host() {
    let mut writer = Writer::of_app(&[CYCLES]);
    for (time, mode, ip) in [(1, GUEST_USER_MODE, 0x1001), (2, GUEST_KERNEL_MODE, KERNEL)] {
        writer.sample(Sample { mode, chain: Vec::new(), ..at(time, &[ip]) });
    }
    assert_eq!(chains(&writer), [[0x1001], [KERNEL]]);
    let text = fold("", &writer.file()).text();
    assert!(text.lines().all(|line| line.contains("guest")) && text.lines().count() == 2, "{text}");
}
