//! Any query on a store equals the same query on its traces.

use stackmill_testkit::{Folder, Random};

use crate::fleet::{ALLOC, CPU, CPU_CLOCK, HOUR, Sample, sample, stacks, trace};

const LABELS: &str = "--path-labels {host}/*";

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.index(choices.len())]
}

fn random_trace(random: &mut Random) -> String {
    let (start, cpu) = (random.below(60) as i64 * HOUR * 1000, pick(random, &[CPU, CPU_CLOCK]));
    let length = pick(random, &[1, 5000, 30 * HOUR as u64 * 1000]);
    let mut samples = Vec::new();
    for index in 0..1 + random.below(60) {
        let frames =
            Vec::from_iter((0..=random.below(4)).map(|_| pick(random, &["a", "b", "c", "d e", "f<é>"])));
        samples.push(Sample {
            milliseconds: start + random.below(length) as i64,
            event: if index == 0 { cpu } else { pick(random, &[cpu, cpu, ALLOC]) },
            comm: pick(random, &["app", "worker"]),
            version: pick(random, &[None, Some("1"), Some("2")]),
            stack: frames.join(";"),
            weight: 1 + random.below(1000),
        });
    }
    samples[0].version = Some("1");
    samples.push(Sample { event: ALLOC, ..samples[0].clone() });
    trace(&samples)
}

fn random_query(random: &mut Random) -> String {
    let choices: [&[&str]; 7] = [
        &["", "", "--event alloc", "--event cpu", "--weight samples"],
        &[
            "",
            "",
            "--where host=h1",
            "--where version!=2",
            "--where version= --where host=h[02]",
            "--comm work*",
        ],
        &["", "--since 2026-12-14T20:00:01Z", "--since 2026-12-15T00:00:00Z"],
        &["", "", "--until 2026-12-16T03:00:00Z"],
        &["", "--by none", "--by host,version"],
        &["", "", "--focus ^a$", "--hide b --reverse", "--modules"],
        &["", "--lines"],
    ];
    Vec::from_iter(choices.map(|choices| pick(random, choices))).join(" ")
}

#[test]
fn random_queries_on_random_fleets() {
    for seed in 0..6 {
        let (folder, mut random) = (Folder::empty(), Random::new(seed));
        for round in 0..3 {
            for index in 0..4 {
                folder.write(&format!("in/h{}/{round}-{index}.jsonl", index % 3), random_trace(&mut random));
            }
            folder.stackmill(&format!("batch in {LABELS} --store history")).ok();
        }
        for _ in 0..12 {
            let query = random_query(&mut random);
            let expected = folder.stackmill(&format!("batch in {LABELS} {query}")).ok().stacks();
            for command in ["fold", "batch"] {
                let found = folder.stackmill(&format!("{command} history {query}")).ok().stacks();
                assert_eq!(found, expected, "seed {seed}: {command} {query}");
            }
        }
        // Steps of a day or more are read from the sums.
        let questions = [
            ("report --group host --focus c", "groups"),
            ("trend --step 6h --function a", "steps"),
            ("trend --step 1d --function a --focus c", "steps"),
            ("trend --step 36h --function b --event alloc --where version=1", "steps"),
        ];
        for (question, key) in questions {
            let answer =
                |input: &str| folder.stackmill(&format!("{question} --json {input}")).ok().json()[key].take();
            assert_eq!(answer("history"), answer(&format!("in {LABELS}")), "seed {seed}: {question}");
        }
    }
}

#[test]
fn real_recordings_keep_their_stacks_lines_and_events() {
    let folder =
        Folder::empty().with_fixture("perf.data", "demo/perf.data").with_fixture("demo", "demo/demo");
    folder.stackmill("batch perf.data --store history").ok();
    for options in ["", "--lines --annotate --by pid,tid,stack", "--no-inline", "--weight samples"] {
        let fold = |input: &str| folder.stackmill(&format!("fold {input} {options}")).ok().text();
        assert_eq!(fold("history"), fold("perf.data"), "{options}");
    }
    let info = folder.stackmill("info history --json").ok().json();
    assert_eq!(info["events"], folder.stackmill("info perf.data --json").ok().json()["events"]);
    assert_eq!(info["format"], "store");
}

#[test]
fn fractions_and_bytes_that_are_no_text_stay() {
    let folder = Folder::empty().with("a.folded", b"main;caf\xe9 1.25\nmain;tea 2\n");
    folder.stackmill("batch a.folded --store history").ok();
    assert_eq!(folder.stackmill("fold history").ok().stdout, folder.read("a.folded"));
}

#[test]
fn sums_of_many_dates_add_up_on_any_number_of_threads() {
    let of_day = |day: i64| {
        [
            sample(day * 24 * HOUR, "main;daily", 1 << day),
            sample(day * 24 * HOUR, &format!("main;d{}", day / 2), 3),
        ]
    };
    let folder = Folder::empty().with("a.jsonl", trace(&Vec::from_iter((0..6).flat_map(of_day))));
    folder.stackmill("batch a.jsonl --store history").ok();
    let expected =
        stacks(&[("app;main;daily", 63), ("app;main;d0", 6), ("app;main;d1", 6), ("app;main;d2", 6)]);
    for jobs in [1, 2, 8] {
        assert_eq!(
            folder.stackmill(&format!("fold history --jobs {jobs}")).ok().stacks(),
            expected,
            "{jobs} jobs"
        );
    }
}

#[test]
fn an_inlined_frame_of_a_log_lies_in_the_module_of_its_host() {
    let record = |module: &str| {
        format!("p 1 1.000001: 1 cycles:\n\t10 inner (inlined)\n\t10 outer ({module})\n\t20 main (/app)\n\n")
    };
    let folder = Folder::empty().with("in/log", record("/lib/one.so") + &record("/lib/two.so"));
    folder.stackmill("batch in --store history").ok();
    for command in ["fold in/log", "batch in", "fold history"] {
        let folded = folder.stackmill(&format!("{command} --modules --by none")).ok().text();
        assert_eq!(folded, "app;one.so 1\napp;two.so 1\n", "{command}");
    }
}
