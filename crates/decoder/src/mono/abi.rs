//! The numbers of Mono's log format.

/// An event's first byte: its type in the low four bits, and its subtype above them.
pub mod tag {
    pub const ALLOCATION: u8 = 0x00;
    pub const ALLOCATION_WITH_TRACE: u8 = 0x10;
    pub const GC_PHASE: u8 = 0x11;
    pub const GC_RESIZE: u8 = 0x21;
    pub const GC_MOVES: u8 = 0x31;
    pub const HANDLE_CREATED: u8 = 0x41;
    pub const HANDLE_DESTROYED: u8 = 0x51;
    pub const HANDLE_CREATED_WITH_TRACE: u8 = 0x61;
    pub const HANDLE_DESTROYED_WITH_TRACE: u8 = 0x71;
    pub const FINALIZERS_START: u8 = 0x81;
    pub const FINALIZERS_END: u8 = 0x91;
    pub const FINALIZER_START: u8 = 0xa1;
    pub const FINALIZER_END: u8 = 0xb1;
    pub const METADATA_NAME: u8 = 0x02;
    pub const METADATA_LOAD: u8 = 0x22;
    pub const METADATA_UNLOAD: u8 = 0x42;
    pub const LEAVE: u8 = 0x13;
    pub const ENTER: u8 = 0x23;
    pub const LEAVE_BY_EXCEPTION: u8 = 0x33;
    pub const JIT: u8 = 0x43;
    pub const THROW: u8 = 0x04;
    pub const CLAUSE: u8 = 0x14;
    pub const THROW_WITH_TRACE: u8 = 0x84;
    pub const MONITOR: u8 = 0x05;
    pub const MONITOR_WITH_TRACE: u8 = 0x85;
    pub const HEAP_START: u8 = 0x06;
    pub const HEAP_END: u8 = 0x16;
    pub const HEAP_OBJECT: u8 = 0x26;
    pub const HEAP_ROOTS: u8 = 0x36;
    pub const ROOT_RANGE_ADDED: u8 = 0x46;
    pub const ROOT_RANGE_REMOVED: u8 = 0x56;
    pub const SAMPLE: u8 = 0x07;
    pub const NATIVE_SYMBOL: u8 = 0x17;
    pub const NATIVE_BINARY: u8 = 0x27;
    pub const COUNTERS_DECLARED: u8 = 0x37;
    pub const COUNTER_VALUES: u8 = 0x47;
    pub const JIT_HELPER: u8 = 0x18;
    pub const COVERAGE_ASSEMBLY: u8 = 0x09;
    pub const COVERAGE_METHOD: u8 = 0x19;
    pub const COVERAGE_STATEMENT: u8 = 0x29;
    pub const COVERAGE_CLASS: u8 = 0x39;
    pub const SYNC_POINT: u8 = 0x0a;
    pub const AOT_ID: u8 = 0x1a;

    /// The bits of a monitor's tag in which data version 13 says what happened.
    pub const OLD_MONITOR_BITS: u8 = 0x30;
}

/// What a metadata event is about.
pub mod item {
    pub const CLASS: u8 = 1;
    pub const IMAGE: u8 = 2;
    pub const ASSEMBLY: u8 = 3;
    pub const DOMAIN: u8 = 4;
    pub const THREAD: u8 = 5;
    pub const CONTEXT: u8 = 6;
    pub const VTABLE: u8 = 7;
}

/// What happened at a monitor.
pub mod monitor {
    pub const CONTENTION: u8 = 1;
    pub const ACQUIRED: u8 = 2;
    pub const FAILED: u8 = 3;
}

/// The kinds of exception clause.
pub mod clause {
    pub const CATCH: u8 = 0;
    pub const FILTER: u8 = 1;
    pub const FINALLY: u8 = 2;
    pub const FAULT: u8 = 4;
}

/// The types of counter.
pub mod counter {
    pub const I32: u64 = 0;
    pub const U32: u64 = 1;
    pub const WORD: u64 = 2;
    pub const I64: u64 = 3;
    pub const U64: u64 = 4;
    pub const DOUBLE: u64 = 5;
    pub const TEXT: u64 = 6;
    pub const MICROSECONDS: u64 = 7;

    /// The section of counters that bring their own section's name.
    pub const CUSTOM_SECTION: u64 = 0x8000;
}

/// The kind of JIT helper that has a name. In data version 13 it is one higher.
pub const NAMED_TRAMPOLINE: u8 = 5;
