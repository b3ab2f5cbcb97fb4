//! What counts as an input, and what must not.

use std::fs;
use std::os::unix::fs::symlink;

use stackmill_testkit::Folder;
use stackmill_testkit::packing::{tar, zip, zstd};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::{CYCLES, X86_64};

use crate::manifest::{Batch, Files, file};

fn two() -> Folder {
    Folder::of(&[file("in/a", "main;f 1\n"), file("in/b c", "main;f 2\n")])
}

#[test]
fn lists_come_in_every_form() {
    let folder = two();
    let utf16 = Vec::from_iter("\u{feff}in/a\r\nin/b c\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let lists = [
        "in/a\nin/b c",
        "\u{feff}in/a\r\n\r\nin/b c\r\n",
        "in/a\0in/b c\0",
        "in\n./in/a\n",
        "in/a \r in/b c\t\r",
    ];
    for list in lists.map(Vec::from).into_iter().chain([utf16]) {
        folder.write("list", &list);
        assert_eq!(folder.batch("--files-from list").ok().text(), "main;f 3\n");
        assert_eq!(folder.batch("--files-from -").input(list).ok().text(), "main;f 3\n");
    }
    folder.batch("--files-from missing").exits(1).says("missing");
    folder.batch("--files-from -").exits(1).says("no files");
}

#[test]
fn an_archive_comes_through_a_pipe() {
    let members = [file("a", "main;f 1\n"), file("b", "main;f 2\n")];
    for archive in [zstd(&tar(&members)), zip(&members)] {
        assert_eq!(Folder::of(&[]).batch("-").input(archive).ok().text(), "main;f 3\n");
    }
}

#[test]
fn links_neither_loop_nor_count_twice() {
    let folder = two();
    folder.write("outside", "main;f 4\n");
    for (link, target) in [
        ("in/latest", "a"),
        ("in/loop", "."),
        ("in/nowhere", "gone"),
        ("in/out", "../outside"),
        ("alias", "in"),
    ] {
        symlink(target, folder.path(link)).unwrap();
    }
    for inputs in ["in", "alias", "in alias in/a"] {
        assert_eq!(
            folder.batch(inputs).ok().says("3 ok, 0 partial, 0 failed, 3 skipped").text(),
            "main;f 7\n"
        );
    }
}

#[test]
fn outputs_inside_the_input_are_not_read_again() {
    let folder = two();
    for _ in 0..3 {
        folder
            .batch(". -o in/all.folded -o all.jsonl --stats stats --each in/each --state in/state")
            .ok()
            .says("2 files");
        assert_eq!(folder.read("in/all.folded"), b"main;f 3\n");
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = two();
    folder.write("in/a.folded", "main;f 4\n");
    for words in [
        "in/a in/a.folded --each in",
        "in --each in",
        "in/a in/a.folded -o in/a.folded",
        "in/a --each in -o in/a.folded",
    ] {
        folder.batch(words).exits(2);
        assert_eq!(folder.read("in/a.folded"), b"main;f 4\n");
    }
}

#[test]
fn without_any_trace_there_is_no_result() {
    let folder = Folder::of(&[file("in/README", "Nothing here.\n"), file("all.folded", "earlier 1\n")]);
    folder.batch("in -o all.folded").exits(1).says("no trace");
    assert_eq!(
        (folder.read("all.folded"), folder.column("status")),
        (b"earlier 1\n".into(), vec!["skipped".into()])
    );
}

#[test]
fn a_folder_of_perf_threads_is_one_trace() {
    let (folder, workload) = (Folder::of(&[]), Workload::new(100));
    fs::create_dir_all(folder.path("in/perf.data")).unwrap();
    Workload::preamble(X86_64, CYCLES).folder(&workload.parts(), &folder.path("in/perf.data"));
    for inputs in ["in", "in/perf.data", "in --state state", "in --state state"] {
        assert_eq!(folder.batch(&format!("{inputs} --addrs")).ok().stacks(), workload.stacks());
        assert_eq!(folder.column("path"), ["in/perf.data"]);
    }
    // Its files are read side by side, which an archive does not allow. That must not pass unnoticed.
    let parts =
        ["data", "data.0", "data.1"].map(|name| file(name, folder.read(&format!("in/perf.data/{name}"))));
    folder.write("packed", tar(&Files::from(parts)));
    folder.batch("in packed").exits(3).says("packed/data: ").says("--threads");
}
