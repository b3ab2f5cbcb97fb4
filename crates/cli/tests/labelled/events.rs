//! Which events add up.

use std::fs;
use std::process::Command;

use stackmill_testkit::{Folder, stackmill};

use crate::inputs::{cpu_sample, go_profile, script_sample};

fn sample(period: &str, event: &str, function: &str) -> String {
    script_sample("app", 1000, period, event, function)
}

#[test]
fn counts_are_not_added_to_nanoseconds() {
    let folder = Folder::empty()
        .with("in/a", cpu_sample(1000, "timed"))
        .with("in/b", sample("", "cpu-clock", "counted"));
    for command in ["fold in/a in/b", "batch in"] {
        assert_eq!(folder.stackmill(command).ok().says("left out").text(), "app;timed 1000\n");
        assert_eq!(
            folder.stackmill(&format!("{command} --weight samples")).ok().text(),
            "app;counted 1\napp;timed 1\n"
        );
    }
}

#[test]
fn events_of_one_kind_and_unit_add_up() {
    let folder = Folder::empty().with("in/a", cpu_sample(1000, "work")).with("in/b", go_profile(&[(5, &[])]));
    for command in ["fold in/a in/b", "fold in/b in/a --event cpu", "batch in", "batch in --event cpu"] {
        assert_eq!(folder.stackmill(&format!("{command} --by none")).ok().text(), "work 1005\n", "{command}");
    }
}

#[test]
fn errors_threads_and_plain_counts_are_three_events() {
    let folder = Folder::empty()
        .with_fixture("in/a", "logs/recorded/traceback.txt")
        .with_fixture("in/b", "logs/recorded/jstack.txt")
        .with("in/c", "main;work 7\n");
    folder.stackmill("batch in").ok().says("1 ok, 0 partial, 0 failed, 2 skipped");
    for (kind, path) in [("errors", "in/a"), ("threads", "in/b")] {
        let merged = folder.stackmill(&format!("batch in --event {kind}")).ok().text();
        assert_eq!(merged, folder.stackmill("fold").arg(path).ok().text());
    }
}

#[test]
fn a_table_of_counters_in_a_folder_is_no_trace() {
    let counters = "nr_free_pages 1234\npgfree 99999999\n";
    let folder = Folder::empty()
        .with("in/vmstat", counters)
        .with("in/a", "main;work 7\n")
        .with("in/flat.folded", "idle 1\n");
    assert_eq!(folder.stackmill("batch in").ok().says("1 skipped").text(), "idle 1\nmain;work 7\n");
    for command in ["batch in --input-format folded", "batch in/vmstat", "fold in/vmstat"] {
        assert!(folder.stackmill(command).ok().text().contains("pgfree 99999999"), "{command}");
    }
}

#[test]
fn names_of_events_are_read_as_perf_means_them() {
    let folder = Folder::empty()
        .with("keep", sample("1", "probe_app:keep", "a"))
        .with("peek", sample("2", "probe_app:peek", "a"))
        .with("new", sample("4", "cpu/cycles/P", "a"))
        .with("old", sample("8", "cycles:P", "a"))
        .with("timed", sample("16", "cpu-clock/freq=999/", "a"));
    assert_eq!(folder.stackmill("fold keep peek").ok().says("left out").text(), "app;a 1\n");
    assert_eq!(folder.stackmill("fold new old --event cycles").ok().text(), "app;a 12\n");
    assert_eq!(folder.stackmill("fold timed --event cpu-clock").ok().text(), "app;a 16\n");
}

#[test]
fn each_branch_of_a_batch_merges_its_own_event() {
    let folder = Folder::empty()
        .with("in/a", cpu_sample(1, "a") + &sample("10", "page-faults", "a"))
        .with("in/b", cpu_sample(2, "b"))
        .with("in/c", sample("40", "page-faults", "c") + &cpu_sample(4, "c"))
        .with("p.toml", "command = 'batch'\ninput = 'in'\nstate = 'state'\noutput = 'default.folded'\n[[branch]]\nevent = 'page-faults'\noutput = 'faults.folded'");
    for _ in 0..2 {
        folder.stackmill("run p.toml").ok();
        assert_eq!(folder.text("default.folded"), "app;a 1\napp;b 2\napp;c 4\n");
        assert_eq!(folder.text("faults.folded"), "app;a 10\napp;c 40\n");
    }
}

#[test]
fn diff_finds_the_event_in_a_pipe_that_has_another_first() {
    let (cpu, faults) = (cpu_sample(3, "a"), sample("50", "page-faults", "a"));
    let folder = Folder::empty().with("before", format!("{cpu}{faults}"));
    let after = format!("{faults}{cpu}");
    assert_eq!(folder.stackmill("diff before - --json").input(&*after).ok().json()["after"]["total"], 3);

    let fifo = folder.path("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let writer = std::thread::spawn(move || fs::write(fifo, after).unwrap());
    assert_eq!(folder.stackmill("diff before fifo --json").ok().json()["after"]["total"], 3);
    writer.join().unwrap();
}

#[test]
fn without_counts_of_samples_a_rise_fails_the_gate() {
    let table = |hot: &str, cold: &str| {
        format!(
            "Function Stack,CPU Time:Self,Module\nTotal,0.0,[Unknown]\n hot,{hot},app\n cold,{cold},app\n"
        )
    };
    let folder = Folder::empty().with("a.csv", table("0.10", "0.90")).with("b.csv", table("0.99", "0.01"));
    folder.stackmill("diff a.csv b.csv --fail-above 5").exits(4).says("no count of samples");
}

#[test]
fn a_table_sorted_by_total_shows_totals() {
    let text = stackmill("report - --sort total").input("main;a;leaf 10\nmain;b;leaf 30\n").ok().text();
    let rows = text.lines().skip(3).map(|line| Vec::from_iter(line.split_whitespace()));
    let weights = Vec::from_iter(rows.map(|row| format!("{} {}", row[row.len() - 1], row[2])));
    assert_eq!(weights, ["leaf 40", "main 40", "b 30", "a 10"]);
}

#[test]
fn many_files_give_their_sum_and_few_messages() {
    let folder = Folder::empty();
    for number in 0..600 {
        let event = if number % 3 == 2 { "page-faults" } else { "cpu-clock" };
        folder.write(&format!("in/{number:03}"), sample("1", event, &format!("f{}", number % 2)));
    }
    let outcome = folder.stackmill("fold in/*").ok().says("there are more warnings");
    assert_eq!(outcome.text(), "app;f0 200\napp;f1 200\n");
    assert!(outcome.stderr.lines().count() < 110);
}

#[test]
fn traces_that_the_filters_drop_do_not_choose_the_event() {
    let folder = Folder::empty()
        .with("in/a/1", cpu_sample(1, "main"))
        .with("in/a/2", cpu_sample(2, "main"))
        .with("in/b/1", sample("4", "page-faults", "main"));
    for command in ["batch in", "fold in/*/*"] {
        let outcome =
            folder.stackmill(&format!("{command} --path-labels {{service}}/* --where service=b")).ok();
        assert_eq!(
            (&*outcome.text(), outcome.stderr.contains("left out")),
            ("app;main 4\n", false),
            "{command}"
        );
    }
}
