//! Binaries among the inputs. The expected names are those of llvm-symbolizer.

use std::fs;

use stackmill_testkit::packing::{bzip2, gzip, tar, tar_member, zip, zstd};
use stackmill_testkit::{Folder, Stacks, add_stacks, files_under};
use tar::EntryType;

use crate::manifest::{Batch, file, fixture};

const OPTIONS: &str = "--by none --weight samples";

fn named(copies: u64) -> Stacks {
    let mut stacks = Stacks::new();
    for line in String::from_utf8(fixture("demo/expected.txt")).unwrap().lines() {
        let (count, frames) = line.split_once(' ').unwrap();
        let names = frames.rsplit(' ').map(|frame| frame.trim_start_matches('<').split('@').next().unwrap());
        add_stacks(
            &mut stacks,
            [(Vec::from_iter(names).join(";"), copies * count.parse::<u64>().unwrap())].into(),
        );
    }
    stacks
}

/// As `perf archive` lays it out: a link by build ID, to a folder under the recorded path.
fn perf_archive() -> Vec<u8> {
    let link = tar_member(b".build-id/ab/cdef", EntryType::Symlink, b"");
    bzip2(&[link, tar(&[file("tmp/stackmill-demo/demo/abcdef/elf", fixture("demo/demo"))])].concat())
}

#[test]
fn a_binary_serves_wherever_it_lies() {
    let (trace, binary) =
        (file("x/perf.data", fixture("demo/perf.data")), file("y/renamed", fixture("demo/demo")));
    let (stripped, debug) =
        (file("x/demo", fixture("demo/variants/stripped")), fixture("demo/variants/demo.debug"));
    let rebuilt = file("x/demo", fixture("demo/variants/rebuilt"));
    let cases = [
        ("before", vec![file("a", tar(&[binary.clone(), trace.clone()]))]),
        ("after", vec![file("a", zstd(&tar(&[trace.clone(), binary.clone()])))]),
        ("nested", vec![file("a", zip(&[trace.clone(), file("inner", perf_archive())]))]),
        ("beside", vec![trace.clone(), file("x/perf.data.tar.bz2", perf_archive())]),
        ("another folder", vec![trace.clone(), binary.clone()]),
        ("compressed", vec![trace.clone(), file("demo.gz", gzip(&binary.1))]),
        (
            "split",
            vec![file("a", tar(&[stripped.clone(), trace.clone()])), file("b", zip(&[file("d", debug)]))],
        ),
        ("a stripped copy too", vec![file("a", tar(&[binary.clone(), stripped, trace.clone()]))]),
        ("another build too", vec![file("a", tar(&[rebuilt, trace, binary]))]),
    ];
    for (case, files) in cases {
        let folder = Folder::of(&files);
        fs::create_dir(folder.path("tmp")).unwrap();
        let outcome = folder.batch(&format!(". {OPTIONS}")).env("TMPDIR", folder.path("tmp")).ok();
        assert_eq!(outcome.stacks(), named(1), "{case}");
        assert_eq!(folder.path("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_binary_that_traces_share_is_indexed_once() {
    let folder = Folder::of(&[]);
    for host in 0..6 {
        folder.write(&format!("in/{host}/perf.data"), fixture("demo/perf.data"));
        folder.write(&format!("in/{host}/demo"), fixture("demo/demo"));
    }
    assert_eq!(folder.batch(&format!("in {OPTIONS} --stats stats")).ok().stacks(), named(6));
    let stats: serde_json::Value = serde_json::from_slice(&folder.read("stats")).unwrap();
    assert_eq!((&stats["dwarf"]["units_indexed"], &stats["files"]["ok"]), (&1.into(), &6.into()));
}

#[test]
fn what_one_trace_found_or_named_is_not_taken_for_another() {
    let folder = Folder::of(&[]);
    let hosts = [("full", "demo"), ("stripped", "variants/stripped"), ("symbols", "variants/symbols-only")];
    for (host, binary) in hosts {
        folder.write(&format!("{host}/demo"), fixture(&format!("demo/{binary}")));
        ["1", "2"]
            .into_iter()
            .for_each(|name| folder.write(&format!("{host}/{name}"), fixture("demo/perf.data")));
    }
    // The binaries are no inputs here, so each serves only the traces beside it.
    let traces = "stripped/1 full/1 symbols/1 full/2 stripped/2 symbols/2";
    let mut expected = named(2);
    for trace in ["stripped/1", "stripped/2", "symbols/1", "symbols/2"] {
        add_stacks(&mut expected, folder.stackmill(&format!("fold {trace} {OPTIONS}")).ok().stacks());
    }
    assert_eq!(folder.batch(&format!("{traces} {OPTIONS}")).ok().stacks(), expected);
}

#[test]
fn the_state_follows_binaries_that_come_and_go() {
    let cases = [
        ("in", "in/other/perf.data.tar.bz2", perf_archive()),
        ("in", "in/other/renamed", fixture("demo/demo")),
        ("in/perf.data", "in/demo", fixture("demo/demo")),
        ("in --debug-dir debug", "debug/demo", fixture("demo/demo")),
    ];
    for (inputs, name, content) in cases {
        let folder = Folder::of(&[file("in/perf.data", fixture("demo/perf.data")), file("debug/README", "")]);
        let run = || folder.batch(&format!("{inputs} {OPTIONS} --state state")).ok().stacks();
        let nameless = run();
        assert_ne!(nameless, named(1));
        folder.write(name, content);
        assert_eq!([run(), run()], [named(1), named(1)], "{name}");
        assert_eq!(folder.paths_where("reused", true), ["in/perf.data"]);
        fs::remove_file(folder.path(name)).unwrap();
        assert_eq!(run(), nameless, "{name}");
    }
}

#[test]
fn binaries_in_the_state_serve_later_traces_and_are_unpacked_again_if_cut() {
    let folder = Folder::of(&[file("in/1", fixture("demo/perf.data")), file("in/names", perf_archive())]);
    let run = || folder.batch(&format!("in {OPTIONS} --state state")).ok().stacks();
    run();
    folder.write("in/2", fixture("demo/perf.data"));
    assert_eq!(run(), named(2));
    let copies = files_under(&folder.path("state"));
    fs::write(copies.iter().find(|path| path.parent().unwrap().ends_with("binaries")).unwrap(), "").unwrap();
    folder.write("in/3", fixture("demo/perf.data"));
    assert_eq!(run(), named(3));
}

#[test]
fn a_jit_map_serves_the_trace_beside_it() {
    use stackmill_testkit::perf_data::{CYCLES, Writer, at};

    let mut trace = Writer::new(&[CYCLES]);
    let pid = 5_000_000;
    trace.map(0, pid, 0x1000..0x9000, 0, "//anon").sample(at(1, &[0x1010]).by((pid, pid)));
    let members = ["a", "b"].map(|host| {
        let map = format!("1000 100 compiled_on_{host}\n");
        [file(&format!("{host}/perf.data"), trace.file()), file(&format!("{host}/perf-{pid}.map"), map)]
    });
    let folder = Folder::of(&[file("all", tar(&members.concat()))]);
    let expected = "compiled_on_a_[j] 1\ncompiled_on_b_[j] 1\n";
    for _ in 0..2 {
        assert_eq!(
            folder.batch("all --by none --annotate --state state -o - -o p.pb.gz").ok().text(),
            expected
        );
    }
    assert_eq!(folder.stackmill("fold p.pb.gz --by none --annotate").ok().text(), expected);
}

#[test]
fn pprof_keeps_marks_that_no_module_tells() {
    let folder = Folder::of(&[
        file("log", "main;compiled_[j];read_[k] 2\n"),
        file("script", fixture("logs/written/perf-script.txt")),
    ]);
    for trace in ["log", "script"] {
        let direct = folder.stackmill(&format!("fold {trace} --annotate -o - -o p.pb.gz")).ok().text();
        assert!(direct.contains("_[j];") && direct.contains("read_[k] "), "{direct}");
        assert_eq!(folder.stackmill("fold p.pb.gz --annotate").ok().text(), direct);
    }
}
