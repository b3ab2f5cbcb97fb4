//! aarch64.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::instruction::Instruction;

pub(super) fn instructions(code: &[u8], start: u64) -> Vec<Instruction> {
    let describe = |(word, index): (&[u8; 4], u64)| {
        let address = start.wrapping_add(4 * index);
        let (text, target) = decode(word, address)
            .unwrap_or_else(|| (format!(".inst {:#010x}", u32::from_le_bytes(*word)), None));
        Instruction { addresses: address..address.saturating_add(4), text, target }
    };
    code.as_chunks().0.iter().zip(0..).map(describe).collect()
}

/// The decoder writes an address as its distance from the instruction, after a `$`.
fn decode(word: &[u8; 4], address: u64) -> Option<(String, Option<u64>)> {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(word)).ok()?;
    let text = decoded.to_string();
    let distance = decoded.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance),
        _ => None,
    });
    let Some((distance, (before, _))) = distance.zip(text.split_once('$')) else { return Some((text, None)) };
    let base = if decoded.opcode == Opcode::ADRP { address & !0xfff } else { address };
    let target = base.wrapping_add_signed(distance);
    let is_jump =
        !matches!(decoded.opcode, Opcode::ADR | Opcode::ADRP | Opcode::LDR | Opcode::LDRSW | Opcode::PRFM);
    Some((format!("{before}{target:#x}"), is_jump.then_some(target)))
}
