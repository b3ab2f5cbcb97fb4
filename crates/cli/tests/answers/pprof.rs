//! pprof as the way to store, move and merge a profile.

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use stackmill_testkit::demo::{DEMO_PERIOD, Figures, demo_samples, demo_stacks, reported};
use stackmill_testkit::{Folder, stackmill, testdata};

fn stored_demo() -> Vec<u8> {
    let mut bytes = Vec::new();
    let file = fs::File::open(testdata("profiles/version-1.pb.gz")).unwrap();
    GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_stored_profile_folds_like_its_trace_without_the_binary() {
    let folder = Folder::demo();
    let options = ["", "--lines", "--annotate", "--no-inline", "--no-inline --lines", "--no-demangle"];
    let options =
        [&options[..], &["--by none", "--by pid,tid,comm", "--by event", "--weight samples"]].concat();
    let fold = |trace, options| folder.stackmill(&format!("fold {trace} {options}")).ok().text();
    let expected = Vec::from_iter(options.iter().map(|options| fold("perf.data", options)));
    folder.stackmill("fold -o demo.pb.gz").ok();
    fs::remove_file(folder.path("demo")).unwrap();
    for (options, expected) in options.iter().zip(expected) {
        assert_eq!(fold("demo.pb.gz", options), expected, "{options}");
    }
}

#[test]
fn fractions_marks_and_any_bytes_survive() {
    let logs: [&[u8]; 4] = [
        b"a;b 0.125\na;c 2.5\n",
        b"caf\xe9;\xff\xfe 3\n",
        "a;\u{10ff80}\u{10ffff};\u{10ff7f} 3\n".as_bytes(),
        b"a;b_[i];c_[k] 1\nd_[j] 2\n",
    ];
    for log in logs {
        let stored = stackmill("fold - --format pprof").input(log).ok().stdout;
        let folded = stackmill("fold -").input(stored).ok().stdout;
        assert_eq!(folded.escape_ascii().to_string(), log.escape_ascii().to_string());
    }
}

#[test]
fn merging_gives_the_same_bytes_in_any_order() {
    let folder = Folder::demo();
    for words in ["--time ..0.1 -o a.pprof", "--time 0.1..0.25 -o b.pprof", "--time 0.25.. -o c.pprof"] {
        folder.stackmill(&format!("fold {words}")).ok();
    }
    folder.stackmill("fold c.pprof a.pprof -o ca.pprof").ok();
    let merged = |traces| folder.stackmill(&format!("fold {traces} --format pprof")).ok().stdout;
    let first = merged("a.pprof b.pprof c.pprof");
    for traces in ["c.pprof b.pprof a.pprof", "b.pprof a.pprof c.pprof", "b.pprof ca.pprof"] {
        assert!(merged(traces) == first, "{traces}");
    }
    assert_eq!(stackmill("fold - --by none --weight samples").input(first).ok().stacks(), demo_stacks());
}

#[test]
fn version_1_opens_whole() {
    let fold = |options| stackmill(&format!("fold - {options}")).input(stored_demo()).ok();
    assert_eq!(fold("--by none --weight samples").stacks(), demo_stacks());
    let stacks = fold("--lines --annotate --by event,comm").stacks();
    assert_eq!(stacks.values().sum::<u64>(), demo_samples() * DEMO_PERIOD);
    let stack = "cpu-clock:u;demo;_start;main (demo.c:130);analyse (demo.c:123);count_words (demo.c:82);\
        insert_word (demo.c:67);find_slot (demo.c:61)_[i];compare_text (demo.c:54)";
    assert_eq!(stacks.get(stack), Some(&(48 * DEMO_PERIOD)), "{stacks:?}");
}

#[test]
fn profiles_that_go_wrote_have_the_figures_that_go_gives() {
    for name in ["profiles/go-cpu", "profiles/go-heap"] {
        let row = |line: &str| {
            let [own, total, name] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
            (name.to_owned(), (own.parse().unwrap(), total.parse().unwrap()))
        };
        let top = fs::read_to_string(testdata(name).with_extension("txt")).unwrap();
        let report = stackmill("report --json").arg(testdata(name).with_extension("pb.gz")).ok().json();
        assert_eq!(reported(&report["functions"]), Figures::from_iter(top.lines().map(row)));
    }
}

#[test]
fn a_cut_profile_keeps_the_samples_before_the_cut() {
    let (whole, known) = (stored_demo(), demo_stacks());
    let cut = stackmill("fold - --by none --weight samples").input(&whole[..whole.len() - 3]).exits(3);
    let stacks = cut.says("cut off").stacks();
    assert!(stacks.len() + 1 >= known.len() && stacks != known);
    assert!(stacks.iter().all(|(stack, count)| *count <= known[stack]));
    let compressed = fs::read(testdata("profiles/version-1.pb.gz")).unwrap();
    for len in (20..compressed.len()).step_by(97) {
        let code = stackmill("fold -").input(&compressed[..len]).run().code;
        assert!(matches!(code, Some(1 | 3)), "{len} bytes: {code:?}");
    }
}

#[test]
fn a_newer_version_is_refused() {
    let (mut bytes, mark) = (stored_demo(), b"profile version 1");
    let start = bytes.windows(mark.len()).position(|window| window == mark).unwrap();
    bytes[start + mark.len() - 1] = b'9';
    stackmill("fold -").input(bytes).exits(1).says("needs a newer stackmill");
}

#[test]
fn the_first_mapping_is_the_program() {
    let sample = |period: u32, program: &str| {
        format!(
            "app 1 1.0: {period} cpu-clock:\n\t10 read (/lib/libc.so.6)\n\t20 main ({program})\n\t30 start (/lib/ld.so)\n\n"
        )
    };
    let stored =
        stackmill("fold - --format pprof").input(sample(1, "/bin/sh") + &sample(5, "/srv/app")).ok().stdout;
    let profile = <stackmill_model::pprof::Profile as prost::Message>::decode(&*stored).unwrap();
    assert_eq!(&profile.strings[profile.mappings[0].path as usize][..], b"/srv/app");
}
