//! Adjacent windows add up to the whole, and so do the threads.

use serde_json::Value;
use stackmill_testkit::{Random, Stacks};

use crate::Trace;
use crate::generated::{Generated, THREADS};

const END: u64 = 1 << 50;
const LOG_EVENTS: [&str; 5] = ["calls", "samples", "allocations", "monitors", "exceptions"];

type Part = ((u64, u64), Vec<u64>);

fn options(((from, to), threads): &Part) -> String {
    let threads = Vec::from_iter(threads.iter().map(u64::to_string)).join(",");
    format!("--time {from}ns..{to}ns --tid {threads}")
}

fn windows(generated: &Generated, random: &mut Random) -> [Part; 3] {
    let mut edges = [generated.moment(random), generated.moment(random)];
    edges.sort_unstable();
    [(0, edges[0]), (edges[0], edges[1]), (edges[1], END)].map(|window| (window, THREADS.to_vec()))
}

fn threads() -> [Part; 3] {
    THREADS.map(|thread| ((0, END), vec![thread]))
}

/// Adds each additive figure under its path, in which a row goes by what identifies it.
fn add_figures(value: &Value, path: &str, sums: &mut Stacks) {
    let identifies =
        |key: &str, value: &Value| value.is_string() || matches!(key, "index" | "generation" | "time_ns");
    let is_additive = |key: &str| {
        let is_derived = key.starts_with("max_") || key.starts_with("mean_") || key.ends_with("_change");
        !is_derived && !matches!(key, "header" | "thread" | "metadata" | "counters")
    };
    match value {
        Value::Object(fields) => {
            let (names, figures): (Vec<_>, Vec<_>) =
                fields.iter().partition(|(key, value)| identifies(key, value));
            let name = String::from_iter(
                names.iter().filter(|_| !path.is_empty()).map(|(_, name)| name.to_string()),
            );
            for (key, figure) in figures.into_iter().filter(|(key, _)| is_additive(key)) {
                add_figures(figure, &format!("{path}{name}/{key}"), sums);
            }
        }
        Value::Array(rows) => rows.iter().for_each(|row| add_figures(row, path, sums)),
        _ if value == 0 => {}
        _ => *sums.entry(path.to_owned()).or_default() += value.as_u64().unwrap(),
    }
}

fn figures(trace: &Trace, parts: &[Part], more: &str) -> Stacks {
    let mut sums = Stacks::new();
    parts
        .iter()
        .for_each(|part| add_figures(&trace.report(&format!("{} {more}", options(part))), "", &mut sums));
    sums
}

fn summed(trace: &Trace, event: &str, part: &Part) -> Stacks {
    let mut stacks = trace.fold(&format!("--by none --event {event} {}", options(part)));
    stacks.retain(|_, weight| *weight > 0);
    stacks
}

fn one_by_one(trace: &Trace, event: &str, part: &Part) -> Stacks {
    let mut stacks = Stacks::new();
    for sample in
        trace.run("fold --format jsonl", &format!("--event {event} {}", options(part))).ok().json_lines()
    {
        let frames = sample["frames"].as_array().unwrap().iter().rev();
        let stack = Vec::from_iter(frames.map(|frame| frame["function"].as_str().unwrap())).join(";");
        *stacks.entry(stack).or_default() += sample["weight"].as_u64().unwrap();
    }
    stacks.retain(|_, weight| *weight > 0);
    stacks
}

fn check_stacks(generated: &Generated, trace: &Trace, events: &[&str], parts: &[Part]) {
    for (event, part) in events.iter().flat_map(|event| parts.iter().map(move |part| (event, part))) {
        let due = generated.stacks(event, part.0, &part.1);
        assert_eq!(summed(trace, event, part), due, "{event} {part:?}");
        assert_eq!(one_by_one(trace, event, part), due, "{event} {part:?}");
    }
}

#[test]
fn the_parts_of_a_log_add_up() {
    for seed in 0..3 {
        let mut random = Random::new(seed);
        let generated = Generated::log(&mut random, 12, 6);
        let (trace, whole) = (Trace::new(&generated.bytes), [((0, END), THREADS.to_vec())]);
        let (windows, all) = (windows(&generated, &mut random), figures(&trace, &whole, ""));
        for report in ["call", "alloc", "gc", "monitor", "exception", "jit", "sample", "heapshot"] {
            assert!(all.keys().any(|path| path.starts_with(&format!("/{report}"))), "{report}");
        }
        for parts in [windows, threads()] {
            assert_eq!(figures(&trace, &parts, ""), all, "seed {seed}");
            check_stacks(&generated, &trace, &LOG_EVENTS, &parts);
        }
    }
}

#[test]
fn the_parts_of_a_capture_add_up() {
    for seed in 0..3 {
        let mut random = Random::new(seed);
        let generated = Generated::capture(&mut random, 300);
        let (trace, whole) = (Trace::new(&generated.bytes), [((0, END), THREADS.to_vec())]);
        let windows = windows(&generated, &mut random);
        assert_eq!(figures(&trace, &windows, ""), figures(&trace, &whole, ""), "seed {seed}");
        // Marks have no thread.
        assert_eq!(
            figures(&trace, &threads(), "--reports memory"),
            figures(&trace, &whole, "--reports memory")
        );
        check_stacks(&generated, &trace, &["samples", "allocations"], &[windows, threads()].concat());
    }
}

/// A batch ends at 131,072 distinct stacks, or samples that are kept one by one.
#[test]
fn a_log_of_several_batches_adds_up() {
    let mut random = Random::new(7);
    let generated = Generated::log(&mut random, 6500, 200);
    let trace = Trace::new(&generated.bytes);
    let whole = generated.stacks("calls", (0, END), &THREADS);
    assert!(whole.len() > 1 << 17, "{}", whole.len());
    let edge = generated.stacks("calls", (0, END), &THREADS[2..]).values().sum::<u64>() / 2;
    let parts = [(0, edge), (edge, END)].map(|window| (window, THREADS[2..].to_vec()));
    check_stacks(&generated, &trace, &["calls"], &parts);

    let mut due = Stacks::new();
    for (stack, weight) in whole {
        let names = Vec::from_iter(stack.split(';'));
        *due.entry(format!("/call\"{}\"/self_ns", names[names.len() - 1])).or_default() += weight;
        for name in std::collections::BTreeSet::from_iter(names) {
            *due.entry(format!("/call\"{name}\"/total_ns")).or_default() += weight;
        }
    }
    let mut found = figures(&trace, &[((0, END), THREADS.to_vec())], "--reports call");
    found.retain(|path, _| path.ends_with("_ns"));
    assert_eq!(found, due);
}

#[test]
fn a_capture_of_several_batches_adds_up() {
    let generated = Generated::capture(&mut Random::new(7), 180_000);
    let parts = [(0, 90_000), (90_000, END)].map(|window| (window, THREADS[2..].to_vec()));
    check_stacks(&generated, &Trace::new(&generated.bytes), &["samples"], &parts);
}
