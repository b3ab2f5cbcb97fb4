//! Parquet: one sample a row, its stack a list of names from the root.

mod locations;

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashSet;
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use stackmill_columns::{ColumnBuffer, Definition};
use stackmill_model::parquet::{SCHEMA, SUMMARY_KEY, Summary, VERSION, VERSION_KEY, WARNINGS_KEY, WRITER};
use stackmill_model::pprof::StoredDiagnostic;
use stackmill_model::stored::StoredEvent;
use stackmill_model::{Clock, Event, Interner, Location, ProfileHeader, Row, RowBlock};

use self::locations::LocationColumns;
use crate::families::Families;
use crate::sample_table::lossy;
use crate::writer::RowWriter;

/// A row group is written once it holds this many frames and labels, or this many rows.
const GROUP_FRAMES: usize = 1 << 20;
const GROUP_ROWS: usize = 1 << 17;

/// The columns of [`SCHEMA`], in its order.
#[derive(Default)]
struct RowGroup {
    numbers: [ColumnBuffer<Int64Type>; 6],
    /// `comm`, `event` and `file`.
    texts: [ColumnBuffer<ByteArrayType>; 3],
    stacks: ColumnBuffer<ByteArrayType>,
    dates: ColumnBuffer<Int64Type>,
    label_keys: ColumnBuffer<ByteArrayType>,
    label_values: ColumnBuffer<ByteArrayType>,
    location_ids: ColumnBuffer<Int64Type>,
    locations: LocationColumns,
    /// `unit`, `kind` and `family`.
    event_texts: [ColumnBuffer<ByteArrayType>; 3],
    /// `summed` and `is_interval`.
    flags: [ColumnBuffer<BoolType>; 2],
    defined: HashSet<i64>,
}

/// A location of one block.
struct BlockLocation {
    /// Outermost first.
    names: Vec<ByteArray>,
    definition: Definition,
}

#[derive(Default)]
struct ParquetWriter {
    /// The file is written into a buffer, which is emptied into the output after each group.
    file: Option<SerializedFileWriter<Vec<u8>>>,
    group: RowGroup,
    families: Families,
    events: Interner<Arc<Event>>,
    /// The last row's event.
    event: Option<(Arc<Event>, StoredEvent<ByteArray>)>,
    summary: Summary,
}

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(ParquetWriter::default())
}

fn text(bytes: &[u8]) -> ByteArray {
    lossy(bytes).as_ref().into()
}

impl RowWriter for ParquetWriter {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()> {
        let prepare = |location: &Arc<Location>| BlockLocation {
            names: location.frames.iter().rev().map(|frame| text(&frame.function)).collect(),
            definition: Definition::of(location),
        };
        let locations = Vec::from_iter(block.locations.iter().map(prepare));
        for row in &block.rows {
            self.summarise(row);
            self.event.take_if(|(last, _)| !Arc::ptr_eq(last, &row.event));
            let (_, event) = self.event.get_or_insert_with(|| {
                let event = self.families.event_of(row);
                self.events.intern(event.clone());
                (row.event.clone(), StoredEvent::of(&event).map(|word| word.as_str().into()))
            });
            self.group.push(row, event)?;
            self.group
                .push_stack(block.stack(row).iter().map(|&(location, _)| &locations[location as usize]));
            if self.group.is_full() {
                self.flush(out)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&std::mem::take(self.write_group()?.inner_mut()))
    }

    fn finish(&mut self, header: &ProfileHeader, out: &mut dyn Write) -> io::Result<()> {
        let mut summary = std::mem::take(&mut self.summary);
        // As a reader will make them of the rows.
        summary.events = self.events.values.iter().map(|event| StoredEvent::of(event).to_event()).collect();
        if let Some(clock) = &mut summary.clock {
            clock.is_estimated = header.dates.is_some_and(|dates| dates.is_estimated);
        }
        let warnings = header.diagnostics.iter();
        let warnings = Vec::from_iter(
            warnings.map(|diagnostic| StoredDiagnostic { message: diagnostic.notice().message, diagnostic }),
        );
        let metadata = [
            (VERSION_KEY, VERSION.to_string()),
            (SUMMARY_KEY, serde_json::to_string(&summary)?),
            (WARNINGS_KEY, serde_json::to_string(&warnings)?),
        ];
        let file = self.write_group()?;
        for (key, value) in metadata {
            file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        }
        file.finish()?;
        out.write_all(file.inner())
    }
}

impl RowGroup {
    fn push(&mut self, row: &Row, event: &StoredEvent<ByteArray>) -> io::Result<()> {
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
        let texts = [row.comm.as_deref().map(text), event.name.clone(), row.file.as_deref().map(text)];
        for (column, text) in self.texts.iter_mut().zip(texts) {
            column.push(text);
        }
        self.dates.push(row.unix_ns);
        self.label_keys.push_list(row.labels.first_values().map(|(key, _)| text(key.name())));
        self.label_values.push_list(row.labels.first_values().map(|(_, value)| text(&value.text())));
        for (column, text) in self.event_texts.iter_mut().zip([&event.unit, &event.kind, &event.family]) {
            column.push(text.clone());
        }
        for (column, flag) in self.flags.iter_mut().zip([event.is_summed, row.is_interval]) {
            column.push(Some(flag));
        }
        Ok(())
    }

    fn push_stack<'a>(&mut self, stack: impl Iterator<Item = &'a BlockLocation> + Clone) {
        self.stacks.push_list(stack.clone().flat_map(|location| &location.names).cloned());
        self.location_ids.push_list(stack.clone().map(|location| location.definition.id));
        for BlockLocation { definition, .. } in stack {
            if self.defined.insert(definition.id) {
                self.locations.push(definition);
            }
        }
        self.locations.end_row();
    }

    fn is_full(&self) -> bool {
        self.stacks.len() + self.label_keys.len() >= GROUP_FRAMES || self.dates.len() >= GROUP_ROWS
    }

    fn write(self, writer: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<(), ParquetError> {
        self.numbers.into_iter().try_for_each(|column| column.write(writer))?;
        self.texts.into_iter().try_for_each(|column| column.write(writer))?;
        self.stacks.write(writer)?;
        self.dates.write(writer)?;
        self.label_keys.write(writer)?;
        self.label_values.write(writer)?;
        self.location_ids.write(writer)?;
        self.locations.write(writer)?;
        self.event_texts.into_iter().try_for_each(|column| column.write(writer))?;
        self.flags.into_iter().try_for_each(|column| column.write(writer))
    }
}

impl ParquetWriter {
    /// Call before the row's event is noted, which tells the first row from the others.
    fn summarise(&mut self, row: &Row) {
        let summary = &mut self.summary;
        if self.event.is_none() {
            let time = row.time.unwrap_or(0);
            summary.clock = row.unix_ns.map(|unix_ns| Clock { time, unix_ns, is_estimated: false });
        }
        summary.clock.take_if(|clock| row.unix_ns != Some(clock.date_of(row.time)));
        summary.first_time = summary.first_time.into_iter().chain(row.time).min();
        summary.last_time = summary.last_time.max(row.time);
    }

    fn write_group(&mut self) -> Result<&mut SerializedFileWriter<Vec<u8>>, ParquetError> {
        let file = match self.file.take() {
            Some(file) => file,
            None => open_file()?,
        };
        let file = self.file.insert(file);
        let group = std::mem::take(&mut self.group);
        if !group.dates.is_empty() {
            let mut writer = file.next_row_group()?;
            group.write(&mut writer)?;
            writer.close()?;
        }
        Ok(file)
    }
}

/// A file that is cut off is read by the dictionary page with which each column starts, so those have to stay.
fn open_file() -> Result<SerializedFileWriter<Vec<u8>>, ParquetError> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_created_by(format!("{WRITER}{}", env!("CARGO_PKG_VERSION")));
    SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(SCHEMA)?), Arc::new(properties.build()))
}
