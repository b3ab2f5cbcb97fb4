//! `diff --before … --after …`, on runs whose change is known.

use stackmill_testkit::Folder;

/// Five runs of each kind, which vary by up to 2%. `parse` has half of the time before.
fn runs() -> Folder {
    let folder = Folder::empty();
    for (run, noise) in [980, 990, 1000, 1010, 1020].into_iter().enumerate() {
        for (kind, parse, draw) in [("base", 10, 10), ("slow", 14, 10), ("fast", 1, 4), ("moved", 12, 8)] {
            let tier = if run % 2 == 0 { '*' } else { '~' };
            let stacks = format!(
                "main;parse;JS:{tier}scan a.js:{run} {}\nmain;draw {}\n",
                parse * noise,
                draw * noise
            );
            folder.write(&format!("{kind}/{run}.folded"), stacks);
        }
    }
    folder
}

#[test]
fn only_a_slowdown_beyond_the_allowance_fails() {
    let folder = runs();
    for (kind, options, verdict, change) in [
        ("slow", "--fail-slower 5", "slower", 20.0),
        ("slow", "--fail-slower 30", "same", 20.0),
        ("fast", "--fail-slower 0", "faster", -75.0),
        ("moved", "--fail-slower 5", "same", 0.0),
        ("moved", "--fail-slower 5 --function ^parse$", "slower", 20.0),
    ] {
        let words = format!("diff --before base/* --after {kind}/* --json {options}");
        let outcome = folder.stackmill(&words).exits(if verdict == "slower" { 4 } else { 0 });
        let answer: serde_json::Value = serde_json::from_slice(&outcome.stdout).unwrap();
        let [found, low, high] = ["change", "low", "high"].map(|key| answer["total"][key].as_f64().unwrap());
        assert_eq!(answer["verdict"], verdict, "{words}");
        assert!((found - change).abs() < 0.01 && low < change && change < high, "{answer}");
    }
}

#[test]
fn the_verdict_comes_first_and_one_function_explains_it_across_tiers() {
    let folder = runs();
    let text = folder.stackmill("diff --before base/* --after slow/* -o pr.md").ok().text();
    let printed = folder.stackmill("diff --before base/* --after slow/* --format md").ok().text();
    assert!(printed.starts_with("### Slower"), "{printed}");
    for text in [text, folder.text("pr.md"), printed] {
        assert!(text.lines().next().unwrap().to_lowercase().contains("slower"), "{text}");
        assert!(text.contains("scan a.js") && !text.contains("‹"), "{text}");
    }
}

#[test]
fn one_run_a_side_is_unsure() {
    let answer = runs()
        .stackmill("diff --before base/0.folded --after slow/0.folded --fail-slower 1 --json")
        .ok()
        .json();
    assert_eq!(answer["verdict"], "unsure");
    assert!(answer["total"]["runs_needed"].as_u64().unwrap() >= 2);
}
