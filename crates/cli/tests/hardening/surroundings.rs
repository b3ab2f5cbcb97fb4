//! Full disks, closed pipes, and files that change or cannot be read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use stackmill_testkit::{Folder, stackmill, testdata};

use crate::{capped, confined};

/// A folder with the file `trace`, whose every output is several kilobytes long.
fn folder_with_trace() -> Folder {
    let (folder, name) = (Folder::empty(), |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let text = String::from_iter((0..400).map(|number| format!("main;f{:x} 1\n", name(number))));
    fs::write(folder.path("trace"), text).unwrap();
    folder
}

const PRINTING: [&str; 7] = [
    "fold trace",
    "fold trace --format jsonl",
    "report trace",
    "info trace",
    "diff trace trace",
    "collapse recursive trace",
    "batch trace -o -",
];

#[test]
fn a_full_standard_output_is_an_error() {
    let folder = folder_with_trace();
    for words in PRINTING {
        confined("exec >/dev/full", words, folder.root()).exits(1).says("No space left");
    }
}

#[test]
fn a_full_standard_error_costs_no_result() {
    let folder = folder_with_trace();
    assert_eq!(confined("exec 2>/dev/full", "fold trace", folder.root()).ok().stacks().len(), 400);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = folder_with_trace();
    for words in PRINTING {
        let (_, writer) = io::pipe().unwrap();
        let output = capped(words, folder.root()).command.stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(0), "{words}: {output:?}");
    }
}

#[test]
fn a_write_past_the_size_limit_leaves_the_old_output_and_nothing_else() {
    for name in ["out.folded", "out.svg", "out.pb.gz", "out.jsonl", "out.parquet", "out.html"] {
        let folder = folder_with_trace();
        fs::write(folder.path(name), "old").unwrap();
        confined("ulimit -f 1", &format!("fold trace -o {name}"), folder.root())
            .exits(1)
            .says(name)
            .says("too large");
        assert_eq!(fs::read(folder.path(name)).unwrap(), b"old");
        assert_eq!(folder.root().read_dir().unwrap().count(), 2);
    }
}

#[test]
fn a_trace_that_shrinks_gives_what_came_before() {
    let folder = Folder::empty();
    let (path, line) = (folder.path("trace"), format!("main;{} 1\n", "f".repeat(1016)));
    fs::write(&path, line.repeat(32 << 10)).unwrap();
    let mut run = stackmill("fold -j1 --format jsonl").arg(&path);
    let mut child = run.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The reader cannot get far ahead of an output that nobody takes.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(4096).unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(3) && stderr.contains("the file shrank"), "{stderr}");
    assert!(output.stdout.ends_with(b"}\n"));
}

#[test]
fn a_binary_that_cannot_be_read_costs_only_its_names() {
    let expected = fs::read_to_string(testdata("demo/expected.txt")).unwrap();
    let samples: u64 =
        expected.lines().map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    // Permissions would not stop root.
    for kind in ["loop", "fifo", "folder", "empty"] {
        let folder = Folder::empty();
        let binary = folder.path("demo");
        match kind {
            "loop" => symlink("demo", &binary).unwrap(),
            "fifo" => assert!(Command::new("mkfifo").arg(&binary).status().unwrap().success()),
            "folder" => fs::create_dir(&binary).unwrap(),
            _ => fs::write(&binary, "").unwrap(),
        }
        fs::copy(testdata("demo/perf.data"), folder.path("perf.data")).unwrap();
        let outcome = capped("fold --weight samples", folder.root()).ok().says("warning").says("demo");
        assert_eq!(outcome.stacks().values().sum::<u64>(), samples, "{kind}");
        capped("functions demo", folder.root()).exits(1).says("demo");
    }
}
