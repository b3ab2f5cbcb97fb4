//! Call frame information: finds the unwind rule for an address.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, RunTimeEndian,
    UnwindContext, UnwindExpression, UnwindSection, Vendor,
};

use crate::augmentation::without_aarch64_marks;
use crate::elf::{Elf, ElfMachine, LinkAddr};
use crate::plt;
use crate::range_map::RangeMap;
use crate::registers::{AARCH64_LR, AARCH64_SP, AARCH64_VG};
use crate::rule::{Expression, GeneralRule, RegisterRule, SimpleRule, UnwindRule};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// How far the loader's entry code, which has no unwind information, reaches.
const ENTRY_CODE: u64 = 0x60;

/// Scratch space for evaluating call frame information; each thread keeps one.
#[derive(Debug, Default)]
pub struct RuleContext(UnwindContext<usize>);

/// A rule, and the addresses for which it holds.
#[derive(Clone, Debug)]
pub struct RuleRange {
    pub addresses: Range<u64>,
    pub rule: UnwindRule,
    /// The addresses of the whole function, where the table tells them.
    pub function: Option<Range<u64>>,
}

/// The ID that marks a CIE in each section.
const EH_FRAME_CIE: u32 = 0;
const DEBUG_FRAME_CIE: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Cfi {
    eh_frame: SectionCache,
    debug_frame: SectionCache,
}

/// What is worked out about a section when it is first needed.
#[derive(Debug, Default)]
struct SectionCache {
    /// A search table, for a section that brings none.
    index: OnceLock<RangeMap>,
    /// A copy that gimli can read, if it cannot read the section itself.
    rewritten: OnceLock<Option<Vec<u8>>>,
}

impl SectionCache {
    fn readable<'a>(&'a self, elf: &Elf, bytes: &'a [u8], cie_id: u32) -> &'a [u8] {
        if elf.machine != ElfMachine::Aarch64 {
            return bytes;
        }
        self.rewritten
            .get_or_init(|| without_aarch64_marks(bytes, cie_id, elf.endian))
            .as_deref()
            .unwrap_or(bytes)
    }
}

impl Cfi {
    pub fn in_eh_frame(&self, elf: &Elf, address: LinkAddr, context: &mut RuleContext) -> Option<RuleRange> {
        // The program header leads to both tables even where the section headers were stripped.
        let header_start = elf.eh_frame_hdr.map(|start| start.0).unwrap_or_default();
        let start_of = |name| elf.section(name).map(|section| section.addresses.start);
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(header_start).set_text(start_of(".text").unwrap_or(0));
        let header = elf.eh_frame_hdr.map(|start| EhFrameHdr::new(elf.bytes_at(start), elf.endian));
        let header = header.and_then(|header| header.parse(&bases, 8).ok()).filter(|_| elf.has_code());
        let (start, bytes) = match start_of(".eh_frame") {
            Some(start) => (start, elf.data(".eh_frame")),
            None => {
                let start = header.as_ref()?.eh_frame_ptr().direct().ok()?;
                (start, elf.bytes_at(LinkAddr(start)))
            }
        };
        let bases = bases.set_eh_frame(start);
        let mut section = EhFrame::new(self.eh_frame.readable(elf, bytes, EH_FRAME_CIE), elf.endian);
        section.set_vendor(vendor(elf));
        let offset = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table.lookup(address.0, &bases).ok()?.direct().ok()?.checked_sub(start)?,
            None => self.eh_frame.index.get_or_init(|| index(&section, &bases, elf)).get(address.0)?.into(),
        };
        rule_at(&section, &bases, offset.try_into().ok()?, address, context)
    }

    pub fn in_debug_frame(
        &self,
        elf: &Elf,
        address: LinkAddr,
        context: &mut RuleContext,
    ) -> Option<RuleRange> {
        let bases = BaseAddresses::default();
        let bytes = self.debug_frame.readable(elf, elf.data(".debug_frame"), DEBUG_FRAME_CIE);
        let mut section = DebugFrame::new(bytes, elf.endian);
        section.set_vendor(vendor(elf));
        let offset = self.debug_frame.index.get_or_init(|| index(&section, &bases, elf)).get(address.0)?;
        rule_at(&section, &bases, offset as usize, address, context)
    }
}

fn vendor(elf: &Elf) -> Vendor {
    if elf.machine == ElfMachine::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
}

/// Maps addresses to the offsets of their entries, as far as the section is readable.
fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses, elf: &Elf) -> RangeMap {
    let mut ranges = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && elf.is_code(fde.initial_address())
        {
            ranges.push((fde.initial_address()..fde.end_address(), fde.offset() as u32));
        }
    }
    RangeMap::new(ranges)
}

fn rule_at<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: LinkAddr,
    context: &mut RuleContext,
) -> Option<RuleRange> {
    let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    if !fde.contains(address.0) {
        return None;
    }
    let row = fde.unwind_info_for_address(section, bases, &mut context.0, address.0).ok()?;
    let copy = |found: &UnwindExpression<usize>| Some(Expression(found.get(section).ok()?.0.slice().into()));
    let return_register = fde.cie().return_address_register().0;
    let mut rule = GeneralRule {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => RegisterRule::Register(register.0, *offset),
            CfaRule::Expression(expression) => RegisterRule::ValExpression(copy(expression)?),
        },
        // A link register that has no rule still holds the return address.
        return_address: if return_register == AARCH64_LR {
            RegisterRule::Register(AARCH64_LR, 0)
        } else {
            RegisterRule::Undefined
        },
        registers: Vec::new(),
        is_signal_frame: fde.is_signal_trampoline(),
    };
    for (register, how) in row.registers() {
        let register_rule = match how {
            gimli::RegisterRule::SameValue => RegisterRule::Register(register.0, 0),
            gimli::RegisterRule::Offset(offset) => RegisterRule::Offset(*offset),
            gimli::RegisterRule::ValOffset(offset) => RegisterRule::ValOffset(*offset),
            gimli::RegisterRule::Register(other) => RegisterRule::Register(other.0, 0),
            gimli::RegisterRule::Expression(expression) => RegisterRule::Expression(copy(expression)?),
            gimli::RegisterRule::ValExpression(expression) => RegisterRule::ValExpression(copy(expression)?),
            _ => RegisterRule::Undefined,
        };
        if register.0 == return_register {
            rule.return_address = register_rule;
        } else if register.0 <= AARCH64_SP || register.0 == AARCH64_VG {
            rule.registers.push((register.0, register_rule));
        }
    }
    Some(RuleRange {
        addresses: row.start_address()..row.end_address(),
        rule: rule.simplified(),
        function: Some(fde.initial_address()..fde.end_address()),
    })
}

/// A rule for the code that linkers and loaders write without call frame information.
pub(crate) fn known_code(elf: &Elf, address: LinkAddr) -> Option<UnwindRule> {
    if address.0.checked_sub(elf.entry).is_some_and(|within| within < ENTRY_CODE) && is_loader_entry(elf) {
        return Some(UnwindRule::Outermost);
    }
    let (section, _) = elf.code_at(address)?;
    let within = address.0 - section.addresses.start;
    let code = elf.bytes_at(address);
    let pushed_words = match elf.machine {
        ElfMachine::Aarch64 if plt::is_plt(section) => {
            let leaf = GeneralRule {
                cfa: RegisterRule::Register(AARCH64_SP, 0),
                return_address: RegisterRule::Register(AARCH64_LR, 0),
                registers: Vec::new(),
                is_signal_frame: false,
            };
            return Some(leaf.simplified());
        }
        ElfMachine::X86_64 if plt::is_plt(section) => plt::x86_64_pushed_words(elf, section, address),
        // Both sections are `[endbr64] sub $8,%rsp; …; add $8,%rsp; ret`.
        ElfMachine::X86_64 if matches!(&*section.name, b".init" | b".fini") => {
            (within > 0 && !matches!(code, [0x48, 0x83, 0xec, 0x08, ..] | [0xc3, ..])).into()
        }
        _ => return None,
    };
    Some(UnwindRule::Simple(SimpleRule::x86_64(8 + 8 * pushed_words)))
}

/// A library's entry point means nothing; a loader's begins by passing on the stack pointer.
fn is_loader_entry(elf: &Elf) -> bool {
    let code = elf.bytes_at(LinkAddr(elf.entry));
    let moves_sp: [&[u8]; 2] = [&[0x48, 0x89, 0xe7], &[0xe0, 0x03, 0x00, 0x91]];
    elf.entry != 0
        && moves_sp.iter().any(|bytes| memchr::memmem::find(&code[..code.len().min(20)], bytes).is_some())
}
