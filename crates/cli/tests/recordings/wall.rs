//! `--wall`: each thread's elapsed time, as running, preempted and blocked.

use proptest::prelude::*;
use stackmill_testkit::perf_data::*;

use crate::running::{folded, on_file};

const MAIN: Thread = (10, 10);

fn at_switch(time: u64, address: u64) -> Sample {
    Sample { event: 1, ..at(time, &[address]) }
}

fn writer() -> Writer {
    let mut writer = Writer::of_app(&[CYCLES.flagged(SWITCH_RECORDS), CONTEXT_SWITCHES]);
    writer.switch_in(1000, MAIN);
    writer
}

#[test]
fn each_state_gets_its_time_and_its_stack() {
    let mut writer = writer();
    writer
        .sample(at(1100, &[0x1001]))
        .sample(at_switch(1149, 0x1002))
        .switch_out(1150, MAIN)
        .switch_in(1450, MAIN);
    writer.sample(at(1500, &[0x1003])).preempt(1520, MAIN).switch_in(1560, MAIN).exit(1570, MAIN);
    let expected = [
        "blocked;app+0x2 300",
        "preempted;[waiting for a CPU] 40",
        "running;[not sampled] 30",
        "running;app+0x1 100",
        "running;app+0x3 100",
    ];
    for bytes in [writer.file(), writer.pipe()] {
        assert_eq!(folded("--wall --by state", &bytes), expected);
        assert_eq!(folded("--wall --where state=blocked --time-abs 1400ns..", &bytes), ["app;app+0x2 50"]);
    }
}

#[test]
fn a_recording_without_switches_or_cpu_samples_is_refused_with_the_remedy() {
    for (event, lack) in
        [(CYCLES, "context switches"), (CONTEXT_SWITCHES.flagged(SWITCH_RECORDS), "CPU samples")]
    {
        let file = Writer::of_app(&[event]).sample(at(5, &[0x1001])).file();
        on_file("fold --wall", &file, 2).says(lack).says("--switch-events");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Any order of records stands for a recording that has lost some.
    #[test]
    fn the_times_add_up_to_the_threads_life(steps in prop::collection::vec((0..5, 1..1000u64), 1..60)) {
        let (mut writer, mut time) = (writer(), 1000);
        for (kind, pause) in steps {
            time += pause;
            match kind {
                0 => writer.sample(at(time, &[0x1001])),
                1 => writer.sample(at_switch(time, 0x1002)),
                2 => writer.switch_out(time, MAIN),
                3 => writer.preempt(time, MAIN),
                _ => writer.switch_in(time, MAIN),
            };
        }
        let stacks = on_file("fold --wall", &writer.exit(time + 1, MAIN).file(), 0).stacks();
        prop_assert_eq!(stacks.values().sum::<u64>(), time + 1 - 1000);
    }
}
