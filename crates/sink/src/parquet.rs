//! Parquet: one sample a row, its stack a list of names from the root.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use stackmill_model::{Row, RowBlock};

use crate::sample_table::lossy;
use crate::writer::RowWriter;

/// Plain 64-bit integers, which every reader takes alike.
const SCHEMA: &str = "message sample {
    optional int64 time_ns; optional int64 pid; optional int64 tid; optional int64 cpu;
    optional int64 weight; optional int64 samples;
    optional binary comm (STRING); optional binary event (STRING); optional binary file (STRING);
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
    optional int64 unix_ns;
    required group labels (MAP) {
        repeated group key_value { required binary key (STRING); required binary value (STRING); }
    }
}";
/// A row group is written once it holds this many frames and labels.
const GROUP_FRAMES: usize = 1 << 20;

#[derive(Default)]
struct ColumnBuffer<T> {
    values: Vec<T>,
    /// 1 where there is a value, and 0 for a null or an empty list.
    definitions: Vec<i16>,
}

impl<T> ColumnBuffer<T> {
    fn push(&mut self, value: Option<T>) {
        self.definitions.push(value.is_some().into());
        if let Some(value) = value {
            self.values.push(value);
        }
    }
}

#[derive(Default)]
struct RowGroup {
    /// The first six columns of [`SCHEMA`].
    numbers: [ColumnBuffer<i64>; 6],
    comms: ColumnBuffer<ByteArray>,
    events: ColumnBuffer<ByteArray>,
    files: ColumnBuffer<ByteArray>,
    stacks: ListColumn,
    dates: ColumnBuffer<i64>,
    label_keys: ListColumn,
    label_values: ListColumn,
}

#[derive(Default)]
struct ListColumn {
    elements: ColumnBuffer<ByteArray>,
    /// 0 where a row's list starts.
    repetitions: Vec<i16>,
}

impl ListColumn {
    fn push(&mut self, list: impl Iterator<Item = ByteArray>) {
        let start = self.repetitions.len();
        for element in list {
            self.elements.push(Some(element));
        }
        if self.elements.definitions.len() == start {
            self.elements.push(None);
        }
        self.repetitions.resize(self.elements.definitions.len(), 1);
        self.repetitions[start] = 0;
    }

    fn write(&self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<(), ParquetError> {
        write_column::<ByteArrayType>(group, &self.elements, Some(&self.repetitions))
    }
}

#[derive(Default)]
struct ParquetWriter {
    /// The file is written into a buffer, which is emptied into the output after each group.
    file: Option<SerializedFileWriter<Vec<u8>>>,
    group: RowGroup,
}

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(ParquetWriter::default())
}

fn text(bytes: &[u8]) -> ByteArray {
    lossy(bytes).as_ref().into()
}

impl RowWriter for ParquetWriter {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()> {
        let names: Vec<Vec<_>> = block
            .locations
            .iter()
            .map(|location| location.frames.iter().rev().map(|frame| text(&frame.function)).collect())
            .collect();
        for row in &block.rows {
            self.group
                .push(row, block.stack(row).iter().flat_map(|&(location, _)| &names[location as usize]))?;
            if self.group.stacks.repetitions.len() + self.group.label_keys.repetitions.len() >= GROUP_FRAMES {
                out.write_all(&std::mem::take(self.write_group()?.inner_mut()))?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let file = self.write_group()?;
        file.finish()?;
        out.write_all(file.inner())
    }
}

impl RowGroup {
    fn push<'a>(&mut self, row: &Row, stack: impl Iterator<Item = &'a ByteArray>) -> io::Result<()> {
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
        self.comms.push(row.comm.as_deref().map(text));
        self.events.push(row.event.is_named.then(|| row.event.name.as_str().into()));
        self.files.push(row.file.as_deref().map(text));
        self.stacks.push(stack.cloned());
        self.dates.push(row.unix_ns);
        self.label_keys.push(row.labels.first_values().map(|(key, _)| text(key.name())));
        self.label_values.push(row.labels.first_values().map(|(_, value)| text(&value.text())));
        Ok(())
    }
}

impl ParquetWriter {
    fn write_group(&mut self) -> Result<&mut SerializedFileWriter<Vec<u8>>, ParquetError> {
        let file = match self.file.take() {
            Some(file) => file,
            None => open_file()?,
        };
        let file = self.file.insert(file);
        let group = std::mem::take(&mut self.group);
        if !group.stacks.repetitions.is_empty() {
            let mut writer = file.next_row_group()?;
            for column in &group.numbers {
                write_column::<Int64Type>(&mut writer, column, None)?;
            }
            for column in [&group.comms, &group.events, &group.files] {
                write_column::<ByteArrayType>(&mut writer, column, None)?;
            }
            group.stacks.write(&mut writer)?;
            write_column::<Int64Type>(&mut writer, &group.dates, None)?;
            group.label_keys.write(&mut writer)?;
            group.label_values.write(&mut writer)?;
            writer.close()?;
        }
        Ok(file)
    }
}

fn open_file() -> Result<SerializedFileWriter<Vec<u8>>, ParquetError> {
    let schema = parse_message_type(SCHEMA)?;
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    column: &ColumnBuffer<T::T>,
    repetitions: Option<&[i16]>,
) -> Result<(), ParquetError> {
    let mut writer = group
        .next_column()?
        .ok_or_else(|| ParquetError::General("the schema has too few columns".to_owned()))?;
    writer.typed::<T>().write_batch(&column.values, Some(&column.definitions), repetitions)?;
    writer.close()
}
