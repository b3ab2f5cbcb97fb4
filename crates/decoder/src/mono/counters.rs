//! The table of counters: each one's last value before the window's end.

use std::collections::BTreeMap;

use stackmill_model::Cell;

use super::abi::counter;
use super::event::{CounterDeclaration, CounterSection, CounterValue};

/// The names of the sections, whose bits start at bit 8.
const SECTIONS: [&str; 11] = [
    "JIT",
    "GC",
    "Metadata",
    "Generics",
    "Security",
    "Runtime",
    "System",
    "Performance counters",
    "Profiler",
    "Interpreter",
    "Tiered",
];
const UNITS: [&str; 5] = ["", "bytes", "100 ns", "count", "fraction"];

#[derive(Default)]
pub struct CounterTable {
    declared: BTreeMap<u64, CounterDeclaration>,
    /// The values, each with the time of its latest change. Two threads write them, out of time order.
    values: BTreeMap<u64, (u64, CounterValue)>,
}

impl CounterTable {
    pub fn declare(&mut self, declarations: &[CounterDeclaration]) {
        self.declared.extend(declarations.iter().map(|declared| (declared.index, declared.clone())));
    }

    pub fn set(&mut self, time: u64, values: &[(u64, CounterValue)]) {
        for (index, value) in values {
            match (self.values.get_mut(index), value) {
                (Some((_, CounterValue::Delta(sum, _))), CounterValue::Delta(delta, _)) => {
                    *sum = sum.wrapping_add(*delta)
                }
                (Some((latest, _)), _) if *latest > time => {}
                _ => {
                    self.values.insert(*index, (time, value.clone()));
                }
            }
        }
    }

    pub fn table(&self) -> Cell {
        Cell::rows(self.declared.iter().filter_map(
            |(index, CounterDeclaration { section, name, unit, .. })| {
                let (_, value) = self.values.get(index)?;
                let value = match *value {
                    CounterValue::Delta(sum, counter::I32) => Cell::Signed((sum as i32).into()),
                    CounterValue::Delta(sum, counter::U32) => Cell::Count((sum as u32).into()),
                    CounterValue::Delta(sum, counter::U64) => Cell::Count(sum),
                    CounterValue::Delta(sum, _) => Cell::Signed(sum.cast_signed()),
                    CounterValue::Real(real) => Cell::Real(real),
                    CounterValue::Text(ref text) => Cell::text(text),
                };
                let section = match section {
                    CounterSection::Builtin(bit) => {
                        Cell::text(SECTIONS.get((bit >> 8).trailing_zeros() as usize).unwrap_or(&""))
                    }
                    CounterSection::Custom(name) => Cell::text(name),
                };
                let unit = Cell::text(UNITS.get((unit >> 24 & 0xf) as usize).unwrap_or(&""));
                Some([("value", value), ("unit", unit), ("section", section), ("name", Cell::text(name))])
            },
        ))
    }
}
