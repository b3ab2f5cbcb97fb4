//! Names from perf maps and jitdump files.

use std::fs;

use stackmill_testkit::{testdata, wait_until};

use crate::made_up::{PID, Trace, USER, pair, words};

const CODE: u64 = 0x7f00_0000_0000;
const SIZE: u64 = 0x40;

fn with_code(mut trace: Trace) -> Trace {
    trace.map(USER, [CODE, 0x10000, 0], "//anon", None);
    trace
}

fn load(time: u64, start: u64, index: u64, name: &str) -> Vec<u8> {
    let len = 56 + name.len() as u64 + 1 + SIZE;
    let head = words(&[pair(0, len), time, pair(PID, PID), start, start, SIZE, index]);
    [&head, name.as_bytes(), &[0; 1 + SIZE as usize]].concat()
}

const V8: u64 = 0xdead_beef;

/// A line record. Each row is an address counted from `start`, a line and a file.
fn lines(start: u64, rows: &[(u64, u64, &[u8])]) -> Vec<u8> {
    let mut body = words(&[start, rows.len() as u64]);
    for &(offset, line, file) in rows {
        body.extend([&words(&[start + offset, pair(line, 1)]), file, &[0]].concat());
    }
    body.resize(body.len().next_multiple_of(8), 0);
    [words(&[pair(2, 16 + body.len() as u64), 0]), body].concat()
}

/// A dump of these records, and samples at the bytes 0, 0x10 and 0x20 of `CODE`.
fn with_dump(version: u64, padding: u64, records: &[Vec<u8>]) -> Trace {
    let mut trace = with_code(Trace::new());
    trace.map(USER, [0x1000_0000, 0x1000, 0], &format!("/gone/jit-{PID}.dump"), None);
    let header = words(&[pair(0x4a69_5444, version), pair(40, 62), pair(padding, PID), 0, 0]);
    trace.beside(&format!("jit-{PID}.dump"), [header, records.concat()].concat());
    for offset in [0, 0x10, 0x20] {
        trace.sample(USER, &[CODE + offset]);
    }
    trace
}

/// Each sample's `FILE:LINE`, or `-`.
fn positions(trace: &Trace) -> Vec<String> {
    let position = |sample: &serde_json::Value| match sample["frames"][0]["file"].as_str() {
        Some(file) => format!("{file}:{}", sample["frames"][0]["line"]),
        None => "-".to_owned(),
    };
    trace.fold("--lines --format jsonl").json_lines().iter().map(position).collect()
}

#[test]
fn lines_follow_the_specification() {
    let rows: [(u64, u64, &[u8]); 3] = [(0, 7, b"A.java"), (0x10, 8, b"\xff"), (0x20, 3, b"B.java")];
    let trace = with_dump(1, 0, &[lines(CODE, &rows), load(0, CODE, 1, "run")]);
    assert_eq!(positions(&trace), ["A.java:7", "A.java:8", "B.java:3"]);
}

#[test]
fn v8_adds_64_to_addresses_and_may_write_a_freed_name() {
    // As Node 20 writes them: glibc's two pointers, and then what is left of the name.
    let freed = |end: &str| [b"\x8e\x19\x02\0\0\0\0\0\xee\x11\xa9\xf3J<iN", end.as_bytes()].concat();
    let (own, other) = (freed("hot.js"), freed("cold.js"));
    let script = "/srv/my app/lib/hot.js";
    let cases: [(_, [&[u8]; 3], _); 4] = [
        ("JS:*get hot", [script.as_bytes(), b"node:fs", b"\xff"], [script, "node:fs", "node:fs"]),
        ("JS:*get hot", [&own, &own, &own], [script; 3]),
        ("JS:*get hot", [&own, &other, &own], [script, "", script]),
        // Baseline code, whose offsets are into the bytecode.
        ("JS:^get hot", [&own, &own, &own], [""; 3]),
    ];
    for (function, [first, second, third], files) in cases {
        let record = lines(CODE, &[(64, 1, first), (64 + 0x10, 2, second), (64 + 0x20, 3, third)]);
        let trace = with_dump(1, V8, &[record, load(0, CODE, 1, &format!("{function} {script}:1:17"))]);
        let position = |(file, line): (&str, u32)| {
            if file.is_empty() { "-".to_owned() } else { format!("{file}:{line}") }
        };
        assert_eq!(positions(&trace), Vec::from_iter(files.into_iter().zip(1..).map(position)));
        assert!(!trace.fold("--lines").stderr.contains("layout"));
    }
}

#[test]
fn lines_outside_their_function_give_a_warning_and_no_line() {
    let fitting = [lines(CODE, &[(64, 1, b"a.js")]), load(0, CODE, 1, "JS:*f a.js:1:1")];
    // A V8 that adds nothing, which shows only in its second function.
    let unbiased = [lines(CODE + SIZE, &[(0, 1, b"a.js")]), load(0, CODE + SIZE, 2, "JS:*g a.js:1:1")];
    // Another writer that adds something.
    let biased = [lines(CODE, &[(0, 1, b"a.c"), (128, 2, b"a.c")]), load(0, CODE, 1, "f")];
    for trace in [with_dump(1, V8, &[fitting, unbiased].concat()), with_dump(1, 0, &biased)] {
        assert_eq!(positions(&trace), ["-"; 3]);
        trace.fold("--lines").says("source lines of").says("the layout is unknown");
        assert!(!trace.fold("").stderr.contains("layout"));
    }
}

#[test]
fn a_dump_of_a_later_version_gives_a_warning_and_no_name() {
    let outcome = with_dump(3, 0, &[load(0, CODE, 1, "run")]).fold("").says("the layout is unknown");
    assert!(!outcome.text().contains("run"), "{}", outcome.text());
}

#[test]
fn the_files_of_perf_inject_have_a_made_up_generation() {
    let mut trace = Trace::new();
    let file = trace.beside("jitted-7-12.so", fs::read(testdata("names/kernel/vmlinux")).unwrap());
    trace.map_inode([CODE, 0x20, 0x1000], &file, 1);
    trace.sample(USER, &[CODE]);
    assert_eq!(trace.fold("--annotate --no-inline").text(), "read_block_[j] 1\n");
}

#[test]
fn tail_reads_a_map_that_is_appended_to_rewritten_or_replaced() {
    let mut trace = with_code(Trace::new());
    let name = format!("perf-{PID}.map");
    let line = |index: u64, function: &str| format!("{:x} 10 {function}\n", CODE + 0x10 * index);
    let mut tail = None;
    for (index, function) in (0..).zip(["first", "appended", "longer", "equals", "shorter", "replaced"]) {
        let folder = &trace.folder;
        match function {
            "first" | "appended" => folder.append(&name, line(index, function)),
            "longer" | "equals" => folder.write(&name, line(index, function) + &line(9, "other").repeat(9)),
            "shorter" => folder.write(&name, line(index, function)),
            _ => fs::rename(trace.beside("new.map", line(index, function)), folder.path(&name)).unwrap(),
        }
        trace.time += 1_000_000_000;
        trace.sample(USER, &[CODE + 0x10 * index]);
        trace.finish_rounds();
        let bytes = trace.take_bytes();
        trace.folder.append("perf.data", bytes);
        tail.get_or_insert_with(|| trace.folder.start_tail("perf.data --window 100ms --by none"));
        wait_until(|| trace.folder.sum_of_windows().values().sum::<u64>() > index);
        let stacks = trace.folder.sum_of_windows();
        assert_eq!(stacks.get(function), Some(&1), "{stacks:?}");
    }
    tail.unwrap().stops_on("TERM");
}

#[test]
fn tail_renames_an_address_once_its_map_is_rewritten() {
    let mut trace = with_code(Trace::new());
    let mut tail = None;
    for (earlier, function) in (0..).zip(["old", "newer"]) {
        trace.beside(&format!("perf-{PID}.map"), format!("{CODE:x} 10 {function}\n"));
        trace.time += 1_000_000_000;
        trace.sample(USER, &[CODE]);
        trace.finish_rounds();
        let bytes = trace.take_bytes();
        trace.folder.append("perf.data", bytes);
        tail.get_or_insert_with(|| trace.folder.start_tail("perf.data --window 100ms --by none -j1"));
        wait_until(|| trace.folder.sum_of_windows().values().sum::<u64>() > earlier);
        let stacks = trace.folder.sum_of_windows();
        assert_eq!(stacks.get(function), Some(&1), "{stacks:?}");
    }
    tail.unwrap().stops_on("TERM");
}

/// `first` gives way to `second`, which then moves up. There is a sample after each step.
fn with_reused_address(trace: Trace) -> Trace {
    let mut trace = with_code(trace);
    trace.map(USER, [0x1000_0000, 0x1000, 0], &format!("/gone/jit-{PID}.dump"), None);
    let header = words(&[pair(0x4a69_5444, 1), pair(40, 62), pair(0, PID), 0, 0]);
    let moved = words(&[pair(1, 64), 3000, pair(PID, PID), CODE + 0x2000, CODE, CODE + 0x2000, SIZE, 2]);
    let records = [header, load(1000, CODE, 1, "first"), load(2000, CODE, 2, "second"), moved];
    trace.beside(&format!("jit-{PID}.dump"), records.concat());
    for (time, address) in [(1500, CODE + 4), (2500, CODE + 4), (3500, CODE + 0x2004)] {
        trace.time = time;
        trace.sample(USER, &[address, address + 8]);
    }
    trace
}

#[test]
fn a_jitdump_names_an_address_by_its_time() {
    let trace = with_reused_address(Trace::new());
    assert_eq!(trace.stacks(""), ["first;first", "second;second", "second;second"]);
    assert_eq!(trace.fold("--annotate").text(), "first_[j];first_[j] 1\nsecond_[j];second_[j] 2\n");
    assert_eq!(trace.status(""), "jitdump");
}

#[test]
fn reuse_on_another_clock_gets_advice() {
    with_reused_address(Trace::on("0.0.1-made-up", false)).fold("").says("-k mono");
}

#[test]
fn in_a_perf_map_the_later_line_wins() {
    let mut trace = with_code(Trace::new());
    let map = format!("{CODE:x} 100 old one\nnonsense\n{:#x} 0x10 JS:*new a.js:1\n", CODE + 0x20);
    trace.beside(&format!("perf-{PID}.map"), map);
    for offset in [0x1f, 0x20, 0x30] {
        trace.sample(USER, &[CODE + offset]);
    }
    assert_eq!(trace.stacks(""), ["old one", "JS:*new a.js:1", "old one"]);
    assert_eq!(trace.status(""), "perf-map");
}

#[test]
fn nuls_in_a_map_or_a_dump_give_a_warning_and_no_name() {
    let mut trace = with_code(Trace::new());
    trace.beside(
        &format!("perf-{PID}.map"),
        format!("{CODE:x} 10 cu\0\0\0t 10 other\n{:x} 10 whole\n", CODE + 0x10),
    );
    for offset in [0, 0x10] {
        trace.sample(USER, &[CODE + offset]);
    }
    assert_eq!(trace.stacks(""), ["[anon]", "whole"]);
    trace.fold("").says(".map is damaged");

    with_dump(1, 0, &[vec![0; 64], load(0, CODE, 1, "f")]).fold("").says(".dump is damaged");
    assert!(!with_dump(1, 0, &[load(0, CODE, 1, "f"), vec![0; 64]]).fold("").stderr.contains("damaged"));
}

#[test]
fn a_map_that_lacks_the_hot_code_gets_advice() {
    let mut trace = with_code(Trace::new());
    trace.beside(&format!("perf-{PID}.map"), format!("{CODE:x} 10 early\n"));
    trace.sample(USER, &[CODE + 0x100]);
    trace.fold("").says("lacks the JIT code of 100% of frames").says("Compiler.perfmap");
}

#[test]
fn jit_code_without_a_map_gets_advice() {
    let mut trace = with_code(Trace::new());
    trace.sample(USER, &[CODE]);
    trace.fold("").says("have the runtime write a perf map");
    assert_eq!(trace.status(""), "missing");
}

#[test]
fn a_name_that_nests_without_end_overflows_no_stack() {
    let deep = |start: &str, level: &str, end: &str| [start, &level.repeat(20_000), end].concat();
    let cpp = ["P", "1aI", "PF", "A1_", "DTng", "N1aIXad"].map(|level| deep("_Z1f", level, "i"));
    let rust = ["Nv", "INv", "NvMC1aT"].map(|level| deep("_R", level, "C1a"));
    for name in cpp.iter().chain(&rust) {
        let mut trace = with_code(Trace::new());
        trace.beside(&format!("perf-{PID}.map"), format!("{CODE:x} 100 {name}\n"));
        trace.sample(USER, &[CODE]);
        assert!(trace.stacks("") == [name.as_str()], "{}", &name[..20]);
    }
}

#[test]
fn an_interpreter_gets_advice_only_if_most_frames_are_its_own() {
    for (compiled_calls, is_hidden) in [(0, true), (4, false)] {
        let mut trace = with_code(Trace::new());
        trace.beside(
            &format!("perf-{PID}.map"),
            format!("{CODE:x} 10 Interpreter\n{:x} 10 void A.f()\n", CODE + 0x10),
        );
        trace.sample(USER, &[vec![CODE + 0x18; compiled_calls], vec![CODE + 8; 2]].concat());
        assert_eq!(trace.fold("").stderr.contains("not those written in Java"), is_hidden);
    }
}
