//! speedscope's page and our flame graph, in a browser.

use serde_json::json;
use stackmill_testkit::Folder;
use stackmill_testkit::demo::{DEMO_PERIOD, demo_stacks, figures_of};

use crate::consumers::{BROWSERS, installed, node, node_with, python};

#[test]
fn speedscope_accepts_the_file_and_shows_its_figures() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.speedscope.json").ok();
    let validate = "import json, jsonschema, sys\n\
        jsonschema.validate(json.load(open('demo.speedscope.json')), json.load(open(sys.argv[1])))";
    python(&folder, validate, installed("node_modules/speedscope/dist/release/file-format-schema.json"));

    let rows = node(&folder, "speedscope.mjs", "demo.speedscope.json");
    let figures = figures_of(&demo_stacks(), DEMO_PERIOD);
    for name in ["main", "merge_sort", "compare_text"] {
        let total = format!("{:.2}ms", figures[name].1 as f64 / 1e6);
        assert!(rows[name].as_str().is_some_and(|row| row.starts_with(&total)), "{name}, {total}: {rows}");
    }
}

#[test]
fn the_flame_graph_zooms_and_searches_and_runs_no_name() {
    let markup = "</text><script>window.ran=1</script><image href='' onerror='window.ran=1'/>";
    let log = format!("main;parse;lex 10\nmain;parse;parse;lex 10\nmain;draw;lex 5\nmain;{markup} 75\n");
    let folder = Folder::demo().with("log", log);
    folder.stackmill("fold log -o graph.svg").ok();
    let whole = json!([
        ["all", 100],
        ["main", 100],
        [markup, 75],
        ["draw", 5],
        ["lex", 5],
        ["parse", 20],
        ["lex", 10],
        ["parse", 10],
        ["lex", 10]
    ]);
    let expected = json!({
        "whole": whole,
        "zoomed": [["all", 100], ["main", 100], ["parse", 100], ["lex", 50], ["parse", 50], ["lex", 50]],
        "afterReset": whole,
        "afterEscape": whole,
        "searches": {"^parse$": [2, "Matched: 20.0%"], "lex|draw": [4, "Matched: 25.0%"], "(": [0, "Not a pattern"]},
        "widestLabel": markup,
        "hasRun": false,
        "errors": [],
    });
    assert_eq!(node(&folder, "flame.mjs", "graph.svg"), expected);
}

#[test]
fn a_narrow_dark_flame_graph_stays_readable() {
    let log = format!("main;{} 3\nmain;{} 1\n", "long_".repeat(40), "🦀".repeat(40));
    let folder = Folder::empty().with("a-log-with-a-rather-long-name.folded", log);
    folder.stackmill("fold a-log-with-a-rather-long-name.folded -o graph.svg").ok();
    let expected = json!({ "overlaps": [], "figures": "3 samples, 75.00%)", "callerInk": "rgb(238, 234, 229)", "cutsLetters": false });
    for browser in BROWSERS {
        assert_eq!(node_with(&folder, "narrow-graph.mjs", &["graph.svg", browser]), expected, "{browser}");
    }
}
