//! Profiles that Node, clang, py-spy and stackprof have just written. `PY_SPY` may name py-spy.

#[path = "../json_profiles/checks.rs"]
mod checks;

use stackmill_testkit::{Folder, testdata};

fn record(tool: &str) -> Folder {
    let folder = Folder::empty();
    folder.sh(&format!("'{}' {tool}", testdata("json/record.sh").display()));
    folder
}

#[test]
fn nodes_profiles_and_its_timeline_have_their_own_counts() {
    checks::check_node(&record("node"));
}

#[test]
fn a_build_of_clang_has_its_own_totals() {
    checks::check_clang(&record("clang"));
}

#[test]
fn py_spys_profiles_have_its_count_and_the_programs_calls() {
    checks::check_python(&record("python"));
}

#[test]
fn stackprofs_dump_has_the_stacks_that_it_collapses() {
    checks::check_ruby(&record("ruby"));
}
