//! The table of the traces that have been added, by which none is added twice.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::data_type::{ByteArrayType, Int64Type};
use stackmill_columns::Column;
use stackmill_model::Diagnostic;

use crate::change::Change;
use crate::file_name::{FileName, Table};
use crate::parquet_file::{DAMAGED, ParquetFile, ParquetWriter, write_column};
use crate::snapshot::Snapshot;

const SCHEMA: &str = "message trace {
    optional binary id (STRING);
    optional int64 head_id; optional int64 bytes; optional int64 samples; optional int64 last_unix_ns;
    optional binary marks;
}";
pub(crate) const MAX_RECORDS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TraceRecord {
    /// A digest of its content and its labels.
    pub id: u128,
    /// An id for only the trace's start, which stays when a log grows.
    pub head_id: i64,
    pub bytes: u64,
    /// How many samples it has, kept or not.
    pub samples: u64,
    pub last_date: i64,
    /// For a log, short digests of ever longer parts of its start, by which a shorter copy is known.
    pub marks: Arc<[u32]>,
}

impl TraceRecord {
    pub fn write_all(records: &[Self], change: &mut Change) -> io::Result<()> {
        for records in records.chunks(MAX_RECORDS) {
            let mut writer = ParquetWriter::new(SCHEMA)?;
            writer.add_group(|group| {
                write_column::<ByteArrayType, _>(group, records, |column, record| {
                    column.push(Some(format!("{:032x}", record.id).as_str().into()))
                })?;
                for index in 0..4 {
                    write_column::<Int64Type, _>(group, records, |column, record| {
                        let Self { head_id, bytes, samples, last_date, .. } = *record;
                        column.push(Some(
                            [head_id, bytes.cast_signed(), samples.cast_signed(), last_date][index],
                        ))
                    })?;
                }
                write_column::<ByteArrayType, _>(group, records, |column, record| {
                    column.push(Some(
                        Vec::from_iter(record.marks.iter().flat_map(|mark| mark.to_le_bytes())).into(),
                    ))
                })
            })?;
            change.add(FileName::new(Table::Traces, None)?, &writer.finish(&())?)?;
        }
        Ok(())
    }

    pub fn read_all(snapshot: &Snapshot, name: FileName) -> Result<Vec<Self>, Diagnostic> {
        let file = ParquetFile::<()>::open(snapshot, name)?;
        Self::decode(&file).map_err(|cause| snapshot.damage(name, cause))
    }

    fn decode(file: &ParquetFile<()>) -> Result<Vec<Self>, String> {
        let mut records = Vec::new();
        for group in file.row_groups()? {
            let rows = Some(group.layout.rows).filter(|&rows| rows <= MAX_RECORDS).ok_or(DAMAGED)?;
            let mut ids = Column::<Bytes>::open(&group, "id")?;
            let mut numbers =
                Column::<i64>::open_all(&group, ["head_id", "bytes", "samples", "last_unix_ns"])?;
            let mut marks = Column::<Bytes>::open(&group, "marks")?;
            ids.load(rows)?;
            marks.load(rows)?;
            Column::load_all(&mut numbers, rows)?;
            let record = |row| {
                let number = |column: usize| numbers[column].value(row).copied();
                let (marks, _) = marks.text(row).unwrap_or_default().as_chunks();
                Some(Self {
                    id: u128::from_str_radix(str::from_utf8(ids.text(row)?).ok()?, 16).ok()?,
                    head_id: number(0)?,
                    bytes: number(1)?.cast_unsigned(),
                    samples: number(2)?.cast_unsigned(),
                    last_date: number(3)?,
                    marks: marks.iter().copied().map(u32::from_le_bytes).collect(),
                })
            };
            for row in 0..rows {
                records.push(record(row).ok_or(DAMAGED)?);
            }
        }
        Ok(records)
    }
}

impl Snapshot {
    pub fn trace_files(&self) -> impl Iterator<Item = FileName> {
        self.files().filter(|name| name.table == Table::Traces)
    }
}
