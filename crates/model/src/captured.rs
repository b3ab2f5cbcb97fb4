//! What is known of a sample beyond the kernel's record of it.

use std::sync::Arc;

use crate::Location;

#[derive(Clone, Debug, Default)]
pub struct Captured {
    /// The bytes from the stack pointer upwards. They take the place of the record's own copy.
    pub stack: Vec<u8>,
    /// Where the bytes of other samples begin, in rising order.
    pub joints: Vec<Joint>,
    /// Whether the stack pointer and the program counter are the only registers that are known.
    pub lacks_registers: bool,
    /// The innermost first.
    pub interpreted: Vec<InterpreterCall>,
}

/// The place where one sample's copy of a stack goes on with another's. Both fields are offsets into the stack.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub at: usize,
    /// From here to the joint, the two copies are equal.
    pub equal_from: usize,
}

/// The functions that one call of an interpreter's native loop is running.
#[derive(Clone, Debug, Default)]
pub struct InterpreterCall {
    /// An address in that call's native frame.
    pub stack_address: u64,
    /// The innermost first.
    pub functions: Vec<Arc<Location>>,
}

/// A record of the kernel's `perf_event` interface, as a recorder passes it on.
#[derive(Clone, Debug)]
pub struct KernelRecord {
    pub time: u64,
    pub bytes: bytes::Bytes,
    pub captured: Option<Arc<Captured>>,
}
