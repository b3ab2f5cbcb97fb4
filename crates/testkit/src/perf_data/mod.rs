//! Writes perf.data with known content. `with_perf` checks that perf reads the same from it.
//!
//! The writer shares no code or constants with the decoder, so that a mistake there does not cancel out.

mod buffer;
mod container;
mod event;
mod sample;
pub mod workload;

use std::collections::BTreeMap;

pub use buffer::Buffer;
pub use event::*;
pub use sample::*;

pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;

/// The machine and the version of perf that a recording passes for.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub machine: &'static str,
    pub is_big_endian: bool,
    pub is_32_bit: bool,
    pub attr_size: usize,
}

pub const X86_64: Platform =
    Platform { machine: "x86_64", is_big_endian: false, is_32_bit: false, attr_size: 112 };
pub const I686: Platform = Platform { machine: "i686", is_32_bit: true, ..X86_64 };
pub const S390X: Platform = Platform { machine: "s390x", is_big_endian: true, ..X86_64 };
pub const PPC: Platform = Platform { machine: "ppc", is_32_bit: true, ..S390X };

/// A pid and a tid.
pub type Thread = (i32, i32);

#[derive(Clone)]
pub struct Writer {
    pub platform: Platform,
    pub events: Vec<Event>,
    /// Sections besides the host name, the machine and the event names.
    pub features: BTreeMap<u8, Vec<u8>>,
    pub records: Vec<Vec<u8>>,
}

impl Writer {
    pub fn new(events: &[Event]) -> Self {
        Self::on(X86_64, events)
    }

    pub fn on(platform: Platform, events: &[Event]) -> Self {
        Self { platform, events: events.to_vec(), features: BTreeMap::new(), records: Vec::new() }
    }

    /// A recording of process 10, `app`, which has `/demo/app` mapped at 0x1000.
    pub fn of_app(events: &[Event]) -> Self {
        let mut writer = Self::new(events);
        writer.comm(0, (10, 10), "app").map(0, 10, 0x1000..0x9000, 0, "/demo/app");
        writer
    }

    pub fn buffer(&self) -> Buffer {
        Buffer::new(self.platform.is_big_endian)
    }

    fn framed(&self, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
        self.buffer().u32(kind).u16(misc).u16((8 + body.len()).try_into().unwrap()).raw(body).bytes
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: Buffer) -> &mut Self {
        self.records.push(self.framed(kind, misc, &body.bytes));
        self
    }

    /// A record from the kernel, which ends in the identifying fields of the first event.
    pub fn stamped(&mut self, kind: u32, misc: u16, time: u64, thread: Thread, body: Buffer) -> &mut Self {
        let has = |field| self.events[0].fields & field != 0 && self.events[0].flags & SAMPLE_ID_ALL != 0;
        let body = body
            .when(has(TID), |body| body.thread(thread))
            .when(has(TIME), |body| body.u64(time))
            .when(has(ID), |body| body.u64(id_of(0)))
            .when(has(CPU), |body| body.u64(0))
            .when(has(IDENTIFIER), |body| body.u64(id_of(0)));
        self.record(kind, misc, body)
    }

    pub fn comm(&mut self, time: u64, thread: Thread, name: impl AsRef<[u8]>) -> &mut Self {
        self.stamped(3, 0, time, thread, self.buffer().thread(thread).padded(name))
    }

    pub fn exec(&mut self, time: u64, pid: i32, name: &str) -> &mut Self {
        self.stamped(3, 0x2000, time, (pid, pid), self.buffer().thread((pid, pid)).padded(name))
    }

    pub fn fork(&mut self, time: u64, parent: Thread, child: Thread) -> &mut Self {
        let ((parent_pid, parent_tid), (pid, tid)) = (parent, child);
        let body = self.buffer().thread((pid, parent_pid)).thread((tid, parent_tid)).u64(time);
        self.stamped(7, 0, time, parent, body)
    }

    pub fn exit(&mut self, time: u64, thread: Thread) -> &mut Self {
        let (pid, tid) = thread;
        let body = self.buffer().thread((pid, 1)).thread((tid, 1)).u64(time);
        self.stamped(4, 0, time, thread, body)
    }

    /// An MMAP2 record for code.
    pub fn map(
        &mut self,
        time: u64,
        pid: i32,
        range: std::ops::Range<u64>,
        offset: u64,
        path: &str,
    ) -> &mut Self {
        let body = self.buffer().thread((pid, pid)).words(&[range.start, range.end - range.start, offset]);
        self.stamped(10, USER_MODE, time, (pid, pid), body.words(&[0; 3]).u32(5).u32(2).padded(path))
    }

    /// The older MMAP record, which perf still uses for the kernel.
    pub fn old_map(&mut self, misc: u16, time: u64, pid: i32, place: [u64; 3], path: &str) -> &mut Self {
        self.stamped(1, misc, time, (pid, pid), self.buffer().thread((pid, pid)).words(&place).padded(path))
    }

    pub fn switch_out(&mut self, time: u64, thread: Thread) -> &mut Self {
        self.stamped(14, 0x2000, time, thread, self.buffer())
    }

    pub fn preempt(&mut self, time: u64, thread: Thread) -> &mut Self {
        self.stamped(14, 0x6000, time, thread, self.buffer())
    }

    pub fn switch_in(&mut self, time: u64, thread: Thread) -> &mut Self {
        self.stamped(14, 0, time, thread, self.buffer())
    }

    pub fn deferred_chain(&mut self, time: u64, thread: Thread, cookie: u64, chain: &[u64]) -> &mut Self {
        self.stamped(22, USER_MODE, time, thread, self.buffer().u64(cookie).counted(chain))
    }

    pub fn sample(&mut self, sample: Sample) -> &mut Self {
        self.record(9, sample.mode, sample.encode(&self.events[sample.event], self.buffer()))
    }

    pub fn finish_round(&mut self) -> &mut Self {
        self.record(68, 0, self.buffer())
    }

    /// Bytes that lie between records.
    pub fn payload(&mut self, bytes: &[u8]) -> &mut Self {
        self.records.push(bytes.to_vec());
        self
    }
}
