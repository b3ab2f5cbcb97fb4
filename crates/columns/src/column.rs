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
    value_level: u32,
    place_level: u32,
    /// The dictionary, and after it the values of the pages that do without it.
    values: Vec<T>,
    /// Indexes into `values`.
    cells: Vec<u32>,
    /// Where each row's cells start.
    starts: Vec<u32>,
    /// The rows of `starts` that are loaded.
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
        if column.physical_type() != T::TYPE || column.max_rep_level() > 1 {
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
        let value_level = u32::from(column.max_def_level().unsigned_abs());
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
        while self.starts.len() <= self.loaded.end {
            let Some(pages) = &mut self.pages else { return Ok(()) };
            let Some(page) = pages.get_next_page().map_err(|_| DAMAGED)? else { break };
            self.drop_passed_rows();
            self.add_page(&page).ok_or(DAMAGED)?;
        }
        if self.starts.len() < self.loaded.end { Err(DAMAGED) } else { Ok(()) }
    }

    fn drop_passed_rows(&mut self) {
        let Some(&first) = self.starts.get(self.loaded.start).filter(|_| self.loaded.start > 0) else {
            return;
        };
        self.cells.drain(..first as usize);
        self.starts.drain(..self.loaded.start);
        self.starts.iter_mut().for_each(|start| *start -= first);
        self.loaded = 0..self.loaded.len();
    }

    fn add_page(&mut self, page: &StoredPage) -> Option<()> {
        let (bytes, count) = (page.buffer(), page.num_values() as usize);
        if page.is_dictionary_page() {
            return T::read_plain(bytes, count, &mut self.values);
        }
        let mut rest = &bytes[..];
        let mut read_levels = |highest: u32| match highest {
            0 => Some(vec![0; count]),
            _ => read_runs(split_sized(&mut rest)?, highest.ilog2() as usize + 1, count),
        };
        let (repetitions, definitions) = (read_levels(self.is_list.into())?, read_levels(self.value_level)?);
        let present = definitions.iter().filter(|&&level| level == self.value_level).count();
        let known = self.values.len() as u32;
        let indexes = if page.encoding() == Encoding::PLAIN || present == 0 {
            T::read_plain(&bytes.slice_ref(rest), present, &mut self.values)?;
            Vec::from_iter(known..known + present as u32)
        } else {
            let (&width, runs) = rest.split_first()?;
            read_runs(runs, width.into(), present)
                .filter(|indexes| indexes.iter().all(|&index| index < known))?
        };
        let mut indexes = indexes.into_iter();
        for (repetition, definition) in repetitions.into_iter().zip(definitions) {
            if repetition == 0 {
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
