//! Real `perf script` text, in many layouts, holds the same samples as its recording.

use std::collections::BTreeMap;
use std::fs;

use stackmill_testkit::{Folder, Run, output_of, stackmill};

use crate::inferno::compare;
use crate::source::build;

/// Samples and weight by the values of `keys`.
fn totals(run: Run, keys: &[&str]) -> BTreeMap<String, (u64, u64)> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for sample in run.ok().json_lines() {
        let total = totals.entry(keys.iter().map(|&key| format!("{} ", sample[key])).collect()).or_default();
        *total = (total.0 + 1, total.1 + sample["weight"].as_u64().unwrap());
    }
    totals
}

#[test]
fn every_layout_agrees_with_the_recording() {
    let (thread, all) = (&["tid", "comm"][..], &["tid", "comm", "pid", "cpu"][..]);
    let layouts = [
        ("", thread),
        ("-F +pid", all),
        ("-F +pid --ns", &["tid", "time_ns"]),
        ("-F +pid,+misc", all),
        ("-F +tod", thread),
        ("-F +pid,+misc,+tod", all),
        ("-F +addr", thread),
        ("-F +srcline", thread),
        ("-F +insn", thread),
        ("-F +insnlen", thread),
        ("-F -cpu", thread),
        ("-F -time", thread),
        ("-F -event", thread),
        ("-F -time,-event", thread),
        ("-F -time,-event,-cpu", thread),
        ("-F -comm", &["tid"]),
        ("-F -dso", thread),
        ("-F comm,tid,period,ip,sym", thread),
        ("-F comm,tid,period,ip", thread),
        ("-F comm,tid,time,period,event", thread),
        ("-F comm,tid,time,period", thread),
        ("-F comm,tid,period", thread),
        ("-G", thread),
        ("--header", thread),
        ("--show-task-events --show-mmap-events", thread),
        ("--show-task-events -F -time", thread),
        ("--reltime", thread),
    ];
    let mut failures = Vec::new();
    for chains in ["-g", ""] {
        let folder = Folder::empty();
        build(&folder, &[]);
        let options = "-e cpu-clock:u -F 499 -d --sample-cpu -k monotonic";
        let recording = folder.perf_record(&format!("{options} {chains} ./work spin"));
        let mut by_keys = BTreeMap::new();
        let is_modern = folder.perf("script -F +dsoff").output().unwrap().status.success();
        for (layout, keys) in layouts.into_iter().chain(is_modern.then_some(("-F +dsoff", thread))) {
            let text = output_of(&mut folder.perf(&format!("script --no-inline {layout}")));
            let expected = by_keys
                .entry(keys)
                .or_insert_with(|| totals(stackmill("fold --format jsonl").arg(&recording), keys))
                .clone();
            assert!(expected.len() >= 2);
            // A name and two numbers could be any table.
            let format = if layout == "-F comm,tid,period" { "--input-format perf-script" } else { "" };
            let fold = |options: &str| stackmill(&format!("fold - {format} {options}")).input(&*text);
            let outcome = fold("").run();
            if outcome.code != Some(0) || totals(fold("--format jsonl"), keys) != expected {
                failures.push(format!("{chains} {layout}: {:.200}{}", outcome.text(), outcome.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn collapse_of_real_text_equals_inferno() {
    for options in ["-g", "", "-g -e page-faults:u", "--call-graph dwarf,2048"] {
        let folder = Folder::empty();
        build(&folder, &[]);
        folder.perf_record(&format!("-e cpu-clock:u -F 499 {options} ./work spin"));
        for layout in ["", "-F +pid --header", "-F +srcline", "-F -period", "--show-task-events"] {
            fs::write(folder.path("log"), output_of(&mut folder.perf(&format!("script {layout}")))).unwrap();
            compare("perf", "--all --tid", &folder.path("log"));
        }
    }
}
