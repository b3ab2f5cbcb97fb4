//! Go's function table, in a stripped program of Go 1.27 and in copies that a later Go might write.

use std::fs;
use std::ops::Range;

use object::{Object, ObjectSection};
use stackmill_testkit::{Folder, Outcome, testdata};

use crate::made_up::{Trace, USER};

/// Where `gofunc` lies in the `moduledata` of Go 1.27.
const GOFUNC: usize = 43 * 8;
const LOADED_AT: u64 = 0x40_0000;

fn program() -> Vec<u8> {
    fs::read(testdata("names/go/program")).unwrap()
}

fn section(program: &[u8], name: &str) -> Range<usize> {
    let file = object::File::parse(program).unwrap();
    let (offset, size) = file.section_by_name(name).unwrap().file_range().unwrap();
    offset as usize..(offset + size) as usize
}

/// llvm-symbolizer's answers for the unstripped program. It puts `./` before each relative path.
fn expected() -> String {
    fs::read_to_string(testdata("names/go/expected.txt")).unwrap().replace(" at ./", " at ")
}

fn address_of(answer: &str) -> &str {
    answer.split_once(':').unwrap().0
}

fn symbolize(program: Vec<u8>) -> Outcome {
    let expected = expected();
    let addresses: Vec<_> = expected.split_terminator("\n\n").map(address_of).collect();
    Folder::empty().with("program", program).stackmill("symbolize program").input(addresses.join("\n")).ok()
}

/// Folds one sample in `main.inner`.
fn fold(program: Vec<u8>) -> Outcome {
    let expected = expected();
    let answer = expected.lines().find(|line| line.contains(": main.inner")).unwrap();
    let mut trace = Trace::new();
    trace.map(USER, [LOADED_AT, 0x8_0000, 0], "/gone/program", None);
    trace.sample(USER, &[u64::from_str_radix(&address_of(answer)[2..], 16).unwrap()]);
    trace.beside("program", program);
    trace.fold("--lines")
}

#[test]
fn inlined_frames_and_lines_are_those_of_llvm() {
    assert_eq!(symbolize(program()).text().replace(" at ./", " at "), expected());
    let folded = fold(program());
    assert!(folded.text().contains("main.inner") && !folded.stderr.contains("layout"), "{folded:?}");
}

#[test]
fn fields_of_the_module_data_may_move() {
    for moved_from in [8, GOFUNC] {
        let mut program = program();
        let module = section(&program, ".go.module");
        program[module][moved_from..].rotate_right(3 * 8);
        assert_eq!(symbolize(program).text().replace(" at ./", " at "), expected(), "{moved_from}");
    }
}

#[test]
fn inline_trees_that_are_not_found_give_a_warning_and_no_wrong_frame() {
    let mut program = program();
    let gofunc = section(&program, ".go.module").start + GOFUNC;
    program[gofunc] ^= 4;
    let answers = symbolize(program.clone()).says("inlined calls in Go's function table").text();
    let expected = expected();
    assert_eq!(answers.matches("\n\n").count(), expected.matches("\n\n").count());
    for (answer, right) in answers.split_terminator("\n\n").zip(expected.split_terminator("\n\n")) {
        match right.rsplit_once(" (inlined by) ") {
            Some((_, real)) => {
                assert_eq!(answer, format!("{}: {}", address_of(right), real.split_once(" at ").unwrap().0));
            }
            None => assert_eq!(answer.replace(" at ./", " at "), right),
        }
    }
    assert_eq!(fold(program).says("inlined calls in Go's function table").text(), "main.spin 1\n");
}

#[test]
fn a_table_of_another_layout_gives_a_warning_and_no_name() {
    // A new magic number; and that of Go 1.18, under which the records have one field too many.
    for first_byte in [0xf2, 0xf0] {
        let mut program = program();
        let table = section(&program, ".gopclntab").start;
        program[table] = first_byte;
        let answers = symbolize(program.clone()).says("Go's function table: the layout is unknown").text();
        assert!(answers.split_terminator("\n\n").all(|answer| answer.ends_with(": ??")), "{answers}");
        assert_eq!(fold(program).says("Go's function table: the layout is unknown").text(), "[program] 1\n");
    }
}

#[test]
fn a_return_probe_on_go_code_gets_a_warning() {
    let folder = Folder::empty().with("program", program());
    assert!(
        folder
            .stackmill("probe program main.spin%return")
            .ok()
            .says("crashes a Go program")
            .text()
            .starts_with("r:")
    );
    assert!(!folder.stackmill("probe program main.spin").ok().stderr.contains("crashes"));
}
