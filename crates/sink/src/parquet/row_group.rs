//! The rows of a Parquet file that wait to be written together.

use std::io;
use std::sync::Arc;

use parquet::data_type::{BoolType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::SchemaDescriptor;
use stackmill_columns::{ColumnBuffer, Definition, DictionaryColumn};
use stackmill_model::stored::StoredEvent;
use stackmill_model::text::UNKNOWN;
use stackmill_model::{Location, Row};

use super::definitions::Definitions;
use super::locations::LocationColumns;

/// A row group is written once it holds this many frames and labels, this many rows, or this many distinct locations.
const MAX_FRAMES: usize = 1 << 22;
const MAX_ROWS: usize = 1 << 17;
const MAX_LOCATIONS: usize = 1 << 16;

/// A location in the dictionaries of one row group.
#[derive(Clone, Copy)]
pub(super) struct LocationIndexes {
    id: u32,
    /// The name of the outermost frame.
    host: u32,
    /// Where those of the inlined frames start and end in [`RowGroup::inlined_names`].
    inlined: [u32; 2],
}

/// The columns of the schema, in its order.
#[derive(Default)]
pub(super) struct RowGroup {
    numbers: [ColumnBuffer<Int64Type>; 6],
    /// `comm`, `event` and `file`.
    texts: [DictionaryColumn; 3],
    stacks: DictionaryColumn,
    dates: ColumnBuffer<Int64Type>,
    label_keys: DictionaryColumn,
    label_values: DictionaryColumn,
    location_ids: DictionaryColumn,
    locations: LocationColumns,
    /// `unit`, `kind` and `family`.
    event_texts: [DictionaryColumn; 3],
    /// `summed` and `is_interval`.
    flags: [ColumnBuffer<BoolType>; 2],

    /// By the numbers of [`Definitions`].
    known: Vec<Option<LocationIndexes>>,
    inlined_names: Vec<u32>,
    /// The number of distinct ids.
    pub defined: usize,
}

impl RowGroup {
    /// Adds all of a row but its stack.
    pub fn push(&mut self, row: &Row, event: &StoredEvent<String>) -> io::Result<()> {
        let weight = i64::try_from(row.weight.units).ok().filter(|_| row.weight.decimals == 0);
        let weight = weight.ok_or_else(|| {
            io::Error::other(format!("the weight {} is not a whole number below 2^63", row.weight))
        })?;
        let numbers = [
            row.time.map(u64::cast_signed),
            row.pid,
            row.tid,
            row.cpu,
            Some(weight),
            Some(row.count.cast_signed()),
        ];
        for (column, number) in self.numbers.iter_mut().zip(numbers) {
            column.push(number);
        }
        let texts = [row.comm.as_deref(), event.name.as_deref().map(str::as_bytes), row.file.as_deref()];
        for (column, text) in self.texts.iter_mut().zip(texts) {
            column.push_texts(text);
        }
        self.dates.push(row.unix_ns);
        self.label_keys.push_texts(row.labels.first_values().map(|(key, _)| key.name()));
        self.label_values.push_texts(row.labels.first_values().map(|(_, value)| value.text()));
        for (column, text) in self.event_texts.iter_mut().zip([&event.unit, &event.kind, &event.family]) {
            column.push_texts(text);
        }
        for (column, flag) in self.flags.iter_mut().zip([event.is_summed, row.is_interval]) {
            column.push(Some(flag));
        }
        Ok(())
    }

    /// Adds the row's stack, which is indexes into `locations`. `looked_up` remembers those in this group.
    pub fn push_stack(
        &mut self,
        stack: &[u32],
        locations: &[Arc<Location>],
        looked_up: &mut [Option<LocationIndexes>],
        definitions: &mut Definitions,
    ) {
        for &index in stack {
            let LocationIndexes { id, host, inlined: [start, end] } = *looked_up[index as usize]
                .get_or_insert_with(|| self.look_up(&locations[index as usize], definitions));
            self.location_ids.push_index(id);
            self.stacks.push_index(host);
            for name in start..end {
                self.stacks.push_index(self.inlined_names[name as usize]);
            }
        }
        self.stacks.end_row();
        self.location_ids.end_row();
        self.locations.end_row();
    }

    #[inline(never)]
    fn look_up(&mut self, location: &Arc<Location>, definitions: &mut Definitions) -> LocationIndexes {
        let number = definitions.number_of(location);
        self.known.resize(definitions.list.len(), None);
        let indexes = self.known[number].unwrap_or_else(|| self.define(location, &definitions.list[number]));
        self.known[number] = Some(indexes);
        indexes
    }

    /// The current row defines a location that is new to the group.
    fn define(&mut self, location: &Location, definition: &Definition) -> LocationIndexes {
        let id = self.location_ids.index_of_number(definition.id);
        if id as usize == self.defined {
            self.locations.push(definition);
            self.defined += 1;
        }
        let mut frames = location.frames.iter().rev();
        let host = self.stacks.index_of_text(frames.next().map_or(UNKNOWN, |frame| &frame.function));
        let start = self.inlined_names.len() as u32;
        for frame in frames {
            self.inlined_names.push(self.stacks.index_of_text(&frame.function));
        }
        LocationIndexes { id, host, inlined: [start, self.inlined_names.len() as u32] }
    }

    pub fn is_empty(&self) -> bool {
        self.dates.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.stacks.len() + self.label_keys.len() >= MAX_FRAMES
            || self.dates.len() >= MAX_ROWS
            || self.defined >= MAX_LOCATIONS
    }

    pub fn write(
        self,
        schema: &SchemaDescriptor,
        writer: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    ) -> Result<(), ParquetError> {
        self.numbers.into_iter().try_for_each(|column| column.write(writer))?;
        for (column, path) in self.texts.into_iter().zip(["comm", "event", "file"]) {
            column.write(schema, path, writer)?;
        }
        self.stacks.write(schema, "stack.list.element", writer)?;
        self.dates.write(writer)?;
        self.label_keys.write(schema, "labels.key_value.key", writer)?;
        self.label_values.write(schema, "labels.key_value.value", writer)?;
        self.location_ids.write(schema, "location_ids.list.element", writer)?;
        self.locations.write(writer)?;
        for (column, path) in self.event_texts.into_iter().zip(["unit", "kind", "family"]) {
            column.write(schema, path, writer)?;
        }
        self.flags.into_iter().try_for_each(|column| column.write(writer))
    }
}
