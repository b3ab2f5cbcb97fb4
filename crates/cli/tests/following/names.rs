//! Dates and labels in the names of outputs.

use std::collections::BTreeMap;

use stackmill_testkit::{Folder, files_under};

use crate::log;

/// By their paths below `out`.
fn outputs(folder: &Folder) -> BTreeMap<String, String> {
    let read = |path: std::path::PathBuf| {
        let name = path.strip_prefix(folder.path("out")).unwrap().to_str().unwrap().to_owned();
        (name, std::fs::read_to_string(path).unwrap())
    };
    files_under(&folder.path("out")).into_iter().map(read).collect()
}

/// A recording whose clock showed 100 s at 2026-12-25T14:05:07Z, with a sample at each of these seconds.
fn dated(samples: &[(&str, u64)]) -> String {
    let header = "# ========\n# reference time: 2026-12-25 14:05:07.000000 = 1798207507.000000 (TOD) = 100.000000000 (monotonic)\n# ========\n#\n";
    let sample =
        |(comm, seconds): &(&str, u64)| format!("{comm} 7 {seconds}.000000: 1 cycles:\n\t10 main (/app)\n\n");
    header.to_owned() + &String::from_iter(samples.iter().map(sample))
}

#[test]
fn windows_with_a_date_fall_on_the_calendar() {
    let folder = Folder::empty().with("in/api/log", dated(&[("a", 100), ("a", 152), ("a", 153)]));
    folder.write("in/db/log", dated(&[("b", 110)]));
    let names = "-o out/{service}/{date:%F/%H%M%S}.folded -o out/all/{start}.folded";
    let words = format!("tail in --window 1m --idle-exit 100ms --path-labels {{service}}/* {names}");
    folder.stackmill(&words).env("TZ", "Asia/Kathmandu").ok();
    let expected = [
        ("all/00000000093000000000.folded", "a;main 2\nb;main 1\n"),
        ("all/00000000153000000000.folded", "a;main 1\n"),
        ("api/2026-12-25/140500.folded", "a;main 2\n"),
        ("api/2026-12-25/140600.folded", "a;main 1\n"),
        ("db/2026-12-25/140500.folded", "b;main 1\n"),
    ];
    assert_eq!(outputs(&folder), expected.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
}

#[test]
fn a_label_cannot_lead_out_of_the_folder() {
    let folder = Folder::empty();
    let names = "-o out/{comm}/{host}-{start}.folded -o out/{comm}/{start}.jsonl";
    folder
        .stackmill(&format!("tail - {names}"))
        .input(dated(&[("..", 100), ("../../x", 101), ("/tmp", 102)]))
        .ok();
    let mut expected = Vec::new();
    for comm in ["%2E.%2F..%2Fx", "%2E.", "%2Ftmp"] {
        expected.extend([
            format!("{comm}/00000000100000000000.jsonl"),
            format!("{comm}/[no host]-00000000100000000000.folded"),
        ]);
    }
    assert_eq!(Vec::from_iter(outputs(&folder).into_keys()), expected);
    assert!(outputs(&folder).values().all(|text| text.lines().count() == 1));
}

#[test]
fn a_second_run_overwrites_nothing() {
    let folder = Folder::empty();
    folder.tail("- --window 100ms").input(log::text(0..10)).ok();
    folder.tail("- --window 100ms").input(log::text(0..5)).ok().says("exists already");
    let windows = Vec::from_iter(folder.windows());
    let window = |samples| log::windows(samples).pop_first().unwrap().1;
    let expected = [("00000000005000000000.folded", 0..10), ("00000000005000000000.part1.folded", 0..5)];
    assert_eq!(windows, expected.map(|(name, samples)| (name.to_owned(), window(samples))));
}

#[test]
fn names_that_cannot_work_are_refused() {
    let folder = Folder::empty().with("log", log::text(0..1));
    for (words, cause) in [
        ("tail log -o http://localhost/{start}", "--push"),
        ("tail log -o out/{comm}.folded", "{start} or {date}"),
        ("tail log -o out/{date:%}.folded", "no format of a date"),
        ("fold log -o {date:%F}.folded", "have windows for {date}"),
    ] {
        folder.stackmill(words).exits(2).says(cause);
    }
    assert_eq!(files_under(folder.root()).len(), 1);
}

#[test]
fn a_key_that_no_sample_has_is_warned_of() {
    let names = "-o out/{comm}/{contaner}/{start}.folded";
    let outcome = Folder::empty().stackmill(&format!("tail - {names}")).input(log::text(0..1)).ok();
    assert!(outcome.stderr.contains("has {contaner}, but no sample") && !outcome.stderr.contains("{comm}"));
}
