//! What has to hold of the files that `testdata/profilers/record.sh` writes, whether they are stored or fresh.

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;

use crate::packing::gunzip;
use crate::{Folder, Stacks, files_under, testdata};

/// The stored files, as `record.sh` left them.
pub fn recorded() -> Folder {
    let folder = Folder::empty();
    for path in files_under(&testdata("profilers/recorded")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let bytes = gunzip(&fs::read(&path).unwrap());
        folder.write(if name.ends_with(".pb.gz") { name } else { name.trim_end_matches(".gz") }, bytes);
    }
    folder
}

/// The weight of each stack of `heap.c`, from `main` on and with repeated frames once. Others are left out.
#[track_caller]
fn stacks_from_main(folder: &Folder, words: &str) -> Vec<(String, u64)> {
    let mut sums = Stacks::new();
    for (stack, weight) in folder.stackmill(&format!("fold {words}")).ok().stacks() {
        let mut frames =
            Vec::from_iter(stack.split(';').skip_while(|name| !["main", "descend"].contains(name)));
        frames.dedup();
        if !frames.is_empty() {
            *sums.entry(frames.join(";")).or_default() += weight;
        }
    }
    sums.into_iter().collect()
}

#[track_caller]
pub fn assert_stacks(folder: &Folder, words: &str, expected: &[(&str, u64)]) {
    let expected = Vec::from_iter(expected.iter().map(|&(stack, weight)| (stack.to_owned(), weight)));
    assert_eq!(stacks_from_main(folder, words), expected, "{words}");
}

#[track_caller]
pub fn total(folder: &Folder, words: &str) -> u64 {
    folder.stackmill(&format!("report --json {words}")).ok().json()["total"].as_u64().unwrap()
}

/// The nanoseconds within its hour of a date such as `2026-12-31T12:11:11.795Z`, in any zone of whole hours.
fn within_hour(date: &str) -> u64 {
    let (minutes, seconds) = date[14..].split_once(':').unwrap();
    let seconds = seconds.split(['Z', '+', '-']).next().unwrap();
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let number = |digits: &str| digits.parse::<u64>().unwrap();
    (60 * number(minutes) + number(whole)) * 1_000_000_000 + number(&format!("{fraction:0<9}"))
}

/// Each sample of `shop.jfr` has the thread, frames, lines, weight and date that `jfr print` gives it.
pub fn check_jfr(folder: &Folder) {
    let mut expected = BTreeMap::<String, Vec<u64>>::new();
    for line in folder.text("shop.answers").lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        let weight =
            answer["weight"].as_u64().unwrap_or(if answer["event"] == "cpu" { 10_000_000 } else { 1 });
        let sample = json!([answer["event"], answer["tid"], answer["truncated"], answer["frames"], weight]);
        expected.entry(sample.to_string()).or_default().push(within_hour(answer["date"].as_str().unwrap()));
    }
    let mut ours = BTreeMap::<String, Vec<u64>>::new();
    // A run need not be caught in a native method.
    let native = if expected.keys().any(|sample| sample.starts_with("[\"native")) { ",native" } else { "" };
    let words =
        format!("fold shop.jfr --format jsonl --lines --event cpu,alloc,alloc-tlab,lock,park{native}");
    for sample in folder.stackmill(&words).ok().json_lines() {
        let name = |frame: &Value| {
            format!("{}:{}", frame["function"].as_str().unwrap(), frame["line"].as_u64().unwrap_or(0))
        };
        let frames = Vec::from_iter(sample["frames"].as_array().unwrap().iter().map(name));
        let (tid, is_truncated) =
            (sample["tid"].as_u64().unwrap_or(0), sample["labels"]["stack"] == "truncated");
        let key = json!([sample["event"], tid, is_truncated, frames, sample["weight"]]);
        ours.entry(key.to_string())
            .or_default()
            .push(sample["unix_ns"].as_u64().unwrap() % 3_600_000_000_000);
    }
    for dates in expected.values_mut().chain(ours.values_mut()) {
        dates.sort();
    }
    for (sample, dates) in &expected {
        assert_eq!(ours.get(sample), Some(dates), "{sample}");
    }
    assert_eq!(ours.len(), expected.len());

    // What the program is known to do.
    let hottest = |words: &str| {
        let stacks = folder.stackmill(&format!("fold shop.jfr {words}")).ok().stacks();
        stacks.into_iter().max_by_key(|&(_, weight)| weight).unwrap().0
    };
    let clerk = "clerk:1 \u{1f6d2};java.lang.Thread.run;";
    assert!(hottest("--event park").starts_with(clerk) && hottest("--event park").contains(";Shop.rest;"));
    assert!(hottest("--where stack=truncated").ends_with("Shop.descend;Shop.compute"));
    assert!(hottest("--event lock --where class=java.lang.Object").ends_with("Shop.serve;Shop.pay"));
    assert!(hottest("--event alloc-tlab --by class").starts_with("byte[];"));
}

/// The amounts that `heap.c` states, and the totals of `heaptrack_print`.
pub fn check_heaptrack(folder: &Folder) {
    assert_stacks(folder, "heaptrack.txt", &[("main;cache;fill", 1_000_000), ("main;spike", 4_000_000)]);
    assert_stacks(folder, "heaptrack.txt --event leaked", &[("main;leak;fill", 600_000)]);
    let calls = [
        ("descend", 1),
        ("main;cache;fill", 100),
        ("main;churn", 1000),
        ("main;leak;fill", 30),
        ("main;spike", 1),
    ];
    assert_stacks(folder, "heaptrack.txt --event allocations", &calls);
    assert_stacks(
        folder,
        "heaptrack.txt --event temporary",
        &[("descend", 1), ("main;churn", 1000), ("main;spike", 1)],
    );
    assert_stacks(folder, "heaptrack.txt --event alloc --where stack=truncated", &[("descend", 5000)]);

    let answers = folder.text("heaptrack.answers");
    let [calls, peak] =
        ["allocations", "peak"].map(|event| total(folder, &format!("heaptrack.txt --event {event}")));
    assert!(answers.contains(&format!("calls to allocation functions: {calls} ")), "{answers}");
    assert!(
        answers.contains(&format!("peak heap memory consumption: {:.2}M", peak as f64 / 1e6)),
        "{answers}"
    );

    // The leak takes 300 ms at least, and has its blocks where they were allocated.
    let leaks =
        folder.stackmill("fold heaptrack.txt --event leaked --focus leak --format jsonl").ok().json_lines();
    let times = Vec::from_iter(leaks.iter().map(|sample| sample["time_ns"].as_u64().unwrap()));
    assert!(times.is_sorted() && times[times.len() - 1] - times[0] >= 200_000_000, "{times:?}");
    check_growth(folder, "heaptrack.txt");
}

pub fn check_massif(folder: &Folder) {
    assert_stacks(folder, "massif.txt", &[("main;cache;fill", 1_000_000), ("main;spike", 4_000_000)]);
    let text = folder.text("massif.txt");
    let values =
        |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key)?.parse::<u64>().ok());
    let stated = values("snapshot=").zip(values("time=").zip(values("mem_heap_B=")));
    let expected = Vec::from_iter(
        stated
            .filter(|(_, (_, bytes))| *bytes > 0)
            .map(|(number, (ms, bytes))| (number, (ms * 1_000_000, bytes))),
    );
    assert_eq!(Vec::from_iter(snapshots(folder, "massif.txt")), expected);
    check_growth(folder, "massif.txt");
}

/// The time and the bytes of each snapshot, by its number.
fn snapshots(folder: &Folder, words: &str) -> BTreeMap<u64, (u64, u64)> {
    let mut snapshots = BTreeMap::<u64, (u64, u64)>::new();
    for sample in
        folder.stackmill(&format!("fold {words} --event snapshots --format jsonl")).ok().json_lines()
    {
        let (time, bytes) =
            snapshots.entry(sample["labels"]["snapshot"].as_str().unwrap().parse().unwrap()).or_default();
        *time = sample["time_ns"].as_u64().unwrap();
        *bytes += sample["weight"].as_u64().unwrap();
    }
    snapshots
}

fn check_growth(folder: &Folder, file: &str) {
    let sizes = Vec::from_iter(
        snapshots(folder, &format!("{file} --focus ^leak$")).into_values().map(|(_, bytes)| bytes),
    );
    assert!(sizes.is_sorted() && sizes[0] < 200_000 && sizes[sizes.len() - 1] > 400_000, "{sizes:?}");
}

/// Go's texts say what its pprof files of the same moment do.
pub fn check_go(folder: &Folder) {
    let cases = [("heap", "heap"), ("heap", "alloc"), ("mutex", "lock"), ("block", "lock")];
    for (profile, event) in cases {
        let [text, binary] = ["txt", "pb.gz"].map(|extension| {
            // Writing the first profile can itself allocate.
            let words = format!(
                "fold go-{profile}.{extension} --event {event} --lines --focus main\\.(retain|discard|pay)"
            );
            folder.stackmill(&words).ok()
        });
        // The numbers of a few records can be multiples of the period of 3 by chance, which has to be told.
        let scales: &[u64] = if text.stderr.contains("too few to show") { &[1, 3] } else { &[1] };
        let (text, binary) = (text.stacks(), binary.stacks());
        assert!(!text.is_empty() && text.keys().eq(binary.keys()), "{profile}: {text:?} {binary:?}");
        let agree =
            |scale: &u64| text.values().zip(binary.values()).all(|(a, b)| (a * scale).abs_diff(*b) <= 6);
        assert!(scales.iter().any(agree), "{text:?} {binary:?}");
    }
    let cut =
        folder.stackmill("fold go-heap.txt --event alloc --where stack=truncated --annotate").ok().stacks();
    assert!(
        !cut.is_empty() && cut.keys().all(|stack| stack.ends_with("main.discard;main.grab_[i]")),
        "{cut:?}"
    );
    let threads = total(folder, "go-threadcreate.txt --event threads");
    assert!(
        folder.text("go-threadcreate.txt").starts_with(&format!("threadcreate profile: total {threads}\n"))
    );
}

/// The totals of `heap.c`, which need no binary.
pub fn check_native_totals(folder: &Folder) {
    assert_eq!(total(folder, "gperftools.heap"), 600_000);
    assert_eq!(total(folder, "gperftools.heap --event alloc"), 5_669_000);
    assert_eq!(total(folder, "gperftools.heap --event alloc --weight samples"), 1132);
    assert_eq!(total(folder, "gperftools.heap --event alloc --where stack=truncated"), 5000);
    let cpu = total(folder, "gperftools.cpu");
    assert!((500_000_000..1_200_000_000).contains(&cpu), "{cpu}");
    // jemalloc states its own sums, and with a rate of 1 has nothing to scale.
    let [heap, alloc] =
        ["heap", "alloc"].map(|event| total(folder, &format!("jemalloc.heap --event {event}")));
    let sums = folder.text("jemalloc.heap").lines().nth(1).unwrap().to_owned();
    assert!(sums.contains(&format!(": {heap} [")) && sums.ends_with(&format!(": {alloc}]")), "{sums}");
}
