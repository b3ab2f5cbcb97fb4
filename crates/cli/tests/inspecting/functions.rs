use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use stackmill_testkit::{Folder, stackmill, testdata};

use crate::{DEMO, KERNEL, MODULE, ask};

/// Each as `name`, or `name<host:line` for an instance; sorted.
fn listed(binary: &str, words: &str) -> String {
    let describe = |line: &Value| match (line["name"].as_str().unwrap(), line["inlined_in"].as_str()) {
        (name, Some(host)) => format!("{name}<{host}:{}", line["call_line"]),
        (name, None) => name.to_owned(),
    };
    let mut all: Vec<_> =
        ask("functions --json", binary, words).ok().json_lines().iter().map(describe).collect();
    all.sort();
    all.join(" ")
}

#[test]
fn patterns_choose_by_name_file_line_and_kind() {
    let cases = [
        ("merge", "merge"),
        ("merge*", "merge merge_sort"),
        ("m[e-i]? --inline", "mix<insert_word:48"),
        ("next_random", "next_random<write_word:24 next_random<write_word:28"),
        ("*_word --call", "insert_word write_word"),
        ("*_word --inline", "hash_word<insert_word:60 next_word<count_words:81"),
        ("main@demo.c", "main"),
        ("*@stackmill-demo/d*.c:54", "compare_text"),
        ("@demo.c:47", "hash_word<insert_word:60"),
        ("_start", "_start"),
    ];
    for (words, expected) in cases {
        assert_eq!(listed(DEMO, words), expected, "{words}");
    }
}

#[test]
fn a_line_has_the_promised_keys() {
    let expected = json!({
        "name": "analyse", "plain_name": "analyse", "linkage_name": null, "inlined": false,
        "address": "0x4014c0", "file": "/tmp/stackmill-demo/demo.c", "line": 122,
    });
    assert_eq!(ask("functions --json", DEMO, "analyse").ok().json(), expected);
    assert_eq!(
        ask("functions", DEMO, "analyse").ok().text(),
        "0x4014c0\tcall\tanalyse\t/tmp/stackmill-demo/demo.c:122\n"
    );
}

#[test]
fn a_module_is_relocated_and_lists_as_the_kernel_does() {
    let expected = "atomic_add<read_block:11 atomic_add<write_block:11 atomic_add<write_block:20 read_block \
                    spin_lock<read_block:15 spin_lock<write_block:21 write_block";
    assert_eq!([listed(KERNEL, ""), listed(MODULE, "")], [expected; 2]);
    assert_eq!(ask("functions --json", MODULE, "write_block").ok().json()["address"], "0x30");
}

#[test]
fn no_match_is_an_error_that_helps() {
    ask("functions", DEMO, "merge_srot").exits(1).says("did you mean `merge_sort`?");
    ask("functions", DEMO, "merge@other.c").exits(1).says("but at /tmp/stackmill-demo/demo.c:91");
    ask("functions", DEMO, "mix --call").exits(1).says("only inlined");
    ask("functions", DEMO, "*@demo.c:x").exits(2).says("line number");
    ask("functions", "demo/demo.c", "").exits(1).says("demo.c: not a readable ELF file");
}

#[test]
fn debug_files_are_found_as_for_fold_or_else_symbols_answer() {
    let (folder, whole) = (Folder::empty(), ask("functions", DEMO, "").ok().text());
    let [symbols_only, stripped] = ["symbols-only", "stripped"].map(|name| {
        fs::copy(testdata("demo/variants").join(name), folder.path(name)).unwrap();
        move |folder: &Folder| stackmill("functions").arg(folder.path(name))
    });
    let outcome = symbols_only(&folder).arg("merge*").ok().says("the symbol table is used");
    assert_eq!(outcome.text(), "0x4012b0\tcall\tmerge\t\n0x4013d0\tcall\tmerge_sort\t\n");
    stripped(&folder).exits(1).says("--debug-dir");

    let elsewhere = Folder::empty();
    let with_debug_file = |name: &str| {
        fs::copy(testdata("demo/variants").join(name), elsewhere.path("stripped.debug")).unwrap();
        stripped(&folder).arg("--debug-dir").arg(elsewhere.root())
    };
    assert_eq!(with_debug_file("demo.debug").ok().text(), whole);
    with_debug_file("rebuilt").exits(1).says("another build");
}

#[test]
fn statistics_count_the_units_that_were_read() {
    let folder = Folder::empty();
    let stats = folder.path("stats.json");
    ask("functions", DEMO, "merge").arg("--stats").arg(&stats).ok();
    let written: Value = serde_json::from_slice(&fs::read(&stats).unwrap()).unwrap();
    assert_eq!(written["dwarf"], json!({"units": 1, "units_indexed": 1}));
    let binary = folder.path("demo");
    fs::copy(testdata(DEMO), &binary).unwrap();
    stackmill("functions").arg(&binary).arg("--stats").arg(&binary).exits(2).says("would be overwritten");
}

#[test]
fn a_closed_pipe_ends_each_command_quietly() {
    for (command, words) in [("functions", ""), ("probe", "main"), ("symbolize", "401000")] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = ask(command, DEMO, words).command.stdin(Stdio::null()).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{command}");
    }
}
