//! Compares inline chains and lines with llvm-symbolizer's.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::project::Project;

/// Each function from the innermost, with its file's name and its line.
type Chain = Vec<(String, String, u64)>;

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn link(function: &Value, file: &Value, line: &Value) -> (String, String, u64) {
    let line = line.as_u64().unwrap_or(0);
    let file = file.as_str().filter(|_| line > 0).and_then(|path| path.rsplit('/').next());
    let function = function.as_str().unwrap();
    // llvm takes a clone's name, with its suffix, from the symbol table.
    let suffixes = [".cold", ".isra", ".constprop", ".part", ".llvm", ".lto_priv", ".abi0"];
    let end = suffixes.iter().filter_map(|suffix| function.find(suffix)).min().unwrap_or(function.len());
    (function[..end].to_owned(), file.unwrap_or_default().to_owned(), line)
}

/// Our chain for each offset into `program` that was looked up.
fn our_chains(project: &Project) -> BTreeMap<u64, Chain> {
    let mut chains = BTreeMap::new();
    for sample in project.samples("--lines --no-demangle") {
        let real_frames =
            sample["frames"].as_array().unwrap().split_inclusive(|frame| frame["inlined"] != true);
        for (depth, frames) in real_frames.enumerate() {
            if frames[0]["module"].as_str().is_some_and(|path| path.ends_with("/program")) {
                let offset = hex(frames[0]["offset"].as_str().unwrap()) - u64::from(depth > 0);
                let chain =
                    frames.iter().map(|frame| link(&frame["function"], &frame["file"], &frame["line"]));
                chains.insert(offset, chain.collect());
            }
        }
    }
    chains
}

/// `reference` is the same build as `program`, with its debug information.
#[track_caller]
pub fn assert_same_chains(project: &Project, reference: &str) {
    let headers = project.sh(&format!("readelf -lW {reference} | grep 'LOAD.* E '"));
    let words: Vec<_> = headers.split_whitespace().collect();
    let (chains, shift) = (our_chains(project), hex(words[2]) - hex(words[1]));
    let addresses: String = chains.keys().map(|offset| format!("{:#x}\n", offset + shift)).collect();
    fs::write(project.path("addresses"), addresses).unwrap();
    let answers = project
        .sh(&format!("llvm-symbolizer-19 --no-demangle --output-style=JSON --obj {reference} <addresses"));
    let mut inlined = 0;
    for (ours, answer) in chains.values().zip(answers.lines()) {
        let answer: Value = serde_json::from_str(answer).unwrap();
        let frames = answer["Symbol"].as_array().unwrap().iter();
        let theirs: Chain =
            frames.map(|frame| link(&frame["FunctionName"], &frame["FileName"], &frame["Line"])).collect();
        // It has no names for PLT stubs.
        if theirs.iter().any(|(.., line)| *line > 0) {
            assert_eq!(*ours, theirs, "at {}", answer["Address"]);
            inlined += theirs.len() - 1;
        }
    }
    assert!(inlined > 0, "no inlined frame was compared");
}
