//! The cache on disk, with debug information that is compressed, damaged or in several files.

use std::fs;

use stackmill_testkit::{cache_entries, settle};

use crate::project::{Project, SIMPLE, SIMPLE_REAL};

/// Waits for all of the project's files, and fills the cache.
fn fill_cache(project: &Project) {
    project.write("last", "");
    settle(&project.path("last"));
    assert_eq!(project.hottest(""), SIMPLE);
}

fn entries_of(project: &Project, kind: &str) -> Vec<std::path::PathBuf> {
    let start = format!("{}-{kind}-", project.build_id("program"));
    cache_entries().into_iter().filter(|path| path.to_string_lossy().contains(&start)).collect()
}

#[test]
fn a_decompressed_section_serves_new_addresses_and_is_rebuilt_if_damaged() {
    let project = Project::recording(
        "seq -f 'int variable_with_a_name_that_makes_the_sections_large_%g;' 5000 >many.c
         gcc -O2 -g -gz many.c simple.c -o program",
    );
    fill_cache(&project);
    let sections = entries_of(&project, "section");
    assert_eq!(sections.len(), 2, ".debug_info and .debug_str");
    let contents = || Vec::from_iter(sections.iter().map(|path| fs::read(path).unwrap()));
    let whole = contents();
    for is_damaged in [false, true] {
        entries_of(&project, "frames").iter().for_each(|path| fs::remove_file(path).unwrap());
        for (path, mut bytes) in sections.iter().zip(contents()).filter(|_| is_damaged) {
            bytes[1000..].reverse();
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(project.hottest(""), SIMPLE);
        assert!(contents() == whole);
    }
}

#[test]
fn a_part_that_has_gone_is_missed_as_without_a_cache() {
    let cases = [
        ("gcc -O2 -g -gsplit-dwarf -c simple.c; gcc simple.o -o program", "simple.dwo"),
        (
            "gcc -O2 -g simple.c -o program; gcc -O2 -g -no-pie simple.c -o sibling
             dwz -m $PWD/common.debug program sibling",
            "common.debug",
        ),
    ];
    for (build, part) in cases {
        let project = Project::recording(build);
        fill_cache(&project);
        fs::remove_file(project.path(part)).unwrap();
        for _ in 0..2 {
            assert_eq!(project.hottest(""), SIMPLE_REAL, "{part}");
            project.run("fold").ok().says(part);
        }
    }
}

#[test]
fn damaged_dwarf_is_told_of_in_every_run() {
    let project = Project::new();
    project.sh("gcc -O2 -g simple.c -o original; objcopy --dump-section .debug_info=info original
                echo 'no unit' >>info; objcopy --update-section .debug_info=info original program");
    settle(&project.path("program"));
    let main = project.sh("nm program | sed -n 's/ T main$//p'");
    for _ in 0..2 {
        let outcome = project.stackmill(&format!("symbolize program {main}")).exits(3);
        assert!(outcome.says(".debug_info cannot be read").text().contains("main"));
    }
}

#[test]
fn a_go_program_needs_only_the_id_that_go_gives_it() {
    let project = Project::recording("GOCACHE=$PWD/cache GOTOOLCHAIN=local go build -o program inlining.go");
    project.write("last", "");
    settle(&project.path("last"));
    let without = project.run("fold --no-cache").ok().text();
    assert!(without.contains(";main.main;"), "{without}");
    for _ in 0..2 {
        assert_eq!(project.run("fold").ok().text(), without);
    }
    let has_go_frames = |entry: &std::path::PathBuf| {
        entry.to_string_lossy().contains("-frames-")
            && fs::read(entry).unwrap().windows(9).any(|bytes| bytes == b"main.main")
    };
    assert!(cache_entries().iter().any(has_go_frames));
}
