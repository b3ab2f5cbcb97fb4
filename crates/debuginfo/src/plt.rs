//! The stubs through which a binary calls other libraries. They have no symbols.

use std::ops::Range;

use foldhash::HashMap;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use crate::elf::{Elf, ElfMachine, LinkAddr, Section};

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
/// mold passes the number of a stub in `%r11`, which the first entry of its `.plt` pushes.
const MOV_TO_R11D: &[u8] = &[0x41, 0xbb];
const PUSH_R11: &[u8] = &[0x41, 0x53];
const BND: &[u8] = &[0xf2];
const BTI_C: u32 = 0xd503_245f;

pub(crate) fn is_plt(section: &Section) -> bool {
    matches!(&*section.name, b".plt" | b".plt.sec" | b".plt.got" | b".iplt")
}

/// Each stub with its name, `function@plt`. A stub is matched to its relocation by the slot that
/// it jumps through, since their orders differ between linkers. `resolver` names an ifunc.
pub(crate) fn stubs(elf: &Elf, resolver: impl Fn(LinkAddr) -> Option<Vec<u8>>) -> Vec<(Range<u64>, Vec<u8>)> {
    let mut by_slot: HashMap<u64, Vec<Range<u64>>> = HashMap::default();
    for section in elf.sections.iter().filter(|section| is_plt(section)) {
        let Range { start, end } = section.addresses;
        let code = elf.bytes_at(LinkAddr(start));
        let code = code.get(..(end - start) as usize).unwrap_or_default();
        let found = match elf.machine {
            ElfMachine::X86_64 => x86_64_stubs(code, start),
            ElfMachine::Aarch64 => aarch64_stubs(code, start),
            _ => Vec::new(),
        };
        let ends = found.iter().skip(1).map(|&(next, _)| next).chain([end]);
        for (&(stub, slot), end) in found.iter().zip(ends) {
            by_slot.entry(slot).or_default().push(stub..end);
        }
    }
    let Some(file) = elf.object().filter(|_| !by_slot.is_empty()) else { return Vec::new() };
    let symbols = file.dynamic_symbol_table();
    let mut stubs = Vec::new();
    for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let Some(ranges) = by_slot.remove(&slot) else { continue };
        let name = match relocation.target() {
            RelocationTarget::Symbol(index) => symbols
                .as_ref()
                .and_then(|table| Some(table.symbol_by_index(index).ok()?.name_bytes().ok()?.to_vec())),
            _ => resolver(LinkAddr(relocation.addend() as u64)),
        };
        if let Some(name) = name {
            stubs.extend(ranges.into_iter().map(|range| (range, [&name, &b"@plt"[..]].concat())));
        }
    }
    stubs
}

/// `(stub, slot)` for each `[endbr64] [mov $number, %r11d] [bnd] jmp *slot(%rip)`. Stubs are aligned to 8 bytes.
fn x86_64_stubs(code: &[u8], start: u64) -> Vec<(u64, u64)> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < code.len() {
        let mut jump = code[at..].strip_prefix(ENDBR64).unwrap_or(&code[at..]);
        if let Some(number) = jump.strip_prefix(MOV_TO_R11D) {
            jump = number.get(4..).unwrap_or_default();
        }
        let &[0xff, 0x25, a, b, c, d, ref rest @ ..] = jump.strip_prefix(BND).unwrap_or(jump) else {
            at += 8;
            continue;
        };
        let end = code.len() - rest.len();
        let slot = (start + end as u64).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        found.push((start + at as u64, slot));
        at = end.next_multiple_of(8);
    }
    found
}

/// How many words lie above the return address at an address in a section of x86-64 stubs.
pub(crate) fn x86_64_pushed_words(elf: &Elf, section: &Section, address: LinkAddr) -> i32 {
    let within = address.0 - section.addresses.start;
    if &*section.name != b".plt" || within >= 16 {
        // A lazy stub has pushed its number when it jumps to the first entry.
        return matches!(elf.bytes_at(address), [0xe9, ..] | [0xf2, 0xe9, ..]).into();
    }
    // The first entry pushes the library's handle, with an instruction of 6 bytes.
    let first = elf.bytes_at(LinkAddr(section.addresses.start));
    match first.strip_prefix(ENDBR64).unwrap_or(first).strip_prefix(PUSH_R11) {
        Some(rest) => {
            let number_pushed_at = (first.len() - rest.len()) as u64;
            i32::from(within >= number_pushed_at) + i32::from(within >= number_pushed_at + 6)
        }
        None => 1 + i32::from(within >= 6),
    }
}

/// `(stub, slot)` for each `[bti c] adrp x16, page; ldr x17, [x16, #offset]`.
fn aarch64_stubs(code: &[u8], start: u64) -> Vec<(u64, u64)> {
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mut found = Vec::new();
    for (index, &[adrp, load]) in words.array_windows().enumerate() {
        if adrp & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211 {
            let address = start + 4 * index as u64;
            let pages = (((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
            let page = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
            let landing_pad = if index > 0 && words[index - 1] == BTI_C { 4 } else { 0 };
            found.push((address - landing_pad, page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8)));
        }
    }
    found
}
