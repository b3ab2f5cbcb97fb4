//! `--wall`, `--join-stacks` and `--split-unnamed` on real recordings.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;
use stackmill_testkit::{Folder, Stacks, output_of, testdata};

fn states(flags: &[&str]) -> Folder {
    let folder = Folder::empty();
    let mut compiler = Command::new("cc");
    output_of(
        compiler
            .args(["-O2", "-pthread", "-o"])
            .arg(folder.path("states"))
            .arg(testdata("recordings/states.c"))
            .args(flags),
    );
    folder
}

fn weight_under(stacks: &Stacks, frames: &str) -> f64 {
    stackmill_testkit::weight_under(stacks, frames) as f64
}

#[test]
fn wall_time_agrees_with_the_programs_own_clock() {
    let folder = states(&["-g"]);
    let events = "-e cpu-clock/freq=4999/ -e context-switches/period=1/ -e sched:sched_waking";
    let printed = output_of(
        &mut folder
            .perf(&format!("record -N -o perf.data {events} --switch-events --call-graph dwarf ./states 20")),
    );
    let own_clock: Value = serde_json::from_slice(&printed).unwrap();
    let stacks = folder.stackmill("fold --wall --comm states").ok().stacks();
    for (function, elapsed) in own_clock.as_object().unwrap() {
        let (shown, elapsed) = (weight_under(&stacks, &format!(";{function}")), elapsed.as_f64().unwrap());
        assert!((shown / elapsed - 1.0).abs() < 0.02, "{function}: {shown} for {elapsed}");
    }
    let by_waker = folder.stackmill("fold --wall --by waker --where state=blocked").ok().stacks();
    for function in [";wait_for_lock;", ";read_answer;"] {
        let woken = by_waker
            .iter()
            .filter(|(stack, _)| stack.starts_with("server;"))
            .map(|(stack, weight)| (stack.clone(), *weight));
        assert!(
            weight_under(&woken.collect(), function) > 0.9 * weight_under(&by_waker, function),
            "{by_waker:#?}"
        );
    }
    let report = folder.stackmill("report --wall --comm states --top 4 --json").ok().json();
    let leaders = BTreeSet::from_iter(
        report["functions"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()),
    );
    assert!(leaders.is_superset(&["take_a_nap", "wait_for_lock"].into()), "{leaders:?}");
}

/// The same recording with only the first `kept` bytes of each copied stack.
fn with_shorter_copies(mut data: Vec<u8>, kept: u64) -> Vec<u8> {
    let word = |data: &[u8], at: usize| u64::from_le_bytes(data[at..at + 8].try_into().unwrap());
    let (mut at, end) = (word(&data, 40) as usize, (word(&data, 40) + word(&data, 48)) as usize);
    // The copy's length is a sample's last word, unless the source of the data follows it.
    let has_data_source = word(&data, word(&data, 24) as usize + 24) >> 15 & 1 == 1;
    let from_end = if has_data_source { 16 } else { 8 };
    while at < end {
        let size = usize::from(u16::from_le_bytes([data[at + 6], data[at + 7]]));
        if data[at..at + 4] == [9, 0, 0, 0] && size > 60_000 {
            let len = word(&data, at + size - from_end).min(kept);
            data[at + size - from_end..][..8].copy_from_slice(&len.to_le_bytes());
        }
        at += size;
    }
    data
}

#[test]
fn joined_stacks_are_those_of_a_larger_copy() {
    let modules = "asyncio, email.mime.text, http.server, unittest.mock, xml.dom.minidom, pydoc, multiprocessing.pool, decimal";
    let folder = Folder::empty().with("imports.py", format!("import {modules}\n"));
    let trace = folder.perf_record("-e cpu-clock -F 9999 -m 8192 --call-graph dwarf,65528 /usr/bin/python3 -X pycache_prefix=cache imports.py");
    folder.write("cut.data", with_shorter_copies(std::fs::read(trace).unwrap(), 8192));
    let whole = folder.stackmill("fold --format jsonl").ok().json_lines();
    let joined = folder.stackmill("fold cut.data --join-stacks --format jsonl").ok().json_lines();
    assert_eq!(
        joined,
        folder.stackmill("fold cut.data --join-stacks --format jsonl --jobs 1").ok().json_lines()
    );
    assert_eq!(joined.len(), whole.len());
    let with_end =
        |end: &'static str| joined.iter().zip(&whole).filter(move |(own, _)| own["labels"]["stack"] == end);
    let (completed, left) = (with_end("joined").count(), with_end("truncated").count());
    let wrong = with_end("joined").filter(|(own, other)| own["frames"] != other["frames"]).count();
    println!("{completed} joined, {left} left, {wrong} wrong");
    assert!(
        completed > 500 && completed >= 9 * left && wrong * 1000 <= completed,
        "{completed}, {left}, {wrong}"
    );
}

/// Strips a program. The result gives a function's stand-in, with the address that nm had for it.
fn strip(folder: &Folder, program: &'static str) -> impl Fn(&str) -> String + Copy + use<> {
    let symbols = String::from_utf8(output_of(Command::new("nm").arg(folder.path(program)))).unwrap();
    let symbols: &str = symbols.leak();
    output_of(Command::new("strip").arg(folder.path(program)));
    move |function| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {function}"))).unwrap();
        format!("[{program}+0x{}]", line[..16].trim_start_matches('0'))
    }
}

#[test]
fn a_stored_frame_at_the_edge_of_an_unnamed_function_stays_in_its_own() {
    // `touch` faults at its first instruction, right after `never`. The call in `leave` is its last.
    let source = "#include <stdlib.h>
        #include <sys/mman.h>
        int never(int x) { return x * 7; }
        void touch(char *page) { *page = 1; }
        __attribute__((noreturn)) void fill(void) {
            char *pages = mmap(0, 100 << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int page = 0; page < 100; page++) touch(pages + (page << 12));
            exit(0);
        }
        void leave(void) { fill(); }
        __attribute__((aligned(256))) int main(void) { leave(); }";
    let folder = Folder::empty().with("edges.c", source);
    let flags = ["-O1", "-fno-inline", "-fcf-protection=none", "-o", "edges", "edges.c"];
    output_of(Command::new("cc").args(flags).current_dir(folder.root()));
    let name = strip(&folder, "edges");
    folder.perf_record("-e page-faults -c 1 -m 2048 --call-graph dwarf,1024 ./edges");
    folder.stackmill("fold -o stored.pb.gz -o stored.parquet -o stored.jsonl").ok();
    for trace in ["perf.data", "stored.pb.gz", "stored.parquet", "stored.jsonl"] {
        let stacks = folder.stackmill(&format!("fold {trace} --split-unnamed")).ok().stacks();
        let frames = ["leave", "fill", "touch"].map(name).join(";");
        assert_eq!(weight_under(&stacks, &frames), 100.0, "{trace}: {stacks:#?}");
    }
}

#[test]
fn an_unnamed_function_is_called_by_the_address_that_nm_had_for_it() {
    let folder = states(&[]);
    let name = strip(&folder, "states");
    folder.perf_record("-e cpu-clock --call-graph dwarf ./states 3");
    folder.stackmill("fold -o stored.pb.gz").ok().says("--split-unnamed");
    for trace in ["perf.data", "stored.pb.gz"] {
        let stacks = folder.stackmill(&format!("fold {trace} --split-unnamed")).ok().stacks();
        let frames = ["main", "descend", "work"].map(name).join(";");
        assert!(weight_under(&stacks, &frames) > 0.9 * weight_under(&stacks, ""), "{stacks:#?}");
    }
    let hottest = &folder.stackmill("annotate states --json").ok().json()["functions"];
    let work = hottest.as_array().unwrap().iter().find(|function| function["name"] == name("work")).unwrap();
    assert_eq!(format!("[states+{}]", work["instructions"][0]["address"].as_str().unwrap()), name("work"));
}
