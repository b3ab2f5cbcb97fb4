//! Binaries that are no longer where, or what, they were when recorded.

use std::io::Read;
use std::process::Stdio;

use stackmill_testkit::Running;

use crate::project::{DWARF, Project, SIMPLE, record_command};

const BUILD: &str = "gcc -O2 -g simple.c -o program";
const WITHOUT_IDS: &str = "--no-buildid --no-buildid-mmap";

/// Starts a script that ends by running `simple.c`, and waits until that has done its work.
fn start(project: &Project, script: &str) -> Running {
    let mut running =
        Running(project.shell(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    running.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    running
}

/// Records a script that leaves `simple.c` running, for as long as the result is kept.
fn record_and_leave_running(project: &Project, script: &str) -> Running {
    let script = format!("mkfifo done; exec 3<&0; ({script}) <&3 >done & read -r <done");
    std::fs::write(project.path("start.sh"), script).unwrap();
    let record = record_command(&format!("{DWARF} --buildid-mmap"), "bash start.sh");
    start(project, &format!("{record}; echo"))
}

#[test]
fn a_deleted_binary_is_read_from_its_live_process() {
    let project = Project::new();
    project.sh(BUILD);
    let _running = record_and_leave_running(&project, "exec ./program wait");
    project.sh("rm program");
    assert!(project.stacks_to("inner", "").contains(SIMPLE));
}

#[test]
fn a_container_supplies_its_binary_and_debug_file() {
    let project = Project::new();
    project.sh("mkdir image inside; gcc -O2 -g simple.c -o original; cd image
            objcopy --only-keep-debug ../original names.dbg
            objcopy --strip-all --add-gnu-debuglink=names.dbg ../original program");
    let enter =
        "exec unshare --map-root-user --mount sh -c 'mount --bind image inside; exec inside/program wait'";
    let _running = record_and_leave_running(&project, enter);
    assert!(!project.path("inside/program").exists());
    assert!(project.stacks_to("inner", "").contains(SIMPLE));
}

#[test]
fn a_rebuilt_binary_gives_no_names_with_or_without_build_ids() {
    // The second writes over the file, which keeps its inode.
    let rebuilds = ["gcc -O1 -g simple.c -o program", "gcc -O1 -g simple.c -o other; cat other >program"];
    for options in ["--buildid-mmap", "-z", WITHOUT_IDS] {
        for rebuild in rebuilds {
            let project = Project::new();
            project.sh(BUILD);
            project.record(&format!("{DWARF} {options}"), "./program");
            assert_eq!(project.hottest(""), SIMPLE);
            project.sh(&format!("sleep 0.1; {rebuild}"));
            let stacks =
                project.samples("").iter().map(|sample| project.own_stack(sample)).collect::<String>();
            assert_eq!(stacks.replace("[program]", "").replace(';', ""), "", "{options}");
            assert_eq!(project.status(), "mismatch");
            project.run("fold").ok().says("/program");
        }
    }
}

#[test]
fn a_copy_that_cannot_be_checked_is_used_with_a_warning() {
    let project = Project::new();
    project.sh(BUILD);
    project.record(&format!("{DWARF} {WITHOUT_IDS}"), "./program");
    project.sh("cp program trace; rm program");
    assert_eq!(project.hottest(""), SIMPLE);
    project.run("fold").ok().says("no build ID to confirm");
}
