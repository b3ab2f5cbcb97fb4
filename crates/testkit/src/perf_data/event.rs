//! `perf_event_attr`, and the tracing data that describes a tracepoint.

use super::Buffer;

pub const IP: u64 = 1 << 0;
pub const TID: u64 = 1 << 1;
pub const TIME: u64 = 1 << 2;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const ID: u64 = 1 << 6;
pub const CPU: u64 = 1 << 7;
pub const PERIOD: u64 = 1 << 8;
pub const RAW: u64 = 1 << 10;
pub const BRANCH_STACK: u64 = 1 << 11;
pub const IDENTIFIER: u64 = 1 << 16;

pub const INHERIT: u64 = 1 << 1;
pub const SAMPLE_ID_ALL: u64 = 1 << 18;
pub const EXCLUDE_GUEST: u64 = 1 << 20;
pub const SWITCH_RECORDS: u64 = 1 << 26;
pub const DEFER_CALLCHAIN: u64 = 1 << 38;

pub const BRANCH_ANY: u64 = 1 << 3;
pub const BRANCH_CALL_STACK: u64 = 1 << 11;
pub const BRANCH_HW_INDEX: u64 = 1 << 17;

/// The weight of a sample without a PERIOD field.
pub const FIXED_PERIOD: u64 = 5000;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Empty in a recording that does not name its events.
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    pub fields: u64,
    pub flags: u64,
    pub branches: u64,
}

pub const CYCLES: Event = Event {
    name: "cycles",
    kind: 0,
    config: 0,
    fields: IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN,
    flags: SAMPLE_ID_ALL,
    branches: 0,
};
pub const INSTRUCTIONS: Event = Event { name: "instructions", config: 1, ..CYCLES };
pub const CONTEXT_SWITCHES: Event = Event { name: "context-switches", kind: 1, config: 3, ..CYCLES };
pub const DUMMY: Event = Event { name: "dummy:u", kind: 1, config: 9, ..CYCLES };
pub const OFFCPU_TIME: Event = Event { name: "offcpu-time", kind: 1, config: 10, ..CYCLES };
/// A tracepoint, whose name is in the tracing data.
pub const SCHED_SWITCH: Event = Event { name: "", kind: 2, config: 316, ..CYCLES }.with(RAW);

/// The id that marks the records of the event with this index.
pub fn id_of(event: usize) -> u64 {
    100 + event as u64
}

impl Event {
    pub const fn with(self, fields: u64) -> Self {
        Self { fields: self.fields | fields, ..self }
    }

    pub const fn without(self, fields: u64) -> Self {
        Self { fields: self.fields & !fields, ..self }
    }

    pub const fn flagged(self, flags: u64) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    pub(super) fn attr(&self, size: usize, buffer: Buffer) -> Vec<u8> {
        const READ_GROUP_WITH_IDS: u64 = 8 | 4;
        let read_format = if self.fields & READ == 0 { 0 } else { READ_GROUP_WITH_IDS };
        // Big-endian compilers fill bit fields from the top, but keep the order within `precise_ip`.
        let mirrored = (self.flags & !(3 << 15)).reverse_bits() | (self.flags >> 15 & 3) << 47;
        let flags = if buffer.is_big_endian { mirrored } else { self.flags };
        let words = [self.config, FIXED_PERIOD, self.fields, read_format, flags, 0, 0, 0, self.branches];
        let mut bytes = buffer.u32(self.kind).u32(size as u32).words(&words).bytes;
        bytes.resize(size, 0);
        bytes
    }
}

/// Describes [`SCHED_SWITCH`], with `next_pid` at an offset that no kernel uses.
pub(super) fn tracing_data(buffer: Buffer) -> Vec<u8> {
    let format = "name: sched_switch\nID: 316\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n\
        \tfield:pid_t prev_pid;\toffset:4;\tsize:4;\tsigned:1;\n\
        \tfield:pid_t next_pid;\toffset:8;\tsize:4;\tsigned:1;\n\n\
        print fmt: \"next_pid=%d\", REC->next_pid\n";
    let page = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
        \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
        \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
    let order = u8::from(buffer.is_big_endian);
    let buffer = buffer.raw(b"\x17\x08\x44tracing0.6\0").raw([order, 8]).u32(4096);
    let buffer = buffer.raw(b"header_page\0").blob(page).raw(b"header_event\0").blob("\n");
    buffer.u32(0).u32(1).raw(b"sched\0").u32(1).blob(format).u32(0).u32(0).u64(0).aligned().bytes
}
