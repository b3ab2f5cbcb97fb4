//! x86-64, in the AT&T syntax that objdump and perf print.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Formatter, GasFormatter, Mnemonic, OpKind, Register};

use crate::instruction::{FrameLayout, Instruction};

pub(super) fn instructions(code: &[u8], start: u64) -> Vec<Instruction> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
        Instruction { addresses: decoded.ip()..decoded.next_ip(), text, target }
    };
    Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().map(describe).collect()
}

/// The addresses of the instruction that holds `target`, in code of `bits` bits whose first instruction lies at `start`.
pub(crate) fn x86_instruction_at(bits: u32, code: &[u8], start: u64, target: u64) -> Option<Range<u64>> {
    let decoder = Decoder::try_with_ip(bits, code, start, DecoderOptions::NONE).ok()?;
    let mut valid = decoder.into_iter().take_while(|instruction| !instruction.is_invalid());
    let found = valid.find(|instruction| instruction.next_ip() > target)?;
    Some(found.ip()..found.next_ip())
}

/// `None` unless the function sets up a frame pointer.
pub(crate) fn frame_layout(code: &[u8], start: u64) -> Option<FrameLayout> {
    let mut decoded = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    decoded.find(|instruction| {
        instruction.mnemonic() == Mnemonic::Mov
            && (instruction.op0_register(), instruction.op1_register()) == (Register::RBP, Register::RSP)
    })?;
    let mut layout = FrameLayout { start, size: 0, is_fixed: true };
    let mut is_prologue = true;
    for instruction in decoded {
        let moves_stack_pointer = instruction.op0_register() == Register::RSP;
        let grown = match instruction.code() {
            // A push of any other register passes an argument, or only pads the frame.
            Code::Push_r64
                if matches!(
                    instruction.op0_register(),
                    Register::RBX | Register::R12 | Register::R13 | Register::R14 | Register::R15
                ) =>
            {
                8
            }
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if moves_stack_pointer => instruction.immediate(1),
            // A frame of 128 bytes is made by adding -128, which has the shorter encoding.
            Code::Add_rm64_imm8 if moves_stack_pointer && instruction.immediate8to64() < 0 => {
                instruction.immediate8to64().unsigned_abs()
            }
            _ => {
                let is_dynamic =
                    matches!(instruction.mnemonic(), Mnemonic::Sub | Mnemonic::And | Mnemonic::Mov);
                layout.is_fixed &= !(moves_stack_pointer && is_dynamic);
                is_prologue &= instruction.mnemonic() != Mnemonic::Call
                    && instruction.op0_kind() != OpKind::NearBranch64;
                continue;
            }
        };
        if is_prologue {
            layout.size = layout.size.saturating_add(grown);
        }
        // A large frame is grown a page at a time, in a loop.
        layout.is_fixed &= grown != 4096;
        is_prologue &= !moves_stack_pointer;
    }
    Some(layout)
}
