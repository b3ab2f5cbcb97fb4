//! Reads one column of a row group, some rows at a time.

use bytes::Bytes;
use parquet::basic::{Encoding, Repetition};
use parquet::column::page::{Page as StoredPage, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::encoding::{Value, read_runs, split_sized};
use crate::layout::{Chunk, RowGroup};
use crate::pages::Page;

/// A page is decoded whole, and a few bytes can stand for any number of values.
const MAX_VALUES: u64 = 1 << 24;
/// The values keep their pages alive.
const MAX_BYTES: u64 = 512 << 20;
const TOO_LARGE: &str = "a column of the row group is past the limit of 16,777,216 values or 512 MiB";
const UNUSUAL: &str = "the row group is damaged, or has the encodings of Parquet 2, which are not read";
const DAMAGED: &str = "the row group is damaged";

/// The index of no value.
const NULL: u32 = u32::MAX;

pub struct Column<T> {
    /// `None` if the file lacks the column, as one of an earlier version does.
    pages: Option<SerializedPageReader<Bytes>>,
    is_list: bool,
    /// The level of definition from which a value is there, and that from which a list has a place for one.
    value_level: u8,
    place_level: u8,
    /// The dictionary, and after it the values of the pages that do without it.
    values: Vec<T>,
    /// Indexes into `values`.
    cells: Vec<u32>,
    /// Where each row's cells start. It is empty if each row has one.
    starts: Vec<u32>,
    /// The rows that are loaded.
    loaded: std::ops::Range<usize>,
}

impl<T: Value> Column<T> {
    pub fn absent() -> Self {
        let (values, cells, starts) = Default::default();
        Self {
            pages: None,
            is_list: false,
            value_level: 0,
            place_level: 0,
            values,
            cells,
            starts,
            loaded: 0..0,
        }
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
        let has_own_type = column.physical_type() == T::TYPE && column.max_rep_level() <= 1;
        let Some(value_level) = u8::try_from(column.max_def_level()).ok().filter(|_| has_own_type) else {
            return Err(format!("the column `{name}` has another type than stackmill gives it"));
        };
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
        let place_level = value_level.saturating_sub(is_optional.into());
        Ok(Self {
            pages: Some(pages),
            is_list: column.max_rep_level() == 1,
            value_level,
            place_level,
            ..Self::absent()
        })
    }

    /// Opens a column for each name.
    pub fn open_all<const N: usize>(group: &RowGroup, names: [&str; N]) -> Result<[Self; N], String> {
        let mut columns = names.map(|_| Self::absent());
        for (column, name) in columns.iter_mut().zip(names) {
            *column = Self::open(group, name)?;
        }
        Ok(columns)
    }

    pub fn load_all(columns: &mut [Self], rows: usize) -> Result<(), &'static str> {
        columns.iter_mut().try_for_each(|column| column.load(rows))
    }

    /// The values that have been read so far, each once if the column has a dictionary.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The row's list as indexes into [`Self::values`]. A null lies past their end.
    #[inline]
    pub fn cells(&self, row: usize) -> &[u32] {
        let row = self.loaded.start + row;
        if self.is_flat() {
            return self.cells.get(row..row + 1).unwrap_or_default();
        }
        let start_of = |row: usize| self.starts.get(row).map_or(self.cells.len(), |&start| start as usize);
        &self.cells[start_of(row)..start_of(row + 1)]
    }

    /// The row's list.
    #[inline]
    pub fn list(&self, row: usize) -> impl ExactSizeIterator<Item = Option<&T>> + Clone {
        self.cells(row).iter().map(|&cell| self.values.get(cell as usize))
    }

    /// The value at an index of the row's list.
    #[inline]
    pub fn element(&self, row: usize, index: usize) -> Option<&T> {
        self.values.get(*self.cells(row).get(index)? as usize)
    }

    #[inline]
    pub fn value(&self, row: usize) -> Option<&T> {
        self.element(row, 0)
    }

    /// Moves on to the next rows.
    pub fn load(&mut self, rows: usize) -> Result<(), &'static str> {
        self.loaded = self.loaded.end..self.loaded.end + rows;
        // A row's list may go on in the next page, and so is whole only once the next row has begun.
        while self.row_count() <= self.loaded.end {
            let Some(pages) = &mut self.pages else { return Ok(()) };
            let Some(page) = pages.get_next_page().map_err(|_| DAMAGED)? else { break };
            self.drop_passed_rows();
            self.add_page(&page).ok_or(DAMAGED)?;
        }
        if self.row_count() < self.loaded.end { Err(DAMAGED) } else { Ok(()) }
    }

    /// Whether each row has exactly one cell.
    #[inline]
    fn is_flat(&self) -> bool {
        !self.is_list && self.place_level == 0
    }

    fn row_count(&self) -> usize {
        if self.is_flat() { self.cells.len() } else { self.starts.len() }
    }

    fn drop_passed_rows(&mut self) {
        let passed = self.loaded.start;
        if passed == 0 || passed >= self.row_count() {
            return;
        }
        if self.is_flat() {
            self.cells.drain(..passed);
        } else {
            let first = self.starts[passed];
            self.cells.drain(..first as usize);
            self.starts.drain(..passed);
            self.starts.iter_mut().for_each(|start| *start -= first);
        }
        self.loaded = 0..self.loaded.len();
    }

    fn add_page(&mut self, page: &StoredPage) -> Option<()> {
        let (bytes, count) = (page.buffer(), page.num_values() as usize);
        if page.is_dictionary_page() {
            return T::read_plain(bytes, count, &mut self.values);
        }
        let mut rest = &bytes[..];
        let mut read_levels = |highest: u8| {
            let Some(bit) = highest.checked_ilog2() else { return Some(vec![0; count]) };
            let mut levels = Vec::new();
            read_runs(split_sized(&mut rest)?, bit as usize + 1, count, &mut levels, |level| level as u8)?;
            Some(levels)
        };
        let (repetitions, definitions) = (read_levels(self.is_list.into())?, read_levels(self.value_level)?);
        let present: u32 = definitions.iter().map(|&level| u32::from(level == self.value_level)).sum();
        let (known, first) = (self.values.len() as u32, self.cells.len());
        if page.encoding() == Encoding::PLAIN || present == 0 {
            T::read_plain(&bytes.slice_ref(rest), present as usize, &mut self.values)?;
            self.cells.extend(known..known + present);
        } else {
            let (&width, runs) = rest.split_first()?;
            read_runs(runs, width.into(), present as usize, &mut self.cells, |index| index)?;
            if self.cells[first..].iter().fold(0, |most, &index| index.max(most)) >= known {
                return None;
            }
        }
        if present as usize != count {
            return self.add_nulls(first, &repetitions, &definitions);
        }
        if !self.is_flat() {
            let cells = (first as u32..).zip(repetitions);
            self.starts.extend(cells.filter(|&(_, repetition)| repetition == 0).map(|(cell, _)| cell));
        }
        Some(())
    }

    /// Spreads the cells from `first` on over the places that a page's levels give.
    fn add_nulls(&mut self, first: usize, repetitions: &[u8], definitions: &[u8]) -> Option<()> {
        let mut indexes = Vec::from_iter(self.cells.drain(first..)).into_iter();
        for (&repetition, &definition) in repetitions.iter().zip(definitions) {
            if repetition == 0 && !self.is_flat() {
                self.starts.push(self.cells.len() as u32);
            }
            if definition >= self.place_level {
                self.cells.push(if definition == self.value_level { indexes.next()? } else { NULL });
            }
        }
        Some(())
    }
}

impl Column<Bytes> {
    #[inline]
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        self.value(row).map(|text| &text[..])
    }
}

fn check_pages(mut bytes: &[u8]) -> Result<(), &'static str> {
    let (mut values, mut entries, mut len) = (0u64, 0u64, 0);
    while !bytes.is_empty() {
        let page = Page::of(bytes).ok_or(DAMAGED)?;
        if page.is_unusual {
            return Err(UNUSUAL);
        }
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
