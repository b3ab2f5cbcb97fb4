//! The reports on a capture besides its stacks: allocations, marks and counters.

use std::collections::BTreeMap;

use stackmill_model::Cell::{self, Bytes, Count};
use stackmill_model::{Owner, Record, Scope};

use super::frame::{CaptureFrame, FrameBody};
use crate::durations::Durations;
use crate::fields::{Endian, until_nul};

pub struct SysprofTables {
    scope: Box<dyn Scope>,
    allocations: u64,
    bytes: u64,
    frees: u64,
    /// By group and name.
    marks: BTreeMap<(Vec<u8>, Vec<u8>), Durations>,
    definitions: BTreeMap<u32, [u8; 128]>,
    /// The latest time before the window's end, and the value's bits.
    values: BTreeMap<u32, (u64, u64)>,
}

impl SysprofTables {
    pub fn new(scope: Box<dyn Scope>) -> Self {
        let (marks, definitions, values) = Default::default();
        Self { scope, allocations: 0, bytes: 0, frees: 0, marks, definitions, values }
    }

    pub fn count(&mut self, frame: &CaptureFrame<'_>, owner: impl FnOnce() -> Owner) {
        let (window, time) = (self.scope.window(), frame.time);
        let id = |bytes: &[u8], at| Endian::Little.u32(bytes, at).unwrap_or(0) & 0xff_ffff;
        let mut set = |id, bits: Option<u64>| {
            let is_latest = self.values.get(&id).is_none_or(|&(latest, _)| latest <= time);
            self.values.extend(
                bits.filter(|_| id != 0 && time < window.end && is_latest).map(|bits| (id, (time, bits))),
            );
        };
        match frame.body {
            FrameBody::Allocation { size, .. } if window.contains(&time) => match size {
                _ if !self.scope.includes(&owner()) => {}
                0 => self.frees += 1,
                _ => (self.allocations, self.bytes) = (self.allocations + 1, self.bytes.saturating_add(size)),
            },
            FrameBody::Mark { duration, group, name } => {
                let window = if self.scope.includes(&owner()) { window } else { 0..0 };
                self.marks
                    .entry((group.to_vec(), name.to_vec()))
                    .or_default()
                    .add(&window, time..time.saturating_add(duration));
            }
            FrameBody::CounterDefinitions(definitions) => {
                definitions
                    .iter()
                    .for_each(|definition| set(id(definition, 116), Endian::Little.u64(definition, 120)));
                self.definitions
                    .extend(definitions.iter().map(|definition| (id(definition, 116), *definition)));
            }
            FrameBody::CounterValues(groups) => {
                for (group, slot) in groups.iter().flat_map(|group| (0..8).map(move |slot| (group, slot))) {
                    set(id(group, 4 * slot), Endian::Little.u64(group, 32 + 8 * slot));
                }
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Record {
        let marks = self.marks.iter().filter(|(_, durations)| !durations.is_empty()).map(
            |((group, name), durations)| {
                durations
                    .cells()
                    .into_iter()
                    .chain([("group", Cell::text(group)), ("name", Cell::text(name))])
            },
        );
        let counters = self.definitions.iter().filter_map(|(id, definition)| {
            let (_, bits) = *self.values.get(id)?;
            let value = if definition[119] == 1 {
                Cell::Real(f64::from_bits(bits))
            } else {
                Cell::Signed(bits.cast_signed())
            };
            let [category, name, description] =
                [0..32, 32..64, 64..116].map(|field| Cell::text(until_nul(&definition[field])));
            Some([("value", value), ("category", category), ("name", name), ("description", description)])
        });
        Record::from_iter([
            (
                "memory",
                Cell::record([
                    ("allocations", Count(self.allocations)),
                    ("bytes", Bytes(self.bytes)),
                    ("frees", Count(self.frees)),
                ]),
            ),
            ("marks", Cell::rows(marks).ranked_by("total_ns")),
            ("counters", Cell::rows(counters)),
        ])
    }
}
