//! What holds for every output.

use std::fs;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use quick_xml::events::Event;
use stackmill_testkit::Folder;
use stackmill_testkit::demo::names;

const FILES: [&str; 8] = [
    "o.folded",
    "o.svg",
    "o.jsonl",
    "o.pprof",
    "o.speedscope.json",
    "o.firefox.json",
    "o.callgrind",
    "o.parquet",
];

fn all_outputs(ending: &str) -> String {
    FILES.map(|file| format!("-o {file}{ending}")).join(" ")
}

#[test]
fn no_byte_depends_on_the_jobs_or_on_the_other_outputs() {
    let line = |n: u32| format!("main;f{};g{};h{} {}\n", n % 7, n % 13, n % 31, n % 5 + 1);
    let folder = Folder::demo().with("log", String::from_iter((0..9000).map(line)));
    for trace in ["perf.data", "log --hide ^main$"] {
        let alone = FILES.map(|file| {
            folder.stackmill(&format!("fold {trace} --jobs 1 -o {file}")).ok();
            folder.read(file)
        });
        for jobs in [1, 2, 8] {
            folder.stackmill(&format!("fold {trace} --jobs {jobs} {}", all_outputs(""))).ok();
            for (file, alone) in FILES.iter().zip(&alone) {
                assert!(folder.read(file) == *alone, "{file} of {trace} with {jobs} jobs");
            }
        }
    }
}

#[test]
fn a_further_extension_compresses() {
    let folder = Folder::demo();
    folder.stackmill(&format!("fold {}", ["", ".gz", ".zst"].map(all_outputs).join(" "))).ok();
    for file in FILES {
        let mut inflated = Vec::new();
        MultiGzDecoder::new(&*folder.read(&format!("{file}.gz"))).read_to_end(&mut inflated).unwrap();
        assert!(zstd::decode_all(&*folder.read(&format!("{file}.zst"))).unwrap() == inflated, "{file}");
        // pprof is gzipped by definition, and never twice.
        let plain = if file == "o.pprof" { folder.read("o.pprof.gz") } else { inflated };
        assert!(folder.read(file) == plain, "{file}");
    }
}

#[test]
fn a_failure_leaves_existing_outputs_alone() {
    // pprof cannot hold this weight, which shows only after other outputs have been written.
    let folder = Folder::demo().with("huge", "a 18000000000000000000\n").with("junk", [0xff, 0, 0xfe, 1]);
    let folder = FILES.iter().fold(folder, |folder, file| folder.with(file, "old"));
    let entries = || fs::read_dir(folder.root()).unwrap().count();
    let before = entries();
    for trace in ["huge", "junk", "perf.data absent"] {
        folder.stackmill(&format!("fold {trace} {}", all_outputs(""))).exits(1);
        assert!(FILES.iter().all(|file| folder.read(file) == b"old"), "{trace}");
        assert_eq!(entries(), before);
    }
}

#[test]
fn markup_and_control_characters_stay_text() {
    let name = "</title><script>alert(\"&\")</script>]]>\\\x01\x1b\u{ffff}";
    let folder = Folder::demo().with("<b>&\"", format!("main;{name} 3\n"));
    folder.stackmill(&format!("fold <b>&\" {}", all_outputs(""))).ok();
    folder.stackmill("diff <b>&\" <b>&\" -o diff.svg").ok();
    for svg in ["o.svg", "diff.svg"].map(|file| folder.text(file)) {
        assert!(!svg.contains(['\x01', '\x1b', '\u{ffff}']) && svg.contains("&lt;script&gt;alert("));
        let (mut reader, mut scripts) = (quick_xml::Reader::from_str(&svg), 0);
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) if tag.name().as_ref() == "script" => scripts += 1,
                Event::Eof => break,
                _ => {}
            }
        }
        assert_eq!(scripts, 1);
    }
    assert_eq!(folder.json("o.jsonl")["frames"][0]["function"], name);
    assert!(names(&folder.json("o.speedscope.json")["shared"]["frames"]).contains(&name));
    assert!(
        folder.json("o.firefox.json")["threads"][0]["stringArray"].as_array().unwrap().contains(&name.into())
    );
    assert!(!folder.text("o.callgrind").contains(['\x01', '\x1b']));
}

#[test]
fn a_narrow_bar_keeps_the_telling_end_of_its_name() {
    let folder = Folder::demo().with("log", "a_crate::a_module::search 1\nsearch_in_a_long_way 1\nrest 18\n");
    let svg = folder.stackmill("fold log --format svg").ok().text();
    // 5% of 1,200 pixels has room for seven characters.
    assert!(svg.contains(">…search</text>") && svg.contains(">search…</text>"), "{svg}");
}

#[test]
fn a_stack_100_000_frames_deep_goes_through_everything() {
    const DEPTH: usize = 100_000;
    let log = Vec::from_iter((0..DEPTH).map(|depth| format!("f{}", depth % 50))).join(";") + " 3\n";
    let folder = Folder::demo().with("deep", &log);
    let run = |words: &str| folder.stackmill(words).ok();
    run(&format!("fold deep {}", all_outputs("")));
    assert!(folder.text("o.folded") == log && run("fold o.pprof").text() == log);
    assert_eq!(
        folder.json("o.speedscope.json")["profiles"][0]["samples"][0].as_array().unwrap().len(),
        DEPTH
    );
    assert_eq!(folder.text("o.jsonl").matches("\"function\"").count(), DEPTH);
    let shaped = run("fold deep --reverse --collapse-recursion --hide ^f7$ --root-at ^f1$ --focus f9").text();
    assert_eq!(shaped.split(';').count(), DEPTH - DEPTH / 50 - 1);
    assert!(run("report deep --tree --callers f1 --callees f2").text().lines().count() > DEPTH);
    assert_eq!(run("info deep --json").json()["events"][0]["weight"], 3);
    run("diff deep o.pprof -o diff.svg -o diff.folded");
    assert!(folder.text("diff.folded") == log.replace('\n', " 3\n"));
}
