//! The events that a recording opens, as `perf_event_attr`. All lay out their records alike.

use stackmill_sys::perf_event::ATTR_BYTES;

const SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
const CONTEXT_SWITCHES: u64 = 3;
const DUMMY: u64 = 9;
const CLOCK_MONOTONIC: i32 = 1;
/// IP, TID, TIME, CALLCHAIN, CPU, PERIOD, REGS_USER, STACK_USER and IDENTIFIER.
const SAMPLE_TYPE: u64 = 1 | 1 << 1 | 1 << 2 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 12 | 1 << 13 | 1 << 16;

/// The general registers, and the positions of the stack pointer and the program counter among them.
pub(crate) const REGISTER_MASK: u64 = if cfg!(target_arch = "aarch64") { 0x1_ffff_ffff } else { 0xff_0fff };
pub(crate) const STACK_POINTER: usize = if cfg!(target_arch = "aarch64") { 31 } else { 7 };
pub(crate) const PROGRAM_COUNTER: usize = STACK_POINTER + 1;

mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    pub const EXCLUDE_IDLE: u64 = 1 << 7;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
    pub const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const BUILD_ID: u64 = 1 << 34;
}

/// What an event gives. Each role has a ring of its own on each CPU, so that a flood of one cannot cost another.
/// The number is the identifier that its samples are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    CpuSamples = 1,
    SwitchSamples = 2,
    Switches = 3,
    Mappings = 4,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// In nanoseconds.
    pub period: u64,
    pub is_wall: bool,
    pub has_kernel: bool,
    /// Whether the kernel puts build IDs into its records of mappings, as it can from 5.12 on.
    pub has_build_ids: bool,
    pub copied_bytes: u32,
}

impl Settings {
    pub fn needs(&self, role: Role) -> bool {
        match role {
            Role::CpuSamples | Role::Switches | Role::Mappings => true,
            Role::SwitchSamples => self.is_wall && self.has_kernel,
        }
    }

    /// The event is disabled, and new threads inherit it.
    pub fn attr(&self, role: Role, starts_at_exec: bool) -> [u8; ATTR_BYTES] {
        let (config, period, mut flags) = match role {
            Role::CpuSamples => (CPU_CLOCK, self.period, flag::EXCLUDE_IDLE),
            Role::SwitchSamples => (CONTEXT_SWITCHES, 1, 0),
            Role::Switches => (DUMMY, 1, flag::CONTEXT_SWITCH),
            Role::Mappings => {
                (DUMMY, 1, flag::MMAP | flag::MMAP2 | flag::COMM | flag::COMM_EXEC | flag::TASK)
            }
        };
        flags |= flag::INHERIT;
        if role == Role::Mappings && self.has_build_ids {
            flags |= flag::BUILD_ID;
        }
        if starts_at_exec {
            flags |= flag::ENABLE_ON_EXEC;
        }
        self.encode(config, period, flags, 1)
    }

    /// An event that records nothing, and only owns a ring. Its reader is woken when that has so many bytes.
    pub fn ring_owner(&self, watermark: usize) -> [u8; ATTR_BYTES] {
        self.encode(DUMMY, 1, flag::WATERMARK, watermark as u32)
    }

    fn encode(&self, config: u64, period: u64, mut flags: u64, wakeup: u32) -> [u8; ATTR_BYTES] {
        flags |= flag::DISABLED | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::EXCLUDE_CALLCHAIN_USER;
        if !self.has_kernel {
            flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_HYPERVISOR | flag::EXCLUDE_CALLCHAIN_KERNEL;
        }
        let fields: [(usize, &[u8]); 10] = [
            (0, &SOFTWARE.to_ne_bytes()),
            (4, &(ATTR_BYTES as u32).to_ne_bytes()),
            (8, &config.to_ne_bytes()),
            (16, &period.to_ne_bytes()),
            (24, &SAMPLE_TYPE.to_ne_bytes()),
            (40, &flags.to_ne_bytes()),
            (48, &wakeup.to_ne_bytes()),
            (80, &REGISTER_MASK.to_ne_bytes()),
            (88, &self.copied_bytes.to_ne_bytes()),
            (92, &CLOCK_MONOTONIC.to_ne_bytes()),
        ];
        let mut attr = [0; ATTR_BYTES];
        for (offset, bytes) in fields {
            attr[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        attr
    }
}
