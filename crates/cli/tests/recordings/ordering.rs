//! Records take effect in time order, whatever their order in the file and the number of workers.

use stackmill_testkit::Folder;
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::*;

use crate::running::{column, fold, folded};

#[test]
fn samples_come_in_time_order_across_cpus_and_rounds() {
    let workload = Workload::new(500);
    assert_eq!(column(&fold("--format jsonl", &workload.recorded().file()), "time_ns"), workload.times());
}

#[test]
fn a_recording_without_rounds_is_sorted_even_newest_first() {
    let (workload, mut writer) = (Workload::new(300), Workload::preamble(X86_64, CYCLES));
    for sample in workload.samples.iter().rev() {
        writer.sample(sample.clone());
    }
    assert_eq!(column(&fold("--format jsonl", &writer.file()), "time_ns"), workload.times());
}

#[test]
fn a_fork_and_an_exec_in_the_next_round_still_precede_their_sample() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(at(5, &[0x1001])).finish_round();
    writer.sample(at(40, &[0x1004]).by((20, 20))).sample(at(15, &[0x1002]).by((20, 20))).finish_round();
    writer.fork(10, (10, 10), (20, 20)).exec(20, 20, "tool").map(30, 20, 0x1000..0x2000, 0, "/demo/tool");
    assert_eq!(
        folded("", &writer.finish_round().file()),
        ["app;app+0x1 1", "app;app+0x2 1", "tool;tool+0x4 1"]
    );
}

#[test]
fn equal_times_keep_the_order_of_the_file() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(at(7, &[0x1001])).comm(7, (10, 10), "renamed").sample(at(7, &[0x1002]));
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1", "renamed;app+0x2 1"]);
}

#[test]
fn a_sample_that_is_several_rounds_late_is_kept() {
    let mut writer = Writer::of_app(&[CYCLES]);
    for time in [100, 200, 300, 50] {
        writer.sample(at(time, &[0x1001])).finish_round();
    }
    assert_eq!(fold("", &writer.file()).says("1 record came too late").text(), "app;app+0x1 4\n");
}

#[test]
fn where_only_samples_have_times_the_order_of_the_file_holds() {
    let mut writer = Writer::of_app(&[Event { flags: 0, ..CYCLES }]);
    writer.sample(at(10, &[0x1001])).map(0, 10, 0x1000..0x2000, 0, "/demo/next").sample(at(20, &[0x1002]));
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1", "app;next+0x2 1"]);
}

#[test]
fn no_byte_depends_on_the_number_of_workers() {
    // Raw data makes the samples large, so that few of them fill several batches of 2 MiB.
    let mut workload = Workload::new(9000);
    workload.samples.iter_mut().for_each(|sample| sample.raw = vec![0; 1000]);
    let file = workload.recorded_as(X86_64, CYCLES.with(RAW)).file();
    assert!(file.len() > 8 << 20);
    // One file for all runs, since its time gives the samples their dates.
    let folder = Folder::empty().with("perf.data", file);
    for format in ["folded", "jsonl", "svg"] {
        let [one, two, eight] = [1, 2, 8]
            .map(|jobs| folder.stackmill(&format!("fold --addrs --format {format} --jobs {jobs}")).ok());
        assert!(one.stdout == two.stdout && one.stdout == eight.stdout, "{format} differs");
        match format {
            "folded" => assert_eq!(eight.stacks(), workload.stacks()),
            "jsonl" => assert_eq!(column(&eight, "time_ns"), workload.times()),
            _ => assert!(eight.text().contains("worker")),
        }
    }
}
