//! Choosing samples, root frames and weights, and accounting for every sample.

use std::collections::BTreeMap;

use stackmill_testkit::perf_data::workload::{INTERVAL, START, Workload};
use stackmill_testkit::perf_data::*;

use crate::running::{accounts, fold, folded, on_file};

fn millisecond(sample: &Sample) -> u64 {
    (sample.time - START) / INTERVAL
}

type Passes = fn(&Sample) -> bool;

#[test]
fn each_filter_keeps_its_samples_and_counts_the_others() {
    let cases: [(&str, Passes); 14] = [
        ("--pid 10", |sample| sample.thread.0 == 10),
        ("--pid 0x14", |sample| sample.thread.0 == 20),
        ("--tid 11,20", |sample| sample.thread.1 != 10),
        ("--tid 10 --tid 20", |sample| sample.thread.1 != 11),
        ("--cpu 1", |sample| sample.cpu == 1),
        ("--comm w*r", |sample| sample.thread.1 == 11),
        ("--comm app,d?", |sample| sample.thread.1 != 11),
        ("--time 10ms..0.05", |sample| (10..50).contains(&millisecond(sample))),
        ("--time ..20000001ns", |sample| millisecond(sample) <= 20),
        ("--time 150000us..", |sample| millisecond(sample) >= 150),
        ("--time-abs 5.01..5.02", |sample| (10..20).contains(&millisecond(sample))),
        ("--time ..30ms --time-abs 5.02..", |sample| (20..30).contains(&millisecond(sample))),
        ("--pid 10 --cpu 0 --time ..0.1", |sample| {
            sample.thread.0 == 10 && sample.cpu == 0 && millisecond(sample) < 100
        }),
        ("--pid 99", |_| false),
    ];
    let workload = Workload::new(200);
    let file = workload.recorded().file();
    for (options, passes) in cases {
        assert_eq!(fold(options, &file).stacks(), workload.stacks_where(passes), "{options}");
        let kept = workload.samples.iter().filter(|sample| passes(sample)).count() as u64;
        assert_eq!(accounts(options, &file, 0), [200, kept, 200 - kept, 0, 0], "{options}");
    }
}

#[test]
fn time_counts_from_the_earliest_sample_whatever_the_other_filters() {
    let mut writer = Writer::of_app(&[CYCLES, INSTRUCTIONS]);
    writer
        .sample(at(1010, &[0x1001]))
        .sample(at(1020, &[0x1002]))
        .sample(at(1000, &[0x1003]).of(1).by((20, 20)));
    assert_eq!(folded("--pid 10 --time 10ns..20ns", &writer.file()), ["app;app+0x1 1"]);
}

#[test]
fn adjacent_windows_add_up_to_the_whole() {
    let workload = Workload::new(300);
    let (file, mut sum) = (workload.recorded().file(), BTreeMap::new());
    for window in ["..33ms", "33ms..33000001ns", "33000001ns..0.2", "0.2.."] {
        for (stack, weight) in fold(&format!("--time {window}"), &file).stacks() {
            *sum.entry(stack).or_default() += weight;
        }
    }
    assert_eq!(sum, workload.stacks());
}

#[test]
fn comm_is_the_name_at_the_time_of_the_sample() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(at(1, &[0x1001])).comm(2, (10, 10), "renamed").sample(at(3, &[0x1002]));
    assert_eq!(folded("--comm app", &writer.file()), ["app;app+0x1 1"]);
}

#[test]
fn a_filter_that_the_recording_cannot_answer_is_wrong_usage() {
    let mut writer = Writer::of_app(&[CYCLES.without(CPU | TIME)]);
    let file = writer.sample(at(1, &[0x1001])).file();
    on_file("fold --cpu 0", &file, 2).says("--sample-cpu");
    on_file("fold --time 1..", &file, 2).says("no times");
}

#[test]
fn root_frames_and_weights_are_as_asked() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.fork(1, (10, 10), (10, 11));
    for time in [2, 3] {
        writer.sample(Sample { cpu: 3, ..at(time, &[0x1001]).by((10, 11)).weighing(50) });
    }
    let file = writer.file();
    assert_eq!(folded("--by event,cpu,pid,tid,comm", &file), ["cycles;3;10;11;app;app+0x1 100"]);
    assert_eq!(folded("--by none --weight samples", &file), ["app+0x1 2"]);
    assert!(folded("--by file", &file)[0].ends_with("perf.data;app+0x1 100"));
}
