//! Folders and patterns, with files that come and go.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::{Folder, Running, Stacks, files_under, sum_of, wait_until};

use crate::log;

fn stacks<const N: usize>(lines: [(&str, u64); N]) -> Stacks {
    lines.map(|(stack, weight)| (stack.to_owned(), weight)).into()
}

#[test]
fn logs_that_take_turns_give_each_window_once() {
    let folder = Folder::empty();
    for index in 0..300 {
        folder.append(&format!("{}.log", index % 7), log::text(index..index + 1));
    }
    folder.tail("*.log --window 100ms --idle-exit 100ms").ok();
    assert_eq!(folder.windows(), log::windows(0..300));
}

#[test]
fn pods_come_and_go_and_give_their_labels() {
    let folder =
        Folder::empty().with("pods/a/api/0.log", "main;parse 2\n").with("pods/a/api/notes.txt", "x;y 1\n");
    let tail = folder
        .start_tail("pods/*/*/*.log --window 100ms --path-labels {pod}/{service}/*.log --by service,pod");
    wait_until(|| folder.sum_of_windows() == stacks([("api;a;main;parse", 2)]));
    // The same content in another file is other samples.
    folder.write("pods/b/api/0.log", "main;parse 2\n");
    folder.append("pods/a/api/0.log", "main;draw 3\n");
    fs::rename(folder.path("pods/a/api/0.log"), folder.path("pods/a/api/0.log.20261225-140500")).unwrap();
    let expected = stacks([("api;a;main;parse", 2), ("api;a;main;draw", 3), ("api;b;main;parse", 2)]);
    wait_until(|| folder.sum_of_windows() == expected);
    fs::remove_dir_all(folder.path("pods/a")).unwrap();
    folder.write("pods/c/db/0.log", "main;sort 1\n");
    wait_until(|| folder.sum_of_windows().len() == 4);
    tail.stops_on("TERM");
}

#[test]
fn a_file_under_two_names_counts_once() {
    let folder = Folder::empty().with("logs/pods/0.log", log::text(0..20));
    symlink("pods/0.log", folder.path("logs/link.log")).unwrap();
    fs::hard_link(folder.path("logs/pods/0.log"), folder.path("logs").join(OsStr::from_bytes(b"\xff.log")))
        .unwrap();
    for _ in 0..2 {
        folder.tail("logs logs/*.log --window 100ms --idle-exit 100ms --checkpoint state").ok();
        assert_eq!(folder.windows(), log::windows(0..20));
    }
}

#[test]
fn finished_profiles_are_read_once_each() {
    let folder = Folder::empty().with("source", "main;parse 2\n");
    folder.stackmill("fold source -o profile.pb.gz").ok();
    let profile = folder.read("profile.pb.gz");
    let options = "in --window 100ms --by none --checkpoint state";
    folder.write("in/cpu-20261225T1405.pb.gz", &profile);
    let tail = folder.start_tail(options);
    wait_until(|| folder.sum_of_windows() == stacks([("main;parse", 2)]));
    // The next is written slowly.
    let (start, end) = profile.split_at(profile.len() - 20);
    folder.write("in/cpu-20261225T1406.pb.gz", start);
    std::thread::sleep(std::time::Duration::from_millis(900));
    folder.append("in/cpu-20261225T1406.pb.gz", end);
    wait_until(|| folder.sum_of_windows() == stacks([("main;parse", 4)]));
    tail.stops_on("TERM");

    fs::remove_file(folder.path("in/cpu-20261225T1405.pb.gz")).unwrap();
    folder.write("in/cpu-20261225T1407.pb.gz", &profile);
    folder.tail(options).arg("--idle-exit=100ms").ok();
    assert_eq!(folder.sum_of_windows(), stacks([("main;parse", 6)]));
}

#[test]
fn a_report_that_has_its_samples_only_at_its_end_is_read_once() {
    let folder = Folder::empty().with_fixture("in/massif.out", "logs/recorded/massif.txt");
    let expected = folder.stackmill("fold in/massif.out").ok().stacks();
    let tail = folder.start_tail("in --window 100ms --checkpoint state");
    wait_until(|| folder.sum_of_windows() == expected);
    drop(tail);
    folder.tail("in --window 100ms --checkpoint state --idle-exit 100ms").ok();
    assert_eq!(folder.sum_of_windows(), expected);
}

#[test]
fn a_damaged_file_does_not_end_the_others() {
    let folder = Folder::empty()
        .with("in/good.log", log::text(0..20))
        .with("in/picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0");
    folder.write("in/bad.data", [&b"PERFILE2"[..], &[0, 0xff].repeat(100)].concat());
    folder.tail("in --window 100ms --idle-exit 100ms").exits(3).says("in/bad.data: ");
    assert_eq!(folder.windows(), log::windows(0..20));
}

#[test]
fn events_that_do_not_add_up_are_written_apart() {
    let workload = Workload::new(50);
    let folder = Folder::empty().with("in/perf.data", workload.recorded().file());
    folder.write("in/faults.log", "app 7 5.01: 3 page-faults:\n\t10 main (/app)\n\n");
    folder.tail("in --window 1s --addrs --idle-exit 100ms").ok().says("does not add up");
    let windows = folder.windows();
    assert_eq!(windows["00000000005000000000.folded"], workload.stacks());
    assert_eq!(Vec::from_iter(windows.values())[1..], [&stacks([("app;main", 3)])]);
}

#[test]
fn a_silent_file_holds_no_window_back() {
    let folder = Folder::empty().with("in/silent.log", log::text(0..1)).with("in/chatty.log", "starting\n");
    let _tail = folder.start_tail("in --window 100ms");
    let mut next = 1;
    wait_until(|| {
        folder.append("in/busy.log", log::text(next..next + 1));
        folder.append("in/chatty.log", "all is well\n");
        next += 1;
        folder.windows().len() > 3
    });
}

#[test]
fn its_own_files_and_the_excluded_ones_are_not_read() {
    let folder = Folder::empty().with("a.log", log::text(0..20)).with("b.log", log::text(20..40));
    for _ in 0..2 {
        folder.tail(". --exclude b.* --window 100ms --checkpoint state --idle-exit 1500ms").ok();
        assert_eq!(folder.windows(), log::windows(0..20));
    }
}

#[test]
fn a_file_that_is_left_out_for_one_run_keeps_its_position() {
    let folder = Folder::empty().with("in/a.log", log::text(0..10)).with("in/b.log", log::text(10..20));
    let run = |words: &str| {
        folder.tail(&format!("in --window 100ms --checkpoint state --idle-exit 100ms {words}")).ok()
    };
    run("");
    folder.append("in/b.log", log::text(20..30));
    run("--exclude b.log");
    assert_eq!(folder.windows(), log::windows(0..20));
    run("");
    assert_eq!(folder.windows(), log::windows(0..30));
}

#[test]
fn more_files_than_descriptors_are_followed() {
    let folder = Folder::empty();
    fs::create_dir(folder.path("in")).unwrap();
    for index in 0..600 {
        folder.write(&format!("in/{index}.log"), log::text(index..index + 1));
    }
    let run = folder.tail("in --window 1s --idle-exit 200ms");
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 300; exec \"$0\" \"$@\""]).current_dir(folder.root());
    stackmill_testkit::output_of(limited.arg(run.command.get_program()).args(run.command.get_args()));
    assert_eq!(folder.sum_of_windows(), sum_of(log::windows(0..600)));
    assert_eq!(files_under(&folder.path("out")).len(), 6);
}

#[test]
fn each_profile_keeps_its_own_names() {
    for ending in ["pb.gz", "speedscope.json", "parquet"] {
        let folder = Folder::empty().with("in/notes.txt", "");
        for name in ["alpha", "beta", "gamma", "delta"] {
            folder.stackmill(&format!("fold - -o in/{name}.{ending}")).input(format!("main;{name} 1\n")).ok();
        }
        folder.tail("in --window 100ms --idle-exit 700ms --jobs 1").ok();
        let leaves = Vec::from_iter(
            folder.sum_of_windows().into_keys().map(|stack| stack.rsplit(';').next().unwrap().to_owned()),
        );
        assert_eq!(leaves, ["alpha", "beta", "delta", "gamma"], "{ending}");
    }
}

#[test]
fn a_stop_inside_a_stack_leaves_it_to_the_next_run() {
    let error = "a.Oops: bad\n\tat a.B.leaf(B.java:3)\n\tat a.B.main(B.java:9)\n";
    let (start, rest) = error.split_at(error.rfind('\t').unwrap());
    let folder = Folder::empty().with("log", format!("{error}{}{start}", "10:00:00 served\n".repeat(3)));
    let tail = folder.start_tail("log --window 20ms --checkpoint state --collapse-recursion");
    // Another frame now and then shows that the writer has not paused.
    wait_until(|| {
        folder.append("log", "\tat a.B.leaf(B.java:3)\n");
        !folder.windows().is_empty()
    });
    tail.stops_on("TERM");
    folder.append("log", rest);
    folder.tail("log --window 20ms --checkpoint state --collapse-recursion --idle-exit 100ms").ok();
    assert_eq!(folder.sum_of_windows(), stacks([("a.B.main;a.B.leaf", 2)]));
}

#[test]
fn a_profile_that_takes_the_place_of_one_that_was_read_is_no_gap() {
    let folder = Folder::empty();
    let mut expected = Stacks::new();
    for (name, stack) in
        [("cpu-20261224", "main;a"), ("cpu-20261225", "main;b"), ("cpu", "main;c"), ("cpu", "main;d")]
    {
        folder.write("source", format!("{stack} 1\n"));
        folder.stackmill("fold source -o profile.pb.gz").ok();
        let _ = fs::remove_dir_all(folder.path("in"));
        folder.write(&format!("in/{name}.pb.gz"), folder.read("profile.pb.gz"));
        folder.tail("in --by none --checkpoint state --idle-exit 100ms").ok();
        expected.insert(stack.to_owned(), 1);
        assert_eq!(folder.sum_of_windows(), expected);
    }
}

#[test]
fn a_numbered_log_has_its_own_labels_only_if_it_is_an_input() {
    for (inputs, second, is_noted) in
        [("in", "node;main;b", true), ("in in/node.1.log", "node.1;main;b", false)]
    {
        let folder = Folder::empty().with("in/node.log", "main;a 1\n").with("in/node.1.log", "main;b 1\n");
        let options = "--input-format folded --path-labels {name}.log --by name --idle-exit 1s";
        let outcome = folder.tail(&format!("{inputs} {options}")).ok();
        assert_eq!(
            outcome.stderr.contains("in/node.1.log is taken for a rotated file of in/node.log"),
            is_noted
        );
        assert_eq!(folder.sum_of_windows(), stacks([("node;main;a", 1), (second, 1)]));
    }
}

#[test]
fn a_stop_tells_what_is_left_unread() {
    let folder = Folder::empty().with("in/log", log::text(0..10));
    let errors = fs::File::create(folder.path("errors")).unwrap();
    let tail = Running(folder.tail("in --window=100ms").command.stderr(errors).spawn().unwrap());
    wait_until(|| folder.path("out/00000000005000000000.folded").exists());
    tail.signal("STOP");
    folder.append("in/log", log::text(10..11).repeat(200_000));
    tail.signal("TERM");
    tail.signal("CONT");
    tail.succeeds();
    assert!(folder.text("errors").contains("bytes unread in 1 file"), "{}", folder.text("errors"));
}

#[test]
fn a_pattern_in_an_absent_folder_is_warned_of_beside_one_that_matches() {
    let folder = Folder::empty().with("logs/app.log", log::text(0..1));
    folder.tail("logs/*.log lgos/*.log --idle-exit 100ms").ok().says("lgos/*.log does not exist");
}
