//! Where the row groups of a file lie.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::ColumnDescPtr;

pub const MAGIC: &[u8] = b"PAR1";
pub const MAX_FOOTER: u64 = 64 << 20;

/// One column of one row group.
#[derive(Clone)]
pub struct Chunk {
    pub column: ColumnDescPtr,
    pub compression: Compression,
    pub place: Range<u64>,
}

#[derive(Clone)]
pub struct GroupLayout {
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

impl GroupLayout {
    /// `None` if the group does not lie within a file of this size.
    pub fn of(group: &RowGroupMetaData, size: u64) -> Option<Self> {
        let chunk = |stored: &ColumnChunkMetaData| {
            let start = stored
                .dictionary_page_offset()
                .filter(|&offset| offset > 0)
                .unwrap_or(stored.data_page_offset());
            let start = u64::try_from(start).ok()?;
            let end =
                start.checked_add(stored.compressed_size().try_into().ok()?).filter(|&end| end <= size)?;
            Some(Chunk {
                column: stored.column_descr_ptr(),
                compression: stored.compression(),
                place: start..end,
            })
        };
        Some(Self {
            rows: group.num_rows().try_into().ok()?,
            chunks: group.columns().iter().map(chunk).collect::<Option<_>>()?,
        })
    }

    pub fn place(&self) -> Range<u64> {
        let places = || self.chunks.iter().map(|chunk| &chunk.place);
        places().map(|place| place.start).min().unwrap_or(0)
            ..places().map(|place| place.end).max().unwrap_or(0)
    }
}

/// A row group with its bytes.
#[derive(Clone)]
pub struct RowGroup {
    pub layout: GroupLayout,
    /// Where `bytes` lie in the file.
    pub offset: u64,
    pub bytes: Arc<Bytes>,
}

/// The length of the footer, by the last eight bytes of a file of this size. `None` if the file is cut off.
pub fn footer_len(end: &[u8], size: u64) -> Option<u64> {
    let len = u32::from_le_bytes(end.strip_suffix(MAGIC)?.try_into().ok()?);
    Some(len.into()).filter(|len| len + 12 <= size)
}
