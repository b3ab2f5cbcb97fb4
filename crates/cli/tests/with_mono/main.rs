//! Fresh recordings by Mono and by Sysprof's library, beside mprof-report.

#[path = "../runtimes/known.rs"]
mod known;
#[path = "../runtimes/mlpd.rs"]
mod mlpd;
#[path = "../following/scene.rs"]
mod scene;
#[path = "../runtimes/story.rs"]
mod story;
#[path = "../support/mod.rs"]
mod support;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use known::{check_against_mprof_report, check_capture, check_logs, row};
use scene::{Running, Scene, wait_until};
use support::testdata;

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The program does a round of work for each line of its input.
fn start_mono(scene: &Scene, options: &str) -> Running {
    output_of(
        Command::new("mcs")
            .arg("-out:Known.exe")
            .arg(testdata("runtimes/Known.cs"))
            .current_dir(scene.path("")),
    );
    let mut mono = Command::new("mono");
    mono.args([&format!("--profile=log:{options},output=live.mlpd"), "Known.exe", "loop"]);
    Running(mono.current_dir(scene.path("")).stdin(Stdio::piped()).spawn().unwrap())
}

fn work_until(mono: &mut Running, mut holds: impl FnMut() -> bool) -> u64 {
    let mut rounds = 0;
    wait_until(|| {
        mono.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(150));
        rounds += 1;
        holds()
    });
    rounds
}

#[test]
fn fresh_recordings_agree_with_their_programs_and_with_mprof_report() {
    let scene = Scene::empty();
    output_of(Command::new(testdata("runtimes/record.sh")).arg(scene.path("")));
    check_logs(&scene.path(""));
    check_capture(&scene.path("known.syscap"));
    let named = scene.stackmill("fold known.syscap --root-at ^main$ --focus ^main$").ok().stacks();
    assert_eq!(
        json!(named),
        json!({"child;main;leaf": 3, "known;main;leaf": 12, "known;main;dive;dive;dive;dive;leaf": 5})
    );
}

/// No Mono at hand writes the old versions, but mprof-report reads them.
#[test]
fn mprof_report_reads_every_version_as_we_do() {
    // It crashes as it prints a counter of text.
    let reports = "--reports=jit,gc,sample,alloc,call,exception,monitor";
    for version in 13..=17 {
        let scene = Scene::empty();
        scene.append("story.mlpd", story::story(version).bytes);
        let text = output_of(
            Command::new("mprof-report").args(["--verbose", reports]).arg(scene.path("story.mlpd")),
        );
        check_against_mprof_report(&scene.stackmill("report --json story.mlpd").ok().json(), &text);
    }
}

#[test]
fn tail_follows_a_running_mono_across_a_kill_and_ends_with_it() {
    let (scene, options) = (Scene::empty(), "live.mlpd --quiet --window 200ms --checkpoint checkpoint");
    let (mut mono, killed) = (start_mono(&scene, "calls,alloc"), scene.start(options));
    let mut rounds = work_until(&mut mono, || scene.windows().len() >= 4);
    drop(killed);
    let tail = scene.start(options);
    rounds += work_until(&mut mono, || scene.windows().len() >= 8);
    mono.0.stdin.take();
    mono.succeeds();
    tail.succeeds();
    assert_eq!(scene.sum(), scene.stackmill("fold live.mlpd").ok().stacks());
    let report = scene.stackmill("report --json live.mlpd").ok().json();
    assert_eq!(row(&report["call"], "name", "Known:Make ()")["calls"], 163 + 5000 * rounds);
}

#[test]
fn the_log_of_a_killed_mono_is_read_as_far_as_it_goes() {
    let scene = Scene::empty();
    let mut mono = start_mono(&scene, "calls,alloc,calldepth=2");
    work_until(&mut mono, || scene.path("live.mlpd").metadata().is_ok_and(|file| file.len() > 300_000));
    drop(mono);
    let report = scene.stackmill("report --json live.mlpd").exits(3).json();
    assert_eq!(row(&report["alloc"], "class", "Oops")["count"], 7);
    // Its five inner calls lie too deep to be logged.
    assert_eq!(row(&report["call"], "name", "Known:Dive (int)")["calls"], 1);
}
