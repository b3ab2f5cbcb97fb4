//! Inputs that appear, grow, rotate and end.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use stackmill_testkit::packing::{bzip2, gzip};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::{Folder, sum_of, wait_until};

use crate::log;

#[test]
fn a_log_appears_later_and_grows_in_odd_pieces() {
    let folder = Folder::empty();
    let tail = folder.start_tail("log --window 100ms");
    thread::sleep(Duration::from_millis(200));
    for piece in log::text(0..55).as_bytes().chunks(37) {
        folder.append("log", piece);
        thread::sleep(Duration::from_millis(3));
    }
    wait_until(|| folder.sum_of_windows() == sum_of(log::windows(0..55)));
    tail.stops_on("INT");
}

#[test]
fn half_a_record_is_not_yet_written() {
    let (folder, text) = (Folder::empty(), log::text(0..11));
    let (most, rest) = text.split_at(text.len() - 17);
    folder.append("log", most);
    let tail = folder.start_tail("log --window 100ms");
    wait_until(|| folder.windows() == log::windows(0..10));
    folder.append("log", rest);
    wait_until(|| folder.windows() == log::windows(0..11));
    tail.stops_on("TERM");
}

#[test]
fn a_log_is_followed_through_renaming_and_truncation() {
    let folder = Folder::empty();
    folder.append("log", log::text(0..20));
    let tail = folder.start_tail("log --window 100ms");
    wait_until(|| !folder.windows().is_empty());
    folder.append("log", log::text(20..30));
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    folder.append("log", log::text(30..50));
    wait_until(|| folder.windows() == log::windows(0..50));
    // It is longer than before at once, so only its content shows the truncation.
    fs::write(folder.path("log"), log::text(50..90)).unwrap();
    wait_until(|| folder.windows() == log::windows(0..90));
    tail.stops_on("TERM");
}

#[test]
fn a_new_recording_takes_the_place_of_an_unfinished_one() {
    let (folder, workload) = (Folder::empty(), Workload::new(500));
    folder.append("perf.data", workload.recorded().unfinished_file());
    let tail = folder.start_tail("perf.data --addrs --window 100ms");
    wait_until(|| folder.sum_of_windows() == workload.stacks());
    folder.append("next", workload.recorded().file());
    fs::rename(folder.path("next"), folder.path("perf.data")).unwrap();
    tail.succeeds();
    assert_eq!(
        folder.sum_of_windows(),
        workload.stacks().into_iter().map(|(stack, weight)| (stack, 2 * weight)).collect()
    );
}

#[test]
fn a_fifo_ends_with_its_writer() {
    let folder = Folder::empty();
    assert!(Command::new("mkfifo").arg(folder.path("fifo")).status().unwrap().success());
    let tail = folder.start_tail("fifo --window 100ms");
    folder.append("fifo", log::text(0..35));
    tail.succeeds();
    assert_eq!(folder.windows(), log::windows(0..35));
}

#[test]
fn compression_and_a_byte_order_mark_are_seen_through() {
    let (plain, marked) = (log::text(0..35), format!("\u{feff}{}", log::text(0..35)));
    for bytes in
        [gzip(plain.as_bytes()), bzip2(plain.as_bytes()), gzip(marked.as_bytes()), marked.into_bytes()]
    {
        let (file, pipe) = (Folder::empty(), Folder::empty());
        file.append("log", &bytes);
        file.tail("log --window 100ms --idle-exit 1s").ok();
        pipe.tail("- --window 100ms").input(bytes).in_pieces_of(1).ok();
        assert_eq!([file.windows(), pipe.windows()], [log::windows(0..35), log::windows(0..35)]);
    }
}
