//! Parquet: one sample a row, its stack a list of names from the root.

mod definitions;
mod locations;
mod row_group;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use stackmill_model::parquet::{SCHEMA, SUMMARY_KEY, Summary, VERSION, VERSION_KEY, WARNINGS_KEY, WRITER};
use stackmill_model::pprof::StoredDiagnostic;
use stackmill_model::stored::StoredEvent;
use stackmill_model::{Clock, Event, Interner, ProfileHeader, Row, RowBlock};
use stackmill_sys::threads;

use self::definitions::Definitions;
use self::row_group::RowGroup;
use crate::families::Families;
use crate::writer::RowWriter;

/// Times and weights seldom repeat, and past this size their columns do without a dictionary.
const NUMBER_DICTIONARY_BYTES: usize = 8 << 10;

/// The file is written into a buffer, which is emptied into the output after each group.
type FileWriter = SerializedFileWriter<Vec<u8>>;

#[derive(Default)]
struct ParquetWriter {
    file: Option<FileWriter>,
    /// Brings the file back from the thread that is adding a group to it.
    returning_file: Option<Receiver<Result<FileWriter, ParquetError>>>,
    definitions: Definitions,
    group: RowGroup,
    families: Families,
    events: Interner<Arc<Event>>,
    /// The last row's event.
    event: Option<(Arc<Event>, StoredEvent<String>)>,
    summary: Summary,
}

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(ParquetWriter::default())
}

impl RowWriter for ParquetWriter {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()> {
        let mut looked_up = vec![None; block.locations.len()];
        for row in &block.rows {
            self.summarise(row);
            self.event.take_if(|(last, _)| !Arc::ptr_eq(last, &row.event));
            let (_, event) = self.event.get_or_insert_with(|| {
                let event = self.families.event_of(row);
                self.events.intern(event.clone());
                (row.event.clone(), StoredEvent::of(&event))
            });
            self.group.push(row, event)?;
            self.group.push_stack(block.stack(row), &block.locations, &mut looked_up, &mut self.definitions);
            if self.group.is_full() {
                self.start_writing_group(out)?;
                looked_up.fill(None);
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let mut file = self.take_file()?;
        add_group(&mut file, self.take_group())?;
        out.write_all(&std::mem::take(self.file.insert(file).inner_mut()))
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
        let mut file = self.take_file()?;
        add_group(&mut file, self.take_group())?;
        for (key, value) in metadata {
            file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        }
        file.finish()?;
        out.write_all(file.inner())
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

    /// Encodes and compresses the group on another thread, while the next one is filled.
    fn start_writing_group(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let (mut file, group) = (self.take_file()?, self.take_group());
        out.write_all(&std::mem::take(file.inner_mut()))?;
        let (sender, receiver) = channel();
        self.returning_file = Some(receiver);
        threads::spawn("parquet", move || _ = sender.send(add_group(&mut file, group).map(|()| file)))
    }

    fn take_file(&mut self) -> io::Result<FileWriter> {
        let file = match self.returning_file.take() {
            Some(receiver) => receiver.recv().map_err(io::Error::other)?,
            None => self.file.take().map_or_else(open_file, Ok),
        };
        Ok(file?)
    }

    fn take_group(&mut self) -> RowGroup {
        self.definitions.after_group(self.group.defined);
        std::mem::take(&mut self.group)
    }
}

fn add_group(file: &mut FileWriter, group: RowGroup) -> Result<(), ParquetError> {
    if group.is_empty() {
        return Ok(());
    }
    let schema = file.schema_descr().clone();
    let mut writer = file.next_row_group()?;
    group.write(&schema, &mut writer)?;
    writer.close().map(drop)
}

/// A file that is cut off is read by the dictionary page with which each column starts, so those have to stay.
fn open_file() -> Result<FileWriter, ParquetError> {
    let mut properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_created_by(format!("{WRITER}{}", env!("CARGO_PKG_VERSION")));
    for column in ["time_ns", "unix_ns", "weight"] {
        properties = properties.set_column_dictionary_page_size_limit(column.into(), NUMBER_DICTIONARY_BYTES);
    }
    SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(SCHEMA)?), Arc::new(properties.build()))
}
