//! Runs of NUL bytes: a hole at the start is skipped, and any other is damage.

use std::fs::File;
use std::os::unix::fs::FileExt;

use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, Random, stackmill};

use crate::fixtures::{COLLAPSIBLE, FIXTURES, log};

#[test]
fn a_leading_hole_is_skipped() {
    for fixture in FIXTURES {
        let bytes = [&[0; 22], log(fixture.file).as_bytes()].concat();
        let outcome = fixture.fold().input(bytes).ok().says("NUL bytes skipped at the start");
        assert_eq!(outcome.stacks(), fixture.stacks(), "{}", fixture.file);
    }
    for (format, file) in COLLAPSIBLE {
        let collapse = || stackmill(&format!("collapse {format}"));
        let holed = collapse().input([&[0; 22], log(file).as_bytes()].concat()).ok();
        assert_eq!(holed.text(), collapse().input(log(file)).ok().text(), "{file}");
    }
}

#[test]
fn a_leading_hole_may_be_longer_than_any_buffer() {
    for len in [1, (1 << 20) - 3, (4 << 20) - 3, 4 << 20, 9 << 20] {
        let bytes = [vec![0; len], b"main;new 1\n".repeat(3)].concat();
        let folder = Folder::of(&[("plain".to_owned(), bytes.clone()), ("packed".to_owned(), gzip(&bytes))]);
        assert_eq!(folder.stackmill("fold plain packed").ok().text(), "main;new 6\n", "{len}");
    }
}

#[test]
fn a_leading_hole_may_be_one_of_a_sparse_file() {
    let folder = Folder::empty();
    File::create(folder.path("log")).unwrap().write_all_at(b"main;new 1\n", (5 << 20) + 77).unwrap();
    assert_eq!(folder.stackmill("fold log").ok().says("5,242,957").text(), "main;new 1\n");
}

#[test]
fn nothing_but_nuls_is_no_result() {
    stackmill("fold -").input([0; 5000]).exits(1).says("format");
    stackmill("fold - --input-format folded").input([0; 5000]).exits(1).says("only NUL bytes");
}

#[test]
fn a_run_anywhere_else_is_damage_and_invents_no_stack() {
    let mut random = Random::new(1);
    for fixture in FIXTURES {
        let whole = fixture.stacks();
        // A log with several events has another default once its first sample is lost.
        let options = match fixture.file {
            "written/perf-script.txt" => vec!["--event=cycles:u"],
            "recorded/valgrind.txt" if fixture.filter.is_empty() => vec!["--event=errors"],
            "written/bpftrace.txt" if fixture.filter.is_empty() => vec!["--event=@"],
            "written/ghcprof.txt" if fixture.filter.is_empty() => vec!["--event=ticks"],
            _ => Vec::new(),
        };
        for _ in 0..4 {
            let mut bytes = log(fixture.file).into_bytes();
            let start = 1 + random.index(bytes.len() - 1);
            let end = bytes.len().min(start + 1 + random.index(150));
            bytes[start..end].fill(0);
            let run = fixture.fold().arg(format!("--input-format={}", fixture.format));
            let outcome = options.iter().fold(run, |run, option| run.arg(option)).input(bytes).run();
            let context = format!("{} at {start}..{end}: {}{}", fixture.file, outcome.text(), outcome.stderr);
            assert!(matches!(outcome.code, Some(1..=3)), "{context}");
            for (stack, weight) in outcome.stacks() {
                // Where the run has taken only the line that names a thread, its stack lacks that root.
                let is_same = |known: &str| {
                    known == stack || known.split_once(';').is_some_and(|(_, frames)| frames == stack)
                };
                let all: u64 =
                    whole.iter().filter(|(known, _)| is_same(known)).map(|(_, weight)| weight).sum();
                assert!(weight <= all, "{context}");
            }
        }
    }
}

#[test]
fn only_the_record_with_the_run_is_lost() {
    // A record, and the line in it that the run interrupts.
    let cases = [
        ("main;le|af 1\n", 1),
        ("app 7 1.000000: cycles:\n\t10 le|af (/a)\n\t20 main (/a)\n\n", 2),
        ("@[\n    le|af+1\n    main+1\n]: 1\n", 2),
        ("  a`le|af\n  a`main\n  1\n\n", 1),
        ("goroutine 1 [running]:\na.leaf()\n\ta.g|o:1\na.main()\n\ta.go:2\n\n", 3),
    ];
    for (record, line) in cases {
        let good = record.replace('|', "");
        for len in [1, 3 << 20] {
            let text = [&*good, &good, &record.replace('|', &"\0".repeat(len)), &good].concat();
            let outcome = stackmill("fold -").input(text).exits(3);
            let outcome = outcome.says(&format!("line {}: NUL bytes", 2 * good.lines().count() + line));
            assert_eq!(outcome.stacks(), stackmill("fold -").input(good.repeat(3)).ok().stacks(), "{record}");
        }
    }
}

#[test]
fn a_run_at_the_end_is_damage() {
    let record = "app 7 1.000000: cycles:\n\t10 leaf (/a)\n\n";
    for command in ["fold -", "collapse perf"] {
        let outcome = stackmill(command).input([record, "\0\0\0\0"].concat()).exits(3);
        assert_eq!(outcome.says("line 4: NUL bytes").text(), "app;leaf 1\n");
    }
}

#[test]
fn nuls_far_inside_a_large_perf_script_cost_their_record_and_name_their_line() {
    let record = "app 7 1.000001: 1 cycles:\n\t1 leaf+0x1 (/app)\n\t2 main+0x2 (/app)\n\n";
    let mut bytes = record.repeat(50_000).into_bytes();
    for damaged in [20_000, 20_500, 40_000] {
        bytes[damaged * record.len() + 30..][..4].fill(0);
    }
    let folder = Folder::empty().with("log", bytes);
    let outcome =
        folder.stackmill("fold log").exits(3).says("line 80002").says("line 82002").says("line 160002");
    assert_eq!(outcome.text(), "app;main;leaf 49997\n");
}
