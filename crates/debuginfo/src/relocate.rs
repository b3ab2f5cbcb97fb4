//! Kernel modules, which are not linked: their sections have no addresses, and their debug
//! information has holes that relocations fill.

use std::borrow::Cow;

use gimli::RunTimeEndian;
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionIndex};

use crate::elf::{Elf, Section};

/// Places code as the kernel does, so that an address is an offset into the loaded module: in the
/// order of the file, and the code that is freed after loading last.
pub(crate) fn lay_out(file: &object::File<'_>, sections: &mut [Section]) {
    let mut code: Vec<_> = sections.iter_mut().filter(|section| section.is_code).collect();
    code.sort_by_key(|section| section.name.starts_with(b".init"));
    let mut next = 0u64;
    for section in code {
        let align =
            file.section_by_index(SectionIndex(section.index)).map_or(1, |header| header.align().max(1));
        let start = next.checked_next_multiple_of(align).unwrap_or(next);
        next = start.saturating_add(section.addresses.end - section.addresses.start);
        section.addresses = start..next;
    }
}

/// Fills in a section's absolute relocations, the only kind that names and ranges need.
pub(crate) fn apply(elf: &Elf, section: &Section, data: &mut Cow<'_, [u8]>) -> Option<()> {
    let file = elf.object()?;
    for (offset, relocation) in file.section_by_index(SectionIndex(section.index)).ok()?.relocations() {
        let (RelocationKind::Absolute, RelocationTarget::Symbol(symbol), len @ (4 | 8)) =
            (relocation.kind(), relocation.target(), usize::from(relocation.size() / 8))
        else {
            continue;
        };
        let symbol = file.symbol_by_index(symbol).ok()?;
        let base = symbol
            .section_index()
            .and_then(|index| elf.section_at(index))
            .map_or(0, |home| home.addresses.start);
        let field = data.to_mut().get_mut(usize::try_from(offset).ok()?..)?.get_mut(..len)?;
        let is_big = elf.endian == RunTimeEndian::Big;
        if is_big {
            field.reverse();
        }
        let mut stored = [0; 8];
        stored[..len].copy_from_slice(field);
        let addend =
            if relocation.has_implicit_addend() { i64::from_le_bytes(stored) } else { relocation.addend() };
        field.copy_from_slice(
            &base.wrapping_add(symbol.address()).wrapping_add_signed(addend).to_le_bytes()[..len],
        );
        if is_big {
            field.reverse();
        }
    }
    Some(())
}
