//! Recordings of the JDK. `shop.jfr` is two runs, each of one chunk with a flush in it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use stackmill_testkit::packing::gzip;
use stackmill_testkit::profilers::{check_jfr, recorded, total};
use stackmill_testkit::{Folder, Random, Stacks, add_stacks, stackmill, wait_until};

use crate::is_part_of;

const HEADER: usize = 68;

fn fold(bytes: &[u8], code: i32) -> Stacks {
    stackmill("fold -").input(bytes).exits(code).stacks()
}

fn chunks() -> (Vec<u8>, Vec<u8>) {
    let mut first = recorded().read("shop.jfr");
    let second = first.split_off(u64::from_be_bytes(first[8..16].try_into().unwrap()) as usize);
    (first, second)
}

/// A chunk as it lay on the disk after its first flush, which ends in a copy of the header.
fn after_first_flush(chunk: &[u8]) -> Vec<u8> {
    let copy = HEADER + chunk[HEADER..].windows(4).position(|bytes| bytes == b"FLR\0").unwrap();
    assert!(copy + HEADER < chunk.len());
    [&chunk[copy..copy + HEADER], &chunk[HEADER..copy + HEADER]].concat()
}

#[test]
fn each_sample_is_as_jfr_print_shows_it() {
    check_jfr(&recorded());
}

#[test]
fn a_file_a_pipe_and_gzip_give_the_same_on_any_number_of_workers() {
    let folder = recorded();
    let (expected, bytes) = (folder.stackmill("fold shop.jfr -j1").ok().stacks(), folder.read("shop.jfr"));
    assert_eq!(stackmill("fold - -j3").input(gzip(&bytes)).ok().stacks(), expected);
    // The chunks now straddle the edges of windows.
    let (many, mut sum) = (bytes.repeat(15), Stacks::new());
    (0..15).for_each(|_| add_stacks(&mut sum, expected.clone()));
    assert_eq!(fold(&many, 0), sum);
    assert_eq!(folder.with("many", many).stackmill("fold many -j3").ok().stacks(), sum);
}

#[test]
fn the_time_of_a_jvm_adds_up_with_that_of_another_profiler() {
    let folder = recorded();
    let apart = total(&folder, "shop.jfr") + total(&folder, "gperftools.cpu");
    assert_eq!(total(&folder, "shop.jfr gperftools.cpu --event cpu"), apart);
}

#[test]
fn a_cut_recording_gives_what_was_whole() {
    let (first, second) = chunks();
    let both = [&first[..], &second].concat();
    let (of_first, of_both) = (fold(&first, 0), fold(&both, 0));
    let mut random = Random::new(1);
    let lengths = [1, 30, HEADER, HEADER + 1, second.len() - 1]
        .into_iter()
        .chain((0..12).map(|_| random.index(second.len() - 1) + 1));
    for len in lengths {
        let outcome = stackmill("fold -").input(&both[..first.len() + len]).exits(3).says("cut off");
        assert!(is_part_of(&of_first, &outcome.stacks()) && is_part_of(&outcome.stacks(), &of_both), "{len}");
    }
    let flushed = after_first_flush(&first);
    assert!(is_part_of(&fold(&flushed, 3), &fold(&first[..flushed.len() + 100], 3)));
    assert_eq!(fold(&both[..both.len() - 1], 3), of_both);
}

#[test]
fn an_unfinished_or_damaged_chunk_costs_no_other() {
    let (first, second) = chunks();
    let flushed = after_first_flush(&first);
    let mut expected = stackmill("fold -").input(&flushed[..]).exits(3).says("stackmill tail").stacks();
    assert!(!expected.is_empty() && is_part_of(&expected, &fold(&first, 0)));
    add_stacks(&mut expected, fold(&second, 0));
    assert_eq!(fold(&[&flushed, &b"\xff\xff half an event"[..], &second].concat(), 3), expected);

    let cut = &first[..first.len() - 3000];
    let mut expected = fold(cut, 3);
    add_stacks(&mut expected, fold(&second, 0));
    assert_eq!(fold(&[cut, &second].concat(), 3), expected);

    let mut zeroed = first.clone();
    zeroed[HEADER..20_000].fill(0);
    assert_eq!(fold(&[zeroed, second.clone()].concat(), 3), fold(&second, 0));
}

#[test]
fn tail_takes_each_flush_once_and_nothing_after_the_last() {
    let (chunk, _) = chunks();
    let flushed = after_first_flush(&chunk);
    // The JVM has written on, and not yet gone back to fill in a size.
    let folder =
        Folder::empty().with("chunk.jfr", [&flushed, &b"\x90\x80\x80\x00\x01 stale bytes"[..]].concat());
    let tail = folder.start_tail("chunk.jfr --window 50ms --idle-exit 20s");
    wait_until(|| folder.sum_of_windows() == fold(&flushed, 3));
    let file = File::options().write(true).open(folder.path("chunk.jfr")).unwrap();
    file.write_all_at(&chunk[flushed.len()..], flushed.len() as u64).unwrap();
    file.write_all_at(&chunk[..HEADER], 0).unwrap();
    tail.succeeds();
    assert_eq!(folder.sum_of_windows(), fold(&chunk, 0));
}

#[test]
fn the_format_of_oracles_jdk_8_is_named() {
    let header = [&b"FLR\0\0\0\0\x09"[..], &[1; 80]].concat();
    stackmill("fold -").input(header).exits(1).says("Oracle's JDK 7 and 8");
}
