//! What `fold` keeps of each format.

use serde_json::{Value, json};
use stackmill_testkit::stackmill;

use crate::fixtures::{FIXTURES, log};

#[test]
fn every_format_is_recognised_and_gives_its_stacks() {
    for fixture in FIXTURES {
        let (text, file) = (log(fixture.file), fixture.file);
        assert_eq!(stackmill("info - --json").input(&*text).ok().json()["format"], fixture.format, "{file}");
        assert_eq!(fixture.fold().input(&*text).ok().stacks(), fixture.stacks(), "{file}");
        let told = fixture.fold().arg("--input-format").arg(fixture.format);
        assert_eq!(told.input(text).ok().stacks(), fixture.stacks(), "{file}");
    }
}

#[test]
fn times_and_threads_are_kept_where_the_log_has_them() {
    // The first sample's time, process, thread and CPU.
    let cases = [
        ("recorded/perf-script.txt", json!([6_162_560_009_000u64, 24532, 24534, null])),
        ("written/perf-script.txt", json!([10_000_000_100u64, 7, 9, 1])),
        ("recorded/valgrind.txt", json!([2_964_000_000u64, 24541, null, null])),
        ("recorded/gdb.txt", json!([null, null, 24872, null])),
        ("recorded/eu-stack.txt", json!([null, 24879, 24879, null])),
        // `date -ud '2026-12-25 17:40:13' +%s%N`
        ("recorded/jstack.txt", json!([1_798_220_413_000_000_000u64, null, 0x615d, null])),
        ("recorded/faulthandler.txt", json!([null, null, 0x7f23_dbeb_4040u64, null])),
        ("written/bcc.txt", json!([null, 1234, null, null])),
        ("written/sample.txt", json!([null, 412, 7001, null])),
        ("written/xctrace.xml", json!([1_000_000, 412, 7001, 2])),
    ];
    for (file, expected) in cases {
        let samples = stackmill("fold - --format jsonl").input(log(file)).ok().json_lines();
        let found: Value =
            ["time_ns", "pid", "tid", "cpu"].iter().map(|&key| samples[0][key].clone()).collect();
        assert_eq!(found, expected, "{file}");
    }
}

#[test]
fn every_java_thread_is_a_sample() {
    let dump = log("recorded/jstack.txt");
    let samples = stackmill("fold - --format jsonl").input(&*dump).ok().json_lines();
    assert_eq!(samples.len(), dump.matches(" nid=").count());
}

#[test]
fn filters_choose_among_a_logs_samples() {
    for filter in ["--time 0.4..", "--time-abs 10.1..11", "--pid 20", "--tid 21", "--cpu 0", "--comm j*"] {
        let run = stackmill(&format!("fold - --hide . {filter}"));
        assert_eq!(run.input(log("written/perf-script.txt")).ok().text(), "java;[unknown] 300\n", "{filter}");
    }
}

#[test]
fn a_time_filter_on_a_log_without_times_is_wrong_usage() {
    for file in ["written/folded.txt", "written/dtrace.txt", "recorded/gdb.txt", "recorded/go.txt"] {
        assert!(stackmill("fold - --time 1..2").input(log(file)).exits(2).says("time").stdout.is_empty());
    }
}

#[test]
fn source_lines_are_kept() {
    for file in ["recorded/gdb.txt", "recorded/eu-stack.txt"] {
        let samples = stackmill("fold - --lines --format jsonl").input(log(file)).ok().json_lines();
        let frame = &samples[0]["frames"][1];
        assert_eq!((&frame["function"], &frame["line"]), (&json!("rest"), &json!(25)), "{file}");
    }
}

#[test]
fn quoted_source_that_starts_with_an_operator_does_not_end_a_traceback() {
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 3, in total\n    + part()\n  \
                     File \"a.py\", line 9, in part\n    | flags()\n  File \"a.py\", line 12, in flags\nKeyError: 1\n";
    assert_eq!(stackmill("fold -").input(traceback).ok().text(), "total;part;flags 1\n");
}

#[test]
fn layouts_that_the_fixtures_lack() {
    let cases = [
        ("  write\n    --\n  main\n    tar [15]\n    5\n\n", "tar;main;write 5\n"),
        ("Tracing 1 functions for \"f\"... Hit Ctrl-C to end.\n^C\n  f\n  main\n    12\n\n", "main;f 12\n"),
        (
            " 0x10 : f+0x0/0x9 [kernel]\n 0x20 [xfs] (inexact)\n 0x30 (inexact)\n\nf\n 0x10 : f+0x0/0x9 [kernel]\n",
            "[unknown];[xfs];f 1\nf 1\n",
        ),
        // `traceback.print_stack` after a traceback.
        (
            "Traceback (most recent call last):\n  File \"a\", line 1, in f\nKeyError\n  \
             File \"a\", line 2, in main\n    g()\n  File \"a\", line 3, in g\n",
            "f 1\nmain;g 1\n",
        ),
        (
            "goroutine 1 gp=0xc0 m=0 mp=0x5c [running]:\nmain.f(0x1)\nserved / (12 ms)\n\ta.go:1 +0x1 fp=0x1\n",
            "main.f 1\n",
        ),
        (
            "\"main\" #1 [2] prio=5 tid=0x1 nid=2 runnable\n    at A.run(A.java:1)\n\n\
             \"worker\" #9 [3] daemon prio=5 tid=0x2  [0x3]\n   Carrying virtual thread #8\n\tat B.run(B.java:1)\n",
            "main;A.run 1\nworker;B.run 1\n",
        ),
        (
            "    waker:           timer\n    wake\n    -                -\n    schedule\n    target:          app\n        9\n",
            "app;schedule;--;wake;timer 9\n",
        ),
        (
            "Level\tFunction Name\tNumber of Calls\tModule Name\n0\tApp\t0\t\n1\tMain\t2\tApp\n",
            "App;Main 2\n",
        ),
        (
            "              dd     7          3            401000 f+0x1 (/a)\n              \
             dd     7          4            401000 g+0x1 (/a)\n",
            "dd;f 3\ndd;g 4\n",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(stackmill("fold -").input(text).ok().text(), expected);
    }
}

#[test]
fn the_number_of_workers_changes_no_byte() {
    let sample = |n: u32| {
        let (thread, leaf) = (n % 5, n % 97);
        format!(
            "t{thread} {thread} 1.{n:06}: 3 cycles:\n\t10 f{leaf}+0x1 (/a)\n\t20 {:x<300} (/a)\n\n",
            "main"
        )
    };
    let text: String = (0..9000).map(sample).collect();
    for command in ["fold -", "collapse perf"] {
        let [one, two, eight] =
            [1, 2, 8].map(|jobs| stackmill(&format!("{command} --jobs {jobs}")).input(&*text).ok());
        assert_eq!((one.stacks().len(), one.stacks().values().sum::<u64>()), (5 * 97, 27_000));
        assert!(one.stdout == two.stdout && one.stdout == eight.stdout, "{command}");
    }
}
