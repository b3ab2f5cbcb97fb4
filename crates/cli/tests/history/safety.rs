//! Kills, full disks, damage, and many processes at once.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::Duration;

use stackmill_testkit::{Folder, Random, Running, binary, files_under};

use crate::fleet::{HOUR, files_of, sample, stacks, trace};

/// Each trace has one sample on each of three dates, under a function of its own.
fn fleet(traces: usize) -> Folder {
    let folder = Folder::empty();
    for index in 0..traces {
        let samples =
            [0, 1, 2].map(|day| sample(day * 24 * HOUR + index as i64, &format!("main;t{index}"), 1));
        folder.write(&format!("in/{index}.jsonl"), trace(&samples));
    }
    folder
}

/// Returns how many traces the store has, after a check that each is whole.
fn whole_traces(folder: &Folder) -> usize {
    let found = folder.stackmill("fold history").ok().stacks();
    assert!(found.values().all(|&weight| weight == 3), "{found:?}");
    found.len()
}

#[test]
fn writers_readers_and_kills_never_show_half_a_trace() {
    let folder = fleet(24);
    folder.stackmill("batch in/0.jsonl --store history").ok();
    thread::scope(|scope| {
        let write = |seed| {
            let (folder, mut random) = (&folder, Random::new(seed));
            move || {
                for _ in 0..25 {
                    let command = match random.below(4) {
                        0 => "compact history -q".to_owned(),
                        _ => format!(
                            "batch in/{}.jsonl in/{}.jsonl --store history -q",
                            random.below(24),
                            random.below(24)
                        ),
                    };
                    let _killed = Running(folder.stackmill(&command).command.spawn().unwrap());
                    thread::sleep(Duration::from_millis(random.below(150)));
                }
            }
        };
        let writers = [1, 2].map(|seed| scope.spawn(write(seed)));
        let mut seen = 0;
        while writers.iter().any(|writer| !writer.is_finished()) {
            let now = whole_traces(&folder);
            assert!(now >= seen);
            seen = now;
        }
    });
    folder.stackmill("batch in --store history").ok();
    folder.stackmill("compact history").ok();
    assert_eq!(whole_traces(&folder), 24);
    assert_eq!(files_of(&folder, "samples").len(), 3);
    assert_eq!(files_of(&folder, "_work").len(), 4, "{:?}", files_of(&folder, "_work"));
}

#[test]
fn a_killed_tail_stores_each_sample_once() {
    let (folder, mut random) = (Folder::empty(), Random::new(3));
    let line =
        |tenth: u64| format!("app 7 {}.{}00000: 1 cycles:\n\t20 f{tenth} (/app)\n\n", tenth / 10, tenth % 10);
    let command = "tail app.txt --window 1s --store history --checkpoint state -q";
    for round in 0..20 {
        folder.append("app.txt", (round * 50..round * 50 + 50).map(line).collect::<String>());
        let _killed = Running(folder.stackmill(command).command.spawn().unwrap());
        thread::sleep(Duration::from_millis(random.below(250)));
    }
    folder.stackmill(command).arg("--idle-exit=1500ms").ok();
    assert_eq!(
        folder.stackmill("fold history").ok().stacks(),
        folder.stackmill("fold app.txt").ok().stacks()
    );
}

#[test]
fn a_tail_fills_a_store_whose_path_is_not_utf8() {
    let folder = Folder::empty().with("app.folded", "main;work 3\n");
    let store = OsStr::from_bytes(b"caf\xe9");
    folder.stackmill("tail app.folded --idle-exit 1s --checkpoint state --store").arg(store).ok();
    assert_eq!(folder.stackmill("fold").arg(store).ok().stacks(), stacks(&[("main;work", 3)]));
}

#[test]
fn a_full_disk_leaves_the_store_as_it_was() {
    let folder = fleet(2);
    folder.stackmill("batch in/0.jsonl --store history").ok();
    let before = files_under(&folder.path("history"));
    let script = format!("ulimit -f 1; exec {} batch in --store history", binary().display());
    let done = folder.shell(&script).output().unwrap();
    assert_eq!(done.status.code(), Some(1), "{done:?}");
    assert_eq!(files_under(&folder.path("history")), before);
    folder.stackmill("batch in --store history").ok();
    assert_eq!(whole_traces(&folder), 2);
}

#[test]
fn a_batch_that_adds_nothing_finishes_the_change_of_a_killed_one() {
    let folder = fleet(1);
    folder.stackmill("batch in --store history").ok();
    let whole = files_under(&folder.path("history"));
    // As after a kill between the commit and the first move.
    let mut added = Vec::new();
    for table in ["samples", "stacks", "frames", "traces"] {
        for path in files_of(&folder, table) {
            added.push(path.strip_prefix(folder.path("history")).unwrap().to_owned());
            let id = path.file_stem().unwrap().to_str().unwrap();
            fs::rename(&path, folder.path(format!("history/_work/{id}.{table}.new"))).unwrap();
        }
    }
    let journal = serde_json::json!({ "added": added, "removed": [] });
    folder.write(&format!("history/_work/{:032x}.journal", 1), journal.to_string());
    folder.stackmill("batch in --store history").ok().says("already had 1 trace");
    assert_eq!(files_under(&folder.path("history")), whole);
}

#[test]
fn nothing_is_added_while_the_list_of_traces_is_damaged() {
    let folder = fleet(2);
    folder.stackmill("batch in/0.jsonl --store history").ok();
    let list = &files_of(&folder, "traces")[0];
    fs::write(list, "PAR1").unwrap();
    let name = list.file_name().unwrap().to_str().unwrap();
    folder.stackmill("batch in --store history").exits(1).says(name).says("restore the file");
    folder.stackmill("compact history").exits(3).says(name);
    assert_eq!(whole_traces(&folder), 1);
    fs::remove_file(list).unwrap();
    folder.stackmill("batch in/1.jsonl --store history").ok();
    assert_eq!(whole_traces(&folder), 2);
}

#[test]
fn a_damaged_file_costs_only_its_own_rows() {
    let samples = [sample(0, "main;monday", 1), sample(24 * HOUR, "main;tuesday", 2)];
    let folder = Folder::empty().with("a.jsonl", trace(&samples));
    folder.stackmill("batch a.jsonl --store history").ok();
    let (whole, mut random) = (stacks(&[("app;main;monday", 1), ("app;main;tuesday", 2)]), Random::new(9));
    for table in ["samples", "stacks", "frames"] {
        let path = &files_of(&folder, table)[0];
        let (bytes, name) = (fs::read(path).unwrap(), path.file_name().unwrap().to_str().unwrap());
        for _ in 0..40 {
            let mut changed = bytes.clone();
            changed[random.index(bytes.len())] ^= 1 << random.below(8);
            fs::write(path, changed).unwrap();
            // Some of a footer is never read.
            let outcome = folder.stackmill("fold history").run();
            let expected =
                if outcome.code == Some(0) { whole.clone() } else { stacks(&[("app;main;tuesday", 2)]) };
            assert!(matches!(outcome.code, Some(0 | 3)) && outcome.stacks() == expected, "{outcome:?}");
        }
        fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
        for command in ["report", "info", "trend", "outliers --group comm"] {
            folder.stackmill(&format!("{command} history")).exits(3).says(name);
        }
        folder.stackmill("report history --since 2026-12-15T00:00:00Z").ok();
        folder.stackmill("compact history").exits(3).says(name);
        fs::remove_file(path).unwrap();
        folder.stackmill("compact history").exits(3).says(name);
        assert_eq!(folder.stackmill("fold history").exits(3).stacks(), stacks(&[("app;main;tuesday", 2)]));
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_damaged_journal_or_version_costs_no_rows_that_are_in_place() {
    let folder = fleet(2);
    folder.stackmill("batch in/0.jsonl --store history").ok();
    folder.write("history/stackmill-store.json", "{\"stackmill_st");
    assert_eq!(whole_traces(&folder), 1);

    let name = format!("{:032x}.journal", 1);
    let outside = r#"{"added":[],"removed":["samples/../../in/0.jsonl"]}"#;
    for journal in ["", r#"{"added":["samples/da"#, outside] {
        folder.write(&format!("history/_work/{name}"), journal);
        assert_eq!(
            folder.stackmill("fold history").exits(3).says(&name).stacks(),
            stacks(&[("app;main;t0", 3)])
        );
        folder.stackmill("compact history").exits(3).says(&name);
        assert!(folder.path("in/0.jsonl").exists());
    }
    fs::remove_file(folder.path(format!("history/_work/{name}"))).unwrap();
    folder.stackmill("batch in --store history").ok();
    assert_eq!(whole_traces(&folder), 2);
}
