//! Steps from a frame to its caller, reading only the sample's copy of the stack.

use stackmill_debuginfo::registers::{
    AARCH64_FP, AARCH64_LR, AARCH64_PC, AARCH64_SP, X86_64_FP, X86_64_PC, X86_64_SP,
};
use stackmill_debuginfo::{GeneralRule, RegisterRule, SimpleRule, UnwindRule};
use stackmill_model::{AddressSpace, Arch, ProcessAddr, Registers, StackEnd, UserState};

use crate::site_cache::FrameAddress;

/// A frame pointer further than this above the stack pointer is taken for some other value.
const MAX_FRAME_DISTANCE: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl StackCopy<'_> {
    #[inline]
    fn word(self, address: u64) -> Option<u64> {
        let at = usize::try_from(address.wrapping_sub(self.start)).ok()?;
        Some(u64::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }
}

pub(crate) struct Unwinder<'a> {
    pub frame_address: FrameAddress,
    registers: Registers,
    memory: StackCopy<'a>,
    space: &'a AddressSpace,
    arch: Arch,
    sp_number: u16,
    /// Clears the signature that pointer authentication puts above the address bits.
    address_mask: u64,
    /// Whether a value was wanted from outside the copy.
    has_overrun: bool,
    came_by_frame_pointer: bool,
}

/// The bits that a process's addresses can have. No file stores them, so its top mappings tell.
pub(crate) fn address_mask(arch: Arch, space: &AddressSpace, sp: u64) -> u64 {
    match arch {
        Arch::X86_64 => u64::MAX,
        Arch::Aarch64 => u64::MAX >> (space.end().0 | sp | u64::from(u32::MAX)).leading_zeros(),
    }
}

impl<'a> Unwinder<'a> {
    #[inline]
    pub fn new(arch: Arch, state: &UserState<'a>, space: &'a AddressSpace) -> Option<Self> {
        let sp_number = if arch == Arch::X86_64 { X86_64_SP } else { AARCH64_SP };
        let sp = state.registers.get(sp_number)?;
        Some(Self {
            frame_address: FrameAddress { address: ProcessAddr(state.pc?), is_return: false },
            registers: state.registers.clone(),
            memory: StackCopy { start: sp, bytes: state.memory? },
            space,
            arch,
            sp_number,
            address_mask: address_mask(arch, space, sp),
            has_overrun: false,
            came_by_frame_pointer: false,
        })
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.get(self.sp_number).unwrap_or(0)
    }

    pub fn space(&self) -> &AddressSpace {
        self.space
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.memory.word(address)
    }

    /// Forgets all registers but the stack pointer.
    pub fn forget_registers(&mut self) {
        let stack_pointer = self.stack_pointer();
        self.registers = Registers::default();
        self.registers.set(self.sp_number, Some(stack_pointer));
    }

    /// Whether the rule counts from x86-64's frame pointer, and that is unknown.
    pub fn lacks_frame_pointer_for(&self, rule: &UnwindRule) -> bool {
        let register = match rule {
            UnwindRule::Simple(rule) => rule.cfa_register.into(),
            UnwindRule::General(rule) if let RegisterRule::Register(number, _) = rule.cfa => number,
            _ => return false,
        };
        self.arch == Arch::X86_64 && register == X86_64_FP && self.frame_pointer().is_none()
    }

    pub fn set_frame_pointer(&mut self, value: Option<u64>) {
        self.registers.set(self.frame_pointer_number(), value);
    }

    /// Prefetches the saved registers of a frame that ends at `end`.
    #[inline]
    pub fn prefetch_frame(&self, end: u64) {
        for slot in [8, 56].map(|below| end.wrapping_sub(below).wrapping_sub(self.memory.start)) {
            if let Some(byte) = self.memory.bytes.get(slot as usize) {
                stackmill_sys::prefetch_value(byte);
            }
        }
    }

    /// Moves to the caller, or says why there is none to move to.
    #[inline]
    pub fn step(&mut self, rule: Option<&UnwindRule>) -> Result<(), StackEnd> {
        let sp = self.registers.get(self.sp_number).ok_or(StackEnd::Broken)?;
        let came_by_frame_pointer = self.came_by_frame_pointer;
        let was_interrupted = !self.frame_address.is_return;
        self.came_by_frame_pointer = rule.is_none();
        let (found, is_signal_frame) = match rule {
            Some(UnwindRule::Simple(rule)) => (self.apply_simple(rule), false),
            Some(UnwindRule::General(rule)) => (self.apply_general(rule), rule.is_signal_frame),
            Some(UnwindRule::Outermost) => return Err(StackEnd::Complete),
            None if came_by_frame_pointer && self.frame_pointer() == Some(0) => {
                return Err(StackEnd::Complete);
            }
            None => (
                self.follow_frame_pointer(sp).or_else(|| self.guess_leaf(sp).filter(|_| was_interrupted)),
                false,
            ),
        };
        let (caller_sp, address) =
            found.ok_or(if self.has_overrun { StackEnd::Truncated } else { StackEnd::Broken })?;
        let address = ProcessAddr(address & self.address_mask);
        if address.0 == 0 {
            return Err(StackEnd::Complete);
        }
        // Stacks grow down. Only a function that was stopped may have no frame of its own.
        let is_progress =
            caller_sp > sp || caller_sp == sp && was_interrupted && address != self.frame_address.address;
        if !is_progress && !is_signal_frame {
            return Err(StackEnd::Broken);
        }
        self.registers.set(self.sp_number, Some(caller_sp));
        self.frame_address = FrameAddress { address, is_return: !is_signal_frame };
        Ok(())
    }

    #[inline]
    fn read(&mut self, address: u64) -> Option<u64> {
        let word = self.memory.word(address);
        self.has_overrun |= word.is_none();
        word
    }

    /// Whether a register's slot has been popped. Compilers leave its rule standing in an epilogue,
    /// but the slot is then below the stack pointer and the register has its value back.
    #[inline]
    fn is_popped(&self, slot: u64) -> bool {
        slot < self.memory.start
    }

    /// Reads a saved return address. Once AArch64 has popped it, it is back in the link register.
    #[inline]
    fn return_address_in(&mut self, slot: u64) -> Option<u64> {
        if self.is_popped(slot) && self.arch == Arch::Aarch64 && !self.frame_address.is_return {
            return self.registers.get(AARCH64_LR);
        }
        self.read(slot)
    }

    /// Returns the caller's stack pointer and address, and restores its other registers.
    #[inline]
    fn apply_simple(&mut self, rule: &SimpleRule) -> Option<(u64, u64)> {
        let cfa = self.registers.get(rule.cfa_register.into())?.wrapping_add_signed(rule.cfa_offset.into());
        let address = self.return_address_in(cfa.wrapping_add_signed(rule.return_offset.into()))?;
        for &(register, offset) in rule.saved() {
            let slot = cfa.wrapping_add_signed(offset.into());
            if !self.is_popped(slot) {
                let value = self.read(slot);
                self.registers.set(register.into(), value);
            }
        }
        Some((cfa, address))
    }

    fn apply_general(&mut self, rule: &GeneralRule) -> Option<(u64, u64)> {
        let cfa = self.recover(&rule.cfa, None)?;
        let address = match &rule.return_address {
            RegisterRule::Offset(offset) => self.return_address_in(cfa.wrapping_add_signed(*offset))?,
            other => self.recover(other, Some(cfa))?,
        };
        let mut restored = self.registers.clone();
        restored.set(self.sp_number, Some(cfa));
        for (register, register_rule) in &rule.registers {
            if let RegisterRule::Offset(offset) = register_rule
                && self.is_popped(cfa.wrapping_add_signed(*offset))
            {
                continue;
            }
            restored.set(*register, self.recover(register_rule, Some(cfa)));
        }
        self.registers = restored;
        Some((self.registers.get(self.sp_number)?, address))
    }

    fn recover(&mut self, register_rule: &RegisterRule, cfa: Option<u64>) -> Option<u64> {
        match register_rule {
            RegisterRule::Undefined => None,
            RegisterRule::Offset(offset) => self.read(cfa?.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Some(cfa?.wrapping_add_signed(*offset)),
            RegisterRule::Register(number, offset) => {
                Some(self.registers.get(*number)?.wrapping_add_signed(*offset))
            }
            RegisterRule::Expression(expression) | RegisterRule::ValExpression(expression) => {
                let registers = self.registers.clone();
                let pc = self.frame_address.address.0;
                // The rule for a PLT works out from the program counter how much a stub has pushed.
                let pc_number = if self.arch == Arch::X86_64 { X86_64_PC } else { AARCH64_PC };
                let register = |number| if number == pc_number { Some(pc) } else { registers.get(number) };
                let result = expression.evaluate(cfa, register, |address| self.read(address))?;
                if matches!(register_rule, RegisterRule::Expression(_)) {
                    self.read(result)
                } else {
                    Some(result)
                }
            }
        }
    }

    fn frame_pointer_number(&self) -> u16 {
        if self.arch == Arch::X86_64 { X86_64_FP } else { AARCH64_FP }
    }

    fn frame_pointer(&self) -> Option<u64> {
        self.registers.get(self.frame_pointer_number())
    }

    /// The register may hold anything, so the step counts only if it leads into code.
    fn follow_frame_pointer(&mut self, sp: u64) -> Option<(u64, u64)> {
        let is_plausible = |&frame: &u64| frame % 8 == 0 && frame.wrapping_sub(sp) < MAX_FRAME_DISTANCE;
        let frame = self.frame_pointer().filter(is_plausible)?;
        let caller_frame = self.read(frame)?;
        let address = self.read(frame.checked_add(8)?)?;
        if address != 0 || caller_frame != 0 {
            self.space.find(ProcessAddr(address & self.address_mask))?;
        }
        self.registers.set(self.frame_pointer_number(), Some(caller_frame));
        Some((frame.checked_add(16)?, address))
    }

    /// A stopped function without any frame still has its return address where the call put it.
    fn guess_leaf(&mut self, sp: u64) -> Option<(u64, u64)> {
        let (caller_sp, address) = match self.arch {
            Arch::X86_64 => (sp.checked_add(8)?, self.read(sp)?),
            Arch::Aarch64 => (sp, self.registers.get(AARCH64_LR)?),
        };
        self.came_by_frame_pointer = false;
        self.space.find(ProcessAddr(address & self.address_mask)).map(|_| (caller_sp, address))
    }
}

/// Whether a function has left its return address in the link register, and so has no frame record.
pub(crate) fn returns_by_link_register(rule: &UnwindRule) -> bool {
    match rule {
        UnwindRule::General(rule) => matches!(rule.return_address, RegisterRule::Register(AARCH64_LR, 0)),
        // Its slot has been popped.
        UnwindRule::Simple(rule) => {
            u16::from(rule.cfa_register) == AARCH64_SP && rule.cfa_offset < -i32::from(rule.return_offset)
        }
        UnwindRule::Outermost => false,
    }
}
