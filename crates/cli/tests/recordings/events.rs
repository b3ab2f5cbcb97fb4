//! Events are told apart, named and weighed as perf does.

use stackmill_testkit::perf_data::*;

use crate::running::{accounts, event_totals, fold, folded, on_file};

#[test]
fn events_never_add_up_and_the_first_with_samples_is_the_default() {
    let idle = Event { name: "branches", config: 4, ..CYCLES };
    let mut writer = Writer::of_app(&[DUMMY, idle, CYCLES, INSTRUCTIONS.without(CPU | CALLCHAIN)]);
    writer.sample(at(1, &[0x1001]).of(3).weighing(70)).sample(at(2, &[0x1002]).of(2).weighing(5));
    for bytes in [writer.file(), writer.pipe()] {
        assert_eq!(event_totals(&bytes), ["cycles 1 5", "instructions 1 70"]);
        assert_eq!(fold("", &bytes).says("instructions (1 sample)").text(), "app;app+0x2 5\n");
        assert_eq!(folded("--event instructions", &bytes), ["app;app+0x1 70"]);
        assert_eq!(
            folded("--event cycles,instructions --by event", &bytes),
            ["cycles;app+0x2 5", "instructions;app+0x1 70"]
        );
        on_file("fold --event cycles,instructions", &bytes, 2).says("do not add up");
        on_file("fold --event typo", &bytes, 2).says("cycles (1 sample)");
    }
}

#[test]
fn older_recordings_tell_events_apart_by_the_id_field() {
    let mut writer = Writer::of_app(&[CYCLES, INSTRUCTIONS].map(|event| event.without(IDENTIFIER).with(ID)));
    writer.sample(at(3, &[0x1001]).of(1).weighing(7)).sample(at(1, &[0x1001])).comm(2, (10, 10), "renamed");
    assert_eq!(folded("--event instructions", &writer.file()), ["renamed;app+0x1 7"]);
    assert_eq!(folded("", &writer.file()), ["app;app+0x1 1"]);
}

#[test]
fn a_sample_without_a_period_weighs_that_of_its_event() {
    let mut writer = Writer::of_app(&[CYCLES.without(PERIOD)]);
    writer.sample(at(1, &[0x1001])).sample(at(2, &[0x1001]));
    assert_eq!(event_totals(&writer.file()), [format!("cycles 2 {}", 2 * FIXED_PERIOD)]);
}

#[test]
fn an_event_without_a_name_gets_that_which_perf_makes_up() {
    let (no_user, no_kernel, no_hypervisor, precise) = (1 << 4, 1 << 5, 1 << 6, 2 << 15);
    let cases = [
        (0, "cycles"),
        (no_kernel | no_hypervisor, "cycles:u"),
        (no_user | no_hypervisor, "cycles:k"),
        (EXCLUDE_GUEST, "cycles:H"),
        (no_kernel | no_hypervisor | precise, "cycles:upp"),
    ];
    for platform in [X86_64, S390X] {
        for (flags, name) in cases {
            let mut writer = Writer::on(platform, &[Event { name: "", ..CYCLES.flagged(flags) }]);
            let file = writer.sample(at(1, &[0x1001])).file();
            assert_eq!(event_totals(&file), [format!("{name} 1 1")]);
            assert_eq!(accounts("--event cycles", &file, 0), [1, 1, 0, 0, 0]);
        }
    }
}

#[test]
fn a_tracepoint_is_named_from_the_tracing_data() {
    for platform in [X86_64, S390X] {
        let mut writer = Writer::on(platform, &[SCHED_SWITCH]);
        writer.sample(Sample { raw: vec![0; 12], ..at(1, &[0x1001]) });
        for bytes in [writer.file(), writer.pipe()] {
            assert_eq!(event_totals(&bytes), ["sched:sched_switch 1 1"]);
        }
    }
}

#[test]
fn leader_sampling_gives_each_member_its_increase() {
    let mut writer = Writer::of_app(&[CYCLES.with(READ), INSTRUCTIONS.with(READ)]);
    // Out of time order, as from two CPUs.
    for (time, totals) in [(3, [300, 90]), (1, [100, 40]), (2, [250, 40])] {
        writer.sample(Sample { totals: totals.into(), ..at(time, &[0x1000 + time]) });
    }
    assert_eq!(folded("--by none", &writer.file()), ["app+0x1 100", "app+0x2 150", "app+0x3 50"]);
    assert_eq!(folded("--by none --event instructions", &writer.file()), ["app+0x1 40", "app+0x3 50"]);
    assert_eq!(accounts("", &writer.file(), 0), [5, 3, 2, 0, 0]);
}

#[test]
fn inherited_counters_run_for_each_thread() {
    let mut writer = Writer::of_app(&[CYCLES.with(READ).flagged(INHERIT)]);
    for (time, tid, total) in [(1, 10, 100), (2, 11, 120), (3, 10, 130)] {
        writer.sample(Sample { totals: vec![total], ..at(time, &[0x1001]).by((10, tid)) });
    }
    assert_eq!(folded("--by tid", &writer.file()), ["10;app+0x1 130", "11;app+0x1 120"]);
}

#[test]
fn the_halves_of_an_event_on_a_hybrid_cpu_add_up() {
    let half = |name, pmu: u64| Event { name, config: pmu << 32, ..CYCLES };
    let mut writer = Writer::of_app(&[half("cpu_atom/cycles/P", 8), half("cpu_core/cycles/P", 4), DUMMY]);
    let file = writer.sample(at(1, &[0x1001]).weighing(3)).sample(at(2, &[0x1001]).of(1).weighing(40)).file();
    assert_eq!(folded("", &file), ["app;app+0x1 43"]);
    assert_eq!(folded("--event cycles", &file), ["app;app+0x1 43"]);
    assert_eq!(folded("--event cpu_core/cycles/P", &file), ["app;app+0x1 40"]);
}

#[test]
fn losses_are_reported_once_although_perf_states_them_twice() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.sample(at(1, &[0x1001]));
    for lost in [30, 12] {
        writer.stamped(2, 0, 2, (10, 10), writer.buffer().words(&[id_of(0), lost]));
    }
    writer.stamped(13, 0, 0, (0, 0), writer.buffer().u64(42));
    // These were dropped on purpose, by a BPF filter.
    writer.stamped(13, 0x8000, 0, (0, 0), writer.buffer().u64(1000));
    assert_eq!(accounts("", &writer.file(), 0), [1, 1, 0, 0, 42]);
    fold("", &writer.file()).says("lost 42 samples");
}

#[test]
fn throttling_gets_a_warning() {
    let mut writer = Writer::of_app(&[CYCLES]);
    for (kind, time) in [(5, 1), (6, 2)] {
        writer.stamped(kind, 0, time, (10, 10), writer.buffer().words(&[time, id_of(0), id_of(0)]));
    }
    let outcome = fold("", &writer.sample(at(3, &[0x1001])).file());
    assert_eq!(outcome.says("paused sampling 1 time").text(), "app;app+0x1 1\n");
}
