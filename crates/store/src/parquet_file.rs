//! One Parquet file of a store. Its footer has checksums, since a changed id or weight would otherwise pass for sound.

#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackmill_columns::{ColumnBuffer, GroupLayout, MAX_FOOTER, RowGroup, footer_len};
use stackmill_model::Diagnostic;

use crate::VERSION;
use crate::file_name::FileName;
use crate::snapshot::Snapshot;

const VERSION_KEY: &str = "stackmill.store_version";
const HEADER_KEY: &str = "stackmill.header";
/// Of the header's text, and of the names and places of the columns.
const CHECKSUM_KEY: &str = "stackmill.checksum";
const ZSTD_LEVEL: i32 = 6;
const DICTIONARY_BYTES: usize = 16 << 20;
/// A column is filled and written this many rows at a time.
const ROWS_AT_ONCE: usize = 8192;
/// No input of a fuzzer would get past the checksums.
const IS_CHECKED: bool = !cfg!(fuzzing);
pub(crate) const DAMAGED: &str = "the file is damaged or cut off, and its rows are left out";

#[derive(Serialize, Deserialize)]
struct Header<T> {
    /// The length and the CRC-32 of all that lies before the footer.
    bytes: usize,
    checksum: u32,
    content: T,
}

pub(crate) type GroupWriter<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

pub(crate) struct ParquetWriter(SerializedFileWriter<Vec<u8>>);

impl ParquetWriter {
    /// The values of the column `id` are distinct, so it gets no dictionary.
    pub fn new(schema: &str) -> Result<Self, ParquetError> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_column_dictionary_enabled("id".into(), false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_column_statistics_enabled("unix_ns".into(), EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(1 << 16)
            .set_created_by(format!("stackmill version {}", env!("CARGO_PKG_VERSION")));
        let schema = Arc::new(parse_message_type(schema)?);
        SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build())).map(Self)
    }

    pub fn add_group(
        &mut self,
        write: impl FnOnce(&mut GroupWriter<'_>) -> Result<(), ParquetError>,
    ) -> Result<(), ParquetError> {
        let mut group = self.0.next_row_group()?;
        write(&mut group)?;
        group.close().map(drop)
    }

    pub fn finish(mut self, content: &impl Serialize) -> io::Result<Vec<u8>> {
        self.0.flush()?;
        let body = self.0.inner();
        let header =
            serde_json::to_string(&Header { bytes: body.len(), checksum: crc32fast::hash(body), content })?;
        let groups = self.0.flushed_row_groups().iter().filter_map(|group| GroupLayout::of(group, u64::MAX));
        let checksum = footer_checksum(&header, &Vec::from_iter(groups));
        for (key, value) in
            [(VERSION_KEY, VERSION.to_string()), (HEADER_KEY, header), (CHECKSUM_KEY, checksum)]
        {
            self.0.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        }
        Ok(self.0.into_inner()?)
    }
}

/// Writes the next column, to which `push` adds each row's part.
pub(crate) fn write_column<T: DataType, R>(
    group: &mut GroupWriter<'_>,
    rows: &[R],
    mut push: impl FnMut(&mut ColumnBuffer<T>, &R),
) -> Result<(), ParquetError> {
    let fill = |rows: &[R]| {
        let mut buffer = ColumnBuffer::default();
        rows.iter().for_each(|row| push(&mut buffer, row));
        buffer
    };
    ColumnBuffer::write_all(rows.chunks(ROWS_AT_ONCE).map(fill), group)
}

fn footer_checksum(header: &str, groups: &[GroupLayout]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header.as_bytes());
    for group in groups {
        hasher.update(&(group.rows as u64).to_le_bytes());
        for chunk in &group.chunks {
            chunk.column.path().parts().iter().for_each(|part| hasher.update(part.as_bytes()));
            hasher.update(&chunk.column.max_def_level().to_le_bytes());
            hasher.update(&chunk.column.max_rep_level().to_le_bytes());
            hasher.update(&chunk.place.start.to_le_bytes());
            hasher.update(&chunk.place.end.to_le_bytes());
        }
    }
    format!("{:08x}", hasher.finalize())
}

/// A file whose footer has been checked.
pub(crate) struct ParquetFile<T> {
    header: Header<T>,
    groups: Vec<GroupLayout>,
    /// Mapped, so that a look at the footer reads nothing else.
    bytes: Bytes,
}

impl<T: DeserializeOwned> ParquetFile<T> {
    pub fn open(snapshot: &Snapshot, name: FileName) -> Result<Self, Diagnostic> {
        let map = || {
            let file = snapshot.store.open_file(name)?;
            stackmill_sys::map_or_read(&file, 0, file.metadata()?.len().try_into().map_err(io::Error::other)?)
        };
        let bytes = map().map_err(|cause: io::Error| snapshot.damage(name, cause))?;
        Self::of(bytes).map_err(|cause| snapshot.damage(name, cause))
    }

    pub fn of(bytes: Bytes) -> Result<Self, String> {
        let (size, end) = (bytes.len() as u64, bytes.len().saturating_sub(8));
        let len = footer_len(&bytes[end..], size).filter(|&len| len <= MAX_FOOTER).ok_or(DAMAGED)?;
        let metadata =
            ParquetMetaDataReader::decode_metadata(&bytes[end - len as usize..end]).map_err(|_| DAMAGED)?;
        let pairs = metadata.file_metadata().key_value_metadata().ok_or(DAMAGED)?;
        let value_of = |key: &str| pairs.iter().find(|pair| pair.key == key)?.value.as_deref();
        let version: u32 = value_of(VERSION_KEY).and_then(|version| version.parse().ok()).ok_or(DAMAGED)?;
        if version > VERSION {
            return Err(format!("it is of a store of version {version}, which needs a newer stackmill"));
        }
        let groups = metadata.row_groups().iter().map(|group| GroupLayout::of(group, size));
        let groups = groups.collect::<Option<Vec<_>>>().ok_or(DAMAGED)?;
        let header = value_of(HEADER_KEY).ok_or(DAMAGED)?;
        if IS_CHECKED && value_of(CHECKSUM_KEY) != Some(&footer_checksum(header, &groups)) {
            return Err(DAMAGED.to_owned());
        }
        Ok(Self { header: serde_json::from_str(header).map_err(|_| DAMAGED)?, groups, bytes })
    }

    pub fn into_content(self) -> T {
        self.header.content
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Reads and checks the whole file.
    pub fn row_groups(&self) -> Result<Vec<RowGroup>, &'static str> {
        let body = self.bytes.get(..self.header.bytes).ok_or(DAMAGED)?;
        if IS_CHECKED && crc32fast::hash(body) != self.header.checksum {
            return Err(DAMAGED);
        }
        let bytes = Arc::new(self.bytes.clone());
        let group =
            |layout: &GroupLayout| RowGroup { layout: layout.clone(), offset: 0, bytes: bytes.clone() };
        Ok(self.groups.iter().map(group).collect())
    }
}
