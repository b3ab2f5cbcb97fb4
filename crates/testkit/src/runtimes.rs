//! What the recordings of `testdata/runtimes` have to show: the counts in their programs' source, and
//! mprof-report's figures where those are right.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::mono::MS;
use crate::run::{Outcome, stackmill};
use crate::stacks::Stacks;

#[track_caller]
pub fn row<'a>(rows: &'a Value, key: &str, name: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == name)
        .unwrap_or_else(|| panic!("no {name} in {rows}"))
}

pub fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn sum(rows: &Value, key: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| number(&row[key])).sum()
}

fn run(words: &str, trace: &Path) -> Outcome {
    stackmill(words).arg(trace).ok()
}

/// Each stack's root, and its frames that pass a test.
fn reduced(stacks: Stacks, is_kept: impl Fn(&str) -> bool) -> Value {
    let mut reduced = Stacks::new();
    for (stack, weight) in stacks {
        let frames = stack.split(';').enumerate().filter(|&(depth, frame)| depth == 0 || is_kept(frame));
        *reduced.entry(Vec::from_iter(frames.map(|(_, frame)| frame)).join(";")).or_default() += weight;
    }
    json!(reduced)
}

pub fn check_logs(folder: &Path) {
    for name in ["calls", "exit", "traces"] {
        let log = folder.join(format!("{name}.mlpd"));
        let report = run("report --json", &log).json();
        check_against_mprof_report(&report, &fs::read_to_string(log.with_extension("txt")).unwrap());
        check_events(&log, &report);
        if name == "traces" {
            check_samples_and_heap(&log, &report)
        } else {
            check_calls(&report, name == "exit")
        }
    }
}

fn check_events(log: &Path, report: &Value) {
    let own = |options: &str, prefix: &str| {
        reduced(run(&format!("fold --weight samples {options}"), log).stacks(), |frame| {
            frame.starts_with(prefix)
        })
    };
    assert_eq!(row(&report["alloc"], "class", "Item")["count"], 163);
    assert_eq!(row(&report["alloc"], "class", "Oops")["count"], 7);
    let by_thread = json!({"Main": 100, "fill-10": 10, "fill-20": 20, "fill-30": 30, "Thread Pool Worker": 1, "renamed": 2});
    assert_eq!(own("--event allocations --focus Known:Make", "none"), by_thread);
    let renamed = run("report --json --comm renamed", log).json();
    assert_eq!(row(&renamed["alloc"], "class", "Item")["count"], 2);
    for name in by_thread.as_object().unwrap().keys() {
        row(&report["thread"], "name", name);
    }

    let thrower = format!("Main;Known:Main (string[]){};Known:Throw ()", ";Known:Fall (int)".repeat(9));
    assert_eq!(own("--event exceptions", "Known:"), json!({thrower: 7}));
    assert_eq!(own("--event monitors --comm waiter", "Known:"), json!({"waiter;Known:Wait ()": 1}));
    assert!(number(&report["monitor"]["wait_ns"]) >= 50 * MS);
}

fn check_calls(report: &Value, has_exited: bool) {
    let call = |name| row(&report["call"], "name", &format!("Known:{name}"));
    for (name, calls) in
        [("Main (string[])", 1), ("Make ()", 163), ("Fill (int)", 6), ("Dive (int)", 6), ("Fall (int)", 63)]
    {
        assert_eq!(call(name)["calls"], calls, "{name}");
    }
    let [main, dive, spin] =
        ["Main (string[])", "Dive (int)", "Spin ()"].map(|name| number(&call(name)["total_ns"]));
    assert!(dive >= 20 * MS && main >= dive + spin + 80 * MS, "{main} {dive} {spin}");
    assert_eq!(sum(&report["call"], "self_ns"), number(&report["total"]));
    if has_exited {
        assert!(number(&call("Quit ()")["total_ns"]) > 0);
    }
}

fn check_samples_and_heap(log: &Path, report: &Value) {
    let spinning = reduced(run("fold --focus Known:Spin", log).stacks(), |frame| frame.starts_with("Known:"));
    let own = number(&row(&report["sample"]["methods"], "name", "Known:Spin ()")["samples"]);
    assert!(number(&spinning["Main;Known:Main (string[]);Known:Spin ()"]) >= own, "{spinning}");
    assert_eq!(row(&report["heapshot"][0]["classes"], "class", "Item")["count"], 163);
    assert!(number(&row(&report["gc"]["handles"], "kind", "pinned")["created"]) >= 1);
}

pub fn check_against_mprof_report(report: &Value, text: &str) {
    // The numbers after some words, up to the line's end.
    let after = |words: &str| {
        let line = text.split_once(words).map_or("", |(_, rest)| rest.lines().next().unwrap());
        Vec::from_iter(
            line.split(|letter: char| !letter.is_ascii_digit())
                .filter_map(|digits| digits.parse::<u64>().ok()),
        )
    };
    let figures = [
        ("Compiled methods:", "/jit/methods"),
        ("Generated code size:", "/jit/code_bytes"),
        ("JIT helpers:", "/jit/helpers"),
        ("JIT helpers code size:", "/jit/helper_bytes"),
        ("GC resizes:", "/gc/resizes"),
        ("Max heap size:", "/gc/max_heap_bytes"),
        ("Object moves:", "/gc/moves"),
        ("Gen0 collections:", "/gc/gen0"),
        ("Gen1 collections:", "/gc/gen1"),
        ("Throws:", "/exception/throws"),
        ("Executed catch clauses:", "/exception/catch"),
        ("Executed finally clauses:", "/exception/finally"),
        ("Lock contentions:", "/monitor/contentions"),
        ("Lock acquired:", "/monitor/acquired"),
        ("Lock failures:", "/monitor/failed"),
        ("\tManaged hits:", "/sample/managed"),
        ("Unmanaged hits:", "/sample/unmanaged"),
    ];
    // In version 13 the tag says what a monitor did, but mprof-report looks there only in older ones.
    let is_misread = |path: &str| path.starts_with("/monitor") && report["header"]["data_version"] == 13;
    for (words, path) in figures.into_iter().filter(|(_, path)| !is_misread(path)) {
        assert_eq!(report.pointer(path).unwrap(), after(words).first().unwrap_or(&0), "{words}");
    }
    assert_eq!(after("Total memory allocated:"), ["bytes", "count"].map(|key| sum(&report["alloc"], key)));
    let major = report["gc"]["generations"].as_array().unwrap().last().unwrap();
    assert_eq!(
        after("Gen1 collections:")[1..3],
        ["max_ns", "total_ns"].map(|key| number(&major[key]) / 1000)
    );
    for handles in report["gc"]["handles"].as_array().unwrap().iter().filter(|row| row["kind"] == "normal") {
        assert_eq!(
            after("GC handles normal:"),
            ["created", "destroyed", "max_alive"].map(|key| number(&handles[key]))
        );
    }

    let listed = text.split_once("Calls Method name\n").map_or("", |(_, rest)| rest).lines();
    assert_eq!(after("Total calls:").first().unwrap_or(&0), &sum(&report["call"], "calls"));
    for line in listed.take_while(|line| !line.starts_with("Total calls")) {
        let words = Vec::from_iter(line.split_whitespace());
        // Wrappers share their names, and are one row here.
        if let Some(name) = words
            .get(3..)
            .map(|name| name.join(" "))
            .filter(|name| !name.starts_with("(wrapper") && !name.is_empty())
        {
            let ours = row(&report["call"], "name", &name);
            assert_eq!(
                [number(&ours["self_ns"]) / MS, number(&ours["calls"])].map(|own| own.to_string()),
                words[1..3],
                "{name}"
            );
        }
    }
}

pub fn check_capture(capture: &Path) {
    let by_owner = |options: &str| {
        reduced(run(&format!("fold {options}"), capture).stacks(), |frame| frame.ends_with(".js"))
    };
    // The child has its parent's name until it gets its own.
    assert_eq!(by_owner("--by comm"), json!({"known": 17, "child": 3, "known;outer.js;inner.js": 1}));
    assert_eq!(by_owner("--by tid"), json!({"100": 10, "101": 5, "200": 5, "100;outer.js;inner.js": 1}));
    assert_eq!(by_owner("--event allocations"), json!({"known": 1024}));
    let report = run("report --json", capture).json();
    assert_eq!(report["memory"], json!({"allocations": 2, "bytes": 1024, "frees": 1}));
    let frames = json!({"group": "Scene", "name": "frame", "count": 3, "total_ns": 6 * MS, "max_ns": 3 * MS, "mean_ns": 2 * MS});
    assert_eq!(report["marks"], json!([frames]));
    assert_eq!(column(&report["counters"], "value"), json!([-42]));
}
