//! Tries the manual's code blocks.
//!
//! - A block that names `testdata/` is run, and has to succeed. The blocks of one page share a scratch folder.
//! - A `console` block also shows what each command prints: standard output, and perhaps standard error after
//!   it. A line of `…` stands for any lines. Show nothing there that depends on the machine.
//! - In any other block, the options of each call have to parse.
//! - A `toml` block is a pipeline file.

use std::fs;

use stackmill_testkit::{Folder, Outcome, files_under, testdata};

use crate::pages::{CodeBlock, pages};
use crate::shell::calls;

/// The kernel may refuse `record`, and `view` does not end.
const NEVER_RUN: [&str; 2] = ["record", "view"];

struct Example {
    place: String,
    arguments: Vec<String>,
    is_runnable: bool,
    shown: Option<String>,
}

fn examples_in(block: &CodeBlock) -> Vec<Example> {
    let example = |arguments: Vec<String>, shown: Option<&str>| Example {
        place: format!("{}: stackmill {}", block.place, arguments.join(" ")),
        is_runnable: block.text.contains("testdata/")
            && arguments.first().is_some_and(|command| !NEVER_RUN.contains(&command.as_str())),
        shown: shown.map(str::to_owned),
        arguments,
    };
    if block.language != "console" {
        return calls(&block.text).into_iter().map(|arguments| example(arguments, None)).collect();
    }
    let mut examples = Vec::new();
    let session = format!("\n{}", block.text.replace("\\\n", ""));
    for exchange in session.split("\n$ ").skip(1) {
        let (line, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
        examples.extend(calls(line).into_iter().map(|arguments| example(arguments, Some(shown))));
    }
    examples
}

fn run(folder: &Folder, example: &Example, arguments: &[String]) -> Outcome {
    let mut run = folder.stackmill("").env("TZ", "UTC");
    run.command.args(arguments);
    let outcome = run.run();
    assert_eq!(outcome.code, Some(0), "{}\n{}", example.place, outcome.stderr);
    outcome
}

/// A link would let a command write into the checkout.
fn folder_with_testdata() -> Folder {
    let (folder, source) = (Folder::empty(), testdata(""));
    for path in files_under(&source) {
        let name = path.strip_prefix(&source).unwrap().display();
        folder.write(&format!("testdata/{name}"), fs::read(&path).unwrap());
    }
    folder
}

fn is_shown(shown: &str, printed: &str) -> bool {
    fn lines(text: &str) -> Vec<&str> {
        text.trim_end().lines().map(str::trim_end).collect()
    }
    fn agree(shown: &[&str], printed: &[&str]) -> bool {
        match shown {
            [] => printed.is_empty(),
            ["…", rest @ ..] => (0..=printed.len()).any(|skipped| agree(rest, &printed[skipped..])),
            [first, rest @ ..] => printed.first() == Some(first) && agree(rest, &printed[1..]),
        }
    }
    agree(&lines(shown), &lines(printed))
}

#[test]
fn examples_on_bundled_files_print_what_is_shown() {
    let mut compared = 0;
    for page in pages() {
        let mut folder = None;
        for example in page.blocks.iter().flat_map(examples_in).filter(|example| example.is_runnable) {
            let outcome = run(folder.get_or_insert_with(folder_with_testdata), &example, &example.arguments);
            let Some(shown) = &example.shown else { continue };
            let all = outcome.text() + &outcome.stderr;
            let agrees = is_shown(shown, &outcome.text()) || is_shown(shown, &all);
            assert!(agrees, "{}\nshows:\n{shown}\nprints:\n{all}", example.place);
            compared += 1;
        }
    }
    assert!(compared > 0);
}

#[test]
fn the_options_of_other_examples_parse() {
    let (folder, mut parsed) = (Folder::empty(), 0);
    for page in pages() {
        for example in page.blocks.iter().flat_map(examples_in).filter(|example| !example.is_runnable) {
            assert!(example.shown.is_none(), "{}\nits output cannot be checked; use `sh`", example.place);
            // The parser refuses what is wrong before `--help`, and then starts nothing.
            let options = example.arguments.iter().take_while(|&word| word != "--").cloned();
            run(&folder, &example, &Vec::from_iter(options.chain(["--help".to_owned()])));
            parsed += 1;
        }
    }
    assert!(parsed > 0);
}

#[test]
fn pipeline_files_are_valid() {
    let mut checked = 0;
    for block in pages().iter().flat_map(|page| &page.blocks).filter(|block| block.language == "toml") {
        let outcome = Folder::empty().with("p.toml", &block.text).stackmill("run --check p.toml").run();
        assert_eq!(outcome.code, Some(0), "{}\n{}", block.place, outcome.stderr);
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
fn only_marked_lines_may_be_left_out() {
    let cases = [
        ("a\nb\nc", true),
        ("a\n…", true),
        ("…\nb\n…\nc", true),
        ("a\nb", false),
        ("a\nc", false),
        ("…\nb", false),
        ("", false),
    ];
    for (shown, expected) in cases {
        assert_eq!(is_shown(shown, "a\nb \nc\n"), expected, "{shown}");
    }
}
