//! The kind and unit of each format's events, and which of them add up.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackmill_model::{Event, EventKind};

use crate::support::{decode, fixture, text_fixture};

const OFFCPUTIME: &str = "Tracing off-CPU time (us) of all threads by user + kernel stack.\n\n    read\n    main\n    -                app (7)\n        900\n";
const VSPROF_SAMPLES: &str =
    "Level,Function Name,Inclusive Samples,Exclusive Samples\n0,App.exe,5,0\n1,main,5,5\n";

/// `NAME KIND UNIT` for each event that has samples, and `summed` if no count of samples stands behind it.
fn events(trace: impl AsRef<[u8]>) -> String {
    let describe = |event: &Event| {
        let kind = event.kind.map_or("-", EventKind::name);
        let unit = event.foreign_unit.as_deref().unwrap_or(event.unit.name());
        format!("{} {kind} {unit}{}", event.name, if event.is_sampled { "" } else { " summed" })
    };
    let events: BTreeSet<_> = decode(trace).samples.iter().map(|sample| describe(&sample.event)).collect();
    Vec::from_iter(events).join(", ")
}

fn first_event(trace: impl AsRef<[u8]>) -> Arc<Event> {
    decode(trace).samples[0].event.clone()
}

#[test]
fn each_format_gives_its_events_a_kind_and_a_unit() {
    let cases = [
        ("logs/recorded/eu-stack.txt", "samples threads samples"),
        ("logs/recorded/faulthandler.txt", "samples threads samples"),
        ("logs/recorded/gdb.txt", "samples threads samples"),
        ("logs/recorded/go-profile.txt", "samples threads samples"),
        ("logs/recorded/go.txt", "samples threads samples"),
        ("logs/recorded/jstack.txt", "samples threads samples"),
        ("logs/recorded/massif.txt", "heap heap bytes summed, snapshots - bytes summed"),
        ("logs/recorded/perf-script.txt", "cpu-clock:u cpu nanoseconds"),
        ("logs/recorded/traceback.txt", "samples errors samples"),
        ("logs/recorded/valgrind.txt", "errors errors samples, leaks heap bytes summed"),
        ("logs/written/bcc.txt", "samples cpu samples"),
        ("logs/written/dtrace.txt", "samples - samples"),
        ("logs/written/folded.txt", "samples - samples"),
        (
            "logs/written/ghcprof.txt",
            "alloc alloc percent summed, bytes alloc bytes summed, ticks cpu samples, time cpu percent summed",
        ),
        ("logs/written/perf-script.txt", "cycles:u cpu events, page-faults - events"),
        ("logs/written/sample.txt", "samples wall samples"),
        ("logs/written/systemtap.txt", "samples - samples"),
        ("logs/written/vsprof.csv", "calls - events summed"),
        ("logs/written/vtune.csv", "cpu-time cpu nanoseconds summed"),
        ("logs/written/xctrace.xml", "cpu-time cpu nanoseconds"),
        ("recordings/no-period.data", "ticks cpu samples"),
        ("recordings/two-events.data", "cpu-clock:u cpu nanoseconds, page-faults:u - events"),
        (
            "runtimes/recorded/calls.mlpd",
            "allocations alloc bytes, calls wall nanoseconds summed, exceptions errors events, monitors lock nanoseconds",
        ),
        (
            "runtimes/recorded/traces.mlpd",
            "allocations alloc bytes, exceptions errors events, monitors lock nanoseconds, samples wall samples",
        ),
        ("runtimes/recorded/known.syscap", "allocations alloc bytes, samples cpu samples"),
    ];
    for (name, expected) in cases {
        assert_eq!(events(fixture(name)), expected, "{name}");
    }
    assert_eq!(events(OFFCPUTIME), "off-cpu-microseconds - microseconds summed");
    assert_eq!(events(VSPROF_SAMPLES), "samples cpu samples");
}

#[test]
fn a_panic_is_one_error_and_the_other_goroutines_are_another_event() {
    let dump = text_fixture("logs/recorded/go.txt");
    let both = "samples errors samples, threads threads samples";
    assert_eq!(events(format!("panic: no price\n\n{dump}")), both);
    assert_eq!(events(format!("{dump}\npanic: no price\n\n{dump}")), both);
    let python = ["traceback", "faulthandler"].map(|name| text_fixture(&format!("logs/recorded/{name}.txt")));
    assert_eq!(events(python.concat()), both);
}

#[test]
fn errors_dumps_and_plain_counts_do_not_add_up() {
    let [errors, java, gdb, plain] =
        ["recorded/traceback", "recorded/jstack", "recorded/gdb", "written/folded"]
            .map(|name| first_event(fixture(&format!("logs/{name}.txt"))));
    assert!(java.adds_up_with(&gdb));
    assert!(!errors.adds_up_with(&java));
    assert!(!errors.adds_up_with(&plain));
    assert!(!java.adds_up_with(&plain));
}

#[test]
fn a_clock_without_periods_is_a_count() {
    let text = text_fixture("logs/recorded/perf-script.txt");
    let time = first_event(&text);
    let count = first_event(text.replace("20000000 cpu-clock", "cpu-clock"));
    assert!(!time.adds_up_with(&count));
    assert!(time.adds_up_with(&first_event(fixture("recordings/dated.data"))));
    assert!(count.adds_up_with(&first_event(fixture("recordings/no-period.data"))));
}
