//! Each transform, against the same done naively to the demo's known stacks.

use stackmill_testkit::demo::{demo_samples, demo_stacks, figures_of, reported};
use stackmill_testkit::{Folder, Stacks, stackmill};

fn folded(frames: &[&str]) -> String {
    if frames.is_empty() { "[unknown]".to_owned() } else { frames.join(";") }
}

/// `reshape` returns whether the stack is kept.
fn check(options: &str, reshape: impl Fn(&mut Vec<&str>) -> bool) {
    let (known, mut expected) = (demo_stacks(), Stacks::new());
    for (stack, count) in &known {
        let mut frames = stack.split(';').collect();
        if reshape(&mut frames) {
            *expected.entry(folded(&frames)).or_default() += count;
        }
    }
    assert!(!expected.is_empty() && expected != known);
    let folder = Folder::demo();
    let run = |words| folder.stackmill(&format!("{words} --by none --weight samples {options}")).ok();

    assert_eq!(run("fold --stats tree.json").stacks(), expected, "folded");
    let mut streamed = Stacks::new();
    for sample in run("fold --format jsonl --stats rows.json").json_lines() {
        let names =
            sample["frames"].as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap());
        *streamed.entry(folded(&Vec::from_iter(names.rev()))).or_default() += 1;
    }
    assert_eq!(streamed, expected, "jsonl");
    run("fold -o shaped.pb.gz -o too.jsonl --stats both.json");
    assert_eq!(folder.stackmill("fold shaped.pb.gz --by none").ok().stacks(), expected, "to pprof");
    folder.stackmill("fold -o whole.pb.gz").ok();
    assert_eq!(run("fold whole.pb.gz --stats stored.json").stacks(), expected, "from pprof");
    assert_eq!(reported(&run("report --json").json()["functions"]), figures_of(&expected, 1), "report");

    let kept: u64 = expected.values().sum();
    for name in ["tree.json", "rows.json", "both.json", "stored.json"] {
        let counts = ["read", "kept", "filtered"].map(|key| folder.json(name)["samples"][key].clone());
        assert_eq!(counts, [demo_samples(), kept, demo_samples() - kept], "{name}");
    }
}

fn root_at(frames: &mut Vec<&str>, name: &str) {
    frames.drain(..frames.iter().position(|frame| *frame == name).unwrap_or(0));
}

/// Changes every stack, and drops none.
fn check_all(options: &str, reshape: impl Fn(&mut Vec<&str>)) {
    check(options, |frames| {
        reshape(frames);
        true
    });
}

#[test]
fn focus_and_ignore_see_inlined_frames() {
    check("--focus ^merge$", |frames| frames.contains(&"merge"));
    check("--ignore ^merge$ --ignore ^find_slot$", |frames| {
        !frames.contains(&"merge") && !frames.contains(&"find_slot")
    });
}

#[test]
fn hide_removes_inlined_frames_their_hosts_or_all() {
    check_all("--hide ^merge$", |frames| frames.retain(|frame| *frame != "merge"));
    check_all("--hide ^merge_sort$", |frames| frames.retain(|frame| *frame != "merge_sort"));
    check_all("--hide .", |frames| frames.clear());
}

#[test]
fn root_at_takes_the_outermost_match() {
    check_all("--root-at ^merge_sort$", |frames| root_at(frames, "merge_sort"));
    check_all("--root-at ^merge$", |frames| root_at(frames, "merge"));
}

#[test]
fn recursion_collapses_and_stacks_reverse() {
    check_all("--collapse-recursion", |frames| frames.dedup());
    check_all("--reverse", |frames| frames.reverse());
}

#[test]
fn the_order_of_the_steps_is_not_that_of_the_options() {
    let options = "--reverse --collapse-recursion --hide ^(b|root)$ --root-at ^root$ --focus ^main$";
    let folded = stackmill(&format!("fold - {options}")).input("main;root;a;b;a;c 3\nother;root;a 4\n").ok();
    assert_eq!(folded.text(), "c;a 3\n");
}
