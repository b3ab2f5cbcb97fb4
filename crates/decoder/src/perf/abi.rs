//! The numbers of the perf_event ABI and of perf's own file format.

/// Record types.
pub mod record {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;

    pub fn is_from_kernel(kind: u32) -> bool {
        (1..=CALLCHAIN_DEFERRED).contains(&kind)
    }

    /// The kernel's, perf's and simpleperf's types.
    pub fn is_known(kind: u32) -> bool {
        is_from_kernel(kind) || matches!(kind, 64..=86 | 32769..=32784)
    }
}

/// Bits of a record header's `misc`.
pub mod misc {
    pub const MMAP_DATA: u16 = 0x2000;
    pub const COMM_EXEC: u16 = 0x2000;
    pub const FORK_SYNTHESIZED: u16 = 0x2000;
    pub const SWITCH_OUT: u16 = 0x2000;
    pub const SWITCH_OUT_PREEMPT: u16 = 0x4000;
    pub const MAPS_TIMED_OUT: u16 = 0x1000;
    pub const MMAP_BUILD_ID: u16 = 0x4000;
    pub const BUILD_ID_SIZE: u16 = 0x8000;
    pub const LOST_TO_FILTER: u16 = 0x8000;
}

/// Bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// Bit numbers of an attr's flags.
pub mod flag {
    pub const INHERIT: u32 = 1;
    pub const EXCLUDE_USER: u32 = 4;
    pub const EXCLUDE_KERNEL: u32 = 5;
    pub const EXCLUDE_HYPERVISOR: u32 = 6;
    pub const FREQ: u32 = 10;
    /// The first of two bits.
    pub const PRECISE_IP: u32 = 15;
    pub const SAMPLE_ID_ALL: u32 = 18;
    pub const EXCLUDE_HOST: u32 = 19;
    pub const EXCLUDE_GUEST: u32 = 20;
    pub const EXCLUDE_CALLCHAIN_USER: u32 = 22;
    pub const USE_CLOCKID: u32 = 25;
    pub const CONTEXT_SWITCH: u32 = 26;
    pub const DEFER_CALLCHAIN: u32 = 38;
}

/// Markers inside a call chain.
pub mod marker {
    pub const HYPERVISOR: u64 = -32i64 as u64;
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    pub const DEFERRED: u64 = -640i64 as u64;
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    pub const LOWEST: u64 = -4095i64 as u64;

    /// The privilege level of the addresses after a marker.
    #[inline]
    pub fn mode(marker: u64) -> Option<stackmill_model::CpuMode> {
        use stackmill_model::CpuMode;
        Some(match marker {
            HYPERVISOR => CpuMode::Hypervisor,
            KERNEL => CpuMode::Kernel,
            USER => CpuMode::User,
            GUEST_KERNEL => CpuMode::GuestKernel,
            GUEST_USER => CpuMode::GuestUser,
            _ => return None,
        })
    }
}

/// Bit numbers of the features.
pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OSRELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const EVENT_DESC: u64 = 12;
    pub const SAMPLE_TIME: u64 = 21;
    pub const DIR_FORMAT: u64 = 24;
    pub const CLOCK_DATA: u64 = 29;
    pub const SIMPLEPERF_META: u64 = 129;

    pub fn is_known(bit: u64) -> bool {
        matches!(bit, 0..=35 | 128..=134)
    }
}

/// The privilege level in a record header.
pub fn mode(misc: u16) -> stackmill_model::CpuMode {
    use stackmill_model::CpuMode;
    match misc & 7 {
        1 => CpuMode::Kernel,
        3 => CpuMode::Hypervisor,
        4 => CpuMode::GuestKernel,
        5 => CpuMode::GuestUser,
        _ => CpuMode::User,
    }
}
