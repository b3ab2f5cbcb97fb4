//! Where instructions start. A probe inside one would corrupt the program.

use iced_x86::{Decoder, DecoderOptions};
use object::{Architecture, Object};

use crate::elf::{Elf, LinkAddr};

/// The starts of the instruction that holds `target` and of the next, going by the instruction at
/// `known`. `None` if the code is missing or cannot be decoded.
pub(super) fn around(elf: &Elf, architecture: Architecture, known: u64, target: u64) -> Option<(u64, u64)> {
    let bits = match architecture {
        Architecture::X86_64 | Architecture::X86_64_X32 => 64,
        Architecture::I386 => 32,
        Architecture::Aarch64 => return Some((target & !3, (target & !3).saturating_add(4))),
        _ => return None,
    };
    let offset = elf.offset_of(LinkAddr(known)).filter(|_| elf.has_code());
    let code = elf.bytes.get(usize::try_from(offset.or_else(|| elf.code_at(LinkAddr(known))?.1)?).ok()?..)?;
    let mut decoder = Decoder::try_with_ip(bits, code, known, DecoderOptions::NONE).ok()?;
    loop {
        let instruction = Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())?;
        if instruction.next_ip() > target {
            return Some((instruction.ip(), instruction.next_ip()));
        }
    }
}

pub(super) fn architecture(elf: &Elf) -> Architecture {
    elf.object().map_or(Architecture::Unknown, |file| file.architecture())
}
