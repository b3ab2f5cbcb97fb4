//! Names from perf maps and jitdump files.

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
