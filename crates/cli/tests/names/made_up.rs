//! Writes tiny traces in perf's pipe format, from a machine that does not exist.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stackmill_testkit::{Folder, Outcome, Run};

/// Above the largest pid that Linux gives out, so that no live process has it.
pub const PID: u64 = 5_000_000;
pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;

pub struct Trace {
    bytes: Vec<u8>,
    /// That of the records to come.
    pub time: u64,
    pub folder: Folder,
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Two 32-bit fields as one word.
pub fn pair(first: u64, second: u64) -> u64 {
    first | second << 32
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

impl Trace {
    pub fn new() -> Self {
        Self::on("0.0.1-made-up", true)
    }

    pub fn on(release: &str, has_monotonic_clock: bool) -> Self {
        let bytes = [&b"PERFILE2"[..], &words(&[16])].concat();
        let mut trace = Self { bytes, time: 1, folder: Folder::empty() };
        // Samples have IP, TID, TIME and CALLCHAIN. The flags are sample_id_all and use_clockid.
        let flags = 1 << 18 | u64::from(has_monotonic_clock) << 25;
        trace.record(64, 0, &words(&[pair(1, 96), 0, 1, 0x27, 0, flags, 0, 0, 0, 0, 0, pair(0, 1), 1]));
        let release = padded(release);
        trace.record(
            80,
            0,
            &[&words(&[4])[..], &(release.len() as u32).to_le_bytes(), &release, &[0; 4]].concat(),
        );
        trace
    }

    fn record(&mut self, kind: u64, misc: u16, body: &[u8]) {
        self.bytes.extend(words(&[pair(kind, u64::from(misc) | (body.len() as u64 + 8) << 16)]));
        self.bytes.extend(body);
    }

    fn event(&mut self, kind: u64, misc: u16, body: &[u8]) {
        self.record(kind, misc, &[body, &words(&[pair(PID, PID), self.time])].concat());
        self.time += 1;
    }

    /// `id` is each of the 20 bytes of the build ID.
    pub fn map(&mut self, mode: u16, [start, len, offset]: [u64; 3], path: &str, id: Option<u8>) {
        let pid = if mode == KERNEL { u32::MAX.into() } else { PID };
        let identity = id.map_or(vec![0; 24], |id| [&[20, 0, 0, 0][..], &[id; 20]].concat());
        let body =
            [words(&[pair(pid, pid), start, len, offset]), identity, words(&[pair(5, 2)]), padded(path)];
        self.event(10, mode | if id.is_some() { 0x4000 } else { 0 }, &body.concat());
    }

    /// Maps a file by its inode and that inode's generation.
    pub fn map_inode(&mut self, [start, len, offset]: [u64; 3], path: &Path, generation: u64) {
        let inode = path.metadata().unwrap().ino();
        let fields = words(&[pair(PID, PID), start, len, offset, 0, inode, generation, pair(5, 2)]);
        self.event(10, USER, &[fields, padded(path.to_str().unwrap())].concat());
    }

    pub fn bpf_program(&mut self, start: u64, len: u64, name: &str, is_unloaded: bool) {
        let kind_and_flags = 1 | u64::from(is_unloaded) << 16;
        self.event(17, 0, &[words(&[start, pair(len, kind_and_flags)]), padded(name)].concat());
    }

    /// `chain` runs from the leaf.
    pub fn sample(&mut self, mode: u16, chain: &[u64]) {
        let context = if mode == KERNEL { -128i64 } else { -512 } as u64;
        let head = [chain[0], pair(PID, PID), self.time, chain.len() as u64 + 1, context];
        self.record(9, mode, &words(&[&head, chain].concat()));
        self.time += 1;
    }

    /// Writes a file into the trace's folder.
    pub fn beside(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.folder.write(name, content);
        self.folder.path(name)
    }

    /// Takes the bytes that were written since the last call, for a trace that grows.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Lets a reader that follows the trace pass on all records so far.
    pub fn finish_rounds(&mut self) {
        for _ in 0..2 {
            self.record(68, 0, &[]);
        }
    }

    pub fn run(&self, words: &str) -> Run {
        self.folder.stackmill(words).arg(self.beside("perf.data", &self.bytes))
    }

    pub fn fold(&self, options: &str) -> Outcome {
        self.run(&format!("fold --by none {options}")).ok()
    }

    /// Each sample's stack, in time order.
    pub fn stacks(&self, options: &str) -> Vec<String> {
        let stack = |sample: &serde_json::Value| {
            let frames = sample["frames"].as_array().unwrap().iter().rev();
            frames.map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(";")
        };
        self.fold(&format!("--format jsonl {options}")).json_lines().iter().map(stack).collect()
    }

    /// That of the busiest module.
    pub fn status(&self, options: &str) -> String {
        let info = self.run(&format!("info --json {options}")).ok().json();
        info["modules"][0]["status"].as_str().unwrap().to_owned()
    }
}
