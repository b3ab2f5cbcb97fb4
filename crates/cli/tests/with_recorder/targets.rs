//! Processes that are running already, by their id and by their cgroup.

use std::fs::{self, DirEntry};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use stackmill_testkit::{Running, wait_until};

use crate::support::{Bench, User, messages, weight_under};

#[test]
fn all_threads_of_a_running_process_add_up_to_the_duration() {
    let bench = Bench::new("-O0");
    for user in [User::Root, User::Plain] {
        let mut target =
            Running(bench.command(user, "states", &["1000"]).stdout(Stdio::null()).spawn().unwrap());
        let pid = target.0.id();
        let is_server = |task: DirEntry| fs::read(task.path().join("comm")).unwrap() == b"server\n";
        wait_until(|| fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(is_server));
        bench.record(user, &format!("--wall --duration 1s --pid {pid}"), &[]);
        let refused =
            bench.recorder(User::Plain, &format!("--duration 1ms -o /dev/null --pid {pid}"), &[]).output();
        assert!(target.0.try_wait().unwrap().is_none());
        drop(target);
        assert_eq!(messages(&refused.unwrap()).contains("another user's"), user == User::Root);
        let stacks = bench.stacks("");
        for thread in ["states;", "server;"] {
            assert!((0.9e9..=1e9).contains(&weight_under(&stacks, thread)), "{user:?}, {thread} {stacks:#?}");
        }
        assert!(
            weight_under(&stacks, ";main;descend;work") > 0.0 && weight_under(&stacks, ";serve;") > 0.8e9,
            "{stacks:#?}"
        );
    }
}

#[test]
fn a_cgroup_gives_the_processes_that_join_it_and_no_others() {
    let bench = Bench::new("-O2");
    bench.compile("outsider", "-O2");
    let hierarchy = ["/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"];
    let root =
        hierarchy.into_iter().find(|root| fs::exists(format!("{root}/cgroup.procs")).unwrap()).unwrap();
    let cgroup = format!("{root}/stackmill-test-{}", std::process::id());
    fs::create_dir(&cgroup).unwrap();
    let mut results = Vec::new();
    for user in [User::Root, User::Plain] {
        let programs =
            ["states", "outsider"].map(|name| Running(bench.command(user, name, &["1000"]).spawn().unwrap()));
        let options = format!("--cgroup {cgroup} --duration 1s -o {user:?}.folded");
        let recorder = bench.recorder(user, &options, &[]).stderr(Stdio::piped()).spawn().unwrap();
        sleep(Duration::from_millis(300));
        fs::write(format!("{cgroup}/cgroup.procs"), programs[0].0.id().to_string()).unwrap();
        results.push((user, recorder.wait_with_output().unwrap()));
    }
    fs::remove_dir(&cgroup).unwrap();
    for (user, output) in results {
        assert!(output.status.success(), "{}", messages(&output));
        let folded = bench.folder.text(&format!("{user:?}.folded"));
        assert!(folded.contains(";main;descend;work ") && !folded.contains("outsider"), "{user:?}: {folded}");
    }
}
