//! The demo recording, against what perf and llvm-symbolizer make of it.

use std::collections::BTreeMap;
use std::fs;

use stackmill_testkit::{Folder, Run, stackmill, testdata};

pub struct Frame<'a> {
    pub function: &'a str,
    position: &'a str,
    pub inlined: bool,
}

/// The reference stacks, with each frame spelt as `show` says, or left out.
pub fn expected(show: impl Fn(&Frame<'_>) -> Option<String>) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::new();
    for line in fs::read_to_string(testdata("demo/expected.txt")).unwrap().lines() {
        let (count, frames) = line.split_once(' ').unwrap();
        // `<` marks a function into which the one before it was inlined.
        let mut holds_next = false;
        let shown = frames.rsplit(' ').filter_map(|frame| {
            let (function, position) = frame.trim_start_matches('<').split_once('@').unwrap();
            let inlined = std::mem::replace(&mut holds_next, frame.starts_with('<'));
            show(&Frame { function, position, inlined })
        });
        *stacks.entry(shown.collect::<Vec<_>>().join(";")).or_default() += count.parse::<u64>().unwrap();
    }
    assert!(stacks.values().sum::<u64>() > 300);
    stacks
}

pub fn with_inlined() -> BTreeMap<String, u64> {
    expected(|frame| Some(frame.function.to_owned()))
}

pub fn without_inlined() -> BTreeMap<String, u64> {
    expected(|frame| (!frame.inlined).then(|| frame.function.to_owned()))
}

fn fold(options: &str) -> Run {
    stackmill(&format!("fold --by none --weight samples {options}")).arg(testdata("demo/perf.data"))
}

#[test]
fn stacks_are_those_of_perf_and_llvm() {
    let stacks = fold("").ok().stacks();
    assert_eq!(stacks, with_inlined());
    assert!(stacks.contains_key("_start;main;analyse;count_words;insert_word;find_slot;compare_text"));
}

#[test]
fn the_first_flame_graph_is_whole_and_draws_no_warning() {
    let folder = Folder::empty();
    let graph = folder.path("flame.svg");
    let outcome = stackmill("fold").arg(testdata("demo/perf.data")).arg("-o").arg(&graph).ok();
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    outcome.says("100% complete").says("100% named");
    assert!(fs::read_to_string(graph).unwrap().contains("find_slot"));
}

#[test]
fn no_inline_leaves_the_real_frames() {
    assert_eq!(fold("--no-inline").ok().stacks(), without_inlined());
}

#[test]
fn annotate_marks_inlined_frames() {
    let marked =
        expected(|frame| Some(format!("{}{}", frame.function, if frame.inlined { "_[i]" } else { "" })));
    assert_eq!(fold("--annotate").ok().stacks(), marked);
}

#[test]
fn lines_are_those_of_the_calls() {
    let show = |frame: &Frame<'_>| match frame.function {
        // Written in assembly, so it has no lines.
        "_start" => "_start".to_owned(),
        function => format!("{function} ({})", frame.position),
    };
    assert_eq!(fold("--lines").ok().stacks(), expected(|frame| Some(show(frame))));
    let real = expected(|frame| (!frame.inlined).then(|| show(frame)));
    assert_eq!(fold("--lines --no-inline").ok().stacks(), real);
}
