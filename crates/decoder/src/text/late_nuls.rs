//! Reads a chunk in which its worker has found NULs, as if the dispatcher had found them.

use std::io;

use bytes::Bytes;
use stackmill_model::{Fill, Place, Sample, SiteTable, Source, Stack, Visitor};

use super::chunks::{Splitter, bare_decoder};
use crate::Step;

/// `splitter` has to be as it was before the chunk.
pub fn decode(chunk: Bytes, splitter: impl Splitter + 'static, visitor: &mut dyn Visitor) {
    let mut decoder = bare_decoder(Box::new(OneChunk(Some(chunk))), splitter);
    let mut offset = LineOffset { visitor, lines_before: 0 };
    while let Ok(Step::Batch(batch)) = decoder.step() {
        batch.decode(&mut offset);
    }
}

struct OneChunk(Option<Bytes>);

impl Source for OneChunk {
    fn refill(&mut self, _unread: &[u8]) -> io::Result<Fill> {
        Ok(self.0.take().map_or(Fill::End, Fill::More))
    }
}

/// Numbers the lines of several batches as those of one.
struct LineOffset<'a> {
    visitor: &'a mut dyn Visitor,
    lines_before: u64,
}

impl Visitor for LineOffset<'_> {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.visitor.admit(sample)
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        self.visitor.keep(sample, stack);
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.visitor.reject(place.after_lines(self.lines_before), cause);
    }

    fn sites(&mut self) -> &mut SiteTable {
        self.visitor.sites()
    }

    fn count_lines(&mut self, all: u64, skipped: u64) {
        self.lines_before += all;
        self.visitor.count_lines(all, skipped);
    }
}
