//! perf reads the test writer's files as they were meant, so the plain tests stand on real ground.

use std::fs;

use stackmill_testkit::Folder;
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::*;

use crate::script::{assert_agreement, perf_samples};

fn folder_with(recording: &[u8]) -> Folder {
    let folder = Folder::empty();
    fs::write(folder.path("perf.data"), recording).unwrap();
    folder
}

#[track_caller]
fn assert_holds(folder: &Folder, workload: &Workload) {
    let read = perf_samples(folder)
        .into_iter()
        .map(|(head, frames)| (head.time, head.tid, head.weight, frames.len()));
    let written =
        workload.samples.iter().map(|it| (it.time, it.thread.1.into(), it.period, it.chain.len() - 1));
    assert_eq!(read.collect::<Vec<_>>(), written.collect::<Vec<_>>());
    assert_agreement(folder);
}

#[test]
fn files_and_pipes_of_each_platform() {
    let workload = Workload::new(200);
    for platform in [X86_64, I686, S390X, PPC, Platform { attr_size: 64, ..X86_64 }] {
        println!("{platform:?}");
        let writer = workload.recorded_as(platform, CYCLES);
        assert_holds(&folder_with(&writer.file()), &workload);
        if !platform.is_big_endian {
            assert_holds(&folder_with(&writer.pipe()), &workload);
        }
    }
}

#[test]
fn both_kinds_of_compressed_record() {
    let workload = Workload::new(200);
    for kind in [COMPRESSED, COMPRESSED2] {
        assert_holds(&folder_with(&workload.recorded().compressed(kind, 999).file()), &workload);
    }
}

#[test]
fn a_folder() {
    let (workload, folder) = (Workload::new(200), Folder::empty());
    fs::create_dir(folder.path("perf.data")).unwrap();
    Workload::preamble(X86_64, CYCLES).folder(&workload.parts(), &folder.path("perf.data"));
    assert_holds(&folder, &workload);
}

#[test]
fn forks_execs_and_overlaid_mappings() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer
        .sample(at(40, &[0x1004]).by((20, 20)))
        .sample(at(15, &[0x3002, 0x5000]).by((20, 20)))
        .finish_round();
    writer.fork(10, (10, 10), (20, 20)).exec(20, 20, "tool").map(30, 20, 0x1000..0x2000, 0, "/demo/tool");
    writer.map(50, 10, 0x3000..0x4000, 0x500, "/demo/patch").sample(at(60, &[0x2fff, 0x3010, 0x4010]));
    let folder = folder_with(&writer.exit(70, (20, 20)).file());
    let modules = perf_samples(&folder).into_iter().flat_map(|(_, frames)| frames).map(|frame| frame.module);
    assert_eq!(
        modules.collect::<Vec<_>>(),
        ["app", "app", "tool", "app", "patch", "app"].map(|name| format!("/demo/{name}"))
    );
    assert_eq!(assert_agreement(&folder), 3);
}

#[test]
fn leader_sampling() {
    let mut writer = Writer::of_app(&[CYCLES.with(READ), INSTRUCTIONS.with(READ)]);
    for (time, totals) in [(3, [300, 90]), (1, [100, 40]), (2, [250, 40])] {
        writer.sample(Sample { totals: totals.into(), ..at(time, &[0x1000 + time]) });
    }
    assert_eq!(assert_agreement(&folder_with(&writer.file())), 5);
}

#[test]
fn made_up_event_names_and_fixed_periods() {
    let (no_user, no_kernel, no_hypervisor, precise) = (1 << 4, 1 << 5, 1 << 6, 2 << 15);
    for flags in [0, no_kernel, no_user | no_hypervisor, EXCLUDE_GUEST, no_kernel | no_hypervisor | precise] {
        let mut writer = Writer::of_app(&[Event { name: "", ..CYCLES.flagged(flags).without(PERIOD) }]);
        assert_eq!(assert_agreement(&folder_with(&writer.sample(at(1, &[0x1001])).file())), 1);
    }
}

#[test]
fn a_tracepoint() {
    let mut writer = Writer::of_app(&[SCHED_SWITCH]);
    writer.sample(Sample { raw: vec![0; 12], ..at(1, &[0x1001]) });
    assert_eq!(assert_agreement(&folder_with(&writer.file())), 1);
}

#[test]
fn a_deferred_chain() {
    let mut writer = Writer::of_app(&[CYCLES.flagged(DEFER_CALLCHAIN | 1 << 39)]);
    writer.sample(Sample { chain: vec![DEFERRED, 7], ..at(1, &[0x1001]) });
    writer.deferred_chain(2, (10, 10), 7, &[0x1001, 0x1002]);
    assert_eq!(assert_agreement(&folder_with(&writer.file())), 1);
}
