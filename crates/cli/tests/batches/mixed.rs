//! A few hundred traces of one event in many formats, however they are packed and whenever the run dies.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use stackmill_testkit::packing::{gzip, tar, zip, zstd};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::{COMPRESSED2, CYCLES, Event, X86_64};
use stackmill_testkit::{Folder, Random, Stacks, add_stacks, files_under, stackmill};

use crate::manifest::{Batch, Files, file, fixture};

const TRACES: usize = 240;
const CLOCK: Event = Event { name: "cpu-clock:u", kind: 1, ..CYCLES };

/// perf script's text with inlined, kernel and JIT frames, and the stacks that it holds.
fn script(number: usize) -> (Vec<u8>, Stacks) {
    let text = format!(
        "app 7/9 [001] 10.1: {number} cpu-clock:u:\n\t123e mix+0x24 (inlined)\n\t123e spin{}+0x24 (/opt/app)\n\n\
         java 20/21 [000] 10.5: 3 cpu-clock:u:\n\tffffffff8187cfb8 vfs_read+0x228 ([kernel.kallsyms])\n\
         \t7f0000001000 compiled+0x8 (/tmp/perf-20.map)\n\n",
        number % 7
    );
    let stacks =
        [(format!("app;spin{};mix", number % 7), number as u64), ("java;compiled;vfs_read".into(), 3)];
    (text.into(), stacks.into())
}

/// The traces, and what `--addrs` has to give for their sum.
fn traces(count: usize) -> (Files, Stacks) {
    let (mut files, mut sum) = (Files::new(), Stacks::new());
    for number in 0..count {
        let workload = Workload::new(10 + number as u64);
        let (recording, stacks) = (workload.recorded_as(X86_64, CLOCK), workload.stacks());
        let (content, stacks) = match number % 8 {
            0 => (recording.file(), stacks),
            1 => (recording.pipe(), stacks),
            2 => (recording.compressed(COMPRESSED2, 999).file(), stacks),
            3 => (gzip(&recording.file()), stacks),
            4 => (zstd(&recording.pipe()), stacks),
            5 => (stackmill("fold - --addrs --format pprof").input(recording.file()).ok().stdout, stacks),
            6 => script(number),
            _ => (gzip(&script(number).0), script(number).1),
        };
        files.push(file(&format!("in/host{}/{number:03}", number % 5), content));
        add_stacks(&mut sum, stacks);
    }
    files.push(file("in/README", "What these traces are.\n"));
    (files, sum)
}

static MANY: LazyLock<(Files, Stacks)> = LazyLock::new(|| traces(TRACES));

fn start(folder: &Folder, words: &str) -> Child {
    folder.batch(words).command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn stored_profiles(folder: &Folder) -> usize {
    files_under(&folder.path("state"))
        .iter()
        .filter(|path| path.to_string_lossy().ends_with(".pb.gz"))
        .count()
}

fn wait_for_profiles(folder: &Folder, run: &mut Child, count: usize) {
    while stored_profiles(folder) < count && run.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(2));
    }
}

#[test]
fn every_packing_gives_the_sum_of_fold_on_each() {
    let (files, expected) = &*MANY;
    let (folder, mut folded) = (Folder::of(files), Stacks::new());
    for (name, _) in &files[..TRACES] {
        add_stacks(&mut folded, folder.stackmill("fold --addrs").arg(name).ok().stacks());
    }
    assert_eq!(&folded, expected);
    let plain = tar(files);
    for (name, archive) in
        [("a.tar.gz", gzip(&plain)), ("a.tar.zst", zstd(&plain)), ("a.zip", zip(files)), ("a.tar", plain)]
    {
        folder.write(name, archive);
    }
    let mut profiles = Vec::new();
    for (input, jobs) in [("in", 1), ("in", 8), ("a.tar", 2), ("a.tar.gz", 1), ("a.tar.zst", 8), ("a.zip", 2)]
    {
        // Without a date of their own, the traces would take those of their files, which differ between the packings.
        let dated = format!("2026-12-25/{input}");
        fs::create_dir_all(folder.path("2026-12-25")).unwrap();
        let _ = fs::rename(folder.path(input), folder.path(&dated));
        let options = format!("--path-labels {{date}}/** --addrs --jobs {jobs} -o - -o all.pb.gz");
        let outcome = folder.batch(&format!("{dated} {options}")).ok();
        assert_eq!(&outcome.says("240 ok, 0 partial, 0 failed, 1 skipped").stacks(), expected, "{input}");
        profiles.push(folder.read("all.pb.gz"));
    }
    assert!(profiles.iter().all(|profile| *profile == profiles[0]));
}

#[test]
fn a_killed_run_resumes() {
    let (files, expected) = &*MANY;
    let mut random = Random::new(7);
    for input in ["in", "a.tar.zst"] {
        let (folder, words) = (Folder::of(files), format!("{input} --addrs --state state --each each"));
        folder.write("a.tar.zst", zstd(&tar(files)));
        for round in 0..5 {
            let mut run = start(&folder, &format!("{words} -o all.folded"));
            wait_for_profiles(&folder, &mut run, round * (25 + random.index(10)));
            sleep(Duration::from_micros(random.index(20_000) as u64));
            run.kill().and_then(|()| run.wait()).unwrap();
        }
        assert_eq!(&folder.batch(&words).ok().stacks(), expected, "{input}");
        assert!(folder.paths_where("reused", true).len() >= 50);
        let each = files_under(&folder.path("each"));
        assert_eq!(each.len(), TRACES);
        assert_eq!(
            &each.iter().fold(folder.stackmill("fold"), |run, path| run.arg(path)).ok().stacks(),
            expected
        );
    }
}

#[test]
fn a_second_run_is_turned_away_and_an_interrupt_ends_the_first_in_good_order() {
    let (files, expected) = &*MANY;
    let folder = Folder::of(files);
    folder.write("all.folded", "earlier 1\n");
    let mut first = start(&folder, "in --addrs --jobs 1 --state state -o all.folded");
    let signal = |name: &str, pid: u32| {
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {pid}")).status().unwrap().success());
    };
    wait_for_profiles(&folder, &mut first, 3);
    signal("STOP", first.id());
    let second = folder.batch("in --addrs --state state").run();
    ["INT", "CONT"].into_iter().for_each(|name| signal(name, first.id()));
    assert_eq!((first.wait().unwrap().code(), second.says("another run").code), (Some(1), Some(1)));
    assert_eq!(folder.read("all.folded"), b"earlier 1\n");
    assert!(files_under(folder.root()).iter().all(|path| !path.to_string_lossy().contains(".stackmill-")));
    assert_eq!(
        &folder.batch("in --addrs --state state").ok().says("known from the state").stacks(),
        expected
    );
}

#[test]
fn no_output_depends_on_the_state_or_the_workers() {
    let folder = Folder::of(&traces(8).0);
    folder.write("in/dwarf/perf.data", fixture("demo/perf.data"));
    folder.write("in/dwarf/demo", fixture("demo/demo"));
    let names =
        ["folded", "svg", "pb.gz", "callgrind", "jsonl", "parquet", "speedscope.json", "firefox.json"]
            .map(|ending| format!("all.{ending}"));
    let shapes = [
        "",
        "--annotate --lines",
        "--reverse --by pid,tid",
        "--by file,event,cpu",
        "--no-inline --hide spin --ignore vfs --weight samples",
    ];
    // pprof has the most kept apart, which must not show in the others.
    for (shape, names) in shapes.iter().flat_map(|shape| [(shape, &names[..]), (shape, &names[..2])]) {
        let outputs = |options: &str| {
            let outputs: String = names.iter().map(|name| format!(" -o {name}")).collect();
            folder.batch(&format!("in {shape} {options} {outputs}")).ok();
            (Vec::from_iter(names.iter().map(|name| folder.read(name))), folder.column("samples"))
        };
        let fresh = outputs("--jobs 1");
        for options in ["--jobs 8 --state state", "--jobs 2 --state state"] {
            let again = outputs(options);
            assert_eq!(fresh.1, again.1, "{shape} {options}");
            for (name, (fresh, again)) in names.iter().zip(fresh.0.iter().zip(&again.0)) {
                assert!(fresh == again, "{name} differs with {shape} {options}");
            }
        }
        assert_eq!(folder.paths_where("reused", false), ["in/dwarf/demo"]);
        let traces = folder.paths_where("status", "ok").join(" ");
        assert_eq!(
            folder.stackmill(&format!("fold {traces} {shape}")).ok().stdout,
            folder.read("all.folded")
        );
    }
}
