//! Giving labels, and choosing and grouping samples by them.

use serde_json::json;
use stackmill_testkit::packing::tar;
use stackmill_testkit::{Folder, stackmill, testdata};

use crate::inputs::{FLEET_LABELS, cpu_sample, fleet, go_profile};

fn batch(folder: &Folder, options: &str) -> String {
    folder.stackmill(&format!("batch fleet {FLEET_LABELS} {options}")).ok().text()
}

#[test]
fn roots_keep_the_order_of_their_keys() {
    assert_eq!(
        batch(&fleet(), "--by host,comm,service --focus gzip"),
        "h1;app;api;main;gzip 1\nh2;app;api;main;gzip 10\n"
    );
}

#[test]
fn values_of_one_key_are_alternatives_and_all_keys_have_to_hold() {
    let total = |conditions: &str| batch(&fleet(), &format!("--by none --hide gzip|parse|scan {conditions}"));
    assert_eq!(total("--where service=api --where service=d?"), "main 113\n");
    assert_eq!(total("--where service=api --where host=h1"), "main 3\n");
    assert_eq!(total("--where service!=db --where host!=h1"), "main 10\n");
}

#[test]
fn a_path_that_does_not_match_is_read_without_labels_and_counted() {
    let folder = fleet().with("fleet/loose.txt", cpu_sample(1000, "main"));
    let outcome =
        folder.stackmill(&format!("batch fleet {FLEET_LABELS} --by service --hide gzip|parse|scan")).ok();
    assert_eq!(
        outcome.says("does not match 1 file").text(),
        "[no service];main 1000\napi;main 13\ndb;main 100\n"
    );
    assert!(batch(&folder, "--label service=other --by service").contains("other;main 1000\n"));
}

#[test]
fn paths_inside_archives_give_labels() {
    let members = [("api/cpu.txt".to_owned(), cpu_sample(5, "main").into_bytes())];
    let folder = Folder::empty().with("h1.tar", tar(&members));
    let text =
        folder.stackmill("batch h1.tar --path-labels {host}.tar/{service}/* --by host,service").ok().text();
    assert_eq!(text, "h1;api;main 5\n");
}

#[test]
fn include_and_exclude_choose_among_the_files_of_folders_and_archives() {
    let members = ["a.txt", "old/b.txt"].map(|name| (name.to_owned(), cpu_sample(1000, "main").into_bytes()));
    let folder = fleet().with("fleet/more.tar", tar(&members));
    let total =
        |globs: &str| folder.stackmill(&format!("report fleet --json {globs}")).ok().json()["total"].clone();
    assert_eq!(total(""), 2113);
    assert_eq!(total("--include a.txt"), 1000);
    assert_eq!(total("--include api/*/*/*.txt"), 13);
    assert_eq!(total("--exclude old --exclude h1"), 1010);
    assert_eq!(total("--include cpu.* --exclude fleet/db"), 13);
}

#[test]
fn a_group_has_its_total_and_the_part_that_matched() {
    let report = fleet()
        .stackmill(&format!("report fleet {FLEET_LABELS} --group service --focus gzip --json"))
        .ok()
        .json();
    let expected = json!([{ "value": "api", "total": 13, "matched": 11 }, { "value": "db", "total": 100, "matched": 0 }]);
    assert_eq!((&report["groups"], &report["total"]), (&expected, &json!(11)));
}

#[test]
fn diff_takes_folders() {
    let diff = fleet().stackmill("diff fleet/api fleet/db --json").ok().json();
    assert_eq!((&diff["before"]["total"], &diff["after"]["total"]), (&json!(13), &json!(100)));
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (options, words) in [
        ("--by servce", "no sample has the label `servce`; the labels are comm"),
        ("--where servce=api", "service"),
        ("--where stack=complete", "no sample has the label `stack`"),
        ("--label service=", "KEY=VALUE"),
        ("--where service", "KEY=GLOB"),
        ("--where service=[", "--where"),
        ("--label service", "KEY=VALUE"),
        ("--label event=x", "meaning of its own"),
        ("--label a=1 --label a=2", "twice"),
        ("--include [", "--include"),
        ("--since yesteryear", "--since"),
        ("--since 1h --until 2h", "before --until"),
    ] {
        let outcome = fleet().stackmill(&format!("batch fleet {FLEET_LABELS} {options}")).exits(2);
        assert_eq!(outcome.says(words).text(), "", "{options}");
    }
    fleet().stackmill("batch fleet --path-labels {service/*").exits(2).says("without its `}`");
}

#[test]
fn in_tail_a_key_may_still_come() {
    let outcome = stackmill("tail - --by service").input(cpu_sample(5, "main")).ok();
    assert_eq!(outcome.text(), "[no service];main 5\n");
}

#[test]
fn the_labels_of_a_pprof_file_are_labels() {
    let profile = go_profile(&[(1, &[("route", "/a")]), (2, &[("route", "/b"), ("user", "x")]), (4, &[])]);
    let run = |words: &str| stackmill(words).input(&*profile).ok();
    assert_eq!(run("fold - --by route").text(), "/a;work 1\n/b;work 2\n[no route];work 4\n");
    assert_eq!(run("fold - --where route=").text(), "work 4\n");
    assert_eq!(run("info - --json").json()["labels"], json!({ "route": ["/a", "/b"], "user": ["x"] }));
    let rows = run("fold - --format jsonl --label host=h1").json_lines();
    assert_eq!(rows[1]["labels"], json!({ "host": "h1", "route": "/b", "user": "x" }));
}

#[test]
fn the_label_stack_divides_the_unwound_stacks() {
    let total = |options: &str| {
        let run =
            stackmill(&format!("report --json --weight samples {options}")).arg(testdata("demo/perf.data"));
        run.ok().json()["total"].as_u64().unwrap()
    };
    let complete = total("--where stack=complete");
    assert!(complete > 0);
    assert_eq!(complete + total("--where stack!=complete"), total(""));
}
