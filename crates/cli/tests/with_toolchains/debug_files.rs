//! One program, with its names in each place where they can be kept.

use crate::llvm::assert_same_chains;
use crate::project::{Project, SIMPLE, SIMPLE_REAL};

const BUILD: &str = "gcc -O2 -g simple.c -o program; cp program original";

#[track_caller]
fn assert_whole(project: &Project, reference: &str) {
    assert_eq!(project.hottest(""), SIMPLE);
    assert_same_chains(project, reference);
}

#[test]
fn embedded_and_compressed() {
    let project = Project::recording(BUILD);
    assert_whole(&project, "original");
    for method in ["zlib", "zlib-gnu", "zstd"] {
        project.sh(&format!(
            "objcopy --compress-debug-sections={method} original program; ! cmp -s original program"
        ));
        assert_whole(&project, "original");
    }
}

#[test]
fn in_a_linked_file() {
    for id in ["sha1", "none"] {
        let project = Project::recording(&format!(
            "gcc -O2 -g -Wl,--build-id={id} simple.c -o original; objcopy --only-keep-debug original names.dbg
             objcopy --strip-all --add-gnu-debuglink=names.dbg original program"
        ));
        assert_whole(&project, "original");
        project.sh("mkdir .debug; mv names.dbg .debug");
        assert_whole(&project, "original");
        project.sh("gcc -O1 -g simple.c -o other; objcopy --only-keep-debug other .debug/names.dbg");
        assert_eq!(project.hottest(""), "[program];[program];[program];[program]");
        project.run("fold").ok().says("names.dbg");
    }
}

#[test]
fn by_build_id() {
    let project = Project::recording(&format!("{BUILD}; strip program"));
    let id = project.build_id("program");
    let folder = format!("trace/.build-id/{}", &id[..2]);
    project.sh(&format!("mkdir -p {folder}; objcopy --only-keep-debug original {folder}/{}.debug", &id[2..]));
    assert_whole(&project, "original");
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
        let project = Project::recording(&format!(
            "{compiler} -O2 -gsplit-dwarf -c plugin.c simple.c; {compiler} plugin.o simple.o -o program
             {compiler} -O2 plugin.c simple.c -o original"
        ));
        assert_whole(&project, "original");
        if let Some(packager) = packager {
            project.sh(&format!("{packager} plugin.dwo simple.dwo -o program.dwp; rm *.dwo"));
            assert_whole(&project, "original");
        }
        project.sh("rm -f program.dwp *.dwo");
        assert_eq!(project.hottest(""), SIMPLE_REAL, "{compiler}");
        project.run("fold").ok().says("simple.dwo");
    }
}

#[test]
fn through_dwz() {
    for form in ["", "--dwarf-5"] {
        let project = Project::recording(&format!(
            "{BUILD}; gcc -O2 -g -no-pie simple.c -o sibling; dwz {form} -m $PWD/common.debug program sibling"
        ));
        assert_whole(&project, "original");
        project.sh("mkdir away; mv common.debug away");
        assert_eq!(project.hottest("--debug-dir away"), SIMPLE);
        assert_eq!(project.hottest(""), SIMPLE_REAL);
        project.run("fold").ok().says("common.debug");
    }
}

#[test]
fn in_mini_debug_info() {
    let project = Project::recording(&format!(
        "{BUILD}; objcopy --only-keep-debug original mini; strip --strip-debug mini; xz mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz original program"
    ));
    assert_eq!((project.hottest(""), project.status()), (SIMPLE_REAL.into(), "symbols".into()));
}

#[test]
fn exported_symbols_never_stand_for_hidden_ones() {
    let project = Project::recording("gcc -O2 -s -rdynamic simple.c -o program");
    assert_eq!(
        (project.hottest(""), project.status()),
        ("_start;main;work;[program]".into(), "exported-symbols".into())
    );
}

#[test]
fn a_program_without_section_headers_still_unwinds() {
    let project = Project::recording(&format!("{BUILD}; llvm-objcopy-19 --strip-sections program"));
    assert_eq!(project.hottest(""), "[program];[program];[program];[program]");
    // It is not its own debug file, by whatever path it is reached.
    project.run("fold --debug-dir .").ok().says("it is stripped;");
    project.sh("cp original trace/program.debug");
    assert_eq!(project.hottest(""), SIMPLE);
}
