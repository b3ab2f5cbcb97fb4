//! The reports on a capture besides its stacks: allocations, marks and counters.

use std::collections::BTreeMap;

use stackmill_model::Cell::{self, Bytes, Count};
use stackmill_model::{DecoderFilter, Owner, TableRow};

use super::frame::{CaptureFrame, FrameBody};
use crate::durations::Durations;
use crate::fields::{Endian, until_nul};

const DOUBLE: u8 = 1;
const VALUES_PER_GROUP: usize = 8;

struct CounterDefinition {
    category: Cell,
    name: Cell,
    description: Cell,
    is_double: bool,
}

/// A counter's last value before the window's end.
struct CounterValue {
    time: u64,
    bits: u64,
}

pub struct SysprofTables {
    scope: Box<dyn DecoderFilter>,
    allocations: u64,
    bytes: u64,
    frees: u64,
    /// The marks, by group and name.
    marks: BTreeMap<(Vec<u8>, Vec<u8>), Durations>,
    definitions: BTreeMap<u32, CounterDefinition>,
    values: BTreeMap<u32, CounterValue>,
}

impl SysprofTables {
    pub fn new(scope: Box<dyn DecoderFilter>) -> Self {
        Self {
            scope,
            allocations: 0,
            bytes: 0,
            frees: 0,
            marks: BTreeMap::new(),
            definitions: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    pub fn count(&mut self, frame: &CaptureFrame<'_>, owner: impl FnOnce() -> Owner) {
        let window = self.scope.time_range();
        let time = frame.time;
        match frame.body {
            FrameBody::Allocation { size, .. } => {
                if !window.contains(&time) || !self.scope.includes(&owner()) {
                    return;
                }
                if size == 0 {
                    self.frees += 1;
                } else {
                    self.allocations += 1;
                    self.bytes = self.bytes.saturating_add(size);
                }
            }
            FrameBody::Mark { duration, group, name } => {
                let window = if self.scope.includes(&owner()) { window } else { 0..0 };
                self.marks
                    .entry((group.to_vec(), name.to_vec()))
                    .or_default()
                    .add(&window, time..time.saturating_add(duration));
            }
            FrameBody::CounterDefinitions(definitions) => {
                for definition in definitions {
                    let text = |field| Cell::text(until_nul(&definition[field]));
                    let id = counter_id(definition, 116);
                    let parsed = CounterDefinition {
                        category: text(0..32),
                        name: text(32..64),
                        description: text(64..116),
                        is_double: definition[119] == DOUBLE,
                    };
                    self.definitions.insert(id, parsed);
                    self.set_counter(id, time, Endian::Little.u64(definition, 120).unwrap_or(0));
                }
            }
            FrameBody::CounterValues(groups) => {
                // A group holds its ids, and then their values.
                for group in groups {
                    for slot in 0..VALUES_PER_GROUP {
                        let bits = Endian::Little.u64(group, 4 * VALUES_PER_GROUP + 8 * slot).unwrap_or(0);
                        self.set_counter(counter_id(group, 4 * slot), time, bits);
                    }
                }
            }
            _ => {}
        }
    }

    /// The id 0 marks an unused slot.
    fn set_counter(&mut self, id: u32, time: u64, bits: u64) {
        let is_latest = self.values.get(&id).is_none_or(|latest| latest.time <= time);
        if id != 0 && time < self.scope.time_range().end && is_latest {
            self.values.insert(id, CounterValue { time, bits });
        }
    }

    pub fn finish(self) -> TableRow {
        let marks = self.marks.iter().filter(|(_, durations)| !durations.is_empty()).map(
            |((group, name), durations)| {
                durations
                    .cells()
                    .into_iter()
                    .chain([("group", Cell::text(group)), ("name", Cell::text(name))])
            },
        );
        let counters = self.definitions.into_iter().filter_map(|(id, definition)| {
            let CounterDefinition { category, name, description, is_double } = definition;
            let bits = self.values.get(&id)?.bits;
            let value =
                if is_double { Cell::Real(f64::from_bits(bits)) } else { Cell::Signed(bits.cast_signed()) };

            Some([("value", value), ("category", category), ("name", name), ("description", description)])
        });
        TableRow::from_iter([
            (
                "memory",
                Cell::row([
                    ("allocations", Count(self.allocations)),
                    ("bytes", Bytes(self.bytes)),
                    ("frees", Count(self.frees)),
                ]),
            ),
            ("marks", Cell::rows(marks).sorted_by("total_ns")),
            ("counters", Cell::rows(counters)),
        ])
    }
}

/// An id is the low 24 bits of its word.
fn counter_id(bytes: &[u8], at: usize) -> u32 {
    Endian::Little.u32(bytes, at).unwrap_or(0) & 0xff_ffff
}
