//! Binaries that are no longer where, or what, they were when recorded.

use std::io::Read;
use std::process::Stdio;

use crate::lab::{DWARF, Lab, Running, SIMPLE, record_command};

const BUILD: &str = "gcc -O2 -g simple.c -o program";
const WITHOUT_IDS: &str = "--no-buildid --no-buildid-mmap";

/// Starts a script that ends by running `simple.c`, and waits until that has done its work.
fn start(lab: &Lab, script: &str) -> Running {
    let mut running =
        Running(lab.shell(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    running.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    running
}

/// Records a script that leaves `simple.c` running, for as long as the result is kept.
fn record_and_leave_running(lab: &Lab, script: &str) -> Running {
    let script = format!("mkfifo done; exec 3<&0; ({script}) <&3 >done & read -r <done");
    std::fs::write(lab.path("start.sh"), script).unwrap();
    let record = record_command(&format!("{DWARF} --buildid-mmap"), "bash start.sh");
    start(lab, &format!("{record}; echo"))
}

#[test]
fn a_deleted_binary_is_read_from_its_live_process() {
    let lab = Lab::new();
    lab.sh(BUILD);
    let _running = record_and_leave_running(&lab, "exec ./program wait");
    lab.sh("rm program");
    assert!(lab.stacks_to("inner", "").contains(SIMPLE));
}

#[test]
fn a_container_supplies_its_binary_and_debug_file() {
    let lab = Lab::new();
    lab.sh("mkdir image inside; gcc -O2 -g simple.c -o original; cd image
            objcopy --only-keep-debug ../original names.dbg
            objcopy --strip-all --add-gnu-debuglink=names.dbg ../original program");
    let enter =
        "exec unshare --map-root-user --mount sh -c 'mount --bind image inside; exec inside/program wait'";
    let _running = record_and_leave_running(&lab, enter);
    assert!(!lab.path("inside/program").exists());
    assert!(lab.stacks_to("inner", "").contains(SIMPLE));
}

#[test]
fn a_rebuilt_binary_gives_no_names_with_or_without_build_ids() {
    // The second writes over the file, which keeps its inode.
    let rebuilds = ["gcc -O1 -g simple.c -o program", "gcc -O1 -g simple.c -o other; cat other >program"];
    for options in ["--buildid-mmap", "-z", WITHOUT_IDS] {
        for rebuild in rebuilds {
            let lab = Lab::new();
            lab.sh(BUILD);
            lab.record(&format!("{DWARF} {options}"), "./program");
            assert_eq!(lab.hottest(""), SIMPLE);
            lab.sh(&format!("sleep 0.1; {rebuild}"));
            let stacks = lab.samples("").iter().map(|sample| lab.own_stack(sample)).collect::<String>();
            assert_eq!(stacks.replace("[program]", "").replace(';', ""), "", "{options}");
            assert_eq!(lab.status(), "mismatch");
            lab.run("fold").ok().says("/program");
        }
    }
}

#[test]
fn a_copy_that_cannot_be_checked_is_used_with_a_warning() {
    let lab = Lab::new();
    lab.sh(BUILD);
    lab.record(&format!("{DWARF} {WITHOUT_IDS}"), "./program");
    lab.sh("cp program trace; rm program");
    assert_eq!(lab.hottest(""), SIMPLE);
    lab.run("fold").ok().says("no build ID to confirm");
}
