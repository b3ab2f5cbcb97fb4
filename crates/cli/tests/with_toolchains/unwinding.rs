//! Programs of known call structure, from each compiler and linker.

use std::collections::BTreeSet;

use crate::llvm::assert_same_chains;
use crate::project::{DWARF, FRAME_POINTERS, Project, SIMPLE};

const PATHS: [&str; 8] = [
    "_start;main;realigned;with_alloca",
    "in_thread",
    "_start;main;in_child",
    "_start;main;after_exec",
    "_start;main;interrupted;handler",
    "_start;main;compare",
    "_start;main;in_plugin",
    "_start;main;ends_in_call;never_returns",
];

#[track_caller]
fn assert_all_paths(compile: &str) {
    let project = Project::recording(&format!(
        "{compile} -pthread paths.c -o program -ldl; {compile} -fPIC -shared plugin.c -o plugin.so"
    ));
    let expected: BTreeSet<_> = PATHS.iter().map(|path| format!("{path};spin;outer;inner")).collect();
    assert_eq!(project.stacks_to("inner", ""), expected);
    let stats = project.run("fold --stats stats.json").ok();
    let stacks =
        serde_json::from_str::<serde_json::Value>(&project.sh("cat stats.json")).unwrap()["stacks"].take();
    let count = |kind: &str| stacks[kind].as_u64().unwrap();
    assert!(count("complete") >= 30 * (count("truncated") + count("broken")), "{}", stats.stderr);
    assert_same_chains(&project, "program");
}

macro_rules! all_paths {
    ($($name:ident: $compile:literal,)*) => {$(
        #[test]
        fn $name() {
            assert_all_paths($compile);
        }
    )*};
}

all_paths! {
    gcc_dwarf_5: "gcc -O2 -gdwarf-5",
    gcc_dwarf_4_at_a_fixed_address: "gcc -O2 -gdwarf-4 -fno-pie -no-pie",
    gcc_unoptimised: "gcc -O0 -g",
    gcc_lto: "gcc -O2 -g -flto",
    gcc_64_bit_dwarf: "gcc -O2 -g -gdwarf64",
    gcc_debug_frame_only: "gcc -O2 -g -fno-asynchronous-unwind-tables",
    gcc_without_a_search_table: "gcc -O2 -g -Wl,--no-eh-frame-hdr",
    clang_dwarf_5: "clang-19 -O2 -gdwarf-5",
    clang_dwarf_4_with_lld: "clang-19 -O2 -gdwarf-4 -fuse-ld=lld",
    clang_lto_with_lld: "clang-19 -O2 -g -flto -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
    clang_debug_frame_only: "clang-19 -O2 -g -fno-asynchronous-unwind-tables -fno-unwind-tables",
}

#[test]
fn frame_pointers_stand_in_for_missing_cfi() {
    let project = Project::recording(
        "gcc -O0 -g -fno-asynchronous-unwind-tables simple.c -o program; objcopy -R .debug_frame program",
    );
    assert_eq!(project.hottest(""), SIMPLE);
}

#[test]
fn recorded_call_chains_get_inlined_frames() {
    let project = Project::new();
    project.sh("gcc -O0 -g simple.c -o program");
    project.record(FRAME_POINTERS, "./program");
    // The C library may have no frame pointers, which loses `_start`.
    assert!(project.hottest("").ends_with("main;work;spin;outer;inner"), "{}", project.hottest(""));
    assert_same_chains(&project, "program");
}

#[test]
fn a_static_program_unwinds_through_its_own_c_library() {
    let stack = Project::recording("gcc -O2 -g -static simple.c -o program").hottest("");
    assert!(stack.starts_with("_start;") && stack.ends_with(";main;work;spin;outer;inner"), "{stack}");
}

#[test]
fn a_plt_stub_is_named_and_keeps_its_callers() {
    let lld = "clang-19 -fuse-ld=lld";
    let mold = "gcc -fuse-ld=mold";
    for compiler in
        ["gcc", "gcc -no-pie", "gcc -fcf-protection -Wl,-z,ibtplt", "gcc -fuse-ld=gold", lld, mold]
    {
        let project = Project::recording(&format!("{compiler} -O1 -g -Wl,-z,norelro in_stub.c -o program"));
        assert_eq!(project.hottest(""), "_start;main;through_plt;getpid@plt", "{compiler}");
    }
}

#[test]
fn the_vdso_and_signal_delivery_keep_their_callers() {
    let project = Project::new();
    project.sh("gcc -O1 -g hot_calls.c -o program");
    // With the kernel, where that is allowed, since signals are delivered there.
    project.record(&DWARF.replace(":u", ""), "./program");
    let samples = project.samples("");
    let in_vdso = samples.iter().filter(|sample| sample["frames"][0]["module"] == "[vdso]");
    let callers: BTreeSet<_> = in_vdso.map(|sample| project.own_stack(sample)).collect();
    assert_eq!(callers, ["_start;main;through_vdso".to_owned()].into());
    let stacks = samples.iter().map(|sample| project.own_stack(sample));
    let in_signals = stacks.skip_while(|stack| !stack.contains("through_signals"));
    let (whole, lost): (Vec<_>, Vec<_>) = in_signals.partition(|stack| stack.starts_with("_start;"));
    // The kernel is sometimes caught with the registers half restored.
    assert!(whole.len() > 5 * lost.len(), "{} of {}", lost.len(), whole.len());
}

#[test]
fn a_short_copy_of_the_stack_gets_advice() {
    let project = Project::new();
    project.sh("gcc -O2 -g simple.c -o program");
    project.record("-e cpu-clock:u --call-graph dwarf,16", "./program");
    project.run("fold").ok().says("were cut short");
    let stack = project.hottest("");
    assert!(stack != SIMPLE && SIMPLE.ends_with(&stack) && stack.contains("work;"), "{stack}");
}
