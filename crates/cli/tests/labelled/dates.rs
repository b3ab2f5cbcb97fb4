//! Where dates come from, and choosing samples by them.

use std::fs::File;
use std::time::{Duration, SystemTime};

use stackmill_testkit::{Folder, stackmill};

use crate::inputs::{FLEET_LABELS, PPROF_DATE, cpu_sample, fleet, go_profile, script_sample};

#[test]
fn a_date_in_the_path_chooses_traces() {
    let total = |dates: &str| {
        let outcome =
            fleet().stackmill(&format!("report fleet {FLEET_LABELS} --json {dates}")).env("TZ", "UTC").ok();
        outcome.says("dates are estimated").json()["total"].clone()
    };
    assert_eq!(total("--since 2026-12-25"), 110);
    assert_eq!(total("--until 2026-12-25"), 3);
    assert_eq!(total("--since 2026-12-25T00:00:00Z --until 2026-12-26T01:00:00+01:00"), 10);
}

#[test]
fn times_count_on_from_the_date_of_the_start() {
    let samples = [1000, 2500].map(|millis| script_sample("app", millis, "1", "cpu-clock", "main"));
    let folder = Folder::empty().with("2026-12-25T14-05-00Z.txt", samples.concat());
    let rows = folder
        .stackmill("fold 2026-12-25T14-05-00Z.txt --path-labels {date}.txt --format jsonl")
        .ok()
        .json_lines();
    assert_eq!([&rows[0]["unix_ns"], &rows[1]["unix_ns"]], [PPROF_DATE, PPROF_DATE + 1_500_000_000]);
}

#[test]
fn an_age_goes_by_the_time_of_a_file_that_has_no_date() {
    let folder = Folder::empty().with("in/old", cpu_sample(1, "old")).with("in/new", cpu_sample(2, "new"));
    let three_hours_ago = SystemTime::now() - Duration::from_secs(3 * 3600);
    File::options().write(true).open(folder.path("in/old")).unwrap().set_modified(three_hours_ago).unwrap();
    assert_eq!(folder.stackmill("batch in --since 2h").ok().says("estimated").text(), "app;new 2\n");
    assert_eq!(folder.stackmill("fold in/old in/new --until 2h").ok().text(), "app;old 1\n");
}

#[test]
fn a_recorded_date_goes_before_the_path_and_needs_no_note() {
    let folder = Folder::empty().with("2020-01-01.pb", go_profile(&[(1, &[])]));
    let fold =
        |dates: &str| folder.stackmill(&format!("fold 2020-01-01.pb --path-labels {{date}}.pb {dates}")).ok();
    let outcome = fold("--since 2026-12-25T14:05:00Z");
    assert_eq!((&*outcome.text(), outcome.stderr.contains("estimated")), ("work 1\n", false));
    // It has no times, and so counts at its start.
    assert_eq!(fold("--since 2026-12-25T14:05:01Z").text(), "");
}

#[test]
fn a_pipe_without_a_date_cannot_answer() {
    stackmill("fold - --since 1h").input(cpu_sample(1, "main")).exits(2).says("no dates");
}

#[test]
fn the_time_of_a_text_file_is_that_of_its_last_sample() {
    // Longer than the end that is looked at.
    let samples: String =
        (1..=9000).map(|second| script_sample("app", second * 1000, "1", "cpu-clock", "main")).collect();
    let folder = Folder::empty().with("a.txt", samples);
    let written = SystemTime::UNIX_EPOCH + Duration::from_nanos(PPROF_DATE);
    File::options().write(true).open(folder.path("a.txt")).unwrap().set_modified(written).unwrap();
    for command in ["fold", "batch", "tail --window 3h --idle-exit 300ms"] {
        let last_minute = folder.stackmill(&format!("{command} a.txt --since 2026-12-25T14:04:01Z")).ok();
        assert_eq!(last_minute.text(), "app;main 60\n", "{command}");
    }
}
