//! Spans, in every order and form in which they are written.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use stackmill_testkit::{Stacks, stackmill};

use crate::{column, fold};

fn span(name: &str, start: f64, duration: f64) -> Value {
    json!({"ph": "X", "name": name, "pid": 1, "tid": 2, "ts": start, "dur": duration})
}

fn mark(phase: &str, name: &str, time: u64) -> Value {
    json!({"ph": phase, "name": name, "pid": 1, "tid": 2, "ts": time})
}

/// A run of a program: each step calls a function or returns, and then takes some microseconds.
fn events_and_self_times(steps: &[(Option<u8>, u64)]) -> ([Vec<Value>; 3], Stacks) {
    let (mut marks, mut at_start, mut at_end) = (Vec::new(), Vec::new(), Vec::new());
    let (mut open, mut now, mut stacks) = (Vec::<(String, u64, usize)>::new(), 0, Stacks::new());
    for &(call, time) in steps.iter().chain(std::iter::repeat_n(&(None, 1), steps.len())) {
        if let Some(function) = call {
            marks.push(mark("B", &format!("f{function}"), now));
            open.push((format!("f{function}"), now, at_start.len()));
            at_start.push(Value::Null);
        } else if let Some((name, start, index)) = open.pop() {
            marks.push(mark("E", "", now));
            at_start[index] = span(&name, start as f64, (now - start) as f64);
            at_end.push(at_start[index].clone());
        }
        if time > 0 && !open.is_empty() {
            *stacks.entry(Vec::from_iter(open.iter().map(|(name, ..)| &**name)).join(";")).or_default() +=
                time * 1000;
        }
        now += time;
    }
    ([marks, at_start, at_end], stacks)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..Default::default() })]

    #[test]
    fn self_times_do_not_depend_on_how_spans_are_written(
        steps in prop::collection::vec((prop::option::weighted(0.55, 0..4u8), 0..3u64), 1..40),
    ) {
        // As in a real trace, the outermost span starts before the others.
        let steps = [&[(Some(9), 1), (Some(8), 1)], &steps[..]].concat();
        let (forms, expected) = events_and_self_times(&steps);
        for events in forms {
            prop_assert_eq!(&fold(&json!(events), "").ok().stacks(), &expected);
        }
    }
}

#[test]
fn unbalanced_and_overlapping_spans_are_mended_and_counted() {
    let cases = [
        (
            json!([mark("E", "x", 0), mark("B", "a", 1), mark("B", "b", 2), mark("E", "other", 5)]),
            "a 1000\na;b 3000\n",
            "without an end",
        ),
        (json!([mark("E", "a", 9), mark("B", "a", 1), span("b", 2.0, 3.0)]), "a 5000\na;b 3000\n", ""),
        (json!([span("a", 0.0, 10.0), span("b", 6.0, 10.0)]), "a 6000\na;b 4000\n", "spans that outlast"),
        (json!([span("a", 0.0, 10.1), span("b", 10.0, 5.0)]), "a 10000\nb 5000\n", ""),
        (
            json!([
                span("a", -3.0, 5.0),
                mark("X", "endless", 0),
                mark("b", "async", 0),
                mark("e", "async", 1)
            ]),
            "a 5000\n",
            "",
        ),
    ];
    for (events, stacks, warning) in cases {
        assert_eq!(fold(&events, "").ok().says(warning).text(), stacks, "{events}");
    }
}

#[test]
fn a_bare_array_needs_no_end() {
    for end in ["", ",", ",\n", ",]"] {
        let text = format!("[{}{end}", span("a", 0.0, 2.0));
        assert_eq!(stackmill("fold -").input(text).ok().text(), "a 2000\n", "{end}");
    }
    let text = format!("[{}, {{\"ph\": \"X\"", span("a", 0.0, 2.0));
    assert_eq!(stackmill("fold -").input(text).exits(3).text(), "a 2000\n");
}

#[test]
fn threads_have_names_and_ids_of_any_type() {
    let named = |what: &str, name: &str| json!({"ph": "M", "name": what, "pid": 1, "tid": "2", "args": {"name": name}});
    let events = json!([
        span("a", 0.0, 1.0),
        {"ph": "X", "name": "b", "cat": "io", "pid": 1, "tid": 139_721_797_570_624u64, "ts": "0.5", "dur": 1},
        {"ph": "X", "name": "c", "pid": "GPU", "tid": "stream 7", "ts": 1, "dur": 1},
        named("thread_name", "worker"),
        named("process_name", "app"),
    ]);
    assert_eq!(column(fold(&events, ""), "comm"), json!(["worker", "app", "stream 7"]));
    assert_eq!(column(fold(&events, ""), "tid"), json!([2, 139_721_797_570_624u64, null]));
    assert_eq!(fold(&events, "--by process --where category=io").ok().text(), "app;b 1000\n");
    assert_eq!(fold(&events, "--by none --time 0.000001..").ok().text(), "b 500\nc 1000\n");
}

#[test]
fn samples_of_stack_frames_last_until_the_next() {
    let sample = |time: u32, frame: u32| json!({"ts": time.to_string(), "pid": 1, "tid": "2", "sf": frame});
    let trace = json!({
        "traceEvents": [],
        "samples": [sample(0, 3), sample(4, 2), sample(5, 3), sample(7, 3)],
        "stackFrames": {"1": {"name": "[root]"}, "3": {"name": "b", "parent": 2}, "2": {"name": "a", "parent": "1"}},
    });
    assert_eq!(fold(&trace, "--event wall").ok().text(), "a 1000\na;b 6000\n");
}
