//! Writes a column from indexes into its dictionary.
//!
//! The library takes only values, and hashes and compares each. A profile has tens of millions of frames, of which the
//! caller knows already which are the same.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;
use stackmill_model::{Interner, Text};

/// A page ends with the row that brings it to this many values.
const PAGE_VALUES: usize = 1 << 18;

/// A column of optional values, or of lists whose elements are required.
#[derive(Default)]
pub struct DictionaryColumn {
    /// Texts, or numbers as their eight bytes.
    dictionary: Interner<Text>,
    indexes: Vec<u32>,
    /// Where each row's indexes end.
    ends: Vec<usize>,
}

impl DictionaryColumn {
    /// The number of values in all rows.
    pub fn len(&self) -> usize {
        self.indexes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty()
    }

    /// Bytes that are not UTF-8 are replaced.
    #[inline]
    pub fn index_of_text(&mut self, text: &[u8]) -> u32 {
        // Most columns repeat their last value.
        if let Some(&last) = self.indexes.last()
            && *self.dictionary.values[last as usize] == *text
        {
            return last;
        }
        match self.dictionary.find(text) {
            Some(index) => index,
            None => self.dictionary.intern(String::from_utf8_lossy(text).as_bytes().into()),
        }
    }

    pub fn index_of_number(&mut self, number: i64) -> u32 {
        self.dictionary.intern(number.to_le_bytes()[..].into())
    }

    /// Adds a value to the current row.
    #[inline]
    pub fn push_index(&mut self, index: u32) {
        self.indexes.push(index);
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.indexes.len());
    }

    /// Adds a whole row. In a column of optional values, it has one text or none.
    #[inline]
    pub fn push_texts(&mut self, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        for text in texts {
            let index = self.index_of_text(text.as_ref());
            self.push_index(index);
        }
        self.end_row();
    }

    /// Writes it as the group's next column, which has this `path` in the schema.
    pub fn write(
        self,
        schema: &SchemaDescriptor,
        path: &str,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    ) -> Result<(), ParquetError> {
        let column = schema.columns().iter().find(|column| column.path().string() == path).cloned();
        let column =
            column.ok_or_else(|| ParquetError::General(format!("the schema has no column {path}")))?;
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let mut compressor = zstd::bulk::Compressor::new(ZstdLevel::default().compression_level())?;

        let plain = self.plain_dictionary(column.physical_type());
        let page = Page::DictionaryPage {
            buf: compressor.compress(&plain)?.into(),
            num_values: self.dictionary.values.len().try_into()?,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let dictionary = pages.write_page(CompressedPage::new(page, plain.len()))?;

        let (mut uncompressed_size, mut places) = (dictionary.uncompressed_size, 0);
        let (mut start, mut rest) = (0, &self.ends[..]);
        while !rest.is_empty() {
            let rows = rest.len().min(1 + rest.partition_point(|&end| end - start < PAGE_VALUES));
            let (body, page_places) = self.page_body(start, &rest[..rows], column.max_rep_level() > 0);
            let page = Page::DataPage {
                buf: compressor.compress(&body)?.into(),
                num_values: page_places.try_into()?,
                encoding: Encoding::RLE_DICTIONARY,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            uncompressed_size += pages.write_page(CompressedPage::new(page, body.len()))?.uncompressed_size;
            places += page_places;
            start = rest[rows - 1];
            rest = &rest[rows..];
        }

        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(places.try_into()?)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(dictionary.bytes_written.try_into()?)
            .set_total_compressed_size(chunk.len().try_into()?)
            .set_total_uncompressed_size(uncompressed_size.try_into()?)
            .build()?;
        let written = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.ends.len() as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, written)
    }

    fn plain_dictionary(&self, physical_type: Type) -> Vec<u8> {
        let mut plain = Vec::new();
        for value in &self.dictionary.values {
            if physical_type == Type::BYTE_ARRAY {
                plain.extend((value.len() as u32).to_le_bytes());
            }
            plain.extend_from_slice(value);
        }
        plain
    }

    /// The levels and indexes of the rows from `start` to each of `ends`, and their number of places. An empty row has
    /// one place, without a value.
    fn page_body(&self, start: usize, ends: &[usize], is_list: bool) -> (Vec<u8>, usize) {
        let starts = [start].into_iter().chain(ends.iter().copied());
        let lengths = ends.iter().zip(starts).map(|(end, start)| end - start);
        let mut body = Vec::new();
        if is_list {
            write_levels(lengths.clone().flat_map(|len| [(0, 1), (1, len.saturating_sub(1))]), &mut body);
        }
        write_levels(lengths.clone().map(|len| (u8::from(len > 0), len.max(1))), &mut body);
        write_indexes(&self.indexes[start..ends.last().copied().unwrap_or(start)], &mut body);
        (body, lengths.map(|len| len.max(1)).sum())
    }
}

/// Appends levels of up to 8 bits, given as runs of a level and a length, after their size in four bytes.
fn write_levels(runs: impl Iterator<Item = (u8, usize)>, out: &mut Vec<u8>) {
    let start = out.len() + 4;
    out.resize(start, 0);
    let mut runs = runs.filter(|&(_, len)| len > 0).peekable();
    while let Some((level, mut len)) = runs.next() {
        while let Some((_, more)) = runs.next_if(|&(next, _)| next == level) {
            len += more;
        }
        write_varint(len << 1, out);
        out.push(level);
    }
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

/// Appends a width in bits, and then one run. Indexes take whole bytes, so that zstd finds the stacks that repeat.
fn write_indexes(indexes: &[u32], out: &mut Vec<u8>) {
    let first = indexes.first().copied().unwrap_or(0);
    let width = indexes.iter().fold(1, |all, index| all | index).ilog2() as usize / 8 + 1;
    out.push(8 * width as u8);
    if indexes.is_empty() {
        return;
    }
    if indexes.iter().all(|&index| index == first) {
        write_varint(indexes.len() << 1, out);
        out.extend_from_slice(&first.to_le_bytes()[..width]);
        return;
    }
    let groups = indexes.len().div_ceil(8);
    write_varint(groups << 1 | 1, out);
    let start = out.len();
    out.resize(start + 8 * groups * width, 0);
    match width {
        1 => pack::<1>(indexes, &mut out[start..]),
        2 => pack::<2>(indexes, &mut out[start..]),
        3 => pack::<3>(indexes, &mut out[start..]),
        _ => pack::<4>(indexes, &mut out[start..]),
    }
}

fn pack<const WIDTH: usize>(indexes: &[u32], out: &mut [u8]) {
    for (bytes, index) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(indexes) {
        bytes.copy_from_slice(&index.to_le_bytes()[..WIDTH]);
    }
}

fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
