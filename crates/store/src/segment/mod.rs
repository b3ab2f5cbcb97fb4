//! A segment: samples of one date, of traces with the same events, with their stacks and their frames.

mod batch;
mod frames;
mod samples;
mod stacks;
mod summary;

use std::io;
use std::sync::Arc;

use stackmill_columns::RowGroup;
use stackmill_model::Diagnostic;

pub use self::batch::{Detail, SegmentBatch};
use self::frames::Frames;
pub use self::summary::Summary;
use crate::DAY;
use crate::change::Change;
use crate::file_name::{FileName, Table};
use crate::parquet_file::{DAMAGED, ParquetFile};
use crate::sample_table::{SampleTable, StoredRow};
use crate::snapshot::Snapshot;

/// A segment of which only the summary has been read.
#[derive(Clone, Debug)]
pub struct Segment {
    pub name: FileName,
    pub summary: Arc<Summary>,
}

/// The row groups of a segment's three files, with their checksums verified.
struct Content {
    summary: Arc<Summary>,
    samples: Vec<RowGroup>,
    stacks: Vec<RowGroup>,
    frames: Vec<RowGroup>,
    bytes: usize,
}

/// `table` has rows of one day, and no more than a segment takes.
pub(crate) fn write(mut table: SampleTable, change: &mut Change) -> io::Result<()> {
    table.merge_rows();
    let summary = Summary::of(&table);
    let name = FileName::new(Table::Samples, Some(summary.first_date / DAY))?;
    change.add(name.in_table(Table::Frames), &frames::encode(&table.stacks)?)?;
    // Stacks with the same callers compress well side by side.
    let mut order = Vec::from_iter(0..table.stacks.len() as u32);
    order.sort_unstable_by_key(|&stack| table.stacks.stack(stack));
    change.add(name.in_table(Table::Stacks), &stacks::encode(&table, &order)?)?;
    change.add(name, &samples::encode(&table, &summary)?)
}

impl Segment {
    pub fn open(snapshot: &Snapshot, name: FileName) -> Result<Self, Diagnostic> {
        let summary = ParquetFile::<Summary>::open(snapshot, name)?.into_content();
        Ok(Self { name, summary: Arc::new(summary) })
    }

    /// All three files are checked for any query, so that all queries agree on what damage has cost.
    fn content(&self, snapshot: &Snapshot) -> Result<Content, Diagnostic> {
        let mut bytes = 0;
        let mut read = |table| {
            let name = self.name.in_table(table);
            let file = ParquetFile::<serde::de::IgnoredAny>::open(snapshot, name)?;
            bytes += file.len();
            file.row_groups().map_err(|cause| snapshot.damage(name, cause))
        };
        let (samples, stacks, frames) = (read(Table::Samples)?, read(Table::Stacks)?, read(Table::Frames)?);
        Ok(Content { summary: self.summary.clone(), samples, stacks, frames, bytes })
    }

    pub(crate) fn check(&self, snapshot: &Snapshot) -> Result<(), Diagnostic> {
        self.content(snapshot).map(drop)
    }

    /// Adds its rows to a table of the same events; or none of them, if it is damaged.
    pub(crate) fn add_to(&self, table: &mut SampleTable, snapshot: &Snapshot) -> Result<(), Diagnostic> {
        let rows_before = table.rows.len();
        if let Err(cause) = self.content(snapshot)?.add_to(table) {
            table.rows.truncate(rows_before);
            return Err(snapshot.damage(self.name, cause));
        }
        table.events.clone_from(&self.summary.events);
        table.add_warnings(&self.summary.warnings());
        *table.traces.get_or_insert(0) += self.summary.traces.min(u32::MAX.into());
        Ok(())
    }

    pub(crate) fn remove(name: FileName, change: &mut Change) {
        for table in Table::OF_SEGMENT.into_iter().rev() {
            change.remove(name.in_table(table));
        }
    }
}

impl Content {
    fn add_to(&self, table: &mut SampleTable) -> Result<(), String> {
        let frames = Frames::read(&self.frames)?;
        let own = &mut table.stacks;
        let stacks = stacks::read(
            &self.stacks,
            |_| true,
            |id| frames.location(id).map(|location| own.insert_location(id, || Arc::new(location))),
        )?;
        for (id, locations) in stacks.iter() {
            own.insert_stack(id, locations);
        }
        samples::for_each_run(&self.samples, &self.summary, true, |series, unix_ns, rows| {
            let series = table.series.intern(series.clone());
            for &(id, counts) in rows {
                let stack = table.stacks.find(id).ok_or(DAMAGED)?;
                table.rows.push(StoredRow { unix_ns, series, stack, trace: 0, counts });
            }
            Ok(())
        })
    }
}
