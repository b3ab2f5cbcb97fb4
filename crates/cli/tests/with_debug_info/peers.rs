//! Beside llvm-dwarfdump, llvm-symbolizer and perf probe.

use stackmill_testkit::binary;

use crate::program::{CATALOG, Program, STOCK};

fn assert_agrees_with_llvm(compiler: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/agreement.py");
    for options in ["-gdwarf-4", "-gdwarf-5", "-g -flto"] {
        let program = Program::build(&format!("{compiler} -O2 {options} {CATALOG}"));
        println!("{}", program.sh(&format!("python3 -B '{script}' '{}' program", binary().display())));
    }
}

#[test]
fn instances_and_chains_of_gcc_are_those_of_llvm() {
    assert_agrees_with_llvm("g++");
}

#[test]
fn instances_and_chains_of_clang_are_those_of_llvm() {
    assert_agrees_with_llvm("clang++-19 -fuse-ld=lld");
}

/// Debian 12's perf is right about plain C from GCC.
#[test]
fn definitions_are_those_of_perf() {
    let sorted = |text: String| std::collections::BTreeSet::from_iter(text.lines().map(str::to_owned));
    for options in ["-O0", "-O2", "-O2 -gdwarf-4 -no-pie"] {
        let program = Program::build(&format!("gcc -g {options} {STOCK}"));
        let line = program.line("stock.c", "last in bump");
        let mut specs = vec![
            "main",
            "bump",
            "tally",
            "tally@ledger.c",
            "book%return",
            "bump%return",
            "only_inlined",
            "own=book",
            &line,
        ];
        if options == "-O0" {
            specs.extend(["verify", "verify+4", "verify:2", "verify:3", "book@ledger.c:2"]);
        }
        for spec in specs {
            let theirs = program.sh(&format!("/usr/bin/perf probe -x ./program -D '{spec}'"));
            assert_eq!(
                sorted(program.run("probe").arg(spec).ok().text()),
                sorted(theirs),
                "{spec} with {options}"
            );
        }
    }
}
