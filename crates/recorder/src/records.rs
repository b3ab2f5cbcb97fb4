//! Reads the kernel's records, and makes those that it would have written before the recording began.

use stackmill_model::{BuildId, Inode, KernelRecord};

use crate::attr::{PROGRAM_COUNTER, REGISTER_MASK, Role, STACK_POINTER};

pub(crate) const LOST: u32 = 2;
pub(crate) const COMM: u32 = 3;
pub(crate) const EXIT: u32 = 4;
pub(crate) const FORK: u32 = 7;
pub(crate) const SAMPLE: u32 = 9;
pub(crate) const MMAP2: u32 = 10;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;

const USER: u16 = 2;
const COMM_EXEC: u16 = 0x2000;
const SWITCH_OUT: u16 = 0x2000;
const SWITCH_OUT_PREEMPT: u16 = 0x4000;
const MMAP_BUILD_ID: u16 = 0x4000;
/// The process and thread, the time, the CPU and the identifier.
const TRAILER: usize = 32;
const ABI_64_BIT: u64 = 2;
const NO_CPU: u64 = u32::MAX as u64;

/// Any record but a sample.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub &'a [u8]);

/// What tells one file from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FileIdentity {
    Build(BuildId),
    Inode(Inode),
}

/// An executable mapping.
#[derive(Clone, Debug)]
pub(crate) struct Mapped {
    pub pid: i32,
    pub start: u64,
    pub len: u64,
    pub offset: u64,
    pub path: Vec<u8>,
    pub identity: Option<FileIdentity>,
}

impl Record<'_> {
    fn field<const N: usize>(self, offset: usize) -> [u8; N] {
        self.0.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    pub fn kind(self) -> u32 {
        u32::from_ne_bytes(self.field(0))
    }

    fn has(self, flag: u16) -> bool {
        u16::from_ne_bytes(self.field(4)) & flag != 0
    }

    pub fn word(self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.field(offset))
    }

    /// A process's or a thread's id.
    pub fn id(self, offset: usize) -> i32 {
        i32::from_ne_bytes(self.field(offset))
    }

    fn trailer(self) -> usize {
        self.0.len().saturating_sub(TRAILER)
    }

    pub fn time(self) -> u64 {
        self.word(self.trailer() + 8)
    }

    /// The process and the thread that caused the record.
    pub fn ids(self) -> (i32, i32) {
        (self.id(self.trailer()), self.id(self.trailer() + 4))
    }

    pub fn is_exec(self) -> bool {
        self.kind() == COMM && self.has(COMM_EXEC)
    }

    pub fn is_switch(self) -> bool {
        matches!(self.kind(), SWITCH | SWITCH_CPU_WIDE)
    }

    pub fn is_switch_out(self) -> bool {
        self.has(SWITCH_OUT)
    }

    /// Whether a switch record tells of a thread that has begun to wait for more than a CPU.
    pub fn is_blocking(self) -> bool {
        self.has(SWITCH_OUT) && !self.has(SWITCH_OUT_PREEMPT)
    }

    pub fn mapped(self) -> Mapped {
        let path = self.0.get(72..self.trailer()).unwrap_or_default().split(|&byte| byte == 0).next();
        let id: [u8; 24] = self.field(40);
        let build_id = BuildId(id[4..][..usize::from(id[0]).min(20)].into());
        Mapped {
            pid: self.id(8),
            start: self.word(16),
            len: self.word(24),
            offset: self.word(32),
            path: path.unwrap_or_default().to_vec(),
            identity: self.has(MMAP_BUILD_ID).then_some(FileIdentity::Build(build_id)),
        }
    }

    pub fn passed_on(self) -> KernelRecord {
        KernelRecord { time: self.time(), bytes: self.0.to_vec().into(), captured: None }
    }
}

fn ids_word((pid, tid): (i32, i32)) -> u64 {
    let bytes = [pid.to_ne_bytes(), tid.to_ne_bytes()];
    u64::from_ne_bytes(bytes.as_flattened().try_into().unwrap_or_default())
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

fn with_header(kind: u32, flags: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_ne_bytes()[..], &flags.to_ne_bytes(), &(body.len() as u16 + 8).to_ne_bytes(), body].concat()
}

/// A text that ends the body gets its NUL here.
fn build(kind: u32, flags: u16, mut body: Vec<u8>, ids: (i32, i32), time: u64) -> KernelRecord {
    body.resize((body.len() + 1).next_multiple_of(8), 0);
    body.extend(bytes_of(&[ids_word(ids), time, NO_CPU, Role::Mappings as u64]));
    KernelRecord { time, bytes: with_header(kind, flags, &body).into(), captured: None }
}

pub(crate) fn comm(ids: (i32, i32), name: &[u8], time: u64) -> KernelRecord {
    build(COMM, 0, [&bytes_of(&[ids_word(ids)]), name].concat(), ids, time)
}

pub(crate) fn mapping(mapped: &Mapped, time: u64) -> KernelRecord {
    let ids = (mapped.pid, mapped.pid);
    let mut flags = USER;
    let mut body = bytes_of(&[ids_word(ids), mapped.start, mapped.len, mapped.offset]);
    match &mapped.identity {
        Some(FileIdentity::Build(BuildId(id))) => {
            flags |= MMAP_BUILD_ID;
            body.extend([id.len() as u8, 0, 0, 0].iter().chain(id));
        }
        Some(FileIdentity::Inode(inode)) => body.extend(bytes_of(&[0, inode.number, inode.generation])),
        None => {}
    }
    body.resize(64, 0);
    body.extend(&mapped.path);
    build(MMAP2, flags, body, ids, time)
}

pub(crate) fn blocked(ids: (i32, i32), time: u64) -> KernelRecord {
    build(SWITCH, SWITCH_OUT, Vec::new(), ids, time)
}

pub(crate) fn lost(samples: u64, time: u64) -> KernelRecord {
    build(LOST, 0, bytes_of(&[0, samples]), (-1, -1), time)
}

/// The sample that the kernel would have taken as the thread began to wait, without its copy of the stack.
pub(crate) fn wait_sample(
    ids: (i32, i32),
    (stack_pointer, program_counter): (u64, u64),
    time: u64,
) -> KernelRecord {
    let mut registers = [0; REGISTER_MASK.count_ones() as usize];
    registers[STACK_POINTER] = stack_pointer;
    registers[PROGRAM_COUNTER] = program_counter;
    let (period, chain_len, stack_len) = (1, 0, 0);
    let head = [
        Role::SwitchSamples as u64,
        program_counter,
        ids_word(ids),
        time,
        NO_CPU,
        period,
        chain_len,
        ABI_64_BIT,
    ];
    let body = bytes_of(&[&head[..], &registers, &[stack_len]].concat());
    KernelRecord { time, bytes: with_header(SAMPLE, USER, &body).into(), captured: None }
}
