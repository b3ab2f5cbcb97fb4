use std::fs;

use stackmill_testkit::{Folder, stackmill, testdata};

use crate::{DEMO, KERNEL, MODULE, ask};

#[test]
fn a_program_is_probed_at_offsets_into_its_file() {
    let path = testdata(DEMO).canonicalize().unwrap();
    let cases = [
        ("analyse", "p:probe_demo/analyse PATH:0x14c0\n"),
        ("analyse%return", "r:probe_demo/analyse__return PATH:0x14c0\n"),
        ("analyse+4", "p:probe_demo/analyse PATH:0x14c4\n"),
        ("analyse@demo.c:2", "p:probe_demo/analyse_L2 PATH:0x14c9\n"),
        ("demo.c:124", "p:probe_demo/analyse PATH:0x14c9\n"),
        ("mine:start=_start+0x5", "p:mine/start PATH:0x1035\n"),
        ("main main", "p:probe_demo/main PATH:0x1000\n"),
    ];
    for (specs, expected) in cases {
        assert_eq!(ask("probe", DEMO, specs).ok().text(), expected.replace("PATH", path.to_str().unwrap()));
    }
    let point = ask("probe --json", DEMO, "analyse:2").ok().json();
    let values = ["spec", "function", "inlined", "address", "offset", "file", "line"]
        .map(|key| point[key].to_string());
    assert_eq!(
        values.join(" "),
        r#""analyse:2" "analyse" false "0x4014c9" "0x14c9" "/tmp/stackmill-demo/demo.c" 124"#
    );
}

#[test]
fn a_kernel_and_a_module_are_probed_by_symbol() {
    let specs = "write_block read_block%return";
    assert_eq!(
        ask("probe", KERNEL, specs).ok().text(),
        "p:probe/write_block write_block+0\nr:probe/read_block__return read_block+0\n"
    );
    assert_eq!(ask("probe", MODULE, "write_block").ok().text(), "p:probe/write_block block:write_block+0\n");
}

#[test]
fn each_refusal_says_why_and_nothing_is_printed() {
    let cases = [
        ("analyse+19", 1, "outside the function at 0x4014c0, which ends after 19 bytes"),
        ("analyse+18446744073709551615", 1, "outside the function"),
        ("analyse+1", 1, "inside an instruction of the function at 0x4014c0; the nearest start at +0 and +4"),
        ("mix%return", 1, "only inlined"),
        ("analyze", 1, "did you mean `analyse`?"),
        ("analyse:123", 1, "123 lines after its declaration at /tmp/stackmill-demo/demo.c:122"),
        ("demo.c:2", 1, "no statement starts at line 2"),
        ("other.c:2", 1, "no code comes from a file `other.c`"),
        ("analyse+4%return", 2, "only one of"),
    ];
    for (spec, code, words) in cases {
        assert_eq!(ask("probe", DEMO, "main").arg(spec).exits(code).says(words).text(), "");
    }
    ask("probe", "demo/variants/demo.debug", "main").exits(1).says("name the binary that runs");
}

#[test]
fn symbols_alone_give_entries_and_offsets_but_no_lines() {
    let folder = Folder::empty();
    let probe = |name: &str, spec: &str| {
        fs::copy(testdata("demo/variants/symbols-only"), folder.path(name)).unwrap();
        stackmill("probe").arg(folder.path(name)).arg(spec)
    };
    assert!(probe("x", "analyse+4").ok().says("the symbol table is used").text().ends_with("/x:0x14c4\n"));
    probe("x", "analyse+19").exits(1).says("outside the function");
    probe("x", "analyse:2").exits(1).says("lines are unknown");
    probe("x y", "analyse").exits(1).says("cannot take a path with a space");
}
