//! Made-up Mono logs.

use serde_json::{Value, json};
use stackmill_testkit::mono::Event::*;
use stackmill_testkit::mono::{CONTENTION, FIRST, Log, MS, ORIGIN, SECOND, code_of, example_log, in_ms};
use stackmill_testkit::runtimes::{column, row};
use stackmill_testkit::stackmill;

use crate::{Trace, stacks};

fn latest() -> Trace {
    Trace::new(example_log(17).bytes)
}

#[test]
fn every_version_gives_the_figures_of_the_story() {
    for version in 13..=17 {
        let trace = Trace::new(example_log(version).bytes);
        let report = trace.report("");
        let call = |name, calls, own: u64, total: u64| json!({"name": name, "calls": calls, "self_ns": own * MS, "total_ns": total * MS});
        let expected = [
            ("/header/data_version", json!(version)),
            ("/header/pid", json!(4242)),
            ("/call", json!([call("M0", 1, 189, 300), call("M2", 1, 71, 71), call("M1", 2, 40, 40)])),
            ("/alloc/0", json!({"class": "C2", "count": 1, "bytes": 100, "mean_bytes": 100})),
            (
                "/gc/generations",
                json!([{"generation": 1, "count": 1, "total_ns": 10 * MS, "max_ns": 10 * MS, "mean_ns": 10 * MS}]),
            ),
            ("/gc/pause_ns", json!(12 * MS)),
            ("/gc/max_heap_bytes", json!(4096)),
            ("/gc/moves", json!(1)),
            ("/gc/finalizers", json!(1)),
            ("/gc/handles/1", json!({"kind": "pinned", "created": 1, "destroyed": 1, "max_alive": 1})),
            // The lock moves before its third contention.
            ("/monitor/locks/0/count", json!(3)),
            ("/monitor/wait_ns", json!(75 * MS)),
            ("/monitor/acquired", json!(2)),
            ("/monitor/failed", json!(1)),
            ("/exception", json!({"throws": 2, "catch": 1, "filter": 0, "finally": 1, "fault": 0})),
            ("/jit", json!({"methods": 4, "code_bytes": 400, "helpers": 2, "helper_bytes": 32})),
            ("/sample/methods", json!([{"name": "M1", "samples": 1}, {"name": "M3", "samples": 1}])),
            (
                "/metadata",
                json!({"contexts": 1, "images": [{"name": "/opt/App.exe"}], "assemblies": [{"name": "App"}], "domains": [{"name": "App.exe"}]}),
            ),
            ("/heapshot/0/roots", json!(2)),
            ("/heapshot/0/objects", json!(2)),
            (
                "/heapshot/1/classes/1",
                json!({"class": "C2", "bytes": 40, "count": 1, "bytes_change": -60, "count_change": 0}),
            ),
        ];
        for (path, value) in expected {
            assert_eq!(report.pointer(path), Some(&value), "{path} in version {version}");
        }
        assert_eq!(column(&report["counters"], "value"), json!([700, 0.75, "fast", 700]));
        assert_eq!(column(&report["thread"], "name"), json!(["first", "second", "unnamed"]));

        let calls = [
            ("first;M0", 189 * MS),
            ("first;M0;M1", 20 * MS),
            ("first;M0;M1;M1", 20 * MS),
            ("first;M0;M2", 71 * MS),
        ];
        assert_eq!(trace.fold(""), stacks(calls));
        assert_eq!(trace.fold("--event allocations"), stacks([("first;M0", 24), ("second;M0;M3", 100)]));
    }
}

#[test]
fn what_mprof_report_gets_wrong_is_right() {
    let (trace, second) = (latest(), format!("--tid {SECOND:#x}"));
    let cases: [(&str, &str, &str, Value); 16] = [
        ("a class that is named after its use", "", "/alloc/1/class", json!("C1")),
        ("allocations of one thread", &second, "/alloc/1", Value::Null),
        ("both filters hold", &format!("{second} --time 0.3..0.4"), "/alloc", json!([])),
        ("both filters hold for handles", &format!("{second} --time 0.3..0.4"), "/gc/handles", json!([])),
        ("recursion counts once", "", "/call/2/total_ns", json!(40 * MS)),
        (
            "a call that fills the window",
            "--time 0.125..0.205",
            "/call/0",
            json!({"name": "M0", "calls": 0, "self_ns": 40 * MS, "total_ns": 80 * MS}),
        ),
        ("a call that outlasts it", "--time 0.125..0.205", "/call/2/total_ns", json!(5 * MS)),
        ("waits that fill it", "--time 0.225..0.235", "/monitor/wait_ns", json!(20 * MS)),
        ("collections outside it", "--time 0..0.1", "/gc/gen1", json!(0)),
        ("heap shots outside it", "--time 0.35..", "/heapshot/0/index", json!(1)),
        (
            "code outside it",
            "--time 0.015..0.1",
            "/jit",
            json!({"methods": 1, "code_bytes": 100, "helpers": 1, "helper_bytes": 16}),
        ),
        ("samples of one thread", &second, "/sample/count", json!(1)),
        ("counters with earlier changes", "--time 0.2..0.35", "/counters/0/value", json!(750)),
        ("code from before the origin", "--time 0..100", "/jit/methods", json!(4)),
        ("pinned handles", "", "/gc/handles/1/kind", json!("pinned")),
        (
            "a symbol that is merely near",
            "",
            "/sample/unmanaged_under",
            json!([{"name": "M3", "samples": 1}]),
        ),
    ];
    for (name, options, path, expected) in cases {
        assert_eq!(trace.report(options).pointer(path).unwrap_or(&Value::Null), &expected, "{name}");
    }
    assert_eq!(
        trace.fold("--event exceptions"),
        stacks([("first;M0;M2", 1), ("second;M0;M1;M1;M1;M1;M1;M1;M3", 1)])
    );
    assert_eq!(
        trace.fold("--event monitors --weight samples"),
        stacks([("first;M0", 1), ("first;M0;M2", 1), ("second;M3", 1)])
    );
    assert_eq!(
        trace.fold("--event samples"),
        stacks([("first;M0;M1", 1), ("first;M0;M3", 1), ("second;M0;M3;[unmanaged]", 1)])
    );
}

#[test]
fn an_event_at_from_is_in_and_one_at_to_is_out() {
    let trace = latest();
    let cases = [
        (200, "/call/1/calls", "calls --weight samples"),
        (110, "/alloc/0/count", "allocations --weight samples"),
        (210, "/monitor/contentions", "monitors --weight samples"),
        (250, "/exception/throws", "exceptions"),
        (140, "/sample/count", "samples"),
        (20, "/jit/methods", ""),
        (30, "/jit/helpers", ""),
        (301, "/gc/gen1", ""),
        (302, "/gc/moves", ""),
        (320, "/gc/handles/0/created", ""),
        (360, "/heapshot/0/index", ""),
    ];
    for (ms, path, event) in cases {
        let time = ms * MS;
        for (window, due) in
            [(format!("--time {time}ns..{}ns", time + 1), 1), (format!("--time {}ns..{time}ns", time - 1), 0)]
        {
            assert_eq!(
                trace.report(&window).pointer(path).map_or(0, |count| count.as_u64().unwrap()),
                due,
                "{path} {window}"
            );
            if !event.is_empty() {
                assert_eq!(
                    trace.fold(&format!("{window} --event {event}")).values().sum::<u64>(),
                    due,
                    "{event} {window}"
                );
            }
        }
    }
    let absolute = format!("--time-abs {}ns..", ORIGIN as u64 + 250 * MS);
    assert_eq!(trace.report(&absolute), trace.report("--time 250ms.."));
}

#[test]
fn samples_go_to_the_thread_that_had_the_id_then() {
    let mut log = Log::new(17);
    in_ms(
        &mut log,
        SECOND,
        vec![(0, Jit(0)), (5, Sample(FIRST, code_of(0), vec![])), (25, Sample(FIRST, code_of(0), vec![]))],
    );
    in_ms(&mut log, FIRST, vec![(1, Start), (2, Name("old".into())), (10, End)]);
    in_ms(&mut log, FIRST, vec![(20, Start), (26, Name("new".into())), (30, End)]);
    let trace = Trace::new(log.bytes);
    assert_eq!(trace.fold(""), stacks([("new;M0", 1), ("old;M0", 1)]));
    assert_eq!(trace.report("--comm new")["sample"]["count"], 1);
    assert_eq!(column(&trace.report("")["thread"], "name"), json!(["old", "new", "unnamed"]));
}

#[test]
fn what_never_ends_lasts_until_its_threads_last_event() {
    let mut log = Log::new(17);
    in_ms(
        &mut log,
        FIRST,
        vec![(0, Jit(0)), (10, Enter(0)), (20, Monitor(CONTENTION, 1, None)), (50, Phase(0, 0))],
    );
    // Another thread gets the id.
    in_ms(&mut log, FIRST, vec![(100, Start), (200, End)]);
    let trace = Trace::new(log.bytes);
    let report = trace.report("");
    assert_eq!(report["call"][0]["total_ns"], 40 * MS);
    assert_eq!(report["monitor"]["wait_ns"], 30 * MS);
    assert_eq!(report["gc"]["gen0"], 1);
    assert_eq!(trace.fold("--event monitors"), stacks([("unnamed;M0", 30 * MS)]));
}

#[test]
fn enters_and_leaves_that_do_not_pair_up_keep_the_stack() {
    let mut log = Log::new(17);
    let names = (0..3).map(|method| (0, Jit(method)));
    let calls = [Leave(2), Enter(0), Enter(1), Leave(2), Enter(2), Leave(1), Leave(0)];
    in_ms(&mut log, FIRST, names.chain((0..).zip(calls)).collect());
    let trace = Trace::new(log.bytes);
    assert_eq!(trace.fold("--by none"), stacks([("M0", 2 * MS), ("M0;M1", 2 * MS), ("M0;M1;M2", MS)]));
}

#[test]
fn reports_are_chosen_by_name_and_sorted() {
    let trace = latest();
    let report = trace.report("--reports call,jit --sort self --top 1");
    assert_eq!(row(&report["call"], "name", "M0")["self_ns"], 189 * MS);
    assert_eq!((report["call"].as_array().unwrap().len(), report.get("gc")), (1, None));
    trace.run("report", "--reports marks").exits(2).says("heapshot");
}

#[test]
fn the_text_shows_units_and_fits_a_terminal() {
    let text = latest().run("report", "").ok().text();
    let lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    for due in [
        "300 ms 189 ms 1 M0",
        "Images /opt/App.exe",
        "70.0 µs System User Time",
        "40 B -60 B 1 0 C2",
        "48 B +24 B 2 +1 C1",
    ] {
        assert!(lines.iter().any(|line| line == due), "`{due}` is not in:\n{text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert!(
        !text.contains("Wrapping")
            && latest().run("report", "--reports counters").ok().text().contains("Wrapping")
    );
}

#[test]
fn a_pipe_gives_the_same_as_the_file() {
    let piped = stackmill("report --json - --comm first").input(example_log(17).bytes).in_pieces_of(7);
    assert_eq!(piped.ok().json(), latest().report("--comm first"));
}
