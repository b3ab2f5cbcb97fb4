//! Adding to a store, and compacting it.

use std::fs;

use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, files_under, testdata};

use crate::fleet::{HOUR, files_of, sample, stacks, trace};

#[test]
fn a_trace_is_added_once_under_any_name() {
    // Files of a few bytes are also told apart by their times.
    let text = trace(&[sample(0, "main;a", 5), sample(30 * HOUR, "main;b", 7)]) + &"\n".repeat(5000);
    let folder = Folder::empty().with("in/a.jsonl", &text).with("in/copy.gz", gzip(text.as_bytes()));
    folder.stackmill("batch in --store history").ok().says("already had 1 trace");
    let before = files_under(&folder.path("history"));
    let again = folder.stackmill("batch in --store history").ok().says("already had 2 traces");
    assert!(again.stdout.is_empty() && !again.stderr.contains("warning"), "{}", again.stderr);
    assert_eq!(files_under(&folder.path("history")), before);
    assert_eq!(
        folder.stackmill("fold history --by none").ok().stacks(),
        stacks(&[("main;a", 5), ("main;b", 7)])
    );
    assert!(folder.path("history/samples/date=2026-12-15").is_dir());

    // Another label makes it another trace, and another output still gets all that is read.
    let both = folder.stackmill("batch in/a.jsonl --label host=b --store history -o - --by none").ok();
    assert_eq!(both.stacks(), stacks(&[("main;a", 5), ("main;b", 7)]));
    assert_eq!(
        folder.stackmill("fold history --by none").ok().stacks(),
        stacks(&[("main;a", 10), ("main;b", 14)])
    );
}

#[test]
fn of_a_log_that_has_grown_only_the_rest_is_added() {
    let error = |function: &str| {
        format!("Traceback (most recent call last):\n  File \"a.py\", line 1, in {function}\nKeyError: 1\n")
            .repeat(5)
    };
    let folder = Folder::empty().with("in/app.log", error("old"));
    folder.stackmill("batch in --store history").ok();
    folder.append("in/app.log", error("new"));
    fs::rename(folder.path("in/app.log"), folder.path("in/app.log.1")).unwrap();
    folder.stackmill("batch in --store history").ok().says("only the rest");
    assert_eq!(folder.stackmill("fold history").ok().stacks(), folder.stackmill("batch in").ok().stacks());
}

#[test]
fn a_shorter_copy_of_a_log_adds_nothing() {
    let errors = |numbers: std::ops::Range<usize>| {
        let error = |number| {
            format!(
                "Traceback (most recent call last):\n  File \"a.py\", line 1, in f{number}\nKeyError: 1\n"
            )
        };
        numbers.map(error).collect::<String>()
    };
    let folder = Folder::empty()
        .with("in/full.log", errors(0..100))
        .with("in/old.log", errors(0..50))
        .with("in/older.log", errors(0..7))
        // It only starts like the others.
        .with("in/other.log", errors(0..20) + &errors(200..202));
    let expected = folder.stackmill("batch in/full.log in/other.log").ok().stacks();
    folder.stackmill("batch in --store together").ok().says("already had 2 traces");
    assert_eq!(folder.stackmill("fold together").ok().stacks(), expected);
    for name in ["old", "full", "older", "other"] {
        folder.stackmill(&format!("batch in/{name}.log --store in-turn")).ok();
    }
    assert_eq!(folder.stackmill("fold in-turn").ok().stacks(), expected);
}

#[test]
fn keep_says_when_it_drops_what_was_just_added() {
    let folder = Folder::empty().with("old.jsonl", trace(&[sample(-400 * 24 * HOUR, "old", 1)]));
    folder
        .stackmill("batch old.jsonl --store history --keep 30d")
        .ok()
        .says("--keep dropped the samples of 1 date");
    assert!(folder.stackmill("compact history -q").ok().stdout.is_empty());
}

#[test]
fn a_tail_without_a_checkpoint_warns_of_repeats() {
    let folder = Folder::empty().with("app.txt", "app 7 1.000000: 1 cycles:\n\t20 f (/app)\n\n");
    let command = "tail app.txt --idle-exit 100ms --store history";
    folder.stackmill(command).ok().says("without --checkpoint");
    assert!(
        !folder.stackmill(command).arg("--checkpoint=state").ok().stderr.contains("without --checkpoint")
    );
}

#[test]
fn compact_drops_old_dates_and_only_its_own_files() {
    let folder = Folder::empty()
        .with("old.jsonl", trace(&[sample(-400 * 24 * HOUR, "old", 1)]))
        .with("new.folded", "a;new 2\n");
    folder.stackmill("batch old.jsonl new.folded --store history").ok();
    let foreign =
        ["history/notes.txt", "history/samples/date=2025-11-09/mine.parquet", "history/_work/mine.old"];
    foreign.iter().for_each(|name| folder.write(name, "mine"));
    assert_eq!(folder.stackmill("compact history --keep 30d --json").ok().json()["dropped_dates"], 1);
    assert_eq!(folder.stackmill("fold history").ok().stacks(), stacks(&[("a;new", 2)]));
    foreign.iter().for_each(|name| assert_eq!(folder.text(name), "mine"));
    assert_eq!(files_of(&folder, "stacks").len(), 1);
}

#[test]
fn a_long_tail_keeps_its_files_few() {
    let folder = Folder::empty();
    let line = |second: u64| format!("app 7 {second}.000000: 1 cycles:\n\t20 f{} (/app)\n\n", second % 7);
    folder.write("app.txt", (1000..4000).map(line).collect::<String>());
    folder.stackmill("tail app.txt --window 1s --idle-exit 300ms --store history --checkpoint state").ok();
    assert_eq!(
        folder.stackmill("fold history").ok().stacks(),
        folder.stackmill("fold app.txt").ok().stacks()
    );
    assert!(files_of(&folder, "samples").len() < 24, "{:?}", files_of(&folder, "samples"));
    folder.stackmill("compact history").ok();
    assert!(files_of(&folder, "samples").len() <= 2);
    assert_eq!(
        folder.stackmill("fold history").ok().stacks(),
        folder.stackmill("fold app.txt").ok().stacks()
    );
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let folder =
        Folder::empty().with("in/a.jsonl", trace(&[sample(0, "main;a", 5)])).with("docs/notes.txt", "mine");
    folder.stackmill("batch in --store docs").exits(1).says("not empty");
    folder.stackmill("compact docs").exits(1).says("no store");
    assert_eq!(files_under(&folder.path("docs")).len(), 1);
    folder.stackmill("batch in --keep 3d").exits(2).says("--keep needs --store");
    folder.stackmill("batch in --store history").ok();
    folder.stackmill("compact history --keep 30").exits(2).says("as in 30d");
    folder.stackmill("batch history --store other").exits(1).says("it is a store");
    folder.stackmill("report history --where hots=a").exits(2).says("no sample has the label `hots`");
    folder.stackmill("report history --since 2030-01-01").ok().says("from 2026-12-14 to 2026-12-14");
    folder.write("history/stackmill-store.json", "{\"stackmill_store\":2}");
    folder.stackmill("report history").exits(1).says("needs a newer stackmill");
}

#[test]
fn a_store_of_version_1_opens_and_knows_its_traces() {
    let folder = Folder::empty();
    for file in files_under(&testdata("stores/version-1")) {
        let name = file.strip_prefix(testdata("stores/version-1")).unwrap();
        folder.write(&format!("history/{}", name.display()), fs::read(&file).unwrap());
    }
    let demo = testdata("demo/perf.data");
    let expected = folder.stackmill("fold --lines").arg(&demo).ok().text();
    assert_eq!(folder.stackmill("fold --lines history --where service=demo").ok().text(), expected);
    folder
        .stackmill("batch --label service=demo --store history")
        .arg(&demo)
        .ok()
        .says("already had 1 trace");
}
