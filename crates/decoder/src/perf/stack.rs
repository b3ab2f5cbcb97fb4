//! From a sample's call chain, branch records and registers to a stack for the symbolizer.

use stackmill_model::{Arch, ChainSegment, CpuMode, Registers, UserState, Word};

use super::abi::{self, field, marker};
use super::sample::{SampleBody, SampleRecord};
use crate::fields::Endian;

/// More changes of mode than this do not occur in a sound call chain.
const MAX_SEGMENTS: usize = 6;

/// The DWARF number of each of perf's x86-64 registers. The flags and the segment registers are not needed.
const X86_64_NUMBERS: [Option<u16>; 24] = [
    Some(0),  // ax
    Some(3),  // bx
    Some(2),  // cx
    Some(1),  // dx
    Some(4),  // si
    Some(5),  // di
    Some(6),  // bp
    Some(7),  // sp
    Some(16), // ip
    None,     // flags
    None,     // cs
    None,     // ss
    None,     // ds
    None,     // es
    None,     // fs
    None,     // gs
    Some(8),  // r8
    Some(9),
    Some(10),
    Some(11),
    Some(12),
    Some(13),
    Some(14),
    Some(15),
];

/// The registers that perf asks for by default, as masks.
const X86_64_MASK: u64 = 0xff_0fff;
const AARCH64_MASK: u64 = 0x1_ffff_ffff;
const ABI_64_BIT: u64 = 2;

/// The runs of one call chain, leaf first.
pub struct Segments<'a> {
    list: [ChainSegment<'a>; MAX_SEGMENTS],
    len: usize,
}

impl<'a> Segments<'a> {
    /// Splits a little-endian call chain at its markers. It starts in `mode`.
    #[inline]
    pub fn of(mut chain: &'a [Word], mut mode: CpuMode) -> Self {
        let empty = ChainSegment { mode, addresses: &[], has_return_addresses: true };
        let mut segments = Self { list: [empty; MAX_SEGMENTS], len: 0 };
        let marker_of = |word: &Word| Some(u64::from_le_bytes(*word)).filter(|&word| word >= marker::LOWEST);
        while let Some(first) = chain.first() {
            if let Some(marker) = marker_of(first) {
                // What follows is a cookie, not an address.
                if marker == marker::DEFERRED {
                    break;
                }
                mode = marker::mode(marker).unwrap_or(mode);
                chain = &chain[1..];
                // Nothing comes after the user part, so it is not searched for markers.
                if marker == marker::USER && chain.first().and_then(marker_of).is_none() {
                    segments.push(mode, chain, true);
                    break;
                }
                continue;
            }
            let len = chain.iter().position(|word| marker_of(word).is_some()).unwrap_or(chain.len());
            segments.push(mode, &chain[..len], true);
            chain = &chain[len..];
        }
        segments
    }

    #[inline]
    pub fn push(&mut self, mode: CpuMode, mut addresses: &'a [Word], has_return_addresses: bool) {
        // A return address of zero marks the end of a stack.
        while let [rest @ .., [0, 0, 0, 0, 0, 0, 0, 0]] = addresses
            && !rest.is_empty()
        {
            addresses = rest;
        }
        if !addresses.is_empty() && self.len < MAX_SEGMENTS {
            self.list[self.len] = ChainSegment { mode, addresses, has_return_addresses };
            self.len += 1;
        }
    }

    /// Removes the user part and returns it.
    pub fn take_user(&mut self) -> Option<&'a [Word]> {
        let last = self.as_slice().last().copied().filter(|last| last.mode == CpuMode::User)?;
        self.len -= 1;
        Some(last.addresses)
    }

    pub fn as_slice(&self) -> &[ChainSegment<'a>] {
        &self.list[..self.len]
    }
}

/// `words` in little-endian order, copied only if they are not.
#[inline]
pub fn little_endian<'a>(words: &'a [Word], endian: Endian, copy: &'a mut Vec<Word>) -> &'a [Word] {
    if endian == Endian::Little {
        return words;
    }
    copy.clear();
    copy.extend(words.iter().map(|&word| endian.word(word).to_le_bytes()));
    copy
}

/// Space for the parts of a stack that cannot be borrowed from the input.
#[derive(Default)]
pub struct StackBuffers {
    chain: Vec<Word>,
    user: Vec<Word>,
    ip: [Word; 1],
}

impl StackBuffers {
    /// `deferred` is the user part of the chain, where that came in a later record.
    #[inline]
    pub fn segments<'a>(
        &'a mut self,
        record: &SampleRecord<'a>,
        body: &SampleBody<'a>,
        deferred: Option<&'a [Word]>,
        misc: u16,
    ) -> Segments<'a> {
        let endian = record.endian;
        let mode = abi::mode(misc);
        let mut segments = Segments::of(little_endian(body.callchain, endian, &mut self.chain), mode);
        if let Some(deferred) = deferred {
            segments.push(CpuMode::User, little_endian(deferred, endian, &mut self.user), true);
        } else if let [_, to, ..] = *body.calls {
            let leaf = segments.take_user().map_or(endian.word(to).to_le_bytes(), |user| user[0]);
            let calls = body.calls.iter().step_by(3).map(|&from| endian.word(from).to_le_bytes());
            self.user.clear();
            self.user.extend([leaf].into_iter().chain(calls));
            segments.push(CpuMode::User, &self.user, false);
        }
        let will_be_unwound = mode == CpuMode::User && body.abi != 0 && record.attr.has(field::STACK_USER);
        if segments.as_slice().is_empty()
            && !will_be_unwound
            && let Some(ip) = record.ip()
        {
            self.ip = [ip.to_le_bytes()];
            segments.push(mode, &self.ip, true);
        }
        segments
    }
}

/// The sample's registers and stack copy. `machine` is the recording machine's instruction set.
#[inline]
pub fn user_state<'a>(
    record: &SampleRecord<'a>,
    body: &SampleBody<'a>,
    machine: Option<&str>,
) -> Option<UserState<'a>> {
    let mode = abi::mode(record.endian.u16(record.bytes, 4)?);
    if body.abi == 0 || !matches!(mode, CpuMode::User | CpuMode::Kernel) {
        return None;
    }
    let mask = record.attr.user_registers;
    // An unfinished recording does not name its machine, but the usual register sets differ.
    let (arch, pc_bit) = match (machine, mask & AARCH64_MASK) {
        (Some("x86_64" | "amd64"), _) | (None, X86_64_MASK) => (Some(Arch::X86_64), 8),
        (Some("aarch64" | "arm64"), _) | (None, AARCH64_MASK) => (Some(Arch::Aarch64), 32),
        (Some("i386" | "i486" | "i586" | "i686"), _) => (None, 8),
        (Some(name), _) if name.starts_with("arm") => (None, 15),
        (Some(name), _) if name.starts_with("ppc") => (None, 32),
        (Some("riscv64" | "loongarch64"), _) => (None, 0),
        (Some("s390x"), _) => (None, 33),
        _ => (None, u32::MAX),
    };
    let mut state = UserState {
        arch: arch.filter(|_| body.abi == ABI_64_BIT && record.endian == Endian::Little),
        pc: record.ip().filter(|_| mode == CpuMode::User),
        registers: Registers::default(),
        memory: record.attr.has(field::STACK_USER).then_some(body.stack),
        captured: None,
    };
    let mut remaining = mask;
    for &word in body.registers {
        let bit = remaining.trailing_zeros();
        let value = record.endian.word(word);
        remaining &= remaining.wrapping_sub(1);
        match arch {
            _ if bit == pc_bit => state.pc = Some(value),
            Some(Arch::X86_64) => {
                if let Some(&Some(number)) = X86_64_NUMBERS.get(bit as usize) {
                    state.registers.set(number, Some(value));
                }
            }
            _ => state.registers.set(bit as u16, Some(value)),
        }
    }
    Some(state)
}
