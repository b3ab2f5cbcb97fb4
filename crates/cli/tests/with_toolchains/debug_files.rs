//! One program, with its names in each place where they can be kept.

use crate::lab::{Lab, SIMPLE, SIMPLE_REAL};
use crate::llvm::assert_same_chains;

const BUILD: &str = "gcc -O2 -g simple.c -o program; cp program original";

#[track_caller]
fn assert_whole(lab: &Lab, reference: &str) {
    assert_eq!(lab.hottest(""), SIMPLE);
    assert_same_chains(lab, reference);
}

#[test]
fn embedded_and_compressed() {
    let lab = Lab::recording(BUILD);
    assert_whole(&lab, "original");
    for method in ["zlib", "zlib-gnu", "zstd"] {
        lab.sh(&format!(
            "objcopy --compress-debug-sections={method} original program; ! cmp -s original program"
        ));
        assert_whole(&lab, "original");
    }
}

#[test]
fn in_a_linked_file() {
    for id in ["sha1", "none"] {
        let lab = Lab::recording(&format!(
            "gcc -O2 -g -Wl,--build-id={id} simple.c -o original; objcopy --only-keep-debug original names.dbg
             objcopy --strip-all --add-gnu-debuglink=names.dbg original program"
        ));
        assert_whole(&lab, "original");
        lab.sh("mkdir .debug; mv names.dbg .debug");
        assert_whole(&lab, "original");
        lab.sh("gcc -O1 -g simple.c -o other; objcopy --only-keep-debug other .debug/names.dbg");
        assert_eq!(lab.hottest(""), "[program];[program];[program];[program]");
        lab.run("fold").ok().says("names.dbg");
    }
}

#[test]
fn by_build_id() {
    let lab = Lab::recording(&format!("{BUILD}; strip program"));
    let id = lab.build_id("program");
    let folder = format!("trace/.build-id/{}", &id[..2]);
    lab.sh(&format!("mkdir -p {folder}; objcopy --only-keep-debug original {folder}/{}.debug", &id[2..]));
    assert_whole(&lab, "original");
}

#[test]
fn split_and_packaged() {
    let toolchains = [
        ("gcc -gdwarf-4", Some("dwp")),
        // binutils' dwp knows no DWARF 5, and llvm's hangs on GCC's.
        ("gcc -gdwarf-5", None),
        ("clang-19 -gdwarf-4 -fno-split-dwarf-inlining", Some("llvm-dwp-19")),
        ("clang-19 -gdwarf-5 -fno-split-dwarf-inlining", Some("llvm-dwp-19")),
    ];
    for (compiler, packager) in toolchains {
        let lab = Lab::recording(&format!(
            "{compiler} -O2 -gsplit-dwarf -c plugin.c simple.c; {compiler} plugin.o simple.o -o program
             {compiler} -O2 plugin.c simple.c -o original"
        ));
        assert_whole(&lab, "original");
        if let Some(packager) = packager {
            lab.sh(&format!("{packager} plugin.dwo simple.dwo -o program.dwp; rm *.dwo"));
            assert_whole(&lab, "original");
        }
        lab.sh("rm -f program.dwp *.dwo");
        assert_eq!(lab.hottest(""), SIMPLE_REAL, "{compiler}");
        lab.run("fold").ok().says("simple.dwo");
    }
}

#[test]
fn through_dwz() {
    for form in ["", "--dwarf-5"] {
        let lab = Lab::recording(&format!(
            "{BUILD}; gcc -O2 -g -no-pie simple.c -o sibling; dwz {form} -m $PWD/common.debug program sibling"
        ));
        assert_whole(&lab, "original");
        lab.sh("mkdir away; mv common.debug away");
        assert_eq!(lab.hottest("--debug-dir away"), SIMPLE);
        assert_eq!(lab.hottest(""), SIMPLE_REAL);
        lab.run("fold").ok().says("common.debug");
    }
}

#[test]
fn in_mini_debug_info() {
    let lab = Lab::recording(&format!(
        "{BUILD}; objcopy --only-keep-debug original mini; strip --strip-debug mini; xz mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz original program"
    ));
    assert_eq!((lab.hottest(""), lab.status()), (SIMPLE_REAL.into(), "symbols".into()));
}

#[test]
fn exported_symbols_never_stand_for_hidden_ones() {
    let lab = Lab::recording("gcc -O2 -s -rdynamic simple.c -o program");
    assert_eq!(
        (lab.hottest(""), lab.status()),
        ("_start;main;work;[program]".into(), "exported-symbols".into())
    );
}

#[test]
fn a_program_without_section_headers_still_unwinds() {
    let lab = Lab::recording(&format!("{BUILD}; llvm-objcopy-19 --strip-sections program"));
    assert_eq!(lab.hottest(""), "[program];[program];[program];[program]");
    // It is not its own debug file, by whatever path it is reached.
    lab.run("fold --debug-dir .").ok().says("it is stripped;");
    lab.sh("cp original trace/program.debug");
    assert_eq!(lab.hottest(""), SIMPLE);
}
