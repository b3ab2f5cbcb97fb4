//! `collapse` loses what the other tools lose, but says so. `with_inferno` compares the output.

use stackmill_testkit::{stackmill, testdata};

use crate::fixtures::log;

#[test]
fn each_loss_gets_a_warning() {
    let kept = "app 7 1.000000: 5 cycles:\n\t10 main+0x1 (/a)\n\n";
    let cases = [
        ("app 7 2.000000: 9 faults:\n\t10 main+0x1 (/a)\n\n", "`faults`"),
        ("app 7 2.000000: 9 cycles:\n\n", "no frames"),
        ("#a 7 2.000000: 9 cycles:\n\n", "taken for comments"),
        ("app 7 2.000000: 9 cycles:\n\t10 (anonymous namespace)::f+0x1 (/a)\n\n", "starts with `(`"),
        ("app 7 2.000000: 9 cycles:\n\t10 main\n\n", "`(module)`"),
        ("app 7 2.000000: 9 cycles: fd=3\n\t10 main+0x1 (/a)\n\n", "tracepoints"),
    ];
    for (lost, warning) in cases {
        let text = [kept, lost].concat();
        assert_eq!(stackmill("collapse perf").input(&*text).ok().says(warning).text(), "app;main 5\n");
        assert_eq!(stackmill("collapse perf -q").input(text).ok().stderr, "");
    }
    assert_eq!(stackmill("collapse perf").input(kept).ok().stderr, "");
}

#[test]
fn so_do_the_losses_of_the_other_formats() {
    stackmill("collapse sample")
        .input(log("written/sample.txt"))
        .ok()
        .says("waiting")
        .says("also has callees");
    stackmill("collapse vtune").input(log("written/vtune.csv")).ok().says("round to 0 ms");
    stackmill("collapse vsprof").input(log("written/vsprof.csv")).ok().says("still open");
    stackmill("collapse dtrace").input("  a`f\n  3\n\n  a`g\n  4\n").ok().says("banner");
}

#[test]
fn a_frame_that_inline_cannot_look_up_keeps_its_name() {
    let text = "app 7 1.000000: cycles:\n\t10 main+0x1 (/nonexistent/app)\n\n";
    assert_eq!(
        stackmill("collapse perf --inline").input(text).ok().says("found nothing").text(),
        "app;main 1\n"
    );
}

#[test]
fn a_recording_is_sent_to_fold() {
    stackmill("collapse perf").arg(testdata("demo/perf.data")).exits(1).says("stackmill fold");
}
