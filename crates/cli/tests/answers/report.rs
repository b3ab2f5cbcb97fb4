//! `report`.

use serde_json::{Value, json};
use stackmill_testkit::demo::{DEMO_PERIOD, demo_samples, demo_stacks, figures_of, names, reported};
use stackmill_testkit::{Folder, Outcome, stackmill};

/// `even` and `odd` call each other, and `walk` calls itself.
const RECURSIVE: &str =
    "main;even;odd;even;leaf 40\nmain;even;odd 5\nmain;walk;walk;walk 30\nmain;walk;leaf 15\nmain 10\n";

fn report(options: &str) -> Outcome {
    stackmill(&format!("report - {options}")).input(RECURSIVE).ok()
}

fn entry(name: &str, own: u64, total: u64) -> Value {
    json!({"name": name, "self": own, "total": total})
}

#[test]
fn recursion_counts_once_for_each_stack() {
    let report = report("--json").json();
    assert_eq!(report["total"], 100);
    let expected = [("leaf", 55, 55), ("walk", 30, 45), ("main", 10, 100), ("odd", 5, 45), ("even", 0, 45)];
    assert_eq!(report["functions"], json!(expected.map(|(name, own, total)| entry(name, own, total))));
}

#[test]
fn the_demo_has_the_figures_of_perf_and_llvm() {
    for (options, period) in [("", DEMO_PERIOD), ("--weight samples", 1)] {
        let report = Folder::demo().stackmill(&format!("report --json {options}")).ok().json();
        assert_eq!(report["total"], demo_samples() * period);
        assert_eq!(reported(&report["functions"]), figures_of(&demo_stacks(), period));
    }
}

#[test]
fn top_cuts_after_sorting() {
    assert_eq!(names(&report("--json --top 2").json()["functions"]), ["leaf", "walk"]);
    assert_eq!(names(&report("--json --top 2 --sort total").json()["functions"]), ["main", "leaf"]);
    let many: String = (1..=50).map(|n| format!("fn_{n} {n}\n")).collect();
    let rows = |words| stackmill(words).input(&*many).ok().text().matches("fn_").count();
    assert_eq!(["report -", "report - --top 0", "report - --json"].map(rows), [30, 50, 50]);
}

#[test]
fn a_table_says_that_it_was_cut() {
    assert!(report("--top 2").text().ends_with("and 3 more; --top 0 shows all\n"));
    assert!(report("--tree --top 2").text().ends_with("and 7 more; --top 0 shows all\n"));
    assert!(!report("--top 5").text().contains("more"));
}

#[test]
fn the_tree_is_depth_first_and_heaviest_first() {
    let tree = |options| {
        let row =
            |node: &Value| format!("{} {} {}", node["depth"], node["name"].as_str().unwrap(), node["total"]);
        Vec::from_iter(report(options).json()["tree"].as_array().unwrap().iter().map(row)).join(", ")
    };
    assert_eq!(
        tree("--tree --json"),
        "0 main 100, 1 even 45, 2 odd 45, 3 even 40, 4 leaf 40, 1 walk 45, 2 walk 30, 3 walk 30, 2 leaf 15"
    );
    assert_eq!(tree("--tree --json --top 4"), "0 main 100, 1 even 45, 2 odd 45, 1 walk 45");
}

#[test]
fn callers_and_callees_are_the_direct_ones() {
    let callers = report("--json --callers ^leaf$").json();
    assert_eq!(callers["functions"], json!([entry("even", 40, 40), entry("walk", 15, 15)]));
    let callees = report("--json --callees ^walk$").json();
    assert_eq!(callees["functions"], json!([entry("walk", 30, 30), entry("leaf", 15, 15)]));
    report("--callers absent").says("no function matches");
    stackmill("report - --callers (").input(RECURSIVE).exits(2).says("--callers");
}

#[test]
fn tables_in_a_pipe_keep_whole_names_and_hold_no_control_characters() {
    let name = "\x1b[31m\u{9b}\x07long".repeat(30);
    let stack = vec![&*name; 120].join(";");
    let folder = Folder::demo()
        .with("a", format!("main;{stack} 9000000000000000000\nmain;b 1\n"))
        .with("b", format!("main;{stack} 7\nmain;b 9000000000000000000\n"));
    for words in
        ["report a", "report a --tree", "report a --callers . --callees .", "diff a b", "diff a b --absolute"]
    {
        let text = folder.stackmill(words).ok().text();
        assert!(text.lines().any(|line| line.matches("long").count() == 30), "{text}");
        for line in text.lines() {
            assert!(!line.contains(char::is_control), "{words}: {line:?}");
        }
    }
}
