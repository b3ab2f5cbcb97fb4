//! Fresh recordings by Mono and by Sysprof's library, beside mprof-report.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;
use stackmill_testkit::mono::example_log;
use stackmill_testkit::runtimes::{check_against_mprof_report, check_capture, check_logs, row};
use stackmill_testkit::{Folder, Running, output_of, testdata, text_of, wait_until};

/// The program does a round of work for each line of its input.
fn start_mono(folder: &Folder, options: &str) -> Running {
    output_of(
        Command::new("mcs")
            .arg("-out:Known.exe")
            .arg(testdata("runtimes/Known.cs"))
            .current_dir(folder.root()),
    );
    let mut mono = Command::new("mono");
    mono.args([&format!("--profile=log:{options},output=live.mlpd"), "Known.exe", "loop"]);
    Running(mono.current_dir(folder.root()).stdin(Stdio::piped()).spawn().unwrap())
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
    let folder = Folder::empty();
    output_of(Command::new(testdata("runtimes/record.sh")).arg(folder.root()));
    check_logs(folder.root());
    check_capture(&folder.path("known.syscap"));
    let named = folder.stackmill("fold known.syscap --root-at ^main$ --focus ^main$").ok().stacks();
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
        let folder = Folder::empty();
        folder.append("story.mlpd", example_log(version).bytes);
        let text =
            text_of(Command::new("mprof-report").args(["--verbose", reports]).arg(folder.path("story.mlpd")));
        check_against_mprof_report(&folder.stackmill("report --json story.mlpd").ok().json(), &text);
    }
}

#[test]
fn tail_follows_a_running_mono_across_a_kill_and_ends_with_it() {
    let (folder, options) = (Folder::empty(), "live.mlpd --quiet --window 200ms --checkpoint checkpoint");
    let (mut mono, killed) = (start_mono(&folder, "calls,alloc"), folder.start_tail(options));
    let mut rounds = work_until(&mut mono, || folder.windows().len() >= 4);
    drop(killed);
    let tail = folder.start_tail(options);
    rounds += work_until(&mut mono, || folder.windows().len() >= 8);
    mono.0.stdin.take();
    mono.succeeds();
    tail.succeeds();
    assert_eq!(folder.sum_of_windows(), folder.stackmill("fold live.mlpd").ok().stacks());
    let report = folder.stackmill("report --json live.mlpd").ok().json();
    assert_eq!(row(&report["call"], "name", "Known:Make ()")["calls"], 163 + 5000 * rounds);
}

#[test]
fn the_log_of_a_killed_mono_is_read_as_far_as_it_goes() {
    let folder = Folder::empty();
    let mut mono = start_mono(&folder, "calls,alloc,calldepth=2");
    work_until(&mut mono, || folder.path("live.mlpd").metadata().is_ok_and(|file| file.len() > 300_000));
    drop(mono);
    let report = folder.stackmill("report --json live.mlpd").exits(3).json();
    assert_eq!(row(&report["alloc"], "class", "Oops")["count"], 7);
    // Its five inner calls lie too deep to be logged.
    assert_eq!(row(&report["call"], "name", "Known:Dive (int)")["calls"], 1);
}
