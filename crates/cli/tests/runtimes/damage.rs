//! Logs and captures that are cut off, damaged or of another version.

use std::fs;
use std::io::Read;

use stackmill_testkit::mono::Event::*;
use stackmill_testkit::mono::{Event, FIRST, Log, example_log, in_ms};
use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Random, testdata};

use crate::captures::tour;
use crate::syscap::Capture;
use crate::{Trace, stacks};

/// Each buffer allocates one byte.
fn ten_buffers(middle: Vec<(i64, Event)>) -> Log {
    let mut log = Log::new(17);
    for index in 0..10 {
        let more = if index == 5 { middle.clone() } else { Vec::new() };
        in_ms(&mut log, FIRST, [more, vec![(index, Allocate(1, 1, None))]].concat());
    }
    log
}

#[test]
fn a_cut_keeps_the_whole_buffers_or_frames_before_it() {
    let (log, mut capture) = (ten_buffers(Vec::new()), Capture::new());
    (0..10).for_each(|time| _ = capture.allocation(time, 1, 1, 1, &[0x10]));
    for (bytes, ends) in [(log.bytes, log.ends), (capture.bytes, capture.ends)] {
        for len in (ends[0] + 1..ends[1]).step_by(9).chain(ends[3] + 1..ends[4]).chain([bytes.len() - 1]) {
            let whole = ends.iter().rposition(|&end| end <= len).unwrap();
            let outcome =
                Trace::new(&bytes[..len]).run("fold", "").exits(3).says(&format!("byte {}", ends[whole]));
            assert_eq!(outcome.stacks().values().sum::<u64>(), whole as u64, "cut at {len}");
        }
        Trace::new(&bytes[..ends[0] - 1]).run("fold", "").exits(1).says("header is cut off");
    }
}

#[test]
fn nuls_among_the_events_of_a_buffer_are_damage() {
    let mut log = ten_buffers(vec![(5, Allocate(1, 1, None)); 20]);
    let end = log.ends[6];
    log.bytes[end - 40..end].fill(0);
    let outcome = Trace::new(&log.bytes).run("fold", "").exits(3).says("NUL bytes");
    assert!((9..30).contains(&outcome.stacks().values().sum::<u64>()));
}

#[test]
fn a_real_log_that_is_cut_between_buffers_or_within_gzip_says_so() {
    let packed = fs::read(testdata("runtimes/recorded/calls.mlpd")).unwrap();
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
    let starts = Vec::from_iter((0..plain.len()).filter(|&at| plain[at..].starts_with(b"\x01LPM")));
    assert!(starts.len() > 20);
    for start in starts {
        Trace::new(&plain[..start]).run("report", "").exits(3).says("ends before its program did");
    }
    let report = Trace::new(&packed[..packed.len() - 9]).run("report --json", "").exits(3).json();
    assert_eq!(report["exception"]["throws"], 7);
}

#[test]
fn an_unfinished_capture_is_read_as_far_as_it_goes() {
    let whole = tour();
    let cut = &whole.bytes[..whole.ends[whole.ends.len() - 2]];
    let with =
        |at: usize, word: u64| [&whole.bytes[..at], &word.to_le_bytes(), &whole.bytes[at + 8..]].concat();
    // Within its symbols; without an end time; before its last frame index.
    for bytes in [cut.to_vec(), with(80, 0), with(88, 1 << 20)] {
        assert_eq!(Trace::new(bytes).run("report --json", "").exits(3).says("unfinished").json()["total"], 3);
    }
    assert_eq!(Trace::new(Capture::new().bytes).fold(""), stacks([]));
}

#[test]
fn damage_in_a_log_costs_one_buffer() {
    let unknown_tag = ten_buffers(vec![(5, Raw(0xfe))]).bytes;
    let mut log = ten_buffers(Vec::new());
    log.bytes[log.ends[5]] ^= 1;
    for (bytes, words) in [(unknown_tag, "0xfe"), (log.bytes, "no sound buffer")] {
        assert_eq!(
            Trace::new(bytes).run("fold", "").exits(3).says(words).stacks(),
            stacks([("unnamed;[unknown]", 9)])
        );
    }
}

#[test]
fn an_unknown_version_is_refused_by_number() {
    let cases = [(example_log(17).bytes, 6, 12), (example_log(17).bytes, 6, 18), (tour().bytes, 4, 2)];
    for (mut bytes, at, version) in cases {
        bytes[at] = version;
        for bytes in [gzip(&bytes), bytes] {
            Trace::new(bytes).run("report", "").exits(1).says(&format!("version {version};"));
        }
    }
}

#[test]
fn flipped_bytes_never_panic() {
    let mut random = Random::new(1);
    let commands = [
        "report",
        "report --time 0.1..0.3 --comm *",
        "fold --format jsonl",
        "info",
        "tail --idle-exit 1ms --window 1000h",
    ];
    for sound in [example_log(13).bytes, example_log(17).bytes, tour().bytes] {
        for command in commands.iter().cycle().take(50) {
            let mut bytes = sound.clone();
            for _ in 0..=random.below(6) {
                let at = 8 + random.below(sound.len() as u64 - 18) as usize;
                match random.below(3) {
                    0 => bytes[at..=at + random.below(9) as usize].fill(0xff),
                    _ => bytes[at] ^= 1 << random.below(8),
                }
            }
            let outcome = Trace::new(bytes).run(command, "").run();
            assert!(matches!(outcome.code, Some(0..=3)), "{command}: {}", outcome.stderr);
        }
    }
}
