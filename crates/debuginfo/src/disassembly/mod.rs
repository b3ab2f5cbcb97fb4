//! Decodes machine code.

mod aarch64;
mod x86_64;

pub(crate) use self::x86_64::{frame_layout, x86_instruction_at};
use crate::elf::ElfMachine;
use crate::instruction::Instruction;

pub(crate) fn instructions(machine: ElfMachine, code: &[u8], start: u64) -> Option<Vec<Instruction>> {
    match machine {
        ElfMachine::X86_64 => Some(x86_64::instructions(code, start)),
        ElfMachine::Aarch64 => Some(aarch64::instructions(code, start)),
        ElfMachine::Arm | ElfMachine::Other => None,
    }
}
