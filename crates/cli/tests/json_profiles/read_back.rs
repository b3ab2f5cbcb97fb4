//! Each output that can be read back gives the stacks that were written.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use stackmill_testkit::demo::{DEMO_PERIOD, demo_stacks};
use stackmill_testkit::{Folder, Stacks, stackmill, testdata};

use crate::checks::stacks_of;

const ENDINGS: [&str; 6] = ["folded", "pb.gz", "jsonl", "parquet", "speedscope.json", "firefox.json"];
const NAMES: [&str; 7] = ["main", "a b 7", "\"q\\\"", "größe😀", "<T as U>::f", "(root)", "[unknown]"];
const THREADS: [Option<&str>; 4] = [Some("worker 2"), Some("all"), Some("GeckoMain"), None];

fn frames() -> impl Strategy<Value = Value> {
    let frame = (0..NAMES.len(), 0..3u32, any::<bool>()).prop_map(|(name, line, is_kernel)| {
        let mut frame = json!({"function": NAMES[name], "inlined": false});
        if line > 0 {
            (frame["file"], frame["line"], frame["module"]) =
                ("/src/a.c".into(), line.into(), "/bin/app".into());
            frame["offset"] = format!("{:#x}", name as u32 * 16 + line).into();
        }
        if is_kernel {
            frame["origin"] = "kernel".into();
        }
        frame
    });
    prop::collection::vec(frame, 0..6).prop_map(Value::from)
}

/// Samples as JSON Lines has them.
fn samples() -> impl Strategy<Value = Vec<Value>> {
    let sample = (frames(), 0..THREADS.len(), 1..1u64 << 40, 0..3u64);
    (prop::collection::vec(sample, 1..30), 0..3usize, any::<bool>()).prop_map(|(samples, event, is_timed)| {
        let complete = |(index, (frames, thread, weight, kind)): (u64, (Value, usize, u64, u64))| {
            let mut sample =
                json!({"tid": thread, "weight": weight, "frames": frames, "unix_ns": 1000 + index * kind});
            let (name, unit) = [("cpu", "nanoseconds"), ("alloc", "bytes"), ("faults", "events")][event];
            let optional = [
                ("event", Some(name.into())),
                ("unit", Some(unit.into())),
                ("kind", (event < 2).then(|| name.into())),
                ("comm", THREADS[thread].map(Value::from)),
                ("time_ns", is_timed.then(|| (index * 1000).into())),
                ("interval", (is_timed && event == 0).then_some(true.into())),
                ("samples", (kind == 2).then_some(5.into())),
                ("labels", (kind == 1).then(|| json!({"route": NAMES[thread], "stack": "truncated"}))),
            ];
            for (key, value) in optional {
                sample.as_object_mut().unwrap().extend(value.map(|value| (key.to_owned(), value)));
            }
            sample
        };
        (0..).zip(samples).map(complete).collect()
    })
}

fn folded(samples: &[Value]) -> Stacks {
    let mut stacks = Stacks::new();
    for sample in samples {
        let frames = sample["frames"].as_array().unwrap();
        let mut names = Vec::from_iter(sample["comm"].as_str());
        names.extend(frames.iter().rev().map(|frame| frame["function"].as_str().unwrap()));
        names.extend(frames.is_empty().then_some("[unknown]"));
        *stacks.entry(names.join(";")).or_default() += sample["weight"].as_u64().unwrap();
    }
    stacks
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..Default::default() })]

    #[test]
    fn any_samples_come_back_from_any_format(samples in samples()) {
        let folder = Folder::empty().with("in", String::from_iter(samples.iter().map(|sample| format!("{sample}\n"))));
        folder.stackmill("fold in --lines -o out.jsonl").ok();
        let others = ENDINGS.iter().filter(|ending| **ending != "jsonl").map(|ending| format!(" -o out.{ending}"));
        folder.stackmill(&format!("fold in{}", String::from_iter(others))).ok();
        for ending in ENDINGS {
            prop_assert_eq!(stacks_of(&folder, &format!("out.{ending}")), folded(&samples), "{}", ending);
        }
        for whole in ["out.jsonl", "out.parquet"] {
            let found = folder.stackmill(&format!("fold {whole} --lines --format jsonl")).ok().json_lines();
            prop_assert_eq!(&found, &samples, "{}", whole);
        }
    }
}

#[test]
fn the_files_of_every_version_open() {
    let in_demo = |(stack, count): (String, u64)| (format!("demo;{stack}"), count * DEMO_PERIOD);
    let expected: Stacks = demo_stacks().into_iter().map(in_demo).collect();
    for version in [1, 2] {
        for ending in ["parquet", "jsonl.zst", "speedscope.json.gz", "firefox.json.gz"] {
            let file = || testdata(&format!("samples/version-{version}.{ending}"));
            assert_eq!(stackmill("fold").arg(file()).ok().stacks(), expected, "{version} {ending}");
            assert_eq!(stackmill("report --json").arg(file()).ok().json()["unit"], "nanoseconds");
        }
    }
}

#[test]
fn a_line_needs_only_its_weight_and_its_functions() {
    let line = r#"{"weight":4,"frames":[{"function":"App\\Cart\Items"},{"function":"main"}]}"#;
    let folder = Folder::empty().with("trace", format!("{line}\n"));
    assert_eq!(folder.stackmill("fold trace").ok().text(), "main;App\\Cart\\Items 4\n");
}

#[test]
fn the_event_and_the_kinds_of_code_come_back() {
    let folder = Folder::demo();
    for ending in &ENDINGS[1..] {
        folder.stackmill(&format!("fold -o out.{ending}")).ok();
        // speedscope's format has no mark for an inlined frame.
        let options = if ending.starts_with("speedscope") { "" } else { "--annotate" };
        let of =
            |trace: &str| stacks_of(&folder, &format!("{trace} --event cpu --by event,pid,tid {options}"));
        assert_eq!(of(&format!("out.{ending}")), of("perf.data"), "{ending}");
    }
}

#[test]
fn two_events_of_one_trace_stay_apart() {
    let line = |event: &str, weight: u32| {
        format!(
            "{}\n",
            json!({"event": event, "weight": weight, "frames": [{"function": "a", "inlined": false}]})
        )
    };
    let folder = Folder::empty().with("in", line("cpu-clock", 1) + &line("task-clock", 2));
    for ending in &ENDINGS[2..] {
        folder.stackmill(&format!("fold in --event cpu-clock,task-clock -o out.{ending}")).ok();
        assert_eq!(folder.stackmill(&format!("fold out.{ending}")).ok().text(), "a 1\n", "{ending}");
    }
}

#[test]
fn fractions_come_back_and_json_lines_can_be_followed() {
    let folder = Folder::empty().with("in", "a;b 0.125\na 2\n");
    for ending in ["jsonl", "speedscope.json", "firefox.json"] {
        folder.stackmill(&format!("fold in -o out.{ending}")).ok();
        assert_eq!(
            folder.stackmill(&format!("fold out.{ending}")).ok().text(),
            "a 2\na;b 0.125\n",
            "{ending}"
        );
    }
    let followed = folder.stackmill("tail out.jsonl --idle-exit 100ms --format jsonl").ok();
    assert_eq!(followed.text(), folder.text("out.jsonl"));
}
