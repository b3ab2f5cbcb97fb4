//! Stands in for the disassembler in a build without it.

use crate::elf::ElfMachine;
use crate::instruction::{FrameLayout, Instruction};

pub(crate) fn instructions(_machine: ElfMachine, _code: &[u8], _start: u64) -> Option<Vec<Instruction>> {
    None
}

pub(crate) fn frame_layout(_code: &[u8], _start: u64) -> Option<FrameLayout> {
    None
}
