//! `annotate` on profiles whose lines are known.

use serde_json::{Value, json};
use stackmill_testkit::{Folder, stackmill, testdata};

/// Each frame is a function, its line, and whether it is inlined; the outermost comes first.
fn sample(file: &str, weight: u64, frames: &[(&str, u32, bool)]) -> String {
    let frame = |&(function, line, inlined): &(&str, u32, bool)| json!({ "function": function, "module": "/srv/app", "file": file, "line": line, "inlined": inlined });
    format!(
        "{}\n",
        json!({ "event": "samples", "weight": weight, "frames": Vec::from_iter(frames.iter().rev().map(frame)) })
    )
}

fn profile(file: &str) -> String {
    let stacks = [
        sample(file, 5, &[("main", 9, false), ("walk", 3, false)]),
        sample(file, 7, &[("main", 9, false), ("walk", 4, false), ("walk", 4, false), ("walk", 3, false)]),
        sample(file, 11, &[("main", 9, false), ("walk", 5, false), ("add", 1, true)]),
    ];
    stacks.concat()
}

const SOURCE: &str = "\u{feff}add\r\nwalk {\r\n\ttest\x1b[31m\r\n\trecurse\r\n\tcall add\r\n}\r\n";

fn weighed(lines: &Value) -> Value {
    let lines = lines.as_array().unwrap().iter().filter(|line| line["total"] != 0);
    lines.map(|line| json!([line["line"], line["text"], line["self"], line["total"]])).collect()
}

#[test]
fn a_line_counts_a_recursion_once_and_has_its_inlined_calls_under_it() {
    let folder =
        Folder::empty().with("p.jsonl", profile("/build/shop/src/walk.c")).with("copy/src/walk.c", SOURCE);
    folder.write("copy/walk.c", "another file of that name\n");
    for option in ["--source-dir copy", "--source-map /build/shop=copy"] {
        let answer = folder.stackmill(&format!("annotate ^walk$ p.jsonl --json {option}")).ok().json();
        let lines = &answer["functions"][0]["lines"];
        assert_eq!(
            weighed(lines),
            json!([[3, "\ttest\x1b[31m", 12, 12], [4, "\trecurse", 0, 7], [5, "\tcall add", 0, 11]])
        );
        let inlined = &lines.as_array().unwrap().iter().find(|line| line["line"] == 5).unwrap()["inlined"][0];
        assert_eq!(
            (&inlined["name"], weighed(&inlined["lines"])),
            (&json!("add"), json!([[1, "add", 11, 11]]))
        );
        assert_eq!(answer["sources"], json!(["copy/src/walk.c"]));
    }
    let shown =
        folder.stackmill("annotate ^walk$ p.jsonl --source-dir copy").ok().says("read copy/src/walk.c");
    assert!(shown.text().contains("52.17%") && !shown.text().contains('\x1b'), "{}", shown.text());
}

#[test]
fn without_a_regular_file_the_lines_have_no_text() {
    for file in ["/absent/walk.c", "/dev/zero", "/proc/self/environ", "/"] {
        let folder = Folder::empty().with("p.jsonl", profile(file));
        let outcome = folder.stackmill("annotate ^walk$ p.jsonl --json").ok().says("found no source");
        let answer: Value = serde_json::from_slice(&outcome.stdout).unwrap();
        assert_eq!(
            weighed(&answer["functions"][0]["lines"]),
            json!([[3, null, 12, 12], [4, null, 0, 7], [5, null, 0, 11]])
        );
    }
}

#[test]
fn the_instructions_of_both_architectures_hold_all_of_a_functions_samples() {
    for (trace, call) in [("demo/perf.data", "call"), ("names/aarch64/perf.data", "bl ")] {
        let answer = stackmill("annotate ^main$ --asm --json").arg(testdata(trace)).ok().json();
        let function = &answer["functions"][0];
        let instructions = function["instructions"].as_array().unwrap();
        let calls =
            instructions.iter().filter(|instruction| instruction["text"].as_str().unwrap().starts_with(call));
        assert!(
            calls.clone().any(|instruction| instruction["total"] != 0 && instruction["target"].is_string()),
            "{function}"
        );
        let total: u64 = instructions.iter().map(|instruction| instruction["total"].as_u64().unwrap()).sum();
        assert_eq!(function["total"], total, "{trace}");
    }
}
