//! Reads one column of a row group, some rows at a time.

use parquet::basic::Repetition;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, DataType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::layout::Chunk;
use super::pages::Page;
use super::rows::RowGroup;

/// A row's list is held whole, and a few bytes can stand for any number of values.
const MAX_VALUES: u64 = 1 << 24;
/// The values of some rows keep their pages alive.
const MAX_BYTES: u64 = 512 << 20;
const TOO_LARGE: &str = "a column of the row group is past the limit of 16,777,216 values or 512 MiB";
const DAMAGED: &str = "the row group is damaged";

pub struct Column<T: DataType> {
    /// `None` if the file lacks the column, as one of an earlier version does.
    reader: Option<ColumnReaderImpl<T>>,
    /// The level of definition from which a value is there, and that from which a list has a place for one.
    value_level: i16,
    place_level: i16,
    cells: Vec<Option<T::T>>,
    /// Where each row's cells start, and where the last one's end.
    starts: Vec<usize>,
}

impl<T: DataType> Column<T> {
    pub fn absent() -> Self {
        Self { reader: None, value_level: 0, place_level: 0, cells: Vec::new(), starts: Vec::new() }
    }

    /// `name` is that of a column, or that of a group and of a column anywhere in it, with a dot between.
    pub fn open(group: &RowGroup, name: &str) -> Result<Self, String> {
        let (outer, inner) = name.split_once('.').unzip();
        let is_wanted = |chunk: &&Chunk| {
            let path = chunk.column.path().parts();
            path.first().is_some_and(|first| first == outer.unwrap_or(name))
                && inner.is_none_or(|inner| path.last().is_some_and(|last| last == inner))
        };
        let Some(chunk) = group.layout.chunks.iter().find(is_wanted) else { return Ok(Self::absent()) };
        let column = &chunk.column;
        if column.physical_type() != T::get_physical_type() || column.max_rep_level() > 1 {
            return Err(format!("the column `{name}` has another type than stackmill gives it"));
        }
        let place = (chunk.place.start - group.offset) as usize..(chunk.place.end - group.offset) as usize;
        check_pages(group.bytes.get(place.clone()).ok_or(DAMAGED)?)?;
        let metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression(chunk.compression)
            .set_data_page_offset(place.start as i64)
            .set_total_compressed_size(place.len() as i64)
            .build();
        let pages = metadata.and_then(|metadata| {
            SerializedPageReader::new(group.bytes.clone(), &metadata, group.layout.rows, None)
        });
        let pages =
            pages.map_err(|_| format!("the column `{name}` is compressed with neither zstd nor Snappy"))?;
        let info = column.self_type().get_basic_info();
        let is_optional = info.has_repetition() && info.repetition() == Repetition::OPTIONAL;
        Ok(Self {
            reader: Some(ColumnReaderImpl::new(column.clone(), Box::new(pages))),
            value_level: column.max_def_level(),
            place_level: column.max_def_level() - i16::from(is_optional),
            ..Self::absent()
        })
    }

    /// The row's list.
    #[inline]
    pub fn list(&self, row: usize) -> &[Option<T::T>] {
        self.starts.get(row..row + 2).map_or(&[], |ends| &self.cells[ends[0]..ends[1]])
    }

    /// The value at an index of the row's list.
    #[inline]
    pub fn element(&self, row: usize, index: usize) -> Option<&T::T> {
        self.list(row).get(index)?.as_ref()
    }

    #[inline]
    pub fn value(&self, row: usize) -> Option<&T::T> {
        self.element(row, 0)
    }
}

impl<T: DataType<T = ByteArray>> Column<T> {
    #[inline]
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        self.value(row).map(ByteArray::data)
    }
}

/// Columns of any type, which move through a row group together.
pub trait Load {
    /// Replaces the rows that are held with the next ones.
    fn load(&mut self, rows: usize) -> Result<(), String>;
}

impl<T: DataType> Load for Column<T> {
    fn load(&mut self, rows: usize) -> Result<(), String> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let counts = reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values);
        let (_, _, levels) = counts.map_err(|_| DAMAGED)?;
        self.cells.clear();
        self.starts.clear();
        let mut values = values.into_iter();
        for index in 0..levels {
            if repetitions.get(index).is_none_or(|&level| level == 0) {
                self.starts.push(self.cells.len());
            }
            let level = definitions.get(index).copied().unwrap_or(0);
            if level >= self.place_level {
                self.cells.push(if level == self.value_level { values.next() } else { None });
            }
        }
        self.starts.push(self.cells.len());
        if self.starts.len() == rows + 1 { Ok(()) } else { Err(DAMAGED.to_owned()) }
    }
}

fn check_pages(mut bytes: &[u8]) -> Result<(), &'static str> {
    let (mut values, mut entries, mut len) = (0u64, 0u64, 0);
    while !bytes.is_empty() {
        let page = Page::of(bytes).ok_or(DAMAGED)?;
        bytes = bytes.get(page.len as usize..).ok_or(DAMAGED)?;
        let count = if page.is_dictionary { &mut entries } else { &mut values };
        *count = count.saturating_add(page.values);
        len += page.uncompressed_len;
        if values.max(entries) > MAX_VALUES || len > MAX_BYTES {
            return Err(TOO_LARGE);
        }
    }
    Ok(())
}
