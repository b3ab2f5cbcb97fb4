//! A sample's stack as the trace holds it, borrowed from the input.

use crate::{AddressSpace, Captured, KernelSpace, SiteId};

/// The default of `kernel.perf_event_max_stack`: the frames of a call chain, where an event sets no limit.
pub const DEFAULT_CHAIN_LIMIT: u32 = 127;

/// A little-endian address, at any alignment.
pub type Word = [u8; 8];

#[derive(Clone, Copy, Debug)]
pub enum Stack<'a> {
    /// Addresses that still need mapping, and perhaps unwinding.
    Native(&'a NativeStack<'a>),
    /// Frames that the decoder has interned in the worker's site table, root first.
    Sites(&'a [SiteId]),
}

/// The privilege level that a run of addresses belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CpuMode {
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

/// A run of a call chain, leaf first.
#[derive(Clone, Copy, Debug)]
pub struct ChainSegment<'a> {
    pub mode: CpuMode,
    pub addresses: &'a [Word],
    /// Whether all but the first are return addresses. A branch record holds the calls themselves.
    pub has_return_addresses: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct NativeStack<'a> {
    /// Leaf first.
    pub segments: &'a [ChainSegment<'a>],
    pub user: Option<&'a UserState<'a>>,
    pub space: &'a AddressSpace,
    pub kernel: &'a KernelSpace,
}

/// The instruction sets whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

/// General registers by DWARF number, and AArch64's `VG`.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    values: [u64; 32],
    known: u32,
    /// The length of SVE's vectors in units of 64 bits, on which the size of a frame can depend. 0 if unknown.
    vector_granule: u32,
}

impl Registers {
    const VG: u16 = 46;

    #[inline]
    pub fn get(&self, number: u16) -> Option<u64> {
        let Some(&value) = self.values.get(usize::from(number)) else {
            return (number == Self::VG && self.vector_granule != 0).then_some(self.vector_granule.into());
        };
        (self.known >> number & 1 == 1).then_some(value)
    }

    /// Sets a register, or with `None` forgets it. Registers that are not kept are ignored.
    #[inline]
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        } else if number == Self::VG {
            self.vector_granule = value.unwrap_or(0) as u32;
        }
    }
}

/// A thread's user-mode state when it was sampled.
#[derive(Clone, Debug)]
pub struct UserState<'a> {
    /// `None` for an instruction set that cannot be unwound.
    pub arch: Option<Arch>,
    pub pc: Option<u64>,
    pub registers: Registers,
    /// The valid bytes from the stack pointer upwards, if the recorder copies stacks at all.
    pub memory: Option<&'a [u8]>,
    pub captured: Option<&'a Captured>,
}

/// Why an unwound stack ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackEnd {
    /// Unwinding reached the outermost frame.
    Complete,
    /// Unwinding ran out of copied stack.
    Truncated,
    /// Unwinding met code without unwind information.
    Broken,
    /// Unwinding ran out of copied stack, and other samples completed it.
    Joined,
}

impl StackEnd {
    /// The value of the label `stack`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Truncated => "truncated",
            Self::Broken => "broken",
            Self::Joined => "joined",
        }
    }
}
