//! heaptrack and massif.

use stackmill_testkit::profilers::{check_heaptrack, check_massif, recorded};
use stackmill_testkit::stackmill;

use crate::stacks;

/// Version 2 of the format, whose strings have no lengths. `main` calls `grow`, which calls `operator new`.
const OLD: &str = "v 10100 2\nX ./app -v\nI 1000 3e44\ns /app\ns main\ns grow\ns operator new(unsigned long)\n\
                   i 10 1 2\ni 20 1 3\ni 30 1 4\nt 1 0\nt 2 1\nt 3 2\na 64 3\na a 1\n\
                   + 0\nc 3e8\n+ 0\n+ 1\n- 0\n- 0\n- 0\nc 7d0\n+ 1\n\n# strings: 4\n# ips: 3\n";

#[test]
fn heaptrack_agrees_with_the_program_and_with_heaptrack_print() {
    check_heaptrack(&recorded());
}

#[test]
fn massif_gives_its_peak_by_default_and_every_snapshot_on_request() {
    check_massif(&recorded());
}

#[test]
fn the_peak_is_each_stacks_share_at_one_moment() {
    let fold = |words: &str| stackmill(&format!("fold - {words}")).input(OLD).ok().stacks();
    assert_eq!(fold(""), stacks(&[("app;main", 10), ("app;main;grow", 200)]));
    assert_eq!(fold("--time 0.5.."), stacks(&[("app;main", 10), ("app;main;grow", 100)]));
    assert_eq!(fold("--event leaked"), stacks(&[("app;main", 20)]));
    assert_eq!(fold("--event heap"), fold("--event peak"));
    assert_eq!(stackmill("fold -").input(OLD.replace('\n', "\r\n")).ok().stacks(), fold(""));
}

#[test]
fn a_cut_recording_gives_the_allocations_before_the_cut() {
    let start = OLD.find("c 3e8").unwrap();
    for len in start..OLD.find("# strings").unwrap() {
        let outcome = stackmill("fold - --event allocations").input(&OLD[..len]).exits(3).says("cut off");
        let whole_lines =
            OLD[..len].split_inclusive('\n').filter(|line| line.starts_with('+') && line.ends_with('\n'));
        assert_eq!(outcome.stacks().values().sum::<u64>(), whole_lines.count() as u64);
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let cases = [
        (OLD.replace("10100 2", "20000 4"), 1, "version 4"),
        (OLD.replace("s /app", "m 1 -"), 1, "heaptrack_interpret"),
        (OLD.replace("c 7d0\n+ 1", "+ 2"), 3, "line 23: the line is malformed"),
        (OLD.replace("t 3 2", "t 3 3"), 1, "line 13"),
        (OLD.repeat(2), 3, "another recording starts here"),
        (OLD.replace("c 7d0", &"s".repeat(33 << 20)), 3, "limit of 32 MiB"),
    ];
    for (text, code, words) in cases {
        stackmill("fold -").input(text).exits(code).says(words);
    }
}
