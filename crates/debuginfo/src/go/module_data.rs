//! Finds the runtime's `moduledata`, which has no symbol in a stripped binary.
//!
//! Go adds fields to it without changing the table's magic number. So its words are only candidates,
//! which the caller checks against the table.

use object::Object;

use super::fields::Fields;
use crate::elf::Elf;

/// About twice as far as the wanted fields lie in Go 1.27.
const MAX_WORDS: usize = 96;

/// The first words of `moduledata`, which starts with the address of the function table.
pub(super) fn words(elf: &Elf, table: u64, word_size: usize) -> Option<Vec<u64>> {
    [".go.module", ".noptrdata"].into_iter().find_map(|name| {
        let words = words_of_section(elf, name, word_size)?;
        let start = words.iter().position(|&pointer| pointer == table)?;
        Some(words[start..].iter().copied().take(MAX_WORDS).collect())
    })
}

fn words_of_section(elf: &Elf, name: &str, word_size: usize) -> Option<Vec<u64>> {
    let start = elf.section(name)?.addresses.start;
    let fields = Fields::at(elf, start);
    let offsets = (0..elf.data(name).len()).step_by(word_size);
    let mut words: Vec<_> = offsets.map_while(|at| fields.number(at, word_size)).collect();
    // In a position-independent program, a linker may leave pointers for the loader to fill in.
    for (address, relocation) in elf.object()?.dynamic_relocations().into_iter().flatten() {
        if let Some(word) = words.get_mut((address.wrapping_sub(start) / word_size as u64) as usize)
            && *word == 0
        {
            *word = relocation.addend() as u64;
        }
    }
    Some(words)
}
