//! `FUNC+OFFSET`, which has to start an instruction: a probe inside one would corrupt the program.

use std::ops::Range;

use object::{Architecture, Object};

use super::Candidates;
use crate::disassembly::x86_instruction_at;
use crate::elf::{Elf, LinkAddr};
use crate::query::GoalDetail;

impl Candidates {
    /// Moves each place on by an offset, and leaves out those for which that is no instruction of theirs.
    pub(super) fn advance(&mut self, elf: &Elf, offset: u64) -> Result<(), String> {
        let mut refusals = Vec::new();
        let mut is_checked = true;
        let architecture = architecture(elf);
        if !cfg!(feature = "disassembler") && x86_bitness(architecture).is_some() {
            return Err("an offset into x86 code cannot be checked, since stackmill was built without the feature `disassembler`".to_owned());
        }
        self.copies.retain_mut(|copy| {
            let entry = copy.address.0;
            let target = entry.saturating_add(offset);
            let ranges = if let GoalDetail::Ranges(ranges) = &copy.extra { &ranges[..] } else { &[] };
            let subject = if copy.is_inlined() { "the instance" } else { "the function" };
            let Some(range) = ranges.iter().find(|range| range.contains(&target)) else {
                let size = ranges.iter().find(|range| range.contains(&entry)).map(|range| range.end - entry);
                let size = size.map(|size| format!(", which ends after {size} bytes")).unwrap_or_default();
                refusals.push(format!("offset {offset} is outside {subject} at {entry:#x}{size}"));
                return false;
            };
            match instruction_at(elf, architecture, range.start.max(entry), target) {
                Some(Range { start, end }) if start != target => {
                    let before = start.saturating_sub(entry);
                    let after = end - entry;
                    refusals.push(format!(
                        "offset {offset} is inside an instruction of {subject} at {entry:#x}; the nearest start at +{before} and +{after}"
                    ));
                    return false;
                }
                known => is_checked &= known.is_some(),
            }
            copy.address = LinkAddr(target);
            true
        });
        match &refusals[..] {
            [first, ..] if self.copies.is_empty() => return Err(first.clone()),
            [first, ..] => self.warnings.push(format!("left out {} of the copies: {first}", refusals.len())),
            [] => {}
        }
        if !is_checked {
            self.warnings.push(
                "this code cannot be decoded, so make sure that an instruction starts there".to_owned(),
            );
        }
        Ok(())
    }
}

/// The addresses of the instruction that holds `target`, going by the instruction at `known`. `None` if the code is
/// missing or cannot be decoded.
fn instruction_at(elf: &Elf, architecture: Architecture, known: u64, target: u64) -> Option<Range<u64>> {
    if architecture == Architecture::Aarch64 {
        return Some(target & !3..(target & !3).saturating_add(4));
    }
    let bits = x86_bitness(architecture)?;
    let offset = elf.offset_of(LinkAddr(known)).filter(|_| elf.has_code());
    let code = elf.bytes.get(usize::try_from(offset.or_else(|| elf.code_at(LinkAddr(known))?.1)?).ok()?..)?;
    x86_instruction_at(bits, code, known, target)
}

fn x86_bitness(architecture: Architecture) -> Option<u32> {
    match architecture {
        Architecture::X86_64 | Architecture::X86_64_X32 => Some(64),
        Architecture::I386 => Some(32),
        _ => None,
    }
}

fn architecture(elf: &Elf) -> Architecture {
    elf.object().map_or(Architecture::Unknown, |file| file.architecture())
}
