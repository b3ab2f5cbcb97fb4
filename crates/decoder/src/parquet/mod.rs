//! Our own Parquet files. Each row group is a batch.

mod layout;
mod rows;

use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_columns::{GroupLayout, MAGIC, RowGroup};
use stackmill_model::{Diagnostic, Source};

use self::layout::Layout;
use self::rows::SampleGroup;
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader};

pub const FORMAT: Format = Format {
    needs_seeking: |_| true,
    can_grow: false,
    is_doubtful,
    ..Format::new("parquet", |head| head.starts_with(MAGIC) && head.contains(&0), open)
};

/// The columns' names are in the footer. Where that lies past the head, our compression is all that shows.
fn is_doubtful(head: &[u8]) -> bool {
    const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
    if head.ends_with(MAGIC) {
        return !(head.contains_str("stack") && head.contains_str("weight"));
    }
    !head[..head.len().min(64)].contains_str(ZSTD)
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let Layout { groups, has_locations, header, diagnostics } =
        Layout::of(&*trace.source).map_err(DecodeError::Unreadable)?;
    Ok(Box::new(Parquet {
        source: trace.source,
        groups: groups.into_iter(),
        has_locations,
        header,
        diagnostics,
    }))
}

struct Parquet {
    source: Box<dyn Source>,
    groups: std::vec::IntoIter<GroupLayout>,
    has_locations: bool,
    header: TraceHeader,
    diagnostics: Vec<Diagnostic>,
}

impl Decoder for Parquet {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let Some(layout) = self.groups.next() else { return Ok(Step::End) };
        let place = layout.place();
        let bytes = match self.source.read_at(place.start, place.end - place.start) {
            Ok(bytes) => Arc::new(bytes),
            Err(cause) => {
                self.diagnostics
                    .push(Diagnostic::damage(format!("reading failed at byte {}: {cause}", place.start)));
                return Ok(Step::End);
            }
        };
        let (has_locations, has_clock) = (self.has_locations, self.header.clock.is_some());
        let group = RowGroup { layout, offset: place.start, bytes };
        Ok(Step::Batch(Box::new(SampleGroup { group, has_locations, has_clock })))
    }

    fn header(&self) -> TraceHeader {
        self.header.clone()
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}
