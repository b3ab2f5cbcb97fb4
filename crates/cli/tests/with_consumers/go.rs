//! `go tool pprof` reads our profiles, and we read Go's.

use std::process::Command;

use stackmill_testkit::demo::{DEMO_PERIOD, Figures, demo_stacks, figures_of, reported};
use stackmill_testkit::{Folder, testdata};

use crate::consumers::output;

fn go(folder: &Folder, words: &str) -> String {
    output(folder, Command::new("go").args(words.split(' ')))
}

/// Flat and cumulative values.
fn top(folder: &Folder, words: &str) -> Figures {
    let row = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let number = |field: &str| field.trim_end_matches(char::is_alphabetic).parse().unwrap();
        let name = fields[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
        (name, (number(fields[0]), number(fields[3])))
    };
    let text = go(folder, &format!("tool pprof -top -nodefraction 0 {words}"));
    text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(row).collect()
}

fn report(folder: &Folder, words: &str) -> Figures {
    reported(&folder.stackmill(&format!("report --json {words}")).ok().json()["functions"])
}

#[test]
fn go_reads_our_profile() {
    let folder = Folder::demo();
    folder.stackmill("fold -o demo.pb.gz").ok();
    let found = top(&folder, "-unit ns demo.pb.gz");
    assert_eq!(found, figures_of(&demo_stacks(), DEMO_PERIOD));
    assert_eq!(found, report(&folder, "perf.data"));
    assert_eq!(top(&folder, "-sample_index samples demo.pb.gz"), figures_of(&demo_stacks(), 1));

    go(&folder, "tool pprof -proto -output twice.pb.gz demo.pb.gz demo.pb.gz");
    assert_eq!(report(&folder, "twice.pb.gz"), figures_of(&demo_stacks(), 2 * DEMO_PERIOD));
}

#[test]
fn go_leaves_our_names_whole() {
    let name = "<Vec<T> as Drop>::drop";
    let folder = Folder::demo().with("log", format!("{name} 3\n"));
    folder.stackmill("fold log --input-format folded -o log.pb.gz").ok();
    assert_eq!(top(&folder, "log.pb.gz"), Figures::from([(name.to_owned(), (3, 3))]));
}

#[test]
fn we_read_the_profiles_that_go_writes() {
    let folder = Folder::demo().with("busy.go", std::fs::read(testdata("profiles/busy.go")).unwrap());
    go(&folder, "run busy.go");
    for (theirs, ours, function) in [
        ("-unit ns go-cpu.pb.gz", "go-cpu.pb.gz", "main.descend"),
        ("-sample_index samples go-cpu.pb.gz", "go-cpu.pb.gz --weight samples", "main.descend"),
        ("-unit B go-heap.pb.gz", "go-heap.pb.gz", "main.keep"),
        ("-sample_index alloc_objects go-heap.pb.gz", "go-heap.pb.gz --event alloc_objects", "main.keep"),
    ] {
        let expected = top(&folder, theirs);
        assert!(expected.contains_key(function), "{expected:?}");
        assert_eq!(report(&folder, ours), expected, "{ours}");
    }
}
