//! Rotations, while `tail` runs, is stalled or is down. The library's simulation has many more.

use std::fs::{self, File};
use std::io::Write;

use stackmill_testkit::packing::{gzip, zstd};
use stackmill_testkit::{Folder, Running, sum_of, wait_until};

use crate::log;

const OPTIONS: &str = "log --window 100ms --checkpoint state";

fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

fn wait_for(folder: &Folder, samples: u64) {
    wait_until(|| folder.sum_of_windows() == sum_of(log::windows(0..samples)));
}

/// A run that has put the first 20 samples into windows.
fn started() -> (Folder, Running) {
    let folder = Folder::empty().with("log", log::text(0..20));
    let tail = folder.start_tail(OPTIONS);
    wait_for(&folder, 20);
    (folder, tail)
}

#[test]
fn a_kill_before_the_first_window_loses_no_rotated_file() {
    let folder = Folder::empty().with("log", log::text(0..20));
    let options = "log --window 1h --checkpoint state";
    let killed = folder.start_tail(options);
    wait_until(|| fs::read_to_string(folder.path("state")).is_ok_and(|state| state.contains("fingerprint")));
    drop(killed);
    rename(&folder, "log", "log.1");
    folder.append("log", log::text(20..30));
    folder.tail(options).arg("--idle-exit=100ms").ok();
    wait_for(&folder, 30);
}

#[test]
fn what_was_rotated_before_the_first_run_is_read_only_if_it_is_named() {
    for (inputs, first) in [("log", 20), ("log*", 0), (".", 0)] {
        let folder = Folder::empty().with("log.2.gz", gzip(log::text(0..10).as_bytes()));
        folder.write("log.1", log::text(10..20));
        folder.write("log", log::text(20..30));
        let run =
            || folder.tail(&format!("{inputs} --window 100ms --checkpoint state --idle-exit 100ms")).ok();
        run();
        rename(&folder, "log.2.gz", "log.3.gz");
        folder.write("log.2.zst", zstd(&folder.read("log.1")));
        rename(&folder, "log", "log.1");
        folder.write("log", log::text(30..40));
        run();
        assert_eq!(folder.windows(), log::windows(first..40), "{inputs}");
    }
}

#[test]
fn two_rotations_during_a_stall_lose_nothing() {
    let (folder, tail) = started();
    tail.signal("STOP");
    folder.append("log", log::text(20..30));
    folder.write("log.2.gz", gzip(&folder.read("log")));
    fs::remove_file(folder.path("log")).unwrap();
    folder.write("log.1", log::text(30..40));
    folder.write("log", log::text(40..50));
    tail.signal("CONT");
    wait_for(&folder, 50);
    tail.stops_on("TERM");
    assert_eq!(folder.sum_of_windows(), sum_of(log::windows(0..50)));
}

#[test]
fn a_second_writer_is_followed_in_the_renamed_file() {
    let (folder, tail) = started();
    rename(&folder, "log", "log.1");
    folder.append("log", log::text(20..30));
    wait_for(&folder, 30);
    folder.append("log.1", log::text(30..40));
    wait_for(&folder, 40);
    tail.stops_on("TERM");
}

#[test]
fn copytruncate_under_a_writer_that_keeps_its_offset_leaves_only_a_hole() {
    let folder = Folder::empty();
    let mut writer = File::create(folder.path("log")).unwrap();
    let tail = folder.start_tail(OPTIONS);
    for round in 1..=3 {
        writer.write_all(log::text(round * 20 - 20..round * 20 - 10).as_bytes()).unwrap();
        wait_for(&folder, round * 20 - 10);
        tail.signal("STOP");
        writer.write_all(log::text(round * 20 - 10..round * 20).as_bytes()).unwrap();
        folder.write(&format!("log-2026120{round}"), folder.read("log"));
        writer.set_len(0).unwrap();
        tail.signal("CONT");
    }
    wait_for(&folder, 60);
    tail.stops_on("TERM");
}

#[test]
fn a_shorter_file_that_begins_alike_is_a_copy_only_if_it_is_older() {
    let (folder, tail) = started();
    folder.write(".copy", folder.read("log"));
    folder.append("log", log::text(20..30));
    wait_for(&folder, 30);
    tail.stops_on("TERM");
    rename(&folder, ".copy", "log.1");
    folder.write("log", log::text(30..40));
    folder.tail(OPTIONS).arg("--idle-exit=100ms").ok();
    assert_eq!(folder.sum_of_windows(), sum_of(log::windows(0..40)));

    rename(&folder, "log.1", "log.2");
    folder.write("log.1", log::text(30..31) + &log::text(40..41));
    folder.write("log", log::text(50..51));
    folder.tail(OPTIONS).arg("--idle-exit=100ms").exits(3).says("a gap");
    assert!(folder.windows().contains_key("00000000005400000000.folded"));
}

#[test]
fn a_gap_has_its_size_if_that_was_seen() {
    let folder = Folder::empty().with("log", log::text(0..20));
    let options = "log --window 1h --checkpoint state";
    let killed = folder.start_tail(options);
    wait_until(|| fs::read_to_string(folder.path("state")).is_ok_and(|state| state.contains("fingerprint")));
    drop(killed);
    fs::remove_file(folder.path("log")).unwrap();
    folder.write("log", log::text(20..30));
    let size = log::text(0..20).len();
    let words = format!("log: a gap of at least {},{:03} bytes", size / 1000, size % 1000);
    folder.tail(options).arg("--idle-exit=100ms").exits(3).says(&words);
    assert_eq!(folder.sum_of_windows(), sum_of(log::windows(20..30)));
}

#[test]
fn a_rotation_that_came_and_went_during_a_stall_is_a_gap() {
    let (folder, tail) = started();
    tail.signal("STOP");
    fs::remove_file(folder.path("log")).unwrap();
    folder.write("log.1", log::text(30..40));
    folder.write("log", log::text(40..50));
    tail.signal("CONT");
    wait_until(|| folder.windows().len() == 4);
    tail.signal("TERM");
    tail.exits(3);
}

#[test]
fn a_log_that_is_replaced_by_a_longer_self_is_not_read_again() {
    let (folder, tail) = started();
    folder.write(".log.new", log::text(0..30));
    rename(&folder, ".log.new", "log");
    wait_for(&folder, 30);
    tail.stops_on("TERM");
}

#[test]
fn each_form_of_rotated_name_is_read_once() {
    // The inputs, the log, and its rotated files with `N` for their number.
    let cases = [
        ("logs/app.log arch", "logs/app.log", "arch/app.log.N.gz"),
        ("logs/*.log arch", "logs/app.log", "arch/app.log.N.bak.gz"),
        ("logs/app.log logs/prev", "logs/app.log", "logs/prev/app.log.N.gz"),
        ("logs arch", "logs/app.log", "arch/app.log.N.gz"),
        ("logs", "logs/app.log", "logs/prev/app.log.N.gz"),
        ("logs", "logs/catalina.out", "logs/catalina.out.N.log.gz"),
        ("logs/app.log", "logs/app.log", "logs/app.log.N.bak.gz"),
        ("logs/app.log", "logs/app.log", "logs/app.log179820750N.gz"),
    ];
    for (inputs, live, rotated) in cases {
        let folder = Folder::empty().with(live, log::text(0..20));
        for old in ["arch", "logs/prev"] {
            fs::create_dir(folder.path(old)).unwrap();
        }
        let options = format!("{inputs} --window 100ms --checkpoint state");
        let rotate = |number: u64| {
            folder.append(live, log::text(number * 20..number * 20 + 10));
            folder.write(&rotated.replace('N', &number.to_string()), gzip(&folder.read(live)));
            fs::remove_file(folder.path(live)).unwrap();
            folder.write(live, log::text(number * 20 + 10..number * 20 + 20));
        };
        let tail = folder.start_tail(&options);
        wait_for(&folder, 20);
        tail.signal("STOP");
        (1..=2).for_each(rotate);
        tail.signal("CONT");
        wait_for(&folder, 60);
        tail.stops_on("TERM");
        (3..=4).for_each(rotate);
        folder.tail(&options).arg("--idle-exit=100ms").ok();
        assert_eq!(folder.sum_of_windows(), sum_of(log::windows(0..100)), "{inputs}: {rotated}");
    }
}

#[test]
fn a_log_in_its_old_folder_keeps_its_labels_and_shows_its_gaps() {
    let folder = Folder::empty().with("api/app.log", "main;parse 1\n");
    fs::create_dir(folder.path("arch")).unwrap();
    let options = "api/app.log arch --path-labels {service}/* --by service --checkpoint state --idle-exit 1s";
    folder.tail(options).ok();
    fs::remove_file(folder.path("api/app.log")).unwrap();
    folder.write("arch/app.log.1", "main;draw 1\n");
    folder.tail(options).exits(3).says("api/app.log: a gap");
    assert_eq!(Vec::from_iter(folder.sum_of_windows().into_keys()), ["api;main;draw", "api;main;parse"]);
}

#[test]
fn a_stall_in_which_rotation_keeps_no_file_is_a_gap() {
    let (folder, tail) = started();
    let birth = folder.path("log").metadata().unwrap().created();
    birth.expect("this test needs a TMPDIR whose file system stores when a file was made");
    tail.signal("STOP");
    for samples in [20..30, 30..40] {
        fs::remove_file(folder.path("log")).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1500));
        folder.write("log", log::text(samples));
    }
    tail.signal("CONT");
    wait_until(|| folder.windows().len() == 3);
    tail.signal("TERM");
    tail.exits(3);
}
