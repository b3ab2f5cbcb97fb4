//! Follows an entry's references to the one that names it, across units and files.

use gimli::AttributeValue;

use super::Slice;
use super::unit::{UnitRef, Units};

/// References can form a loop.
pub(super) const MAX_HOPS: usize = 16;

impl<'s, 'a> UnitRef<'s, 'a> {
    /// The linkage name of a function or inlined call, or else its plain name.
    pub fn name_of(self, entry: usize) -> Option<&'a [u8]> {
        let mut plain = None;
        let mut next = Some((self, entry));
        for _ in 0..MAX_HOPS {
            let Some((unit_ref, entry)) = next else { break };
            let mut linkage = None;
            let mut name = None;
            let mut origin = None;
            unit_ref.attributes(entry, |attribute| match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    linkage = Some(attribute.raw_value())
                }
                gimli::DW_AT_name => name = Some(attribute.raw_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    origin = Some(attribute.raw_value())
                }
                _ => {}
            });
            if let Some(linkage) = linkage.and_then(|value| unit_ref.text(value)) {
                return Some(linkage);
            }
            plain = plain.or_else(|| unit_ref.text(name?));
            next = origin.and_then(|reference| unit_ref.follow(reference));
        }
        plain
    }

    pub fn text(self, value: AttributeValue<Slice<'a>>) -> Option<&'a [u8]> {
        Some(self.units.dwarf.attr_string(&self.root.unit, value).ok()?.slice())
    }

    /// The unit that a reference leads into, and the offset there.
    pub fn follow(self, reference: AttributeValue<Slice<'a>>) -> Option<(Self, usize)> {
        let within = |units: &'s Units<'a>, offset: usize| {
            let lazy_unit = &units.list[units.position_of(offset)?];
            Some((units.open(lazy_unit)?, offset - lazy_unit.header.offset().0))
        };
        match reference {
            AttributeValue::UnitRef(offset) => Some((self, offset.0)),
            AttributeValue::DebugInfoRef(offset) => within(self.units, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => within(self.units.supplement.as_ref()?, offset.0),
            _ => None,
        }
    }
}
