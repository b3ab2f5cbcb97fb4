//! The batches of a log's streams as one, whose samples get what their envelopes say.

use std::sync::Arc;

use stackmill_model::{Batch, Label, LabelValue, Place, Sample, SiteTable, Stack, Visitor};

use super::wrapping::Writer;
use crate::text::stamp::Stamp;

/// Where a line of a stream came from.
#[derive(Clone, Copy)]
pub(super) struct SourceLine {
    pub number: u64,
    pub offset: u64,
    pub stamp: Option<Stamp>,
}

/// Some whole records of one stream.
pub(super) struct Piece {
    pub batches: Vec<Box<dyn Batch>>,
    pub lines: Vec<SourceLine>,
    pub writer: Arc<Writer>,
}

#[derive(Default)]
pub(super) struct UnwrappedBatch {
    pub pieces: Vec<Piece>,
    /// The lines whose envelopes could not be opened.
    pub rejections: Vec<(u64, &'static str)>,
    pub lines_before: u64,
    pub line_count: u64,
}

/// Stands between a piece's batches and the real visitor.
struct PieceVisitor<'a> {
    inner: &'a mut dyn Visitor,
    batch: &'a UnwrappedBatch,
    piece: &'a Piece,
    /// The lines of the piece's earlier batches.
    lines_done: u64,
    stamp: Option<Stamp>,
    /// The date of the sample that was admitted last.
    unix_ns: Option<i64>,
}

impl UnwrappedBatch {
    fn place_of(&self, number: u64) -> Place {
        Place::Line(number.wrapping_sub(self.lines_before))
    }
}

impl Batch for UnwrappedBatch {
    fn byte_size(&self) -> usize {
        let size_of_piece = |piece: &Piece| {
            size_of_val(&*piece.lines) + piece.batches.iter().map(|batch| batch.byte_size()).sum::<usize>()
        };
        size_of_val(&*self.pieces) + self.pieces.iter().map(size_of_piece).sum::<usize>()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        for piece in &self.pieces {
            let mut outer = PieceVisitor {
                inner: visitor,
                batch: self,
                piece,
                lines_done: 0,
                stamp: None,
                unix_ns: None,
            };
            for batch in &piece.batches {
                batch.decode(&mut outer);
            }
        }
        for &(number, cause) in &self.rejections {
            visitor.reject(self.place_of(number), cause);
        }
        visitor.count_lines(self.line_count, 0);
    }
}

impl PieceVisitor<'_> {
    fn source_of(&self, line: u64) -> Option<&SourceLine> {
        let index = self.lines_done.saturating_add(line).saturating_sub(1);
        self.piece.lines.get(index as usize).or(self.piece.lines.last())
    }

    fn place_of(&self, place: Place) -> Place {
        let source = if let Place::Line(line) = place { self.source_of(line) } else { None };
        source.map_or(Place::Line(self.batch.line_count), |source| self.batch.place_of(source.number))
    }

    /// Calls `then` with the sample as its envelopes complete it. The record's own labels come first.
    fn complete<T>(
        &mut self,
        sample: &Sample<'_>,
        then: impl FnOnce(&mut dyn Visitor, Sample<'_>) -> T,
    ) -> T {
        let writer = &self.piece.writer;
        let mut joined = Vec::new();
        if !writer.labels.is_empty() {
            let added =
                writer.labels.iter().filter(|(key, _)| sample.labels.iter().all(|own| own.key != *key));
            joined.reserve(sample.labels.len() + writer.labels.len());
            joined.extend_from_slice(sample.labels);
            joined.extend(added.map(|(key, value)| Label { key, value: LabelValue::Text(value) }));
        }
        let labels = if joined.is_empty() { sample.labels } else { &joined };
        then(self.inner, Sample { labels, unix_ns: self.unix_ns, pid: sample.pid.or(writer.pid), ..*sample })
    }
}

impl Visitor for PieceVisitor<'_> {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.unix_ns = self.stamp.map_or(sample.unix_ns, |stamp| stamp.or_better(sample.unix_ns));
        let (is_admitted, time, weight) =
            self.complete(sample, |visitor, mut whole| (visitor.admit(&mut whole), whole.time, whole.weight));
        sample.time = time;
        sample.weight = weight;
        is_admitted
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        self.complete(sample, |visitor, whole| visitor.keep(&whole, stack));
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.inner.reject(self.place_of(place), cause);
    }

    fn sites(&mut self) -> &mut SiteTable {
        self.inner.sites()
    }

    fn enter_line(&mut self, line: u64) {
        self.stamp = self.source_of(line).and_then(|source| source.stamp);
    }

    fn note_unread_frames(&mut self, lines: u64, first: Place, first_text: &[u8]) {
        self.inner.note_unread_frames(lines, self.place_of(first), first_text);
    }

    fn count_lines(&mut self, all: u64, skipped: u64) {
        self.lines_done += all;
        self.inner.count_lines(0, skipped);
    }

    fn remark(&mut self, what: &str, count: u64) {
        self.inner.remark(what, count);
    }
}
