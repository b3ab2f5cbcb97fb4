//! `--off-cpu`: stacks weigh the time for which their thread was then switched out.

use stackmill_testkit::perf_data::*;

use crate::running::{accounts, fold, folded, on_file};

const MAIN: Thread = (10, 10);
const OTHER: Thread = (10, 11);

/// The main thread waits 100 and 300 ns at offset 1, the other 1000 ns at offset 2.
fn waits_with_switch_records(event: Event) -> Writer {
    let mut writer = Writer::of_app(&[event.flagged(SWITCH_RECORDS)]);
    writer.fork(1, MAIN, OTHER).switch_in(2, MAIN);
    for (thread, address, from, to) in
        [(MAIN, 0x1001, 1000, 1100), (OTHER, 0x1002, 1050, 2050), (MAIN, 0x1001, 1200, 1500)]
    {
        writer.sample(Sample { raw: vec![0; 12], ..at(from, &[address]).by(thread) });
        writer.switch_out(from, thread).switch_in(to, thread);
    }
    // A thread leaves its CPU for the last time after its exit record, and that is no wait.
    writer.exit(2990, MAIN).sample(Sample { raw: vec![0; 12], ..at(3000, &[0x1003]) }).switch_out(3000, MAIN);
    writer
}

#[test]
fn switch_records_measure_the_waits() {
    for event in [CONTEXT_SWITCHES, SCHED_SWITCH] {
        let writer = waits_with_switch_records(event);
        for bytes in [writer.file(), writer.pipe()] {
            assert_eq!(folded("--off-cpu", &bytes), ["app;app+0x1 400", "app;app+0x2 1000"]);
            assert_eq!(folded("--off-cpu --weight samples", &bytes), ["app;app+0x1 2", "app;app+0x2 1"]);
            assert_eq!(folded("", &bytes), ["app;app+0x1 2", "app;app+0x2 1", "app;app+0x3 1"]);
            assert_eq!(accounts("--off-cpu", &bytes, 0), [4, 3, 1, 0, 0]);
        }
    }
}

#[test]
fn a_wait_that_is_open_at_the_end_is_clipped_at_the_last_record() {
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    writer.fork(1, MAIN, OTHER).sample(at(100, &[0x1001]).by(OTHER)).switch_out(100, OTHER);
    writer.sample(at(200, &[0x1002])).switch_out(200, MAIN).switch_in(700, MAIN).comm(1000, MAIN, "late");
    for bytes in [writer.file(), writer.pipe()] {
        let outcome = fold("--off-cpu", &bytes).says("clipped 1 wait");
        assert_eq!(outcome.text(), "app;app+0x1 900\napp;app+0x2 500\n");
        assert_eq!(accounts("--off-cpu", &bytes, 0), [2, 2, 0, 0, 0]);
        assert_eq!(folded("--off-cpu --time-abs 800ns..", &bytes), ["app;app+0x1 200"]);
    }
}

#[test]
fn an_open_wait_counts_if_its_thread_has_taken_the_id_of_one_that_exited() {
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    writer.fork(1, MAIN, OTHER).exit(10, OTHER).fork(20, MAIN, OTHER);
    writer.sample(at(30, &[0x1001]).by(OTHER)).switch_out(30, OTHER);
    let child = (20, 20);
    writer.fork(40, MAIN, child).exit(50, child).exec(60, 20, "new").map(
        61,
        20,
        0x1000..0x2000,
        0,
        "/demo/new",
    );
    writer.sample(at(70, &[0x1002]).by(child)).switch_out(70, child).exit(100, MAIN);
    assert_eq!(folded("--off-cpu", &writer.file()), ["app;app+0x1 70", "new;new+0x2 30"]);
}

#[test]
fn a_wait_is_clipped_to_each_window_that_it_crosses() {
    let file = waits_with_switch_records(CONTEXT_SWITCHES).file();
    assert_eq!(folded("--off-cpu --time ..250ns", &file), ["app;app+0x1 150", "app;app+0x2 200"]);
    assert_eq!(folded("--off-cpu --time 250ns..", &file), ["app;app+0x1 250", "app;app+0x2 800"]);
}

#[test]
fn without_switch_records_a_wait_ends_when_sched_switch_names_the_thread_as_next() {
    let mut writer = Writer::of_app(&[SCHED_SWITCH]);
    writer.fork(1, MAIN, OTHER);
    let idle = (0, 0);
    for (time, from, to) in [(100, MAIN, OTHER), (130, OTHER, idle), (400, idle, MAIN), (900, MAIN, OTHER)] {
        let raw = writer.buffer().u32(0).thread((from.1, to.1)).bytes;
        writer.sample(Sample { raw, ..at(time, &[0x1001]).by(from) });
    }
    for bytes in [writer.file(), writer.pipe()] {
        assert_eq!(folded("--off-cpu --by tid", &bytes), ["10;app+0x1 300", "11;app+0x1 770"]);
    }
}

#[test]
fn waits_that_lack_a_stack_or_an_end_are_reported() {
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    writer.switch_out(10, MAIN).switch_in(20, MAIN).sample(at(30, &[0x1001])).switch_out(30, MAIN);
    writer.sample(at(50, &[0x1002])).switch_out(50, MAIN).switch_in(57, MAIN);
    let outcome = fold("--off-cpu", &writer.file()).says("1 wait whose stack").says("1 wait whose end");
    assert_eq!(outcome.text(), "app;app+0x2 7\n");
}

#[test]
fn a_lost_switch_in_does_not_shorten_a_wait_or_lend_its_stack_to_the_next() {
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    writer.sample(at(10, &[0x1001])).switch_out(11, MAIN).switch_out(500, MAIN).switch_in(600, MAIN);
    writer.sample(at(700, &[0x1002])).switch_out(701, MAIN).switch_in(710, MAIN);
    assert_eq!(fold("--off-cpu", &writer.file()).says("1 wait whose end").text(), "app;app+0x2 9\n");
}

#[test]
fn a_wait_does_not_pass_to_a_later_thread_with_the_same_id() {
    let mut writer = Writer::of_app(&[CONTEXT_SWITCHES.flagged(SWITCH_RECORDS)]);
    // A thread leaves its CPU for the last time after its exit record.
    writer.fork(1, MAIN, OTHER).exit(10, OTHER).sample(at(11, &[0x1001]).by(OTHER)).switch_out(11, OTHER);
    writer.fork(500, MAIN, OTHER).switch_in(510, OTHER);
    writer.sample(at(600, &[0x1002]).by(OTHER)).switch_out(600, OTHER).switch_in(620, OTHER);
    assert_eq!(folded("--off-cpu", &writer.file()), ["app;app+0x2 20"]);
}

#[test]
fn a_recording_without_switches_gets_the_command_that_makes_one() {
    for event in [CYCLES, CONTEXT_SWITCHES] {
        let file = Writer::of_app(&[event]).sample(at(1, &[0x1001])).file();
        on_file("fold --off-cpu", &file, 2).says("--switch-events");
    }
}

/// perf stamps the waits that it sums up with times from here on.
const FALSE_TIME: u64 = 0xffff_ffff_0000_0000;

#[test]
fn older_offcpu_time_samples_hold_their_wait_in_the_period() {
    let mut writer = Writer::of_app(&[CYCLES, OFFCPU_TIME]);
    writer.sample(at(10, &[0x1001])).exit(20, MAIN).exit(9_000_000_000, (30, 30));
    let file = writer.sample(at(FALSE_TIME, &[0x1002, 0x1003]).of(1).weighing(700)).file();
    assert_eq!(folded("--off-cpu", &file), ["app;app+0x3;app+0x2 700"]);
    assert_eq!(folded("--event offcpu-time", &file), ["app;app+0x3;app+0x2 700"]);
    assert_eq!(folded("", &file), ["app;app+0x1 1"]);
}

#[test]
fn newer_offcpu_time_samples_hold_their_wait_in_raw_data() {
    let mut writer = Writer::of_app(&[CYCLES, OFFCPU_TIME.with(RAW).without(CALLCHAIN)]);
    writer.fork(1, MAIN, OTHER).sample(at(10, &[0x1001]));
    // A long wait is written as it ends, with the tid first; the sums come last, with the pid first.
    for (time, ids, wait, address) in [(1000, (11, 10), 600, 0x1002), (FALSE_TIME, OTHER, 30, 0x1003)] {
        let raw = writer.buffer().thread(ids).u64(wait).counted(&[IN_USER, address]).u64(0).bytes;
        writer.sample(Sample { raw, mode: KERNEL_MODE, ..at(time, &[0]).of(1).by((99, 99)) });
    }
    let file = writer.file();
    assert_eq!(folded("--off-cpu --by pid,tid", &file), ["10;11;app+0x2 600", "10;11;app+0x3 30"]);
    assert_eq!(folded("--off-cpu --time-abs 900ns..", &file), ["app;app+0x2 100"]);
}
