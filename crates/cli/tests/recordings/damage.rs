//! Damage costs only what it hit, is reported with its offset, and never crashes the run.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::*;
use stackmill_testkit::{Folder, Random, stackmill};

use crate::running::{accounts, column, fold, on_file};

/// The index of the record of the first sample in [`in_time_order`].
const FIRST_SAMPLE: usize = 5;

fn in_time_order(workload: &Workload) -> Writer {
    let mut writer = Workload::preamble(X86_64, CYCLES);
    assert_eq!(writer.records.len(), FIRST_SAMPLE);
    for sample in &workload.samples {
        writer.sample(sample.clone());
    }
    writer
}

#[test]
fn without_a_result_the_cause_is_named_and_the_output_is_untouched() {
    let folder = Folder::empty();
    let (trace, output) = (folder.path("input.data"), folder.path("out.folded"));
    fs::write(&output, "earlier 1\n").unwrap();
    let file = Workload::new(10).recorded().file();
    let cases = [
        (None, "No such file"),
        (Some(&b""[..]), "empty"),
        (Some(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), "no known format"),
        (Some(&file[..60]), "ends inside its header"),
        (Some(&file[..250]), "no sample can be read"),
    ];
    for (content, cause) in cases {
        content.inspect(|content| fs::write(&trace, content).unwrap());
        stackmill("fold -o").arg(&output).arg(&trace).exits(1).says("input.data").says(cause);
        assert_eq!(fs::read_to_string(&output).unwrap(), "earlier 1\n");
    }
    assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 2);
}

#[test]
fn a_sound_recording_without_samples_is_an_empty_result() {
    assert_eq!(fold("", &Writer::of_app(&[CYCLES]).file()).says("no samples").text(), "");
}

#[test]
fn a_killed_recorder_leaves_every_whole_sample() {
    let workload = Workload::new(100);
    let writer = in_time_order(&workload);
    for file in [writer.unfinished_file(), writer.compressed(COMPRESSED, 999).unfinished_file()] {
        assert_eq!(on_file("fold --addrs", &file, 3).says("unfinished").stacks(), workload.stacks());
    }
    let file = writer.unfinished_file();
    let outcome = stackmill("fold --format jsonl -").input(&file[..file.len() - 3]).exits(3);
    assert_eq!(column(&outcome, "time_ns"), workload.times()[..99]);
}

#[test]
fn a_cut_is_named_and_the_samples_before_it_are_kept() {
    let workload = Workload::new(100);
    let writer = in_time_order(&workload);
    let offset = writer.offset_of(FIRST_SAMPLE + 60);
    for extra in [0, 3, 8, 40] {
        let outcome = on_file("fold --format jsonl", &writer.file()[..offset + extra], 3);
        assert_eq!(column(&outcome.says(&format!("byte {offset}:")), "time_ns"), workload.times()[..60]);
    }
    let pipe = writer.pipe();
    let last = pipe.len() - writer.records.last().unwrap().len();
    let outcome = stackmill("fold --format jsonl -").input(&pipe[..pipe.len() - 1]).exits(3);
    assert_eq!(column(&outcome.says(&format!("byte {last}:")), "time_ns"), workload.times()[..99]);
}

#[test]
fn reading_resumes_after_an_overwritten_stretch() {
    let workload = Workload::new(100);
    let writer = in_time_order(&workload);
    let (from, to) = (writer.offset_of(FIRST_SAMPLE + 40), writer.offset_of(FIRST_SAMPLE + 50));
    let survivors = [&workload.times()[..40], &workload.times()[50..]].concat();
    for filler in [0, 0xff, b'x', 1] {
        let mut file = writer.file();
        file[from..to - 5].fill(filler);
        let outcome = on_file("fold --format jsonl", &file, 3).says(&format!("byte {from}:"));
        assert_eq!(column(&outcome.says(&format!("byte {to}")), "time_ns"), survivors);
    }
}

#[test]
fn a_wrong_record_length_does_not_swallow_the_records_after_it() {
    let workload = Workload::new(1000);
    let writer = in_time_order(&workload);
    let offset = writer.offset_of(FIRST_SAMPLE + 400);
    // Inside the file and beyond its end.
    for len in [20_001u16, 65_528] {
        let mut file = writer.file();
        file[offset + 6..offset + 8].copy_from_slice(&len.to_le_bytes());
        let outcome = on_file("fold --format jsonl", &file, 3).says(&format!("byte {offset}:"));
        assert_eq!(
            column(&outcome, "time_ns"),
            [&workload.times()[..400], &workload.times()[401..]].concat()
        );
    }
}

#[test]
fn a_sample_with_an_absurd_count_or_an_unknown_id_is_rejected_alone() {
    let mut writer = Writer::of_app(&[CYCLES, INSTRUCTIONS]);
    for time in 1..=5 {
        writer.sample(at(time, &[0x1001]));
    }
    writer.records[3][56..64].fill(0xff);
    writer.records[5][8] = 77;
    assert_eq!(accounts("", &writer.file(), 3), [5, 3, 0, 2, 0]);
    let [count, id] = [3, 5].map(|record| format!("byte {}:", writer.offset_of(record)));
    assert_eq!(on_file("fold --addrs", &writer.file(), 3).says(&count).says(&id).text(), "app;app+0x1 3\n");
}

#[test]
fn damaged_metadata_costs_no_samples() {
    let workload = Workload::new(100);
    let writer = workload.recorded();
    let (file, table) = (writer.file(), writer.offset_of(writer.records.len()));
    let filled = [0xee, 0, 0xff].map(|byte| [&file[..table], &vec![byte; file.len() - table]].concat());
    for file in filled.iter().map(Vec::as_slice).chain([&file[..table]]) {
        let outcome = on_file("fold --addrs", file, 3).says(&format!("byte {table}: the metadata"));
        assert_eq!(outcome.stacks(), workload.stacks());
    }
}

#[test]
fn damage_in_compressed_records_keeps_those_before_it() {
    let workload = Workload::new(100);
    let plain = in_time_order(&workload);
    let mut writer = plain.compressed(COMPRESSED, plain.offset_of(FIRST_SAMPLE + 60) - plain.offset_of(0));
    writer.records[1][8..].fill(0xff);
    let outcome = on_file("fold --format jsonl", &writer.file(), 3).says("cannot be unpacked");
    assert_eq!(column(&outcome, "time_ns"), workload.times()[..60]);
}

#[test]
fn damage_just_before_the_compressed_records_costs_none_of_them() {
    let workload = Workload::new(100);
    for kind in [COMPRESSED, COMPRESSED2] {
        let mut writer = in_time_order(&workload).compressed(kind, 999);
        writer.records.insert(0, vec![0; 24]);
        assert_eq!(
            on_file("fold --addrs", &writer.file(), 3).says("skipped 24 bytes").stacks(),
            workload.stacks()
        );
    }
}

#[test]
fn a_killed_recording_merges_with_a_finished_one_of_the_same_event() {
    // perf adds the precision and leaves out guests unasked, and a killed one writes no names.
    let event = CYCLES.flagged(EXCLUDE_GUEST | 3 << 15);
    let (mut writer, folder) = (Writer::of_app(&[event]), Folder::empty());
    writer.sample(at(1, &[0x1001]));
    let [killed, finished] = ["killed", "finished"].map(|name| folder.path(name));
    fs::write(&killed, writer.unfinished_file()).unwrap();
    fs::write(&finished, writer.file()).unwrap();
    for [first, second] in [[&killed, &finished], [&finished, &killed]] {
        let outcome = stackmill("fold --addrs").arg(first).arg(second).exits(3);
        assert_eq!(outcome.text(), "app;app+0x1 2\n", "{}", outcome.stderr);
    }
}

/// A short recording with one of nearly everything.
fn assortment(platform: Platform) -> Writer {
    let group = CYCLES.with(READ | BRANCH_STACK).flagged(DEFER_CALLCHAIN | SWITCH_RECORDS);
    let mut writer = Writer::on(platform, &[Event { branches: BRANCH_CALL_STACK, ..group }, SCHED_SWITCH]);
    writer.old_map(KERNEL_MODE, 0, -1, [1 << 63, 1 << 20, 1 << 63], "[kernel.kallsyms]_text");
    for time in (10..50).step_by(10) {
        writer.fork(time, (1, 1), (10, 10)).exec(time, 10, "app").map(
            time,
            10,
            0x1000..0x2000,
            0,
            "/demo/app",
        );
        let chain = vec![IN_KERNEL, 1 << 63, DEFERRED, time];
        let branches = vec![(0x1010, 0x1020)];
        writer.sample(Sample { totals: vec![time, time], chain, branches, ..at(time + 1, &[0x1001]) });
        writer.sample(Sample { raw: vec![10; 12], ..at(time + 2, &[0x1002]).of(1) });
        writer.switch_out(time + 3, (10, 10)).switch_in(time + 4, (10, 10));
        writer.deferred_chain(time + 5, (10, 10), time, &[0x1003]).exit(time + 6, (10, 10)).finish_round();
    }
    writer
}

#[test]
fn no_cut_or_changed_byte_crashes_or_hangs_a_run() {
    let (little, big) = (assortment(X86_64), assortment(S390X));
    let originals = [little.file(), little.pipe(), big.file(), little.compressed(COMPRESSED2, 300).pipe()];
    let commands = ["fold", "fold --off-cpu", "fold --format jsonl --time 5ns..1", "info --json"];
    let mut random = Random::new(0xdead_beef);
    for trial in 0..240 {
        let mut bytes = originals[trial % originals.len()].clone();
        for _ in 0..=random.index(6) {
            let place = random.index(bytes.len() - 8);
            match random.index(3) {
                0 => bytes[place] ^= 1 << random.index(8),
                1 => bytes[place] = random.index(256) as u8,
                _ => bytes[place & !7..][..8].fill([0, 0xff, 0x7f][random.index(3)]),
            }
        }
        bytes.truncate(1 + random.index(4 * bytes.len()));
        let command = commands[random.index(commands.len())];
        // An empty table spares each run the reading of this machine's.
        let run = stackmill(&format!("{command} --kallsyms /dev/null --jobs 1 -")).input(bytes);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(run.run()));
        let outcome = receiver.recv_timeout(Duration::from_secs(60));
        let outcome = outcome.unwrap_or_else(|cause| panic!("trial {trial}: {cause}"));
        assert!(matches!(outcome.code, Some(0..=3)), "trial {trial}: {outcome:?}");
    }
}
