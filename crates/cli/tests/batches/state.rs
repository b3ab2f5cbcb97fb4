//! Later runs on a state folder.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use stackmill_testkit::packing::{gzip, tar};
use stackmill_testkit::{Folder, Random, files_under, testdata};

use crate::manifest::{Batch, file, fixture};

fn three() -> Folder {
    Folder::of(&[
        file("in/a", "a;x 1\n"),
        file("in/b", "b;x 2.5\n"),
        file("in/c", tar(&[file("c", "c;d 3\n")])),
    ])
}

fn run(folder: &Folder) -> String {
    folder.batch("in --state state").ok().text()
}

#[test]
fn only_new_and_changed_files_are_read() {
    let folder = three();
    assert_eq!(run(&folder), "a;x 1\nb;x 2.5\nc;d 3\n");
    let modified = folder.path("in/a").metadata().unwrap().modified().unwrap();
    // The same size and, as after `cp -p`, the same time.
    folder.write("in/a", "a;x 7\n");
    fs::File::options().write(true).open(folder.path("in/a")).unwrap().set_modified(modified).unwrap();
    folder.write("in/e", "e;x 5\n");
    fs::remove_file(folder.path("in/b")).unwrap();
    assert_eq!(run(&folder), "a;x 7\nc;d 3\ne;x 5\n");
    assert_eq!(folder.paths_where("reused", true), ["in/c/c"]);
    assert_eq!(folder.path("state/inputs").read_dir().unwrap().count(), 3);

    assert_eq!(folder.batch("in/e --state state").ok().text(), "e;x 5\n");
    assert_eq!(folder.batch("in --state state --focus d --reverse").ok().says("3 known").text(), "d;c 3\n");
    assert_eq!(folder.column("samples"), ["0", "1", "0"]);
}

#[test]
fn other_filters_get_results_of_their_own() {
    let folder = Folder::of(&[file("log", fixture("logs/written/perf-script.txt"))]);
    for (options, total) in
        [("", 1300), ("--pid 7", 1000), ("--weight samples", 2), ("--time 0.3..", 300), ("", 1300)]
    {
        let stacks = folder.batch(&format!("log --state state {options}")).ok().stacks();
        assert_eq!(stacks.values().sum::<u64>(), total, "{options}");
    }
}

#[test]
fn damage_in_the_state_only_costs_time() {
    let (folder, mut random) = (three(), Random::new(11));
    let expected = run(&folder);
    for path in files_under(&folder.path("state/inputs")) {
        for kind in 0..4 {
            let mut bytes = fs::read(&path).unwrap();
            let at = random.index(bytes.len());
            match kind {
                0 => fs::write(&path, &bytes[..at]),
                1 => fs::write(&path, ""),
                2 => fs::remove_file(&path),
                _ => {
                    bytes[at] ^= 1 << random.index(8);
                    fs::write(&path, bytes)
                }
            }
            .unwrap();
            assert_eq!(run(&folder), expected, "{kind} {path:?}");
        }
    }
}

#[test]
fn a_foreign_folder_and_a_newer_state_are_left_alone() {
    for (name, content, words) in [
        ("scratch/mine", "precious", "left as it is"),
        ("state.json", r#"{"stackmill_batch_st"#, "no readable state.json"),
        ("state.json", r#"{"stackmill_batch_state":2}"#, "newer"),
    ] {
        let (folder, name) = (three(), format!("state/{name}"));
        folder.write(&name, content);
        folder.batch("in --state state").exits(1).says(words);
        assert_eq!((folder.read(&name), files_under(&folder.path("state")).len()), (content.into(), 1));
    }
}

#[test]
fn a_state_of_version_1_is_reused() {
    check_reuse_of("states/version-1");
}

#[test]
fn a_state_with_labels_and_kinds_of_event_is_reused() {
    check_reuse_of("states/version-1-with-labels");
}

/// The input here is no archive at all, so the stacks can only come from the state.
fn check_reuse_of(sample: &str) {
    let (folder, sample) = (Folder::of(&[file("traces.tar", "gone")]), testdata(sample));
    let input = folder.path("traces.tar").metadata().unwrap();
    for path in files_under(&sample) {
        let mut bytes = fs::read(&path).unwrap();
        if path.ends_with("input.json.gz") {
            let mut text = String::new();
            flate2::read::GzDecoder::new(&*bytes).read_to_string(&mut text).unwrap();
            let mut stored: Value = serde_json::from_str(&text).unwrap();
            let (modified, changed) =
                ([input.mtime(), input.mtime_nsec()], [input.ctime(), input.ctime_nsec()]);
            stored["stamp"] = json!({ "size": input.len(), "modified": modified, "changed": changed });
            bytes = gzip(stored.to_string().as_bytes());
        }
        folder.write(&format!("state/{}", path.strip_prefix(&sample).unwrap().display()), bytes);
    }
    let outcome = folder.batch("traces.tar --state state --annotate").ok().says("2 known from the state");
    assert_eq!(
        outcome.text(),
        "java;Lapp/Main:::run_[j];[libc.so.6];vfs_read_[k] 300\nmy app;main;spin;mix_[i] 1000\n"
    );
    assert_eq!(folder.column("status"), ["ok", "skipped"]);
}

#[test]
fn the_last_sums_serve_while_their_traces_stay() {
    let folder = three();
    for number in 0..40 {
        folder.write(&format!("in/more/{number}"), "m;x 1\n");
    }
    run(&folder);
    // With these gone, a trace can only be known from the sums.
    let forget_profiles = || {
        let files = files_under(&folder.path("state/inputs"));
        let profiles = files.iter().filter(|path| path.to_string_lossy().ends_with(".pb.gz"));
        profiles.for_each(|path| fs::remove_file(path).unwrap());
    };
    let batch = |options: &str| folder.batch(&format!("in --state state {options}")).ok();
    forget_profiles();
    folder.write("in/e", "e;x 5\n");
    let all = "a;x 1\nb;x 2.5\nc;d 3\ne;x 5\nm;x 40\n";
    assert_eq!(batch("").says("43 known").text(), all);
    forget_profiles();
    assert_eq!(batch("").says("44 known").text(), all);

    assert_eq!(batch("--focus c").text(), "c;d 3\n");
    assert_eq!(batch("--exclude b").text(), all.replace("b;x 2.5\n", ""));
    folder.write("in/more/7", "m;x 3\n");
    assert_eq!(batch("").text(), all.replace("40", "42"));
    let sums = folder.read("state/sums.gz");
    folder.write("state/sums.gz", &sums[..sums.len() - 5]);
    assert_eq!(batch("").says("44 known").text(), all.replace("40", "42"));
}
