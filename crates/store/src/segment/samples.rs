//! The table of samples.

use std::io;

use bytes::Bytes;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use stackmill_columns::{Column, RowGroup};
use stackmill_model::pprof::{decode_text, encode_text};
use stackmill_model::{Counts, LabelKey, LabelSet, LabelValue};

use super::summary::Summary;
use crate::parquet_file::{DAMAGED, ParquetWriter, write_column};
use crate::sample_table::{SampleTable, Series};

const SCHEMA: &str = "message sample {
    optional int64 unix_ns;
    optional binary event (STRING); optional binary unit (STRING); optional binary kind (STRING);
    optional int64 weight; optional int64 samples; optional int64 stack_id;
    required group labels (MAP) {
        repeated group key_value { required binary key (STRING); required binary value (STRING); }
    }
    optional int64 decimals; optional int64 event_index;
}";
const ROWS_AT_ONCE: usize = 4096;

/// A series as the values of columns.
struct SeriesValues {
    /// The event's name, unit and kind.
    texts: [Option<ByteArray>; 3],
    /// The keys and the values.
    labels: [Vec<ByteArray>; 2],
    /// The decimals, and the event's index.
    numbers: [i64; 2],
}

impl SeriesValues {
    fn of(series: &Series, table: &SampleTable) -> Self {
        let (event, stored) = (&series.event, |text: &[u8]| ByteArray::from(encode_text(text)));
        let unit = event.unit_name();
        let index = table.events.iter().position(|own| own == event).unwrap_or(0);
        Self {
            texts: [Some(&*event.name), Some(unit), event.kind.map(|kind| kind.name())]
                .map(|text| text.map(Into::into)),
            labels: [
                series.labels.first_values().map(|(key, _)| stored(key.name())).collect(),
                series.labels.first_values().map(|(_, value)| stored(&value.text())).collect(),
            ],
            numbers: [series.decimals.into(), index as i64],
        }
    }
}

pub(super) fn encode(table: &SampleTable, summary: &Summary) -> io::Result<Vec<u8>> {
    let series = Vec::from_iter(table.series.values.iter().map(|series| SeriesValues::of(series, table)));
    let rows = &table.rows;
    let mut writer = ParquetWriter::new(SCHEMA)?;
    writer.add_group(|group| {
        write_column::<Int64Type, _>(group, rows, |column, row| column.push(Some(row.unix_ns)))?;
        for index in 0..3 {
            write_column::<ByteArrayType, _>(group, rows, |column, row| {
                column.push(series[row.series as usize].texts[index].clone())
            })?;
        }
        write_column::<Int64Type, _>(group, rows, |column, row| {
            column.push(Some(row.counts.weight.cast_signed()))
        })?;
        write_column::<Int64Type, _>(group, rows, |column, row| {
            column.push(Some(row.counts.samples.cast_signed()))
        })?;
        write_column::<Int64Type, _>(group, rows, |column, row| {
            column.push(Some(table.stacks.id(row.stack)))
        })?;
        for index in 0..2 {
            write_column::<ByteArrayType, _>(group, rows, |column, row| {
                column.push_list(series[row.series as usize].labels[index].iter().cloned())
            })?;
        }
        for index in 0..2 {
            write_column::<Int64Type, _>(group, rows, |column, row| {
                column.push(Some(series[row.series as usize].numbers[index]))
            })?;
        }
        Ok(())
    })?;
    writer.finish(summary)
}

/// What is equal for the rows of a run: the date, the decimals, the event's index, and the cells of the labels.
#[derive(Default, PartialEq)]
struct RunKey {
    numbers: [i64; 3],
    labels: [Vec<u32>; 2],
}

/// Calls `visit` for each run of rows that have one series and one date, with their stacks' ids and their counts.
/// Without `has_labels`, those columns are not read.
pub(super) fn for_each_run(
    groups: &[RowGroup],
    summary: &Summary,
    has_labels: bool,
    mut visit: impl FnMut(&Series, i64, &[(i64, Counts)]) -> Result<(), String>,
) -> Result<(), String> {
    for group in groups {
        let names = ["unix_ns", "decimals", "event_index", "stack_id", "weight", "samples"];
        let mut numbers = Column::<i64>::open_all(group, names)?;
        let mut labels = [Column::<Bytes>::absent(), Column::absent()];
        if has_labels {
            labels = Column::open_all(group, ["labels.key", "labels.value"])?;
        }
        let (mut key, mut series, mut run) = (RunKey::default(), None, Vec::new());
        for first in (0..group.layout.rows).step_by(ROWS_AT_ONCE) {
            let rows = ROWS_AT_ONCE.min(group.layout.rows - first);
            Column::load_all(&mut numbers, rows)?;
            Column::load_all(&mut labels, rows)?;
            for row in 0..rows {
                let value = |column: usize| numbers[column].value(row).copied().ok_or(DAMAGED);
                let own = [value(0)?, value(1)?, value(2)?];
                let cells = labels.each_ref().map(|column| column.cells(row));
                // The lists of cells are too short for a call of `memcmp`, which is slowest on empty ones.
                let has_same_labels = cells.iter().zip(&key.labels).all(|(own, last)| own.iter().eq(last));
                if series.is_none() || own != key.numbers || !has_same_labels {
                    if let Some(series) = &series {
                        visit(series, key.numbers[0], &run)?;
                    }
                    run.clear();
                    key = RunKey { numbers: own, labels: cells.map(<[u32]>::to_vec) };
                    series = Some(series_of(&key, &labels, row, summary).ok_or(DAMAGED)?);
                }
                let counts = Counts { weight: value(4)?.cast_unsigned(), samples: value(5)?.cast_unsigned() };
                run.push((value(3)?, counts));
            }
        }
        if let Some(series) = &series {
            visit(series, key.numbers[0], &run)?;
        }
    }
    Ok(())
}

fn series_of(
    key: &RunKey,
    [keys, values]: &[Column<Bytes>; 2],
    row: usize,
    summary: &Summary,
) -> Option<Series> {
    let [date, decimals, event] = key.numbers;
    let label = |(key, value): (Option<&Bytes>, Option<&Bytes>)| {
        Some((LabelKey::named(&decode_text(key?)), LabelValue::Text(decode_text(value?).into())))
    };
    Some(Series {
        event: summary.events.get(usize::try_from(event).ok().filter(|_| date >= 0)?)?.clone(),
        labels: keys.list(row).zip(values.list(row)).map(label).collect::<Option<LabelSet>>()?,
        decimals: u8::try_from(decimals).ok().filter(|&decimals| decimals <= 9)?,
    })
}
