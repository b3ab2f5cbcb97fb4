//! The DWARF numbers of the registers that unwinding needs.

use gimli::{AArch64, X86_64};

pub const X86_64_FP: u16 = X86_64::RBP.0;
pub const X86_64_SP: u16 = X86_64::RSP.0;
pub const X86_64_PC: u16 = X86_64::RA.0;

pub const AARCH64_FP: u16 = AArch64::X29.0;
pub const AARCH64_LR: u16 = AArch64::X30.0;
pub const AARCH64_SP: u16 = AArch64::SP.0;
pub const AARCH64_PC: u16 = AArch64::PC.0;
pub const AARCH64_VG: u16 = AArch64::VG.0;

/// The registers of x86-64 in the order of the kernel's `struct sigcontext`.
pub const X86_64_SIGCONTEXT: [u16; 16] = [
    X86_64::R8.0,
    X86_64::R9.0,
    X86_64::R10.0,
    X86_64::R11.0,
    X86_64::R12.0,
    X86_64::R13.0,
    X86_64::R14.0,
    X86_64::R15.0,
    X86_64::RDI.0,
    X86_64::RSI.0,
    X86_64::RBP.0,
    X86_64::RBX.0,
    X86_64::RDX.0,
    X86_64::RAX.0,
    X86_64::RCX.0,
    X86_64::RSP.0,
];
