//! Each sample sees the mappings and the name that its thread had at its time.

use stackmill_testkit::perf_data::*;

use crate::running::{fold, folded};

const SECOND: u64 = 1_000_000_000;

#[test]
fn a_new_mapping_splits_the_one_below_it() {
    let mut writer = Writer::of_app(&[CYCLES]);
    let frames = [0x2fff, 0x3010, 0x4010];
    writer.sample(at(1, &frames)).map(2, 10, 0x3000..0x4000, 0x500, "/demo/patch").sample(at(3, &frames));
    assert_eq!(
        folded("--by none", &writer.file()),
        ["app+0x3010;app+0x2010;app+0x1fff 1", "app+0x3010;patch+0x510;app+0x1fff 1"]
    );
}

#[test]
fn data_that_is_mapped_over_code_ends_it() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.old_map(USER_MODE | 0x2000, 1, 10, [0x2000, 0x1000, 0], "/demo/table");
    writer.sample(at(2, &[0x2010, 0x1010]));
    let sample = &fold("--format jsonl", &writer.file()).json_lines()[0];
    assert!(sample["frames"][0]["module"].is_null(), "{sample}");
    assert_eq!(sample["frames"][1]["module"], "/demo/app");
}

#[test]
fn a_child_gets_a_copy_of_the_mappings_and_a_thread_shares_them() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.fork(1, (10, 10), (20, 20)).fork(2, (10, 10), (10, 11)).map(
        3,
        10,
        0x1000..0x2000,
        0,
        "/demo/late",
    );
    writer.sample(at(4, &[0x1001]).by((20, 20))).sample(at(5, &[0x1001]).by((10, 11)));
    assert_eq!(folded("--by comm,tid", &writer.file()), ["app;11;late+0x1 1", "app;20;app+0x1 1"]);
}

#[test]
fn exec_drops_the_old_image() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.exec(1, 10, "tool").map(2, 10, 0x5000..0x6000, 0, "/demo/tool").sample(at(3, &[0x5001, 0x1010]));
    let sample = &fold("--format jsonl", &writer.file()).json_lines()[0];
    assert_eq!([&sample["comm"], &sample["frames"][0]["module"]], ["tool", "/demo/tool"]);
    assert!(sample["frames"][1]["module"].is_null(), "{sample}");
}

#[test]
fn the_old_image_holds_until_exec_returns_to_user_mode() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.exec(1, 10, "tool").map(2, 10, 0x1000..0x2000, 0, "/demo/tool");
    let in_kernel = |time, address| Sample { mode: KERNEL_MODE, ..at(time, &[address]) };
    writer.sample(in_kernel(3, 0x1001)).sample(at(4, &[0x1002])).sample(in_kernel(5, 0x1003));
    assert_eq!(folded("", &writer.file()), ["tool;app+0x1 1", "tool;tool+0x2 1", "tool;tool+0x3 1"]);
}

#[test]
fn a_sample_just_after_its_exit_keeps_its_names() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.exit(10, (10, 10)).sample(at(20, &[0x1001]));
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1"]);
}

#[test]
fn threads_outlive_the_main_thread() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.fork(1, (10, 10), (10, 11)).fork(2, (10, 10), (10, 12)).exit(3, (10, 10));
    writer.exit(60 * SECOND, (10, 12)).sample(at(61 * SECOND, &[0x1001]).by((10, 11)));
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1"]);
}

#[test]
fn a_reused_pid_inherits_nothing_and_outlives_the_earlier_exit() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.comm(0, (30, 30), "shell").map(0, 30, 0x1000..0x2000, 0, "/demo/shell");
    writer.sample(at(1, &[0x1001])).exit(2, (10, 10)).fork(3, (30, 30), (10, 10)).sample(at(4, &[0x1002]));
    writer.exit(60 * SECOND, (30, 30)).sample(at(61 * SECOND, &[0x1003]));
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1", "shell;shell+0x2 1", "shell;shell+0x3 1"]);
}

#[test]
fn threads_that_were_never_announced_are_named_as_perf_does() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(at(1, &[0x1001]).by((10, 77))).sample(at(2, &[0x1001]).by((0, 0)));
    let samples = fold("--format jsonl", &writer.file()).json_lines();
    assert_eq!([&samples[0]["comm"], &samples[1]["comm"]], [":77", "swapper"]);
    assert_eq!(samples[0]["frames"][0]["module"], "/demo/app");
}

#[test]
fn an_odd_thread_name_stays_one_frame() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.comm(1, (10, 10), "a;b\nc 1").sample(at(2, &[0x1001]));
    assert_eq!(folded("", &writer.file()), ["a:b c 1;app+0x1 1"]);
}

#[test]
fn a_bpf_program_has_its_name_only_while_it_is_loaded() {
    const ADDRESS: u64 = 0xffff_ffff_c000_0000;
    let mut writer = Writer::of_app(&[CYCLES]);
    for (time, unregisters) in [(10, 0), (20, 1)] {
        let symbol = writer.buffer().u64(ADDRESS).u32(64).u16(1).u16(unregisters).padded("bpf_prog_filter");
        let sample = Sample { mode: KERNEL_MODE, chain: vec![IN_KERNEL, ADDRESS + 8], ..at(time + 1, &[0]) };
        writer.stamped(17, 0, time, (10, 10), symbol).sample(sample);
    }
    let samples = fold("--format jsonl", &writer.file()).json_lines();
    assert_eq!(samples[0]["frames"][0]["function"], "bpf_prog_filter");
    assert_ne!(samples[1]["frames"][0]["function"], "bpf_prog_filter");
}
