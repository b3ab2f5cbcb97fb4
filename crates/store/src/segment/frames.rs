//! The table of frames. A location has a row for its own function, and one for each that is inlined there.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;
use parquet::data_type::{BoolType, ByteArrayType, Int64Type};
use stackmill_columns::{Column, Definition, RowGroup};
use stackmill_model::pprof::decode_text;
use stackmill_model::stored::StoredFrame;
use stackmill_model::{BuildId, Frame, Location, Text};

use crate::parquet_file::{DAMAGED, ParquetWriter, write_column};
use crate::stack_table::StackTable;

const SCHEMA: &str = "message frame {
    optional int64 id; optional int64 depth;
    optional int64 line; optional int64 file_offset; optional int64 address;
    optional binary function (STRING); optional binary linkage_name (STRING); optional binary file (STRING);
    optional binary module (STRING); optional binary build_id (STRING); optional binary origin (STRING);
    optional boolean inlined;
}";
/// More rows than a segment can have.
const MAX_ROWS: usize = 1 << 22;

pub(super) fn encode(stacks: &StackTable) -> io::Result<Vec<u8>> {
    let mut locations = Vec::from_iter(&stacks.locations);
    locations.sort_unstable_by_key(|(_, location)| location);
    let definitions = Vec::from_iter(locations.iter().map(|(id, location)| (*id, Definition::of(location))));
    let mut rows = Vec::new();
    for (id, definition) in &definitions {
        rows.extend((0..).zip(definition.frames.iter().rev()).map(|(depth, frame)| ([*id, depth], frame)));
    }
    let mut writer = ParquetWriter::new(SCHEMA)?;
    writer.add_group(|group| {
        for index in 0..2 {
            write_column::<Int64Type, _>(group, &rows, |column, (place, _)| column.push(Some(place[index])))?;
        }
        for index in 0..3 {
            write_column::<Int64Type, _>(group, &rows, |column, (_, frame)| {
                column.push(frame.numbers[index])
            })?;
        }
        for index in 0..6 {
            write_column::<ByteArrayType, _>(group, &rows, |column, (_, frame)| {
                column.push(frame.texts[index].clone())
            })?;
        }
        write_column::<BoolType, _>(group, &rows, |column, (_, frame)| column.push(Some(frame.is_inlined)))
    })?;
    writer.finish(&())
}

pub(super) struct Frames {
    numbers: [Column<i64>; 4],
    texts: [Column<Bytes>; 6],
    inlined: Column<bool>,
    rows: HashMap<i64, Range<u32>>,
}

impl Frames {
    pub fn read(groups: &[RowGroup]) -> Result<Self, String> {
        let [group] = groups else { return Err(DAMAGED.to_owned()) };
        let count = Some(group.layout.rows).filter(|&rows| rows <= MAX_ROWS).ok_or(DAMAGED)?;
        let mut frames = Self {
            numbers: Column::open_all(group, ["id", "line", "file_offset", "address"])?,
            texts: Column::open_all(
                group,
                ["function", "linkage_name", "file", "module", "build_id", "origin"],
            )?,
            inlined: Column::open(group, "inlined")?,
            rows: HashMap::default(),
        };
        Column::load_all(&mut frames.numbers, count)?;
        Column::load_all(&mut frames.texts, count)?;
        frames.inlined.load(count)?;
        frames.rows.reserve(count);
        for row in 0..count as u32 {
            let id = *frames.numbers[0].value(row as usize).ok_or(DAMAGED)?;
            frames.rows.entry(id).or_insert(row..row).end = row + 1;
        }
        Ok(frames)
    }

    fn rows_of(&self, id: i64) -> Option<Range<usize>> {
        self.rows.get(&id).map(|rows| rows.start as usize..rows.end as usize)
    }

    pub fn location(&self, id: i64) -> Option<Location> {
        let mut rows = self.rows_of(id)?;
        let mut location = self.frame(rows.next()?)?.into_location();
        for row in rows {
            location.frames.push(self.frame(row)?.frame);
        }
        Some(location.recognising_stand_in())
    }

    /// Appends bytes that are equal for the locations of the same functions in one module. Returns `None` for a location
    /// that has only its address to go by.
    pub fn encode_names(&self, id: i64, out: &mut Vec<u8>) -> Option<()> {
        let [function, linkage_name, _, module, build_id, origin] = &self.texts;
        for row in self.rows_of(id)? {
            let name = function.text(row)?;
            if name.starts_with(b"[") || name.starts_with(b"0x") {
                return None;
            }
            for column in [function, linkage_name, module, build_id, origin] {
                let text = column.text(row).unwrap_or_default();
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                out.extend_from_slice(text);
            }
            out.push((self.inlined.value(row) == Some(&true)).into());
        }
        Some(())
    }

    /// Appends numbers that, within this file, are equal only where [`Self::encode_names`] gives the same. No text is read.
    pub fn number_names(&self, id: i64, out: &mut Vec<u32>) -> Option<()> {
        let [function, linkage_name, _, module, build_id, origin] = &self.texts;
        for row in self.rows_of(id)? {
            let columns = [function, linkage_name, module, build_id, origin];
            out.extend(columns.map(|column| column.cells(row).first().copied().unwrap_or(u32::MAX)));
            out.push((self.inlined.value(row) == Some(&true)).into());
        }
        Some(())
    }

    fn frame(&self, row: usize) -> Option<StoredFrame> {
        let [_, line, offset, address] = self.numbers.each_ref().map(|column| column.value(row).copied());
        let [function, linkage_name, file, module, build_id, origin] =
            self.texts.each_ref().map(|column| column.text(row).map(|text| Text::from(decode_text(text))));
        let line = line.and_then(|line| line.try_into().ok()).unwrap_or(0);
        let inlined = self.inlined.value(row) == Some(&true);
        Some(StoredFrame {
            frame: Frame { function: function?, linkage_name, file, line, inlined },
            module,
            build_id: build_id.and_then(|digits| BuildId::from_hex(&digits)),
            offset: offset.map(i64::cast_unsigned),
            address: address.map(i64::cast_unsigned),
            origin,
        })
    }
}
