//! Every copy of a C function or line is found, and nothing else. The programs' labels and symbols
//! tell where the copies are.

use crate::program::{Program, STOCK, hex};

fn stock_builds() -> impl Iterator<Item = (String, Program)> {
    let dwz = "cp program twin; dwz -m shared program twin";
    let recipes = [
        ("gcc -O0 -g", ""),
        ("gcc -O2 -g", ""),
        ("gcc -O2 -gdwarf-4 -no-pie -gz", ""),
        ("gcc -O2 -g -flto", ""),
        ("gcc -O2 -g -ffunction-sections -Wl,--gc-sections", ""),
        ("gcc -O2 -g -gsplit-dwarf", ""),
        ("gcc -O2 -g", dwz),
        ("clang-19 -O2 -g", ""),
        ("clang-19 -O2 -g -gsplit-dwarf", "llvm-dwp-19 -e program -o program.dwp; rm *.dwo"),
        ("clang-19 -O2 -g -gpubnames -flto -fuse-ld=lld", ""),
        ("clang-19 -O2 -gdwarf-4 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections", ""),
    ];
    recipes
        .into_iter()
        .map(|(compile, then)| format!("{compile} {STOCK}; {then}"))
        .map(|script| (script.clone(), Program::build(&script)))
}

#[test]
fn each_live_copy_is_found_once_however_the_program_was_built() {
    for (script, program) in stock_builds() {
        let copies = program.hosts(&program.symbols("mark_bump_.*"));
        let [first, last] = ["first in bump", "last in bump"].map(|comment| program.line("stock.c", comment));
        for (command, argument) in [
            ("functions", "bump"),
            ("probe", "bump"),
            ("probe", "bump:4"),
            ("probe", &first),
            ("probe", &last),
        ] {
            assert_eq!(
                program.hosts(&program.addresses(command, argument)),
                copies,
                "{command} {argument} after {script}"
            );
            for answer in program.answers(command, argument) {
                assert!(answer["name"] == "bump" || answer["function"] == "bump", "{answer} after {script}");
                assert!(answer["file"].as_str().unwrap().ends_with("/stock.c"), "{answer} after {script}");
            }
        }
        assert_eq!(program.addresses("probe", "bump%return"), program.symbols("bump"), "{script}");
        assert_eq!(program.addresses("probe", "tally"), program.symbols(r"tally(\..*)?"), "{script}");
        assert_eq!(program.addresses("probe", "tally@ledger.c").len(), 1, "{script}");
        assert!(
            program.answers("functions --inline", "*").iter().all(|line| line["inlined"] == true),
            "{script}"
        );
        let spanning = program.answers("functions", &format!("*@{}", program.line("stock.c", "no code")));
        assert!(spanning.iter().all(|line| line["name"] == "verify"), "{spanning:?} after {script}");
        program.run("probe").arg("only_inlined%return").exits(1).says("only inlined");
    }
}

#[test]
fn a_function_that_lto_left_only_inlined_is_found() {
    let program = Program::build(&format!("gcc -O2 -g -flto {STOCK}; ! nm program | grep -w verify"));
    assert_eq!(program.hosts(&program.addresses("probe", "verify")), "main");
}

#[test]
fn a_rest_that_was_inlined_back_is_no_entry() {
    let program = Program::build(&format!("gcc -O2 -g {STOCK}"));
    program.sh("llvm-dwarfdump-19 program | grep -A1 DW_TAG_inlined_subroutine | grep '\"verify\"'");
    assert_eq!(program.addresses("functions", "verify"), program.symbols("verify"));
    assert_eq!(program.addresses("probe", "verify:2"), program.symbols("verify"));
    assert_eq!(program.hosts(&program.addresses("probe", &program.line("stock.c", "in the rest"))), "verify");
}

#[test]
fn clones_are_entries_and_pieces_are_not() {
    let program = Program::build("gcc -O3 -g pieces.c -o program");
    let check = || {
        let clones = program.symbols(r"spread(\.constprop\..*)?");
        assert!(clones.len() > 1);
        assert_eq!(program.addresses("probe", "spread%return"), clones);
        assert_eq!(program.addresses("functions", "guard*"), program.symbols("guard"));
        assert_eq!(program.addresses("probe", "drain%return"), program.symbols("drain"));
        for piece in ["guard.cold", "drain.part.0", "spread.constprop.0"] {
            assert_eq!(program.addresses("probe", piece), program.symbols(piece));
        }
        program.run("probe").arg("guard.cold%return").exits(1).says("cold part");
    };
    check();
    assert_eq!(program.hosts(&program.addresses("probe", "drain")), "drain main main");
    assert!(program.answers("functions --inline", "halve").iter().any(|line| line["inlined_in"] == "halve"));
    program.sh("strip --strip-debug program");
    check();
}

#[test]
fn an_offset_is_taken_just_where_objdump_starts_an_instruction() {
    for options in ["", "-m32 -nostdlib -shared"] {
        let program = Program::build(&format!(
            "gcc -O2 -g {options} {} -o program",
            if options.is_empty() { "stock.c ledger.c" } else { "ledger.c" }
        ));
        let listing =
            program.sh("objdump --no-show-raw-insn --disassemble=book program | grep -oE '^ +[0-9a-f]+:'");
        let starts: Vec<_> = listing.lines().map(|line| hex(line.trim_matches([' ', ':']))).collect();
        for offset in 0..starts[starts.len() - 1] - starts[0] + 4 {
            let code = i32::from(!starts.contains(&(starts[0] + offset)));
            program.run("probe").arg(format!("book+{offset}")).exits(code);
        }
    }
}

#[test]
fn the_offset_in_the_file_follows_the_segments() {
    for options in ["-no-pie", "-fuse-ld=lld"] {
        let program = Program::build(&format!("clang-19 -O2 -g {options} {STOCK}"));
        let expected = program
            .sh(r"objdump -F --disassemble=book program | sed -nE 's/.*<book> \(File Offset: (.*)\):/\1/p'");
        program.sh("objcopy --only-keep-debug program program.debug; strip program");
        let point = &program.answers("probe", "book")[0];
        assert_eq!(point["offset"], expected.trim());
        assert_ne!(point["offset"], point["address"]);
    }
}

#[test]
fn a_kernel_symbol_that_is_ambiguous_is_not_counted_from() {
    let compile = "gcc -O2 -g -fno-pie -no-pie -mcmodel=kernel -nostdlib stock.c ledger.c -o program";
    let link = "-static -Wl,-Ttext-segment=0xffffffff81000000,--defsym=_text=main,-e,main,--unresolved-symbols=ignore-all";
    let module = "-r; printf 'name=stock\\0' >info; objcopy --add-section .modinfo=info program";
    for (options, prefix) in [(link, ""), (module, "stock:")] {
        let program = Program::build(&format!("{compile} {options}"));
        let address = |line: &str| {
            let (symbol, offset) =
                line.split_once(' ').unwrap().1.strip_prefix(prefix).unwrap().split_once('+').unwrap();
            let starts = program.symbols(symbol);
            assert_eq!(starts.len(), 1, "{line}");
            starts.first().unwrap() + offset.parse::<u64>().unwrap()
        };
        let lines = program.run("probe").arg("tally").ok().text();
        assert_eq!(program.symbols("tally"), lines.lines().map(address).collect());
    }
}
