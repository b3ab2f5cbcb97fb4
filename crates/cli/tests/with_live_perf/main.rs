//! `tail` on what a real perf is still recording.

// The tests of finished recordings use the rest.
#[allow(dead_code)]
#[path = "../with_perf/perf.rs"]
mod perf;
#[path = "../following/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use perf::{Lab, output_of};
use scene::{Running, Scene, Stacks, wait_until};

fn prepare(options: &str) -> (Lab, Scene, Command) {
    let (lab, scene) = (Lab::empty(), Scene::empty());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_live_perf/until_told.c");
    output_of(Command::new("cc").args(["-O0", "-Wl,--build-id", source, "-o"]).arg(scene.path("app")));
    fs::create_dir(scene.path("parts")).unwrap();
    let mut perf = lab.perf(&format!("record -N -e cpu-clock:u -F 999 -g -m 8 {options} ./app"));
    perf.current_dir(scene.path(""));
    (lab, scene, perf)
}

/// The program runs until windows have appeared, so they cannot have waited for its end.
fn finish_after(count: usize, scene: &Scene, perf: Running, tail: Running) -> Stacks {
    wait_until(|| scene.windows().len() >= count);
    scene.append("stop", "");
    perf.succeeds();
    tail.succeeds();
    let sum = scene.sum();
    assert!(sum.keys().any(|stack| stack.ends_with("main;in_child;spin")), "{sum:?}");
    assert!(!sum.keys().any(|stack| stack.contains("[app]")), "{sum:?}");
    sum
}

#[test]
fn windows_add_up_to_the_finished_file() {
    for options in ["-o perf.data", "-o perf.data -z"] {
        let (_lab, scene, mut perf) = prepare(options);
        let tail = scene.start("perf.data --window 200ms");
        let sum = finish_after(4, &scene, Running(perf.spawn().unwrap()), tail);
        assert_eq!(sum, scene.stackmill("fold perf.data").ok().stacks());
    }
}

#[test]
fn windows_add_up_to_what_went_through_a_pipe() {
    let (_lab, scene, mut perf) = prepare("-o -");
    let mut perf = Running(perf.stdout(Stdio::piped()).spawn().unwrap());
    let mut tail = Running(scene.tail("- --window 200ms").command.stdin(Stdio::piped()).spawn().unwrap());
    let (mut from, mut to) = (perf.0.stdout.take().unwrap(), tail.0.stdin.take().unwrap());
    let tee = std::thread::spawn(move || {
        let (mut copy, mut piece) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = from.read(&mut piece).unwrap() {
            to.write_all(&piece[..count]).unwrap();
            copy.extend(&piece[..count]);
        }
        copy
    });
    let sum = finish_after(4, &scene, perf, tail);
    assert_eq!(sum, scene.stackmill("fold -").input(tee.join().unwrap()).ok().stacks());
}

#[test]
fn later_files_of_a_folder_keep_the_mappings_of_the_first() {
    let (lab, scene, mut perf) = prepare("-o parts/perf.data --switch-output=1s");
    let tail = scene.start("parts --window 200ms --weight samples");
    let sum = finish_after(13, &scene, Running(perf.spawn().unwrap()), tail);
    let parts = fs::read_dir(scene.path("parts")).unwrap().flatten();
    let count = |part: fs::DirEntry| {
        String::from_utf8(output_of(lab.perf("script -G -F tid -i").arg(part.path())))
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
    let (_lab, scene, mut perf) = prepare("-o perf.data");
    let (tail, perf) = (scene.start("perf.data --window 200ms"), Running(perf.spawn().unwrap()));
    wait_until(|| scene.sum().keys().any(|stack| stack.contains("spin")));
    fs::remove_file(scene.path("app")).unwrap();
    fs::copy("/bin/sh", scene.path("app")).unwrap();
    finish_after(scene.windows().len() + 5, &scene, perf, tail);
}

#[test]
fn kills_during_a_recording_lose_and_repeat_nothing() {
    for (options, trace) in [
        ("-o perf.data", "perf.data"),
        ("-o perf.data -z", "perf.data"),
        ("-o parts/perf.data --switch-output=1s", "parts"),
    ] {
        let (_lab, scene, mut perf) = prepare(options);
        let (perf, words) =
            (Running(perf.spawn().unwrap()), format!("{trace} --window 100ms --checkpoint state"));
        for _ in 0..6 {
            let (before, _killed) = (scene.windows().len(), scene.start(&words));
            wait_until(|| scene.windows().len() > before + 1);
        }
        let sum = finish_after(0, &scene, perf, scene.start(&words));
        let unbroken = Scene::empty();
        unbroken.tail("").arg(scene.path(trace)).ok();
        assert_eq!(sum, unbroken.sum(), "{options}");
    }
}
