//! Python's frames, and the code of runtimes with a JIT.

use stackmill_testkit::testdata;

use crate::support::{Bench, User, messages, weight_under};

fn python(version: &str) -> String {
    format!(
        "{}/{version}/bin/python",
        std::env::var("PYTHONS").expect("PYTHONS has to name the folder of .ci/install-pythons")
    )
}

#[test]
fn pythons_functions_stand_among_the_native_frames() {
    let bench = Bench::new("-O2");
    let script = testdata("recordings/structure.py").display().to_string();
    let pythons = ["3.11", "3.12", "3.13", "3.14"].map(python);
    for interpreter in pythons.iter().map(String::as_str).chain(["/usr/bin/python3"]) {
        let output = bench.record(User::Root, "", &[interpreter, &script, "6"]);
        let stacks = bench.stacks("--weight samples --hide-std --hide ^(?:_heapq|heapify|siftup|siftdown|cache_friendly).*|^\\[ --by none");
        let ways = [
            "consume;produce;spin",
            "<module>;main;arrange;Größe.__init__;spin",
            "<module>;main;arrange;Größe.__lt__;spin",
        ];
        let right = ways.map(|way| {
            stacks
                .iter()
                .filter(|(stack, _)| stack.contains(way))
                .map(|(_, &count)| count as f64)
                .sum::<f64>()
        });
        let all = weight_under(&stacks, "spin");
        assert!(
            right.iter().all(|&count| count > 10.0) && right.iter().sum::<f64>() >= 0.98 * all,
            "{interpreter}: {stacks:#?}"
        );
        assert!(all > 0.6 * weight_under(&stacks, ""), "{interpreter}: {}", messages(&output));
        let lines = bench.stacks("--lines");
        let in_loop = [11, 12].map(|line| weight_under(&lines, &format!("spin (structure.py:{line})")));
        assert!(in_loop[0] + in_loop[1] > 0.95 * weight_under(&lines, "spin ("), "{interpreter}: {lines:#?}");
    }
    // conda-forge's `_heapq` is a library of its own.
    bench.record(User::Root, "", &[&pythons[1], &script, "3"]);
    let through_extension = bench.stacks("--focus __lt__");
    assert!(
        through_extension
            .keys()
            .all(|stack| stack.split_once(";arrange;").is_some_and(|(_, inner)| inner.contains("siftup"))),
        "{through_extension:#?}"
    );
}

#[test]
fn an_older_python_gives_native_frames_and_says_so() {
    let bench = Bench::new("-O2");
    let output = bench.record(
        User::Root,
        "",
        &[&python("3.10"), &testdata("recordings/structure.py").display().to_string(), "2"],
    );
    assert!(messages(&output).contains("shows only its native frames"), "{}", messages(&output));
    assert!(weight_under(&bench.stacks(""), "_PyEval_EvalFrameDefault") > 0.0);
}

#[test]
fn a_runtime_is_told_which_flags_it_lacks_and_with_them_has_names() {
    let bench = Bench::new("-O2");
    bench.folder.write(
        "hot.js",
        "function churn(){let s=0;for(let i=0;i<1e6;i++)s+=i%7;return s} for(let i=0;i<500;i++)churn()",
    );
    let java = "class Hot { static long churn(){long s=0;for(int i=0;i<1000000;i++)s+=i%7;return s;} static long all; public static void main(String[] w){for(int i=0;i<1000;i++)all+=churn();} }";
    bench.folder.write("Hot.java", java);
    stackmill_testkit::output_of(std::process::Command::new("javac").arg(bench.folder.path("Hot.java")));
    for (program, argument) in [("node", "hot.js"), ("java", "Hot")] {
        let advice = messages(&bench.record(User::Root, "", &[program, argument]));
        let flags =
            advice.split_once("start it with `").and_then(|(_, rest)| rest.split_once('`')).expect(&advice).0;
        let command = Vec::from_iter([program].into_iter().chain(flags.split(' ')).chain([argument]));
        let output = bench.record(User::Root, "", &command);
        assert!(!messages(&output).contains("start it with"), "{}", messages(&output));
        let stacks = bench.stacks("");
        assert!(
            weight_under(&stacks, "churn") + weight_under(&stacks, "Hot.main")
                > 0.5 * weight_under(&stacks, ""),
            "{stacks:#?}"
        );
    }
}
