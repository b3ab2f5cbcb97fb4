//! Skipping units and leaving them early happen, and change no answer.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::program::{CATALOG, Program, STOCK};

const WITHOUT: &str = "STACKMILL_BENCH_WITHOUT";

#[test]
fn no_shortcut_changes_an_answer() {
    let scripts = [
        format!("gcc -O2 -g {STOCK}"),
        format!("gcc -O2 -g -flto {STOCK}"),
        format!("gcc -O2 -g {STOCK}; dwz program"),
        format!("clang-19 -O2 -g {STOCK}"),
        format!("clang-19 -O2 -g -gpubnames -flto -fuse-ld=lld {STOCK}"),
        format!("g++ -O1 -g {CATALOG}"),
        format!("clang++-19 -O1 -g -gpubnames {CATALOG}"),
        "gcc -O3 -g pieces.c -o program".to_owned(),
        "gcc -O2 -g nested.c -o program".to_owned(),
    ];
    for script in scripts {
        let program = Program::build(&script);
        let listed = program.answers("functions", "*");
        let stems = listed.iter().map(|line| line["plain_name"].as_str().unwrap().split('<').next().unwrap());
        let names: BTreeSet<_> =
            stems.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_')).collect();
        let answers = |without: &str| {
            let run = program.run("probe --json").env(WITHOUT, without);
            names.iter().filter(|name| **name != "operator").fold(run, |run, name| run.arg(name)).ok().text()
        };
        let plain = answers("early-exit,unit-skipping");
        assert!(
            names.contains("main") && plain == answers("") && plain == answers("unit-skipping"),
            "{script}"
        );
    }
}

#[test]
fn nested_functions_of_one_name_are_all_found() {
    let program = Program::build("gcc -O2 -g nested.c -o program");
    assert_eq!(program.hosts(&program.addresses("probe", "adjust")), "adjust early main");
}

/// Damage at the unit's end shows whether the search got there. The name is short enough to be spelled
/// out, since so small a program's string offsets look like its other numbers.
#[test]
fn a_unit_is_left_at_its_real_function() {
    for compiler in ["gcc", "clang-19"] {
        let program = Program::build(&format!(
            r"{compiler} -O2 -g -shared -fPIC -Dbook=put ledger.c -o program
              objcopy --dump-section .debug_info=info program
              printf '\177\177\177' | dd of=info bs=1 seek=$(($(stat -c %s info) - 3)) conv=notrunc
              objcopy --update-section .debug_info=info program"
        ));
        assert_eq!(program.addresses("probe", "put"), program.symbols("put"));
        program.run("probe").arg("put").env(WITHOUT, "early-exit").exits(3).says("cannot be read");
    }
}

#[test]
fn units_without_the_name_are_not_read() {
    // With LTO, only the name index can tell.
    let cases = [
        ("gcc", 1),
        ("clang-19", 1),
        ("clang-19 -flto -fuse-ld=lld", 2),
        ("clang-19 -flto -fuse-ld=lld -gpubnames", 1),
    ];
    for (compiler, expected) in cases {
        let program = Program::build(&format!("{compiler} -O2 -g {STOCK}"));
        program.run("probe --stats stats.json").arg("only_inlined").ok();
        let stats: Value = serde_json::from_str(&program.sh("cat stats.json")).unwrap();
        assert_eq!([&stats["dwarf"]["units"], &stats["dwarf"]["units_indexed"]], [2, expected], "{compiler}");
    }
}
