//! `diff`.

use serde_json::{Value, json};
use stackmill_testkit::Folder;
use stackmill_testkit::demo::{demo_samples, names};

fn pair(before: &str, after: &str) -> Folder {
    Folder::demo().with("before", before).with("after", after)
}

/// A function's figures before and after, and whether they differ significantly.
fn change(folder: &Folder, words: &str, name: &str) -> Value {
    let diff = folder.stackmill(&format!("diff --json {words}")).ok().json();
    let found = diff["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    json!(["before", "after", "significant"].map(|key| &found.unwrap()[key]))
}

#[test]
fn a_longer_run_changes_weights_and_no_shares() {
    let folder = pair("main;a 1000\nmain;b 3000\n", "main;a 2000\nmain;b 6000\n");
    assert_eq!(change(&folder, "before after", "a"), json!([25.0, 25.0, false]));
    assert_eq!(change(&folder, "before after --absolute", "a"), json!([1000.0, 2000.0, true]));
}

#[test]
fn noise_is_judged_on_counts_not_weights() {
    let script = |counts: [usize; 2]| {
        let sample = |name| format!("app 7 1.0: 1000000 cpu-clock:\n\t1000 {name} (/app)\n\n");
        sample("a").repeat(counts[0]) + &sample("b").repeat(counts[1])
    };
    for (scale, is_significant) in [(1, false), (100, true)] {
        let folder = pair(&script([5 * scale, 15 * scale]), &script([10 * scale, 10 * scale]));
        folder.stackmill("fold after -o after.pb.gz").ok();
        for words in ["before after", "before after.pb.gz"] {
            assert_eq!(change(&folder, words, "a"), json!([25.0, 50.0, is_significant]), "{words}");
        }
    }
}

#[test]
fn a_trace_equals_its_stored_profile() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.pb.gz").ok();
    let diff = folder.stackmill("diff perf.data demo.pb.gz --absolute --json --fail-above 0").ok().json();
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [demo_samples(); 2]);
    assert!(
        diff["functions"].as_array().unwrap().iter().all(|function| function["before"] == function["after"])
    );
}

#[test]
fn functions_match_across_rebuilds() {
    let folder = pair(
        "app::run::h0123456789abcdef;parse.isra.0;lib.so+0x12 500\n",
        "app::run::hfedcba9876543210;parse.constprop.1;lib.so+0x98 500\n",
    );
    assert_eq!(
        folder.stackmill("diff before after --format folded").ok().text(),
        "app::run;parse;lib.so 500 500\n"
    );
    assert_eq!(names(&folder.stackmill("diff before after --json").ok().json()["functions"]).len(), 3);
}

#[test]
fn the_gate_needs_a_rise_that_is_both_large_and_significant() {
    let folder = pair("main;hot 2000\nmain;rest 18000\n", "main;hot 2400\nmain;rest 17600\n");
    let failed = folder.stackmill("diff before after --fail-above 1.5 -o diff.folded").exits(4).says("hot");
    assert!(failed.text().contains("+2.00*"), "{}", failed.text());
    assert_eq!(folder.text("diff.folded"), "main;hot 2000 2400\nmain;rest 18000 17600\n");
    folder.stackmill("diff before after --fail-above 2").ok();
    folder.stackmill("diff before after --fail-above much").exits(2);
    pair("hot 2\nrest 18\n", "hot 6\nrest 14\n").stackmill("diff before after --fail-above 1").ok();
}

#[test]
fn a_stray_sample_gets_no_row() {
    let folder = pair("hot 2000\nrest 18000\n", "hot 2400\nrest 17600\nstray 1\n");
    let table = folder.stackmill("diff before after").ok().text();
    assert!(table.contains("hot") && !table.contains("stray"), "{table}");
}

#[test]
fn paths_that_vanished_or_appeared_are_shown() {
    let folder = pair("main;gone 30\nmain;stays 70\n", "main;new 40\nmain;stays 60\n");
    folder.stackmill("diff before after -o diff.svg -o diff.folded").ok();
    assert_eq!(folder.text("diff.folded"), "main;gone 30 0\nmain;new 0 40\nmain;stays 70 60\n");
    for tooltip in ["gone (vanished; total 30.00% → 0.00%", "new (total 0.00% → 40.00%"] {
        assert!(folder.text("diff.svg").contains(tooltip), "{tooltip}");
    }
    folder.stackmill("diff before after -o diff.parquet").exits(2).says("only as folded, svg, html or md");
}
