//! What Mono 6.8 and the library of Sysprof 3.46 have written.

use std::fs;

use stackmill_testkit::runtimes::{check_capture, check_logs, row};
use stackmill_testkit::testdata;

use crate::Trace;

#[test]
fn logs_agree_with_their_program_and_with_mprof_report() {
    check_logs(&testdata("runtimes/recorded"));
}

#[test]
fn a_capture_agrees_with_its_program() {
    check_capture(&testdata("runtimes/recorded/known.syscap"));
}

#[test]
fn the_other_commands_see_the_same_stacks() {
    let trace = Trace::new(fs::read(testdata("runtimes/recorded/calls.mlpd")).unwrap());
    let options = "--event allocations --by none --focus Known:Make";
    let folded = trace.fold(options);
    assert_eq!(trace.run("batch", options).ok().stacks(), folded);
    trace.run("fold", &format!("{options} -o stored.pb.gz")).ok();
    assert_eq!(trace.0.stackmill("fold --by none stored.pb.gz").ok().stacks(), folded);
    let info = trace.run("info --json", "").ok().json();
    assert_eq!(row(&info["events"], "name", "exceptions")["samples"], 7);
    trace.run("diff trace", "--fail-above 0.1").ok();
}
