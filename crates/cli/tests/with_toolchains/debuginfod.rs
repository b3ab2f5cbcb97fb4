//! The debuginfod client, against the real server on loopback.

use std::io::Read;
use std::net::TcpListener;
use std::process::Stdio;

use stackmill_testkit::{Run, Running, binary};

use crate::project::{DWARF, Project, SIMPLE};

const NAMELESS: &str = "[program];[program];[program];[program]";

/// `program` is stripped, and `served` has what it lacks.
fn stripped_recording() -> Project {
    let project = Project::new();
    project.sh("mkdir served; gcc -O2 -g simple.c -o served/program; gcc -O2 -g -no-pie simple.c -o sibling
            dwz -m served/common.debug -M /gone/common.debug served/program sibling
            strip -o program served/program");
    project.record(DWARF, "./program");
    project
}

fn fold(project: &Project, port: u16) -> Run {
    let url = format!("http://127.0.0.1:{port}/");
    project.run("fold").env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", project.path("cache"))
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// The server cannot be told to listen on loopback alone, so it gets a network with nothing else.
#[test]
fn the_real_server_supplies_names_and_binaries_and_fills_the_cache() {
    let (project, port) = (stripped_recording(), 8002);
    let mut start = project.shell(&format!(
        "exec unshare --map-root-user --net \
         sh -c 'ip link set lo up && echo && exec debuginfod -p {port} -d :memory: -F served >log 2>&1'"
    ));
    let mut server = Running(start.stdout(Stdio::piped()).spawn().unwrap());
    server.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let enter = format!(
        "nsenter --target {} --user --net --preserve-credentials env -i DEBUGINFOD_URLS=http://127.0.0.1:{port}",
        server.0.id()
    );
    let id = project.build_id("program");
    for id in [&id, &project.build_id("served/common.debug")] {
        project.sh(&format!(
            "until rm -rf probe; {enter} DEBUGINFOD_CACHE_PATH=probe debuginfod-find debuginfo {id}; do
                 [ $SECONDS -lt 30 ]; sleep 0.1
             done"
        ));
    }
    let fold_inside = || {
        let mut run = project.run("fold");
        run.command =
            project.shell(&format!("{enter} DEBUGINFOD_CACHE_PATH=cache \"$0\" fold trace/perf.data \"$@\""));
        run.arg(binary())
    };
    assert_eq!(project.hottest(""), NAMELESS);
    assert_eq!(project.hottest_in(fold_inside()), SIMPLE);
    project.sh(&format!("cmp served/program cache/{id}/debuginfo; rm program"));
    assert_eq!(project.hottest_in(fold_inside()), SIMPLE);
    // The cache is enough now, and what elfutils cached will do as well.
    let (_silent, port) = listen();
    assert_eq!(project.hottest_in(fold(&project, port).env("DEBUGINFOD_TIMEOUT", "1")), SIMPLE);
    project.sh(&format!(
        "rm -r cache/{id}; {enter} DEBUGINFOD_CACHE_PATH=cache debuginfod-find executable {id}"
    ));
    assert_eq!(project.hottest_in(fold(&project, port).env("DEBUGINFOD_TIMEOUT", "1")), SIMPLE);
}
