//! The cache on disk changes no output, whatever has happened to it or to the binaries.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use stackmill_testkit::demo::demo_stacks;
use stackmill_testkit::{Folder, Random, Run, cache_entries, cache_folder, home, settle, testdata};

const FOLD: &str = "fold perf.data --by none --weight samples";

fn demo() -> Folder {
    let folder = Folder::demo();
    settle(&folder.path("demo"));
    folder
}

#[track_caller]
fn assert_folds(run: Run) {
    let outcome = run.ok();
    assert_eq!(outcome.stacks(), demo_stacks());
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

fn only_entry() -> PathBuf {
    let [entry] = cache_entries().try_into().unwrap();
    entry
}

/// An entry that is written anew is another file.
fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

#[test]
fn every_command_gives_the_same_without_a_cache_with_an_empty_one_and_with_a_full_one() {
    let folder = demo();
    for words in [
        "fold perf.data",
        "fold perf.data --lines --format jsonl",
        "fold perf.data --no-inline --format pprof",
        "report perf.data",
        "info perf.data --json",
        "diff perf.data perf.data",
        "batch perf.data",
        "tail perf.data",
        "annotate compare_text perf.data --asm",
        "symbolize demo 0x401010 0x401100 0x1",
    ] {
        let run = |option: &str| {
            let outcome = folder.stackmill(&format!("{words} --jobs 1 --stats stats {option}")).ok();
            (outcome.stdout, outcome.stderr, folder.json("stats")["dwarf"].clone())
        };
        let expected = run("--no-cache");
        assert!(!cache_folder().exists(), "{words}");
        assert_eq!(run(""), expected, "{words}, cold");
        let written = inode(&only_entry());
        assert_eq!(run(""), expected, "{words}, warm");
        assert_eq!(inode(&only_entry()), written, "{words} met a new address");
        fs::remove_dir_all(cache_folder()).unwrap();
    }
}

#[test]
fn what_other_options_and_samples_have_left_changes_nothing() {
    let folder = demo();
    let options =
        ["--time 0..10ms --no-inline", "--time 0..10ms", "--lines", "--no-inline", "", "--lines --no-inline"];
    let run = |words: String| (folder.stackmill(&words).ok().text(), folder.json("stats")["dwarf"].clone());
    let mut inodes = Vec::new();
    for option in options.iter().chain(&options) {
        let words = format!("{FOLD} {option} --stats stats");
        assert_eq!(run(words.clone()), run(words + " --no-cache"), "{option}");
        inodes.push(inode(&only_entry()));
    }
    assert_eq!(inodes[options.len()..], [inodes[options.len() - 1]; 6], "the entry has kept them all");
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (folder, mut random) = (demo(), Random::new(1));
    assert_folds(folder.stackmill(FOLD));
    let entry = only_entry();
    for round in 0..24 {
        let mut bytes = fs::read(&entry).unwrap();
        let (len, at) = (bytes.len(), random.index(bytes.len()));
        match round % 3 {
            0 => bytes.truncate(if round == 0 { 0 } else { at }),
            1 => bytes[at] ^= 1 << random.below(8),
            _ => bytes[at..].fill(0),
        }
        fs::write(&entry, &bytes).unwrap();
        assert_folds(folder.stackmill(FOLD));
        let rebuilt = fs::read(&entry).unwrap();
        assert!(rebuilt.len() == len && rebuilt != bytes, "round {round}");
    }
}

#[test]
fn runs_at_once_share_a_cache() {
    let (folder, home) = (demo(), home());
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..3).for_each(|_| assert_folds(folder.stackmill(FOLD).env("HOME", &home))));
        }
    });
    let written = inode(&only_entry());
    assert_folds(folder.stackmill(FOLD));
    assert_eq!(inode(&only_entry()), written);
}

#[test]
fn the_cache_is_private_and_lies_where_the_environment_says() {
    let folder = demo();
    assert_folds(folder.stackmill(FOLD).env("XDG_CACHE_HOME", folder.path("caches")));
    assert!(!cache_folder().exists());
    assert_eq!(folder.path("caches/stackmill").read_dir().unwrap().count(), 1);
    // The specification of that variable has a relative path ignored.
    assert_folds(folder.stackmill(FOLD).env("XDG_CACHE_HOME", "relative"));
    let modes = [cache_folder(), only_entry()].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!((modes, folder.path("relative").exists()), ([0o700, 0o600], false));
}

#[test]
fn a_home_that_cannot_hold_a_cache_is_no_error() {
    let folder = demo().with("blocked/.cache", "a file");
    fs::create_dir(folder.path("read-only")).unwrap();
    fs::set_permissions(folder.path("read-only"), Permissions::from_mode(0o500)).unwrap();
    // Not even root can write to /proc.
    for home in ["read-only", "blocked", "missing", "/proc"] {
        assert_folds(folder.stackmill(FOLD).env("HOME", folder.path(home)));
    }
    assert!(!folder.path("missing").exists());
    let mut homeless = folder.stackmill(FOLD);
    homeless.command.env_remove("HOME");
    assert_folds(homeless);
}

#[test]
fn the_cache_stays_under_a_gibibyte() {
    let folder = demo();
    fs::create_dir_all(cache_folder()).unwrap();
    fs::set_permissions(cache_folder(), Permissions::from_mode(0o700)).unwrap();
    let paths = [1, 2, 3].map(|hours| {
        let path = cache_folder().join(format!("{hours}.entry"));
        let file = File::create(&path).unwrap();
        file.set_len(400 << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600 * hours)).unwrap();
        path
    });
    assert_folds(folder.stackmill(FOLD));
    assert_eq!((paths.map(|path| path.exists()), cache_entries().len()), ([true, true, false], 3));
}

#[test]
fn a_binary_that_changes_under_its_build_id_is_read_again() {
    let folder = demo();
    assert_folds(folder.stackmill(FOLD));
    // The inode, the size and the time of modification stay.
    let modified = folder.path("demo").metadata().unwrap().modified().unwrap();
    folder.write("demo", folder.read("demo").replace("find_slot", "seek_slot"));
    File::open(folder.path("demo")).unwrap().set_modified(modified).unwrap();
    let renamed =
        demo_stacks().into_iter().map(|(stack, count)| (stack.replace("find_slot", "seek_slot"), count));
    let renamed = renamed.collect();
    assert_eq!(folder.stackmill(FOLD).ok().stacks(), renamed);
    settle(&folder.path("demo"));
    assert_eq!((folder.stackmill(FOLD).ok().stacks(), cache_entries().len()), (renamed, 2));
}

#[test]
fn a_rebuilt_binary_gets_no_names_from_the_cache() {
    let folder = demo();
    assert_folds(folder.stackmill(FOLD));
    fs::copy(testdata("demo/variants/rebuilt"), folder.path("demo")).unwrap();
    assert!(!folder.stackmill(FOLD).ok().says("build ID").text().contains("find_slot"));
}

#[test]
fn names_come_and_go_with_the_debug_file() {
    let folder = Folder::demo()
        .with_fixture("demo", "demo/variants/stripped")
        .with_fixture("debug/demo.debug", "demo/variants/demo.debug");
    settle(&folder.path("debug/demo.debug"));
    for _ in 0..2 {
        assert!(!folder.stackmill(FOLD).ok().says("stripped").text().contains("find_slot"));
        assert_folds(folder.stackmill(&format!("{FOLD} --debug-dir debug")));
    }
    assert_eq!(cache_entries().len(), 2);
}
