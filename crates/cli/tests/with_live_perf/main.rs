//! `tail` on what a real perf is still recording.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use stackmill_testkit::{Folder, Running, Stacks, output_of, wait_until};

fn prepare(options: &str) -> (Folder, Command) {
    let folder = Folder::empty();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_live_perf/until_told.c");
    output_of(Command::new("cc").args(["-O0", "-Wl,--build-id", source, "-o"]).arg(folder.path("app")));
    fs::create_dir(folder.path("parts")).unwrap();
    let perf = folder.perf(&format!("record -N -e cpu-clock:u -F 999 -g -m 8 {options} ./app"));
    (folder, perf)
}

/// The program runs until windows have appeared, so they cannot have waited for its end.
fn finish_after(count: usize, folder: &Folder, perf: Running, tail: Running) -> Stacks {
    wait_until(|| folder.windows().len() >= count);
    folder.append("stop", "");
    perf.succeeds();
    tail.succeeds();
    let sum = folder.sum_of_windows();
    assert!(sum.keys().any(|stack| stack.ends_with("main;in_child;spin")), "{sum:?}");
    assert!(!sum.keys().any(|stack| stack.contains("[app]")), "{sum:?}");
    sum
}

#[test]
fn windows_add_up_to_the_finished_file() {
    for options in ["-o perf.data", "-o perf.data -z"] {
        let (folder, mut perf) = prepare(options);
        let tail = folder.start_tail("perf.data --window 200ms");
        let sum = finish_after(4, &folder, Running(perf.spawn().unwrap()), tail);
        assert_eq!(sum, folder.stackmill("fold perf.data").ok().stacks());
    }
}

#[test]
fn windows_add_up_to_what_went_through_a_pipe() {
    let (folder, mut perf) = prepare("-o -");
    let mut perf = Running(perf.stdout(Stdio::piped()).spawn().unwrap());
    let mut tail = Running(folder.tail("- --window 200ms").command.stdin(Stdio::piped()).spawn().unwrap());
    let (mut from, mut to) = (perf.0.stdout.take().unwrap(), tail.0.stdin.take().unwrap());
    let tee = std::thread::spawn(move || {
        let (mut copy, mut piece) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = from.read(&mut piece).unwrap() {
            to.write_all(&piece[..count]).unwrap();
            copy.extend(&piece[..count]);
        }
        copy
    });
    let sum = finish_after(4, &folder, perf, tail);
    assert_eq!(sum, folder.stackmill("fold -").input(tee.join().unwrap()).ok().stacks());
}

#[test]
fn later_files_of_a_folder_keep_the_mappings_of_the_first() {
    let (folder, mut perf) = prepare("-o parts/perf.data --switch-output=1s");
    let tail = folder.start_tail("parts --window 200ms --weight samples");
    let sum = finish_after(13, &folder, Running(perf.spawn().unwrap()), tail);
    let parts = fs::read_dir(folder.path("parts")).unwrap().flatten();
    let count = |part: fs::DirEntry| {
        String::from_utf8(output_of(folder.perf("script -G -F tid -i").arg(part.path())))
            .unwrap()
            .lines()
            .count()
    };
    let counts: Vec<_> = parts.filter(|part| part.file_name() != "perf.data").map(count).collect();
    assert!(counts.len() > 1);
    let total = counts.iter().sum::<usize>() as u64;
    assert_eq!(sum.values().sum::<u64>(), total);
    let named: u64 = sum.iter().filter(|(stack, _)| stack.contains(";spin")).map(|(_, count)| count).sum();
    assert!(named > total * 9 / 10, "{sum:?}");
}

#[test]
fn a_replaced_binary_keeps_its_names() {
    let (folder, mut perf) = prepare("-o perf.data");
    let (tail, perf) = (folder.start_tail("perf.data --window 200ms"), Running(perf.spawn().unwrap()));
    wait_until(|| folder.sum_of_windows().keys().any(|stack| stack.contains("spin")));
    fs::remove_file(folder.path("app")).unwrap();
    fs::copy("/bin/sh", folder.path("app")).unwrap();
    finish_after(folder.windows().len() + 5, &folder, perf, tail);
}

#[test]
fn kills_during_a_recording_lose_and_repeat_nothing() {
    for (options, trace) in [
        ("-o perf.data", "perf.data"),
        ("-o perf.data -z", "perf.data"),
        ("-o parts/perf.data --switch-output=1s", "parts"),
    ] {
        let (folder, mut perf) = prepare(options);
        let (perf, words) =
            (Running(perf.spawn().unwrap()), format!("{trace} --window 100ms --checkpoint state"));
        for _ in 0..6 {
            let (before, _killed) = (folder.windows().len(), folder.start_tail(&words));
            wait_until(|| folder.windows().len() > before + 1);
        }
        let sum = finish_after(0, &folder, perf, folder.start_tail(&words));
        let unbroken = Folder::empty();
        unbroken.tail("").arg(folder.path(trace)).ok();
        assert_eq!(sum, unbroken.sum_of_windows(), "{options}");
    }
}

#[test]
fn stops_and_removed_files_of_switch_output_double_nothing() {
    let (folder, mut perf) = prepare("-o parts/perf.data --switch-output=1s");
    let perf = Running(perf.spawn().unwrap());
    let words = "parts --window 100ms --weight samples --checkpoint state";
    for signal in ["TERM", "INT", "TERM"] {
        let (before, tail) = (folder.windows().len(), folder.start_tail(words));
        wait_until(|| folder.windows().len() > before + 8);
        tail.stops_on(signal);
    }
    let sum = finish_after(0, &folder, perf, folder.start_tail(words));
    let recorded =
        folder.sh("for part in parts/perf.data.*; do ${PERF:-perf} script -G -F tid -i $part; done | wc -l");
    assert_eq!(sum.values().sum::<u64>().to_string(), recorded);

    // As `--switch-max-files` does.
    folder.sh("parts=(parts/*); rm ${parts[0]}");
    for _ in 0..2 {
        folder.tail(words).arg("--idle-exit=100ms").ok();
    }
    assert_eq!(folder.sum_of_windows(), sum);
}
