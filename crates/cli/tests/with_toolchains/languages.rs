//! C++, Rust, Go, JavaScript and Java.

use std::fs;

use stackmill_testkit::output_of;

use crate::llvm::assert_same_chains;
use crate::project::{DWARF, FRAME_POINTERS, Project};

#[test]
fn cpp_names_are_qualified_and_demangled() {
    for compiler in ["g++", "g++ -flto", "clang++-19 -fuse-ld=lld"] {
        let project = Project::recording(&format!("{compiler} -O2 -g shapes.cpp -o program"));
        let stacks = project.samples("").into_iter().map(|sample| project.own_stack(&sample));
        let paths: std::collections::BTreeSet<_> =
            stacks.filter_map(|stack| Some(stack.split_once(";spin();outer")?.0.to_owned())).collect();
        let expected = [
            "_start;main;(anonymous namespace)::hidden(int);shapes::Box<int>::open(int) const;\
             shapes::Box<int>::operator()(int) const",
            "_start;main;guarded(int);Guard::~Guard()",
        ];
        assert_eq!(paths, expected.map(String::from).into(), "{compiler}");
    }
}

#[test]
fn rust_names_are_demangled_without_hashes() {
    for flags in ["", "-C symbol-mangling-version=v0 -C lto", "-C split-debuginfo=packed"] {
        let project =
            Project::recording(&format!("rustc --edition 2021 -O -g {flags} generic.rs -o program"));
        let stack = project.hottest("").replace(['<', '>'], "").replace("u8", "T");
        assert!(stack.starts_with("_start;main;"), "{stack}");
        assert!(
            stack.contains(";generic::main;generic::CounterT::run;generic::spin;generic::inner"),
            "{stack}"
        );
        assert_same_chains(&project, "program");
    }
}

#[test]
fn a_stripped_go_program_is_named_and_unwound_from_its_own_table() {
    let project = Project::new();
    let external = "-linkmode=external -extld=clang-19";
    let links = [("exe", ""), ("pie", external), ("pie", &format!("{external} -extldflags=-fuse-ld=lld"))];
    for (mode, flags) in links {
        project.sh(&format!(
            "export GOCACHE=$PWD/cache GOTOOLCHAIN=local CGO_ENABLED=1 CC=gcc
             go build -buildmode={mode} -ldflags '-B 0x{id} {flags}' -o original inlining.go; cp original program",
            id = "1234".repeat(10),
        ));
        // The comparison takes every caller's address for a return address, which a signal's is not.
        project.record(DWARF, "env GODEBUG=asyncpreemptoff=1 ./program");
        // Go's DWARF and its table spell some functions of the runtime differently.
        let in_main = || {
            let stacks = project.run("fold --lines --annotate").ok().stacks().into_iter();
            let is_own = |stack: &str| {
                stack.split_once("main.spin").is_some_and(|(_, rest)| !rest.contains("runtime."))
            };
            stacks.filter(|(stack, _)| is_own(stack)).collect::<Vec<_>>()
        };
        let unstripped = in_main();
        assert_same_chains(&project, "original");
        project.sh("strip -o trace/program program; rm program");
        assert_eq!(project.status(), "go-table", "{flags}");
        assert_eq!(in_main(), unstripped, "{flags}");
        let expected = "runtime.goexit;runtime.main;main.main;main.work;main.spin;main.outer;main.inner";
        assert!(project.stacks_to("main.inner", "").contains(expected), "{flags}");
    }
}

#[test]
fn go_stacks_end_where_the_runtime_ends_them() {
    let project = Project::recording("GOCACHE=$PWD/cache GOTOOLCHAIN=local go build -o program switching.go");
    // These have the flag `TOPFRAME`, or write the stack pointer, in the runtime's assembly.
    let roots = [
        "runtime.goexit",
        "runtime.mstart",
        "runtime.rt0_go",
        "runtime.sigtramp",
        "runtime.clone",
        "runtime.gogo",
        "gogo",
        "runtime.mcall",
        "runtime.morestack",
        "runtime.systemstack",
        "runtime.nanotime1",
        "time.now",
    ];
    let stacks = project.run("fold --by none --weight samples").ok().stacks();
    let samples_under = |root: &str| -> u64 {
        stacks.iter().filter(|(stack, _)| stack.split(';').next() == Some(root)).map(|(_, count)| count).sum()
    };
    assert!(samples_under("runtime.systemstack") > 0 && samples_under("runtime.mcall") > 0, "{stacks:?}");
    assert_eq!(samples_under("[unknown]"), 0, "{stacks:?}");
    let rooted: u64 = roots.into_iter().map(samples_under).sum();
    assert!(100 * rooted >= 98 * stacks.values().sum::<u64>(), "{stacks:?}");
}

/// The share of samples whose leaf is JIT code with `name` in its name. Removes the process's map.
fn share_in(project: &Project, pid: &str, name: &str) -> f64 {
    let stacks = project.run("fold --annotate").ok().stacks();
    let _ = fs::remove_file(format!("/tmp/perf-{pid}.map"));
    let is_hot = |stack: &str| stack.ends_with("_[j]") && stack.rsplit(';').next().unwrap().contains(name);
    let hot: u64 = stacks.iter().filter(|(stack, _)| is_hot(stack)).map(|(_, weight)| weight).sum();
    hot as f64 / stacks.values().sum::<u64>() as f64
}

#[test]
fn node_is_named_from_its_map_or_its_dump() {
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let project = Project::new();
        let pid = project
            .record(&format!("{FRAME_POINTERS} -k mono"), &format!("node {flag} --no-turbo-inlining hot.js"));
        let share = share_in(&project, &pid, "hotLeaf");
        assert!(share > 0.4, "{flag}: {share}");
    }
}

#[test]
fn nodes_dump_gives_lines_and_may_be_injected() {
    let project = Project::new();
    let pid = project.record(
        &format!("{FRAME_POINTERS} -k mono --buildid-mmap"),
        "node --perf-prof --no-turbo-inlining hot.js",
    );
    let script = project.path("hot.js");
    let mut lines = Vec::new();
    for sample in project.samples("--lines") {
        let leaf = &sample["frames"][0];
        if leaf["function"].as_str().is_some_and(|name| name.contains("*hotLeaf")) && !leaf["file"].is_null()
        {
            assert_eq!(leaf["file"].as_str(), script.to_str());
            lines.push(leaf["line"].as_u64().unwrap());
        }
    }
    // The loop is all on line 2.
    let in_loop = lines.iter().filter(|&&line| line == 2).count();
    assert!(in_loop > 20 && 10 * in_loop > 9 * lines.len(), "{lines:?}");

    output_of(&mut project.perf("inject --jit -i trace/perf.data -o injected.data"));
    project.sh("mv injected.data trace/perf.data; rm jit-*.dump");
    let share = share_in(&project, &pid, "hotLeaf");
    assert!(share > 0.4, "{share}");
}

#[test]
fn java_is_named_from_its_map() {
    let project = Project::new();
    project.sh("javac Hot.java");
    let flags = "-XX:+UnlockDiagnosticVMOptions -XX:+PreserveFramePointer -XX:+DumpPerfMapAtExit -XX:-Inline";
    let pid = project.record(FRAME_POINTERS, &format!("java {flags} Hot"));
    let share = share_in(&project, &pid, "Hot.leaf(long)");
    assert!(share > 0.4, "{share}");
}
