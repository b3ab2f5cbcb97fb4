//! What takes more than the timeline: sources, other events, and a store's preview.

use serde_json::{Value, json};
use stackmill_testkit::Folder;
use stackmill_testkit::viewer::Served;

use crate::{base36, figures};

/// A line of JSON Lines. Frames are `FUNCTION:LINE`, and those of line 0 lie in the C library.
fn sample(stack: &str, second: u64, tid: u64, host: &str, event: &str) -> String {
    let frame = |frame: &str| {
        let (function, line) = frame.split_once(':').unwrap();
        let (module, line) =
            (if line == "0" { "/lib/libc.so.6" } else { "/srv/app" }, line.parse::<u32>().unwrap());
        json!({ "function": function, "module": module, "file": "app.c", "line": line, "inlined": false })
    };
    let line = json!({
        "comm": "app", "pid": 1, "tid": tid, "event": event, "unit": "events", "weight": 1, "labels": { "host": host },
        "time_ns": second * 1_000_000_000, "unix_ns": (1_797_206_400 + second) * 1_000_000_000,
        "frames": Vec::from_iter(stack.rsplit(';').map(frame)),
    });
    format!("{line}\n")
}

fn log() -> String {
    [
        sample("main:1;work:10", 0, 1, "a", "cycles"),
        sample("main:1;work:11;copy:0", 1, 1, "b", "cycles"),
        sample("main:2;other:30;work:11;copy:20", 2, 2, "a", "cycles"),
        sample("main:2;other:30;work:12", 3, 2, "b", "cycles"),
        sample("main:1;copy:20", 4, 2, "b", "cycles"),
        sample("main:1;grow:40", 5, 1, "a", "faults"),
    ]
    .concat()
}

fn overview(served: &Served) -> Value {
    served.selection("");
    serde_json::from_str::<Value>(&served.get("/api/overview", "").1).unwrap()["overview"].take()
}

#[test]
fn a_source_is_weighed_in_the_selection() {
    let folder = Folder::empty().with("log", log());
    let served = Served::new(&folder, "log");
    let names = served.selection("")["names"].take();
    let work = names.as_object().unwrap().values().find(|name| name["text"] == "work").unwrap();
    // Each line with its self and its total.
    let cases = [
        ("", json!([[10, 1, 1], [11, 0, 2], [12, 1, 1]])),
        ("time=1000000000..3000000000", json!([[11, 0, 2]])),
        ("tid=2", json!([[11, 0, 1], [12, 1, 1]])),
        ("where=host=a", json!([[10, 1, 1], [11, 0, 1]])),
        ("within=other&within=copy", json!([[11, 0, 1]])),
        ("hide=copy&tid=1", json!([[10, 1, 1], [11, 1, 1]])),
        ("hide-std=1", json!([[10, 1, 1], [11, 1, 2], [12, 1, 1]])),
        ("time=4000000000..5000000000", json!([])),
    ];
    for (question, expected) in cases {
        let (_, body) = served
            .get("/api/source", &format!("function={}&{question}", base36(work["key"].as_u64().unwrap())));
        let source: Value = serde_json::from_str(&body).unwrap();
        let lines = source["function"]["lines"].as_array().into_iter().flatten();
        let found = Value::from_iter(lines.map(|line| json!([line["line"], line["self"], line["total"]])));
        assert_eq!(found, expected, "{question}");
    }
}

#[test]
fn hiding_the_standard_library_spares_a_namesake_of_the_programs_own() {
    let folder = Folder::empty().with("log", log());
    let served = Served::new(&folder, "log");
    for (question, expected) in [("", (3, 3)), ("hide-std=1", (2, 2))] {
        let answer = served.selection(&format!("find=copy&{question}"));
        assert_eq!(
            figures(&answer, &answer["functions"]),
            [("copy".to_owned(), expected)].into(),
            "{question}"
        );
        assert_eq!(
            answer["marked_tracks"].as_array().unwrap().iter().filter_map(Value::as_f64).sum::<f64>(),
            expected.1 as f64
        );
    }
}

#[test]
fn events_are_offered_for_whatever_can_be_read_again() {
    let folder = Folder::empty().with("log", log()).with("logs/a", log()).with("logs/b", log());
    let cases = [
        ("log", ["cycles", "faults"], 1.0),
        ("log --event faults", ["faults", "cycles"], 5.0),
        ("logs", ["cycles", "faults"], 2.0),
    ];
    for (words, events, other_total) in cases {
        let served = Served::new(&folder, words);
        assert_eq!(overview(&served)["about"]["events"], json!(events), "{words}");
        assert_eq!(served.selection(&format!("event={}", events[1]))["total"], other_total, "{words}");
    }
}

#[test]
fn a_stores_preview_has_its_stacks_and_goes_only_to_those_who_ask() {
    let folder = Folder::empty().with("log", log());
    folder.stackmill("batch log --store history").ok();
    let served = Served::new(&folder, "history");
    let (early, whole) = (served.selection("preview=1"), served.selection(""));
    assert_eq!((&whole["version"], whole["heat"].is_null()), (&json!(2), false));
    for answer in [early, whole] {
        assert_eq!(figures(&answer, &answer["functions"])["work"], (2, 4));
    }
}
