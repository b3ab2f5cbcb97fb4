//! Inputs that appear, grow, rotate and end.

use std::io::Write;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::log;
use crate::scene::{Scene, wait_until};
use crate::writer::workload::Workload;

#[test]
fn a_log_appears_later_and_grows_in_odd_pieces() {
    let scene = Scene::empty();
    let tail = scene.start("log --window 100ms");
    thread::sleep(Duration::from_millis(200));
    for piece in log::text(0..55).as_bytes().chunks(37) {
        scene.append("log", piece);
        thread::sleep(Duration::from_millis(3));
    }
    wait_until(|| scene.sum() == crate::scene::sum_of(log::windows(0..55)));
    tail.stops_on("INT");
}

#[test]
fn half_a_record_is_not_yet_written() {
    let (scene, text) = (Scene::empty(), log::text(0..11));
    let (most, rest) = text.split_at(text.len() - 17);
    scene.append("log", most);
    let tail = scene.start("log --window 100ms");
    wait_until(|| scene.windows() == log::windows(0..10));
    scene.append("log", rest);
    wait_until(|| scene.windows() == log::windows(0..11));
    tail.stops_on("TERM");
}

#[test]
fn a_log_is_followed_through_renaming_and_truncation() {
    let scene = Scene::empty();
    scene.append("log", log::text(0..20));
    let tail = scene.start("log --window 100ms");
    wait_until(|| !scene.windows().is_empty());
    scene.append("log", log::text(20..30));
    fs::rename(scene.path("log"), scene.path("log.1")).unwrap();
    scene.append("log", log::text(30..50));
    wait_until(|| scene.windows() == log::windows(0..50));
    // It is longer than before at once, so only its content shows the truncation.
    fs::write(scene.path("log"), log::text(50..90)).unwrap();
    wait_until(|| scene.windows() == log::windows(0..90));
    tail.stops_on("TERM");
}

#[test]
fn a_new_recording_takes_the_place_of_an_unfinished_one() {
    let (scene, workload) = (Scene::empty(), Workload::new(500));
    scene.append("perf.data", workload.recorded().unfinished_file());
    let tail = scene.start("perf.data --addrs --window 100ms");
    wait_until(|| scene.sum() == workload.stacks());
    scene.append("next", workload.recorded().file());
    fs::rename(scene.path("next"), scene.path("perf.data")).unwrap();
    tail.succeeds();
    assert_eq!(
        scene.sum(),
        workload.stacks().into_iter().map(|(stack, weight)| (stack, 2 * weight)).collect()
    );
}

#[test]
fn a_fifo_ends_with_its_writer() {
    let scene = Scene::empty();
    assert!(Command::new("mkfifo").arg(scene.path("fifo")).status().unwrap().success());
    let tail = scene.start("fifo --window 100ms");
    scene.append("fifo", log::text(0..35));
    tail.succeeds();
    assert_eq!(scene.windows(), log::windows(0..35));
}

#[test]
fn compression_and_a_byte_order_mark_are_seen_through() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let (plain, marked) = (log::text(0..35), format!("\u{feff}{}", log::text(0..35)));
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(plain.as_bytes()).unwrap();
    for bytes in [gzip(&plain), bzip2.finish().unwrap(), gzip(&marked), marked.into_bytes()] {
        let (file, pipe) = (Scene::empty(), Scene::empty());
        file.append("log", &bytes);
        file.tail("log --window 100ms --idle-exit 1s").ok();
        pipe.tail("- --window 100ms").input(bytes).in_pieces_of(1).ok();
        assert_eq!([file.windows(), pipe.windows()], [log::windows(0..35), log::windows(0..35)]);
    }
}
