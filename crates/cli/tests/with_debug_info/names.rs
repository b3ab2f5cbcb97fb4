//! Overloads, scopes, templates and generics, against the symbols that binutils shows.

use crate::program::{CATALOG, Program};

#[test]
fn each_way_to_name_a_cpp_function_finds_all_that_it_should() {
    for compiler in ["g++", "clang++-19"] {
        let program = Program::build(&format!("{compiler} -O1 -g {CATALOG}"));
        let cases = [
            ("weigh", r"weigh\(.*", 2),
            ("weigh(double)", r"weigh\(double\)", 1),
            ("_Z5weighi", r"weigh\(int\)", 1),
            ("open", r".*::open\(\)", 2),
            ("depot::open", r"depot::open\(\)", 1),
            ("shop::audit", r"shop::.*audit.*", 1),
            ("largest", ".* largest<.*", 2),
            ("largest<int>", ".* largest<int>.*", 1),
            ("Item::operator*", r"Item::operator\*.*", 1),
            ("operator+@catalog.h", r"Item::operator\+.*", 1),
        ];
        for (spec, symbols, count) in cases {
            assert_eq!(
                (program.addresses("probe", spec), program.answers("probe", spec).len()),
                (program.symbols(symbols), count),
                "{spec} by {compiler}"
            );
        }
        // Both units describe `largest<int>`, and the linker kept one copy.
        assert_eq!(program.answers("functions", "largest").len(), 2, "{compiler}");
        assert_eq!(
            program.hosts(&program.addresses("functions", "taxed")),
            "int largest<int> long largest<long> restock"
        );

        let after = program.answers("probe", &program.line("catalog.cpp", "after the lambda"));
        assert_eq!(Vec::from_iter(after.iter().map(|point| &point["function"])), ["main"], "{compiler}");
        assert_eq!(
            program.addresses("probe", &program.line("catalog.cpp", "total = item.price")).len(),
            2,
            "{compiler}"
        );

        for line in program.run("probe").arg("*").ok().text().lines() {
            let event = line.strip_prefix("p:probe_program/").unwrap().split(' ').next().unwrap();
            assert!(
                (1..64).contains(&event.len())
                    && event.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
                "{line}"
            );
        }
    }
}

#[test]
fn rust_functions_are_found_with_either_mangling() {
    for options in ["", "-C symbol-mangling-version=v0"] {
        let program = Program::build(&format!("rustc -g {options} modules.rs -o program"));
        let cases = [
            ("turn@modules.rs", ".*::turn", 2),
            ("north::turn", ".*north::turn", 1),
            ("keep", "modules.*::keep.*", 2),
        ];
        for (spec, symbols, count) in cases {
            assert_eq!(program.symbols(symbols).len(), count);
            assert_eq!(program.addresses("probe", spec), program.symbols(symbols), "{spec} {options}");
        }
        assert_eq!(program.addresses("probe", "keep<u64>").len(), 1);
        let everything = |jobs| program.run("functions").arg(jobs).ok().stdout;
        assert!(everything("-j1") == everything("-j5"));
    }
}

#[test]
fn go_functions_are_found_with_or_without_debug_information() {
    let source = r"printf 'package main\n//go:noinline\nfunc greet() {\n\tprintln(1)\n}\nfunc main() { greet() }\n' >greet.go";
    let program = Program::build(&format!("{source}; go build -o program greet.go"));
    let expected = program.symbols("main.greet");
    assert_eq!(program.addresses("probe", "main.greet"), expected);
    assert_eq!(program.addresses("probe", "main.greet:1"), program.addresses("probe", "greet.go:4"));
    program.sh("strip program");
    assert_eq!(program.addresses("probe", "main.greet"), expected);
}
