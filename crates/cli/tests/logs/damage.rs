//! Logs that are cut off, or hold a malformed record.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackmill_testkit::stackmill;

use crate::fixtures::{COLLAPSIBLE, FIXTURES, log};

proptest! {
    #![proptest_config(Config {
        cases: 4,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_cut_keeps_every_record_before_it(place: prop::sample::Index) {
        for fixture in FIXTURES {
            let text = log(fixture.file).into_bytes();
            let len = place.index(text.len());
            let outcome = fixture.fold().input(&text[..len]).run();
            let (kept, due) = (outcome.stacks(), fixture.stacks_within(len));
            let context = format!("{} cut at {len}: {kept:?}\n{}", fixture.file, outcome.stderr);
            prop_assert!(matches!(outcome.code, Some(0..=3)), "{context}");
            prop_assert!(due.iter().all(|(stack, weight)| kept.get(stack) >= Some(weight)), "{context}");
        }
        for (format, file) in COLLAPSIBLE {
            let text = log(file).into_bytes();
            let outcome = stackmill(&format!("collapse {format}")).input(&text[..place.index(text.len())]).run();
            prop_assert!(matches!(outcome.code, Some(0 | 1 | 3)), "{file}: {}", outcome.stderr);
        }
    }
}

#[test]
fn a_malformed_record_is_rejected_with_its_line_and_the_next_is_read() {
    // The log, the text to spoil, what it becomes, and which record that costs.
    let cases = [
        ("recorded/perf-script.txt", "12cd worker", "??? worker", 0),
        ("recorded/valgrind.txt", "by 0x109322: main", "by 0x10 main", 0),
        ("recorded/gdb.txt", "#2  park", "#7  park", 0),
        ("recorded/eu-stack.txt", "0x0000555579cac101 _start", "_start", 0),
        ("recorded/jstack.txt", "(Dump.java:3)", "(Dump.ja", 0),
        ("recorded/go.txt", "\truntime/pprof/pprof.go:681 +0x2b", "runtime/pprof.lost()", 0),
        ("recorded/faulthandler.txt", ", line 8 in dump", ", li", 0),
        ("written/bpftrace.txt", "]: 30", "]: -30", 0),
        ("written/bpftrace-json.txt", ": 30}}}", ": 30", 0),
        ("written/bcc.txt", " 57", " 5?", 0),
        ("written/systemtap.txt", "2404", "-2404", 0),
        ("written/dtrace.txt", " 19", " -19", 0),
        ("written/dtrace.txt", " 19", " 99999999999999999999", 0),
        ("written/vtune.csv", "1.250000", "fast", 1),
        ("written/vsprof.csv", "\"1,200\"", "many", 1),
        ("written/ghcprof.txt", "177", "x", 1),
        ("written/xctrace.xml", "<frame ref=\"11\"/>", "<frame ref=\"99\"/>", 1),
        ("written/folded.txt", " 7", " seven", 1),
    ];
    for (file, good, bad, lost) in cases {
        let (fixture, text) = (FIXTURES.iter().find(|fixture| fixture.file == file).unwrap(), log(file));
        let line = text[..text.find(good).unwrap()].matches('\n').count() + 1;
        let mut expected = fixture.stacks();
        expected.remove(fixture.records[lost].1);
        let outcome = fixture.fold().input(text.replacen(good, bad, 1)).run();
        assert_eq!((outcome.code, outcome.stacks()), (Some(3), expected), "{file}: {}", outcome.stderr);
        outcome.says(&format!("line {line}:"));
    }
}

#[test]
fn a_report_that_ends_before_its_tree_is_no_result() {
    for (file, tree) in [("written/ghcprof.txt", "COST CENTRE"), ("written/sample.txt", "Call graph")] {
        stackmill("fold -").input(log(file).split(tree).next().unwrap()).exits(1).says("ends without");
    }
}

#[test]
fn lines_are_counted_across_megabytes() {
    let name = "f".repeat(1000);
    let cases = [
        (format!("main;{name} 1\n"), "main;oops\n", 1),
        (format!("app 7 1.000000: cycles:\n\t10 {name} (/a)\n\n"), "app 7 1.000000: cycles:\n\toops\n\n", 2),
        (format!("@[\n    {name}+1\n]: 1\n"), "@[\n    oops+1\n]: x\n", 3),
    ];
    for (good, bad, line_in_record) in cases {
        let before = good.repeat(3500);
        let line = before.lines().count() + line_in_record;
        let outcome = stackmill("fold -").input([&before, bad, &good].concat()).exits(3);
        assert_eq!(outcome.says(&format!("line {line}:")).stacks().into_values().collect::<Vec<_>>(), [3501]);
    }
}

#[test]
fn a_cut_inside_a_name_invents_no_function() {
    let cases = [
        ("recorded/perf-script.txt", "13b3 ma"),
        ("recorded/valgrind.txt", "0x109322: ma"),
        ("recorded/gdb.txt", "in ma"),
        ("recorded/jstack.txt", "at Dump.ma"),
        ("recorded/go.txt", "\nmain.ma"),
        ("recorded/massif.txt", "0x109312: ma"),
        ("written/dtrace.txt", "app`ma"),
        ("written/bcc.txt", "    ma"),
        ("written/bpftrace.txt", "    ma"),
    ];
    for (file, end) in cases {
        let text = log(file);
        let outcome = stackmill("fold -").input(&text[..text.rfind(end).unwrap() + end.len()]).run();
        // There is no result if the cut record was the only one.
        let code = if outcome.stdout.is_empty() { 1 } else { 3 };
        assert_eq!(outcome.code, Some(code), "{file}: {}{}", outcome.text(), outcome.stderr);
        assert!(!outcome.text().contains("ma;"), "{file}: {}", outcome.text());
    }
}

#[test]
fn a_layout_that_pasting_has_spoiled_is_named() {
    let check = |file: &str, change: fn(&str) -> String, words| {
        let outcome = stackmill("fold -").input(String::from_iter(log(file).lines().map(change))).run();
        assert!(matches!(outcome.says(words).code, Some(1 | 3)), "{file}");
    };
    for file in
        ["recorded/faulthandler.txt", "recorded/massif.txt", "written/bpftrace.txt", "written/ghcprof.txt"]
    {
        check(file, |line| format!("{}\n", line.trim_start()), "lost its indentation");
    }
}

#[test]
fn a_blank_line_after_each_changes_nothing() {
    for fixture in FIXTURES {
        let text = log(fixture.file).replace('\n', "\n\n");
        assert_eq!(fixture.fold().input(text).ok().stacks(), fixture.stacks(), "{}", fixture.file);
    }
}

#[test]
fn stacks_that_lost_the_blank_lines_between_them_are_told_of() {
    let text =
        String::from_iter(["Attaching 1 probe...\n", "        leaf+4\n        main+9\n".repeat(2).as_str()]);
    stackmill("fold -").input(text).ok().says("lost the blank lines");
}
