//! What a binary's machine code says.

use std::ops::Range;

use crate::binary::Binary;
use crate::disassembly;
use crate::elf::{ElfMachine, LinkAddr};

/// No compiler makes a larger function, but a damaged table can claim one.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub addresses: Range<u64>,
    pub text: String,
    /// Where a direct jump or call leads.
    pub target: Option<u64>,
}

/// The frame of an x86-64 function that keeps a frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameLayout {
    /// The function's address.
    pub start: u64,
    /// How far its prologue moves the stack pointer below the frame pointer.
    pub size: u64,
    /// False if the function aligns the stack, or allocates on it at run time.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallTarget {
    Address(LinkAddr),
    Unknown,
}

impl Binary {
    fn code(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let len = addresses.end.checked_sub(addresses.start).filter(|&len| len <= MAX_FUNCTION_BYTES)?;
        self.elf.bytes_at(LinkAddr(addresses.start)).get(..len as usize).filter(|_| self.elf.has_code())
    }

    /// `None` if the code is missing, or cannot be decoded.
    pub fn instructions(&self, addresses: &Range<u64>) -> Option<Vec<Instruction>> {
        disassembly::instructions(self.elf.machine, self.code(addresses)?, addresses.start)
    }

    pub fn frame_layout(&self, address: LinkAddr) -> Option<FrameLayout> {
        let function = self.function_range(address).filter(|_| self.elf.machine == ElfMachine::X86_64)?;
        disassembly::frame_layout(self.code(&function)?, function.start)
    }

    /// Whether the code at an address returns from a signal handler. A handler "returns" to the
    /// first byte of that code, although no call lies before it.
    pub fn is_signal_return(&self, address: LinkAddr) -> bool {
        match (self.elf.machine, self.elf.bytes_at(address)) {
            // mov $15, %rax or %eax; syscall
            (
                ElfMachine::X86_64,
                [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, ..] | [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..],
            ) => true,
            // mov x8, #139; svc #0
            (ElfMachine::Aarch64, [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4, ..]) => true,
            _ => false,
        }
    }

    /// The function of a stored frame, which does not say whether its address is a return address. That matters only
    /// at the edge of a function. `None` also where a function that ends with a call touches the next.
    pub fn function_of_stored_frame(&self, address: LinkAddr) -> Option<Range<u64>> {
        let at = self.function_range(address);
        let before = self.function_range(LinkAddr(address.0.wrapping_sub(1)));
        if before == at || before.is_none() || !self.may_follow_call(address) {
            return at;
        }
        before.filter(|_| at.is_none())
    }

    fn may_follow_call(&self, address: LinkAddr) -> bool {
        match self.elf.machine {
            ElfMachine::X86_64 if self.elf.has_code() => self.call_before(address).is_some(),
            ElfMachine::Aarch64 => {
                let word = self.code(&(address.0.wrapping_sub(4)..address.0)).and_then(<[u8]>::first_chunk);
                // `bl`, or `blr` with or without authentication.
                let is_call = |word: u32| word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000;
                word.is_none_or(|&word| is_call(u32::from_le_bytes(word)))
            }
            _ => true,
        }
    }

    /// The target of the x86-64 call that ends at an address; `None` if no call does.
    pub fn call_before(&self, address: LinkAddr) -> Option<CallTarget> {
        let before: [u8; 7] = *self.code(&(address.0.checked_sub(7)?..address.0))?.first_chunk()?;
        if let [_, _, 0xe8, a, b, c, d] = before {
            let target = address.0.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            if self.elf.is_code(target) {
                return Some(CallTarget::Address(LinkAddr(target)));
            }
        }
        // `ff /2`, whose addressing mode decides its length.
        let is_indirect_call = |len: usize| match before[7 - len..] {
            [0xff, mode, ..] if mode >> 3 & 7 == 2 => match (mode >> 6, mode & 7) {
                (0, 4) => len == 3 || len == 7,
                (0, 5) => len == 6,
                (0 | 3, _) => len == 2,
                (1, base) => len == 3 + usize::from(base == 4),
                (_, base) => len == 6 + usize::from(base == 4),
            },
            _ => false,
        };
        (2..=7).any(is_indirect_call).then_some(CallTarget::Unknown)
    }
}
