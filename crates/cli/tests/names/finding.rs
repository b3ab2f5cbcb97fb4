//! The demo recording, taken away from its program, which is then put in each place in turn.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::Value;
use stackmill_testkit::debuginfod::demo_build_id;
use stackmill_testkit::{Folder, Outcome, Run, testdata};

use crate::demo::{expected, with_inlined, without_inlined};

const RECORDED_PATH: &str = "/tmp/stackmill-demo/demo";

/// The demo's recording in `trace`, and whatever else a test puts around it.
struct Machine(Folder);

impl Machine {
    fn new() -> Self {
        Self(Folder::empty()).with("perf.data", "trace/perf.data")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    fn with(self, fixture: &str, place: &str) -> Self {
        Self(self.0.with_fixture(place, &format!("demo/{fixture}")))
    }

    fn run(&self, words: &str) -> Run {
        self.0.stackmill(words).arg("trace/perf.data").env("HOME", self.path("home"))
    }

    fn fold(&self, options: &str) -> Outcome {
        self.run(&format!("fold --by none --weight samples {options}")).ok()
    }

    fn module(&self, options: &str) -> Value {
        let module = self.run(&format!("info --json {options}")).ok().json()["modules"][0].take();
        assert_eq!(module["path"], RECORDED_PATH);
        module
    }

    #[track_caller]
    fn names_all(&self, options: &str) {
        let outcome = self.fold(options);
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        assert_eq!(outcome.stacks(), with_inlined());
        assert_eq!(self.module(options)["status"], "dwarf");
    }
}

/// As `ab/cdef…`.
fn build_id_path() -> String {
    let mut hex = demo_build_id();
    hex.insert(2, '/');
    hex
}

#[track_caller]
fn assert_nameless(stacks: &BTreeMap<String, u64>) {
    assert_eq!(stacks.values().sum::<u64>(), with_inlined().values().sum::<u64>());
    assert!(stacks.keys().flat_map(|stack| stack.split(';')).all(|frame| frame == "[demo]"), "{stacks:?}");
}

#[test]
fn a_missing_binary_is_named_in_a_warning() {
    let machine = Machine::new();
    assert_nameless(
        &machine.fold("").says(&format!("no names for {RECORDED_PATH}")).says("not found").stacks(),
    );
    let module = machine.module("");
    assert_eq!(module["status"], "missing");
    assert_eq!(module["build_id"], build_id_path().replace('/', ""));
    assert_eq!(module["tried"][0], format!("{RECORDED_PATH}: not found"));
}

#[test]
fn a_rebuilt_binary_gives_no_names() {
    let machine = Machine::new().with("variants/rebuilt", "trace/demo");
    assert_nameless(&machine.fold("").says(RECORDED_PATH).says("another build").stacks());
    assert_eq!(machine.module("")["status"], "mismatch");
}

#[test]
fn a_file_that_is_no_binary_gives_no_names() {
    let machine = Machine::new().with("demo.c", "trace/demo");
    assert_nameless(&machine.fold("").says("not a readable ELF file").stacks());
}

#[test]
fn the_search_goes_on_past_a_rebuilt_binary() {
    Machine::new()
        .with("variants/rebuilt", "trace/demo")
        .with("demo", "old/demo")
        .names_all("--debug-dir old");
}

#[test]
fn a_debug_dir_is_searched_by_name_path_and_build_id() {
    for place in ["demo", &RECORDED_PATH[1..], &format!(".build-id/{}", build_id_path())] {
        Machine::new().with("demo", &format!("store/{place}")).names_all("--debug-dir store");
    }
}

#[test]
fn a_sysroot_supplies_binaries_and_debug_files() {
    let installed = format!("root{RECORDED_PATH}");
    Machine::new().with("demo", &installed).names_all("--sysroot root");
    let debug_file = format!("root/usr/lib/debug/.build-id/{}.debug", build_id_path());
    let machine =
        Machine::new().with("variants/stripped", &installed).with("variants/demo.debug", &debug_file);
    machine.names_all("--sysroot root");
}

#[test]
fn the_build_id_cache_of_perf_is_searched() {
    let entry = format!("{}/{}", &RECORDED_PATH[1..], build_id_path().replace('/', ""));
    let machine = Machine::new().with("demo", &format!("home/.debug/{entry}/elf"));
    let link = machine.path(&format!("home/.debug/.build-id/{}", build_id_path()));
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(format!("../../{entry}"), link).unwrap();
    machine.names_all("");
}

#[test]
fn a_stripped_binary_unwinds_and_gets_advice() {
    let machine = Machine::new().with("variants/stripped", "trace/demo");
    let nameless = expected(|frame| (!frame.inlined).then(|| "[demo]".to_owned()));
    assert_eq!(machine.fold("").says("it is stripped").stacks(), nameless);
    assert_eq!(machine.module("")["status"], "stripped");
    machine.with("variants/demo.debug", "trace/demo.debug").names_all("");
}

#[test]
fn a_symbol_table_gives_the_real_frames() {
    let machine = Machine::new().with("variants/symbols-only", "trace/demo");
    assert_eq!(machine.fold("").stacks(), without_inlined());
    assert_eq!(machine.module("")["status"], "symbols");
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    let machine =
        Machine::new().with("variants/stripped", "trace/demo").with("variants/rebuilt", "trace/demo.debug");
    assert_nameless(&machine.fold("").says("another build").stacks());
}

#[test]
fn a_debug_file_alone_names_the_leaves() {
    let leaves = |stacks: BTreeMap<String, u64>| {
        let mut leaves = BTreeMap::<String, u64>::new();
        for (stack, count) in stacks {
            *leaves.entry(stack.rsplit(';').next().unwrap().to_owned()).or_default() += count;
        }
        leaves
    };
    let machine = Machine::new().with("variants/demo.debug", "trace/demo.debug");
    assert_eq!(leaves(machine.fold("").stacks()), leaves(with_inlined()));
}

#[test]
fn addrs_shows_offsets_into_the_file() {
    let binary = fs::read(testdata("demo/demo")).unwrap();
    let entry = u64::from_le_bytes(binary[24..32].try_into().unwrap()) - 0x40_0000;
    // `_start` begins with a call of five bytes.
    let root = format!("demo+{:#x};demo+0x", entry + 5);
    let stacks = Machine::new().with("variants/stripped", "trace/demo").fold("--addrs").stacks();
    assert!(stacks.len() > 50 && stacks.keys().all(|stack| stack.starts_with(&root)), "{stacks:?}");
}

#[test]
fn a_damaged_binary_loses_no_samples() {
    let (binary, machine) = (fs::read(testdata("demo/demo")).unwrap(), Machine::new());
    let samples: u64 = with_inlined().values().sum();
    for start in (0..binary.len()).step_by(397) {
        let mut damaged = binary.clone();
        damaged[start..].iter_mut().take(24).for_each(|byte| *byte = !*byte);
        fs::write(machine.path("trace/demo"), damaged).unwrap();
        assert_eq!(machine.fold("--lines").stacks().values().sum::<u64>(), samples, "at {start}");
    }
}

#[test]
fn debug_information_that_cannot_be_read_is_named_as_a_cause() {
    let (whole, machine) = (fs::read(testdata("demo/demo")).unwrap(), Machine::new());
    // The version, kind, address size and abbreviation offset of the unit's header.
    let header = whole.windows(8).position(|window| window == [5, 0, 1, 8, 0, 0, 0, 0]).unwrap();
    for hit in [header..header + 4, header + 8..header + 12, header + 100..header + 200] {
        let mut damaged = whole.clone();
        damaged[hit].fill(0xff);
        fs::write(machine.path("trace/demo"), damaged).unwrap();
        machine.fold("").says("may lack inlined frames: its debug information is damaged");
    }
}
