//! Made-up Sysprof captures.

use std::fs;

use serde_json::{Value, json};
use stackmill_testkit::packing::gzip;
use stackmill_testkit::runtimes::{column, row};
use stackmill_testkit::testdata;

use crate::syscap::{Capture, KERNEL, USER, symbols};
use crate::{Trace, stacks};

const JIT: u64 = 0xe000_0000_0000_0001;
const IN_KERNEL: u64 = 0xffff_ffff_8100_0010;
/// Where the demo's code is mapped here, and places in two of its functions, as `nm` gives them.
const CODE: [u64; 3] = [0x7000_1000, 0x7000_2000, 0x1000];
const COMPARE_TEXT: u64 = 0x7000_1100;
const END_OF_COUNT_WORDS: u64 = 0x7000_1290;
const DEMO_ID: &str = "30b7976cdb159e3ba4147c1fe1316b26a8d94a40";

/// Every kind of frame, with its names at the end.
pub fn tour() -> Capture {
    let mut capture = Capture::new();
    capture.sample(10, 1, 1, &[USER, 0x30, 0x20, 0x20, 0x10]).process(15, 1, "app").frame(1, 15, 1, &[]);
    capture.sample(30, 1, 2, &[USER, 0x20, 0x20, 0x10]).sample(20, 1, 1, &[JIT, 0x10]).jit(JIT, "script");
    capture.allocation(40, 1, 2, 64, &[0x30, 0x10]).allocation(50, 1, 2, 0, &[]);
    capture.counter(0, 1, "whole", false, 5).counter(0, 2, "real", true, 0.5f64.to_bits());
    capture.value(70, 1, 9).value(60, 1, 7).mark(100, 1, 50, "frame").frame(
        99,
        0,
        1,
        &[b"of a later version"],
    );
    capture.file(
        "__symbols__",
        &symbols(&[(1, 0x10, 0x10, "main"), (1, 0x20, 0x20, "walk"), (1, 0x30, 0x30, "leaf")]),
    );
    capture
}

#[test]
fn recursion_counts_once() {
    let trace = Trace::new(tour().bytes);
    assert_eq!(
        trace.fold(""),
        stacks([("app;main;walk;walk;leaf", 1), ("app;main;walk;walk", 1), ("app;main;script", 1)])
    );
    assert_eq!(trace.fold("--event allocations"), stacks([("app;main;leaf", 64)]));
    assert_eq!(
        row(&trace.report("")["functions"], "name", "walk"),
        &json!({"name": "walk", "self": 1, "total": 2})
    );
}

#[test]
fn an_event_at_from_is_in_and_one_at_to_is_out() {
    let trace = Trace::new(tour().bytes);
    for (time, path) in
        [(10, "/total"), (40, "/memory/allocations"), (50, "/memory/frees"), (100, "/marks/0/count")]
    {
        let count = |from: u64| {
            trace.report(&format!("--time {from}ns..{}ns", from + 1)).pointer(path).and_then(Value::as_u64)
        };
        assert_eq!([count(time - 1).unwrap_or(0), count(time).unwrap()], [0, 1], "{path}");
    }
    assert_eq!(trace.report("--time 120ns..130ns --tid 2")["marks"][0]["total_ns"], 10);
    for (end, whole) in [(60, 5), (61, 7), (71, 9)] {
        assert_eq!(
            column(&trace.report(&format!("--time 55ns..{end}ns"))["counters"], "value"),
            json!([whole, 0.5])
        );
    }
}

#[test]
fn a_symbol_includes_its_end_only_in_old_captures() {
    let table = symbols(&[(1, 0x10, 0x20, "own"), (2, 0x20, 0x30, "of_another_process")]);
    for (path, content, at_end) in [("__symbols__", table.clone(), 2), ("__symbols__.gz", gzip(&table), 1)] {
        let mut capture = Capture::new();
        capture
            .sample(0, 1, 1, &[0x1f])
            .sample(0, 1, 1, &[0x20])
            .sample(0, 1, 1, &[0x21])
            .file(path, &content);
        assert_eq!(
            Trace::new(capture.bytes).fold("--by none"),
            stacks([("own", at_end), ("[unknown]", 3 - at_end)])
        );
    }
}

#[test]
fn the_kernel_is_named_from_the_embedded_kallsyms() {
    let kallsyms =
        b"ffffffff81000000 T made_up_read\nffffffff81000100 t made_up_entry\nffffffff81000200 T _etext\n";
    for (path, content) in [("/proc/kallsyms", kallsyms.to_vec()), ("/proc/kallsyms.gz", gzip(kallsyms))] {
        let mut capture = Capture::new();
        capture
            .sample(0, 1, 1, &[KERNEL, IN_KERNEL, IN_KERNEL + 0x100, USER, JIT])
            .jit(JIT, "script")
            .file(path, &content);
        let folded = Trace::new(capture.bytes).fold("--by none --annotate");
        assert_eq!(folded, stacks([("script_[j];made_up_entry_[k];made_up_read_[k]", 1)]));
    }
}

#[test]
fn an_embedded_file_past_the_limit_costs_only_its_names() {
    let mut capture = Capture::new();
    capture
        .sample(0, 1, 1, &[JIT])
        .jit(JIT, "script")
        .file("/proc/kallsyms.gz", &gzip(&[0; 1 << 20]).repeat(257));
    let outcome = Trace::new(capture.bytes).run("fold", "--by none").exits(3);
    assert_eq!(outcome.says("limit of 256 MiB").stacks(), stacks([("script", 1)]));
}

fn beside_the_demo(capture: Capture) -> Trace {
    let trace = Trace::new(capture.bytes);
    fs::copy(testdata("demo/demo"), trace.0.path("demo")).unwrap();
    trace
}

#[test]
fn a_binary_names_frames_unless_its_build_id_differs() {
    let with_id = |id: &str| {
        let mut capture = Capture::new();
        // The mapping of a process that was already running is stamped after its first samples.
        capture.sample(0, 1, 1, &[USER, COMPARE_TEXT, END_OF_COUNT_WORDS]).map(
            5,
            1,
            CODE,
            &format!("/nowhere/demo{id}"),
        );
        beside_the_demo(capture).run("fold", "--by none --no-inline").ok()
    };
    let named = stacks([("count_words;compare_text", 1)]);
    assert_eq!(with_id("").says("no build ID to confirm").stacks(), named);
    let checked = with_id(&format!("\0@{DEMO_ID}"));
    assert!(checked.stacks() == named && !checked.stderr.contains("warning"), "{}", checked.stderr);
    assert_eq!(with_id(&format!("\0@{}", "ab".repeat(20))).stacks(), stacks([("[demo];[demo]", 1)]));
}

#[test]
fn the_warning_of_an_unchecked_binary_does_not_name_its_debug_file() {
    let mut capture = Capture::new();
    capture.map(0, 1, CODE, "/nowhere/demo").sample(1, 1, 1, &[COMPARE_TEXT]);
    let trace = Trace::new(capture.bytes);
    fs::copy(testdata("demo/variants/stripped"), trace.0.path("demo")).unwrap();
    fs::copy(testdata("demo/variants/demo.debug"), trace.0.path("demo.debug")).unwrap();
    let outcome = trace.run("fold", "--by none").ok().says("demo is what was recorded");
    assert_eq!(outcome.stacks(), stacks([("compare_text", 1)]));
}

#[test]
fn a_child_has_its_parents_name_and_mappings_until_it_gets_its_own() {
    let mut capture = Capture::new();
    capture.process(0, 1, "parent").map(0, 1, CODE, "/nowhere/demo").sample(20, 3, 3, &[COMPARE_TEXT]);
    // A second thread starts, and forks.
    capture.fork(5, 1, 2).fork(10, 2, 3).process(30, 3, "child").map(30, 3, CODE, "/nowhere/other");
    capture.sample(40, 3, 3, &[COMPARE_TEXT]).sample(50, 1, 2, &[COMPARE_TEXT]);
    assert_eq!(
        beside_the_demo(capture).fold("--no-inline"),
        stacks([("parent;compare_text", 2), ("child;[other]", 1)])
    );
}
