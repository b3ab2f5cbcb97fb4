use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;
use stackmill_testkit::testdata;

use crate::{DEMO, KERNEL, MODULE, ask};

const ANALYSE: &str = "0x4014c9: analyse at /tmp/stackmill-demo/demo.c:124\n\n";

fn chain(answer: &Value) -> String {
    let frames = answer["frames"].as_array().unwrap().iter().rev();
    frames.map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(";")
}

#[test]
fn chains_are_those_of_llvm_in_the_order_asked_with_any_number_of_jobs() {
    let known = fs::read_to_string(testdata("names/kernel/expected.txt")).unwrap();
    let known: Vec<_> =
        known.lines().rev().cycle().take(1000).map(|line| line.split_once(' ').unwrap()).collect();
    for (binary, base, jobs) in [(KERNEL, 0xffff_ffff_8100_0000u64, "-j1"), (MODULE, 0, "-j3")] {
        let input: String = known
            .iter()
            .map(|(offset, _)| format!("{:x}\n", base + offset.parse::<u64>().unwrap()))
            .collect();
        let answers = ask("symbolize --json", binary, jobs).input(input).ok().json_lines();
        assert_eq!(
            Vec::from_iter(answers.iter().map(chain)),
            Vec::from_iter(known.iter().map(|known| known.1))
        );
    }
}

#[test]
fn inlined_frames_come_first_and_can_be_left_out() {
    let inlined =
        "0x0: spin_lock at /tmp/kernel/kernel.c:10\n (inlined by) read_block at /tmp/kernel/kernel.c:15\n\n";
    assert_eq!(ask("symbolize", MODULE, "0 0x999").ok().text(), inlined.to_owned() + "0x999: ??\n\n");
    assert_eq!(
        ask("symbolize", MODULE, "0 --no-inline").ok().text(),
        "0x0: read_block at /tmp/kernel/kernel.c:15\n\n"
    );
}

#[test]
fn each_line_is_answered_before_the_next_is_written() {
    let mut run = ask("symbolize --json", DEMO, "");
    let mut child =
        run.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (line, expected) in
        [("4014c0\n", "analyse"), ("what\n", ""), ("401000\n4010", "main"), ("30\n", "_start")]
    {
        input.write_all(line.as_bytes()).unwrap();
        assert_eq!(chain(&serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()), expected);
    }
    drop(input);
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
fn lines_are_read_as_editors_save_them() {
    let input = "\u{feff}0X4014C9\r\n\r\n  4014c9\t\n\n00000000004014c9";
    for piece in [1, 1000] {
        assert_eq!(
            ask("symbolize", DEMO, "").input(input).in_pieces_of(piece).ok().text(),
            ANALYSE.repeat(3)
        );
    }
    ask("symbolize", DEMO, "").input(*b"\xff\xfe4\0\n\0").exits(1).says("UTF-16");
}

#[test]
fn what_is_no_address_is_reported() {
    ask("symbolize", DEMO, "4014c9 main").exits(2).says("`main` is not a hexadecimal address");
    let input = format!("\n\x1b[2J\n{}\n10000000000000000\n4014c9\n", "0".repeat(1 << 20));
    let outcome = ask("symbolize", DEMO, "")
        .input(input)
        .exits(3)
        .says("3 lines without a hexadecimal address, first line 2");
    assert!(outcome.text().starts_with("\u{fffd}[2J: ??\n\n") && outcome.text().ends_with(ANALYSE));
}
