//! What the viewer's page shows besides the flame graph: sources, differences, threads, labels and history.

use serde_json::{Value, json};
use stackmill_testkit::viewer::{Served, phases};
use stackmill_testkit::{Folder, binary, testdata};

use crate::consumers::{BROWSERS, node, node_with};

/// 2026-12-14 00:00 UTC.
const START: i64 = 1_797_206_400;

/// A line of JSON Lines. A frame that starts with `lib` lies in the C library, and so does one with a `*`,
/// which is no part of its name.
fn sample(stack: &str, weight: u64, mut fields: Value) -> String {
    let module = |name: &str| {
        if name.starts_with("lib") || name.ends_with('*') { "/lib/libc.so.6" } else { "/srv/app" }
    };
    let frame = |name: &str| json!({ "function": name.trim_end_matches('*'), "module": module(name), "inlined": false });
    let mut line = json!({
        "comm": "app", "event": "cpu", "unit": "nanoseconds", "kind": "cpu", "weight": weight,
        "frames": Vec::from_iter(stack.rsplit(';').map(frame)),
    });
    line.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
    format!("{line}\n")
}

/// Thread 1 walks, is blocked, and walks again, a second each; thread 2 is preempted for one of them.
fn waiting_threads() -> String {
    let mut log = String::new();
    for tick in 0..300u64 {
        let at = |tid: u64, state: &str| json!({ "time_ns": tick * 10_000_000, "pid": 1, "tid": tid, "labels": { "state": state } });
        log += &match tick {
            100..200 => {
                sample("main;wait;lib_read", 10_000_000, at(1, "blocked"))
                    + &sample("main;spin", 10_000_000, at(2, "preempted"))
            }
            _ => sample("main;walk;walk;walk", 10_000_000, at(1, "running")),
        };
    }
    log
}

/// The program and the C library both have a `copy` and an `open`, and each has more of one.
fn namesakes() -> String {
    let stacks =
        ["main;copy", "main;copy", "main;copy*", "main;open*;walk", "main;open*", "main;open;walk;copy*"];
    let at = |tick: usize| json!({ "time_ns": tick * 1000, "pid": 1, "tid": 1 });
    (0..60).map(|tick| sample(stacks[tick % 6], 1000, at(tick))).collect()
}

/// Six hosts for three days. From the second day on all encode more, and host 4 always spends a third in `spin`.
fn fleet() -> Folder {
    let mut log = String::new();
    for (quarter, host) in (0..288).flat_map(|quarter| (0..6).map(move |host| (quarter, host))) {
        let at = json!({ "unix_ns": (START + quarter * 900) * 1_000_000_000, "labels": { "host": format!("web{host}") } });
        let encoding = if quarter < 144 { 1 } else { 3 };
        log += &sample("main;encode", encoding * 1000, at.clone());
        log +=
            &sample(if host == 4 { "main;spin" } else { "main;serve" }, (10 - encoding) * 1000, at.clone());
        if quarter % 24 == 0 {
            let mut allocation = json!({ "event": "alloc_space", "unit": "bytes", "kind": "alloc" });
            allocation.as_object_mut().unwrap().extend(at.as_object().unwrap().clone());
            log += &sample("main;grow", 64, allocation);
        }
    }
    let folder = Folder::empty().with("fleet.jsonl", log);
    folder.stackmill("batch fleet.jsonl --store history").ok();
    folder
}

#[test]
fn the_page_shows_the_lines_and_instructions_that_annotate_gives() {
    let folder = Folder::demo();
    let sources = format!("--source-dir {}", testdata("demo").display());
    folder.stackmill(&format!("fold -o with.html --embed-sources {sources}")).ok().says("demo.c");
    folder.stackmill(&format!("fold -o without.html {sources}")).ok();
    folder
        .stackmill(&format!("diff perf.data perf.data -o diff.html --embed-sources {sources}"))
        .ok()
        .says("demo.c");
    let annotation = folder.stackmill(&format!("annotate ^merge_sort$ --asm --json {sources}")).ok().json();
    let weighed = |list: &str| {
        annotation["functions"][0][list].as_array().unwrap().iter().filter(|row| row["total"] != 0)
    };
    let lines = Vec::from_iter(weighed("lines").map(|line| json!([line["line"].to_string(), line["text"]])));
    assert!(lines.iter().any(|line| line[1].as_str().unwrap().contains("merge_sort(")), "{lines:?}");
    let addresses = Vec::from_iter(weighed("instructions").map(|instruction| &instruction["address"]));
    let expected = json!({ "lines": lines, "addresses": addresses, "faults": [], "showsGraph": true });

    let served = Served::new(&folder, &sources);
    for browser in BROWSERS {
        assert_eq!(
            node_with(&folder, "source.mjs", &[&served.url, browser]),
            json!([expected, expected, expected, null]),
            "{browser}"
        );
    }
}

#[test]
fn a_difference_shows_its_verdict_and_what_is_more_than_noise() {
    let folder = Folder::empty();
    for run in 0..3 {
        folder.write(&format!("a{run}"), format!("main;draw {}\nmain;parse 1000\n", 3000 + run));
        folder.write(&format!("b{run}"), format!("main;draw {}\nmain;parse {}\n", 3005 + run, 2000 + run));
    }
    let runs = folder.stackmill("diff --before a0 a1 a2 --after b0 b1 b2 -o runs.html").ok().text();
    folder.stackmill("diff a0 b0 --absolute -o absolute.html -o absolute.svg").ok();
    let expected = json!({
        "headline": runs.lines().next(),
        "cause": "parse",
        "command": "stackmill diff --before a0 --before a1 --before a2 --after b0 --after b1 --after b2",
        "faults": [],
        "matched": "1,000 samples → 2,000 samples matched",
        "changes": [["+1,000 samples", "+1,000 samples", "parse"], ["+5 samples", "+5 samples", "draw"]],
        "significant": ["parse"],
        "tooltip": ["parse", "Total: 1,000 samples → 2,000 samples (+1,000 samples)"],
        "inGraph": [
            "Matched: 25.0% → 40.0%",
            "parse (total 1000 samples → 2000 samples, +1000 samples; self 1000 samples → 2000 samples, +1000 samples)"
        ],
    });
    assert!(runs.starts_with("Slower"), "{runs}");
    for browser in BROWSERS {
        assert_eq!(node_with(&folder, "difference.mjs", &["", browser]), expected, "{browser}");
    }
}

#[test]
fn a_difference_keeps_its_marks_when_frames_are_hidden() {
    let log = |counts: [usize; 4]| {
        let stacks = ["main;parse;lib_read", "main;parse", "main;draw;fill", "main;draw;line"];
        String::from_iter(
            stacks.iter().zip(counts).map(|(stack, count)| sample(stack, 1000, json!({})).repeat(count)),
        )
    };
    // `parse` takes the place of `fill`, but only through what it calls.
    let folder = Folder::empty().with("a", log([100, 100, 400, 200])).with("b", log([400, 100, 100, 200]));
    let marks = [
        [vec!["fill", "parse"], vec!["fill", "lib_read"], vec!["fill", "line"]],
        [vec!["fill", "parse"], vec!["fill", "lib_read"], vec!["fill"]],
    ];
    for (basis, marks) in ["", "--absolute"].into_iter().zip(marks) {
        folder.stackmill(&format!("diff a b -o page.html {basis}")).ok();
        let seen = node(&folder, "reshaped-difference.mjs", &binary().parent().unwrap().to_string_lossy());
        assert_eq!(seen, json!({ "page": marks, "command": marks }), "{basis}");
    }
}

#[test]
fn threads_have_timelines_and_a_flame_chart() {
    let folder = Folder::empty().with("log", waiting_threads());
    folder.stackmill("fold log -o page.html").ok();
    let served = Served::new(&folder, "log");
    let expected = json!({
        "lanes": [["app 1", "10 ms", "Most in walk"], ["app 1", "10 ms blocked", "Most in wait"]],
        "byKeys": ["time=100000000..200000000", "app 1"],
        "whole": ["walk 50.00%", "lib_read 25.00%", "spin 25.00%"],
        "withoutStd": ["walk 50.00%", "spin 25.00%", "wait 25.00%"],
        "order": ["walk", "wait", "walk"],
        "time": "1000000000..1990000001",
    });
    for browser in BROWSERS {
        assert_eq!(
            node_with(&folder, "threads.mjs", &[&served.url, browser]),
            json!([expected, expected]),
            "{browser}"
        );
    }
}

#[test]
fn a_store_shows_dates_a_trend_its_outlier_and_its_other_event() {
    let folder = fleet();
    let served = Served::new(&folder, "history");
    let expected = json!({
        "outlier": ["web4 unusual"],
        "faults": [],
        "trend": [["2026-12-14", "10.00% marked"], ["2026-12-16", "30.00% marked"]],
        "firstRoot": "web0",
        "picked": ["stackmill fold history --where host=web4 --by host,comm", "2,880,000 nanoseconds"],
        "otherEvent": ["stackmill fold history --event alloc_space", "grow"],
    });
    for browser in BROWSERS {
        assert_eq!(node_with(&folder, "history.mjs", &[&served.url, browser]), expected, "{browser}");
    }
}

#[test]
fn for_random_states_the_shown_command_gives_the_pages_stacks() {
    let branch = "input = ['threads']\nfocus = ['walk|wait']\n[[branch]]\nfocus = ['wait|spin']\noutput = ['page.html']\n";
    let folder = Folder::demo()
        .with("threads", waiting_threads())
        .with("logs/threads", waiting_threads())
        .with("namesakes", namesakes())
        .with("branch.toml", branch);
    let window = "00000000001000000000.html";
    for words in [
        "fold --lines --annotate --ignore count -o page.html",
        "fold threads -o page.html",
        "fold namesakes -o page.html",
        "batch logs --by tid --hide spin -o page.html",
        "run branch.toml",
        "tail threads --window 1s --idle-exit 100ms -o {start}.html",
    ] {
        folder.stackmill(words).ok();
        if words.starts_with("tail") {
            folder.write("page.html", folder.read(window));
        }
        let seen = node(&folder, "commands.mjs", &binary().parent().unwrap().to_string_lossy());
        assert_eq!(seen, json!({ "asked": 8, "differing": [] }), "{words}");
    }
}

#[test]
fn the_file_answers_every_kind_of_question_as_the_server_does() {
    let folder = Folder::demo().with("threads", waiting_threads());
    for trace in ["perf.data", "threads"] {
        folder.stackmill(&format!("fold {trace} -o page.html")).ok();
        let served = Served::new(&folder, trace);
        assert_eq!(
            node(&folder, "alike.mjs", &served.url),
            json!({ "asked": 128, "differing": [] }),
            "{trace}"
        );
    }
}

#[test]
fn cuts_and_nameless_frames_say_why_and_a_comparison_marks_what_is_no_noise() {
    let nameless = "worker 10/11 109.990000: 10000000 cpu-clock:\n\t1000 [unknown] (/lib/libz.so)\n\n";
    let folder = Folder::empty().with("log", phases(0..1000) + &nameless.repeat(3));
    let served = Served::new(&folder, "log --label stack=truncated");
    for browser in BROWSERS {
        let mut seen = node_with(&folder, "causes.mjs", &[&served.url, browser]);
        let cause = seen["cause"].take();
        assert!(
            cause.as_str().unwrap().contains("libz.so") || cause.as_str().unwrap().contains("--debug-dir"),
            "{cause}"
        );
        assert_eq!(
            seen,
            json!({ "mark": ["[truncated stack]", true], "cause": null, "significant": ["draw", "fill", "lex", "parse"] }),
            "{browser}"
        );
    }
}
