//! callgrind_annotate, DuckDB and Firefox's profiler-cli find the demo's known figures.

use std::process::Command;

use stackmill_testkit::demo::{DEMO_PERIOD, Figures, demo_samples, demo_stacks, figures_of};
use stackmill_testkit::{Folder, Stacks};

use crate::consumers::{node, output, python};

#[test]
fn callgrind_annotate_finds_the_total_and_the_self_costs() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.callgrind").ok();
    let mut annotate = Command::new("callgrind_annotate");
    let text = output(&folder, annotate.args(["--auto=no", "--threshold=100", "demo.callgrind"]));
    let cost = |mark: &str| {
        let line = text.lines().find(|line| line.contains(mark)).unwrap_or_else(|| panic!("{mark}: {text}"));
        line.split_whitespace().next().unwrap().replace(',', "").parse::<u64>().unwrap()
    };
    assert_eq!(cost("PROGRAM TOTALS"), demo_samples() * DEMO_PERIOD);
    for (name, (own, _)) in figures_of(&demo_stacks(), DEMO_PERIOD) {
        assert!(own == 0 || cost(&format!(":{name} [")) == own, "{name}: {text}");
    }
}

#[test]
fn duckdb_finds_every_stack() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.parquet").ok();
    let query =
        "select array_to_string(stack, ';'), sum(weight) from 'demo.parquet' where comm = 'demo' group by 1";
    let program = "import duckdb, json, sys; print(json.dumps(dict(duckdb.sql(sys.argv[1]).fetchall())))";
    let found: Stacks = serde_json::from_str(&python(&folder, program, query)).unwrap();
    assert_eq!(found, demo_stacks().into_iter().map(|(stack, count)| (stack, count * DEMO_PERIOD)).collect());
}

#[test]
fn the_firefox_profiler_finds_self_and_total() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.firefox.json").ok();
    let answer = node(&folder, "firefox.mjs", "demo.firefox.json");
    assert_eq!(answer["weightType"], "tracing-ms");
    let figures = |function: &serde_json::Value| {
        let nanoseconds = |key: &str| (function[key].as_f64().unwrap() * 1e6).round() as u64;
        (
            function["name"].as_str().unwrap().to_owned(),
            (nanoseconds("selfSamples"), nanoseconds("totalSamples")),
        )
    };
    let found: Figures = answer["functions"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(found, figures_of(&demo_stacks(), DEMO_PERIOD));
}
