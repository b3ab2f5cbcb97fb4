//! Stands in for the disassembler in a build without it.

use std::ops::Range;

use crate::elf::ElfMachine;
use crate::instruction::{FrameLayout, Instruction};

pub(crate) fn instructions(_machine: ElfMachine, _code: &[u8], _start: u64) -> Option<Vec<Instruction>> {
    None
}

pub(crate) fn x86_instruction_at(_bits: u32, _code: &[u8], _start: u64, _target: u64) -> Option<Range<u64>> {
    None
}

pub(crate) fn frame_layout(_code: &[u8], _start: u64) -> Option<FrameLayout> {
    None
}
