//! Turns a chunk of a service's log into samples, on a worker.

use std::sync::Arc;

use bytes::Bytes;
use stackmill_model::{
    Batch, Event, Label, LabelKey, LabelValue, Place, Sample, SiteId, Stack, StackEnd, Visitor,
};

use super::dates::{LineDate, last_date};
use super::log::Start;
use super::reader::{Found, Languages, read_log};
use super::record::{LoggedStack, StackKind};
use super::unread::{UnreadFrames, find_frame};
use crate::labels;
use crate::text::chunks::{after_first_line, reject_if_truncated};
use crate::text::frame::site_of_key;
use crate::text::plain::plain;

pub struct Events {
    pub errors: Arc<Event>,
    pub threads: Arc<Event>,
    pub leaks: Arc<Event>,
}

pub struct LogChunk {
    pub text: Bytes,
    pub start: Start,
    /// The date of the last dated line before the chunk.
    pub date: LineDate,
    pub languages: Languages,
    pub events: Arc<Events>,
}

struct ChunkReading<'a> {
    chunk: &'a LogChunk,
    text: &'a [u8],
    visitor: &'a mut dyn Visitor,
    /// The end of the last record, and the number of lines up to there.
    done: usize,
    lines: u64,
    skipped: u64,
    unread: Option<UnreadFrames>,
    /// The last date in the text up to `dated`.
    date: LineDate,
    dated: usize,
    key: Vec<u8>,
    sites: Vec<SiteId>,
}

fn count_newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

impl ChunkReading<'_> {
    /// Passes over the lines before `end`, which belong to no record.
    fn skip_to(&mut self, end: usize) {
        let gap = &self.text[self.done..end];
        let mut at = 0;
        while let Some(start) = find_frame(&gap[at..]).map(|start| at + start) {
            at = after_first_line(&gap[start..]).map_or(gap.len(), |len| start + len);
            let first = || {
                let line = self.lines + count_newlines(&gap[..start]) + 1;
                UnreadFrames::starting_at(line, gap[start..at].trim_ascii())
            };
            self.unread.get_or_insert_with(first).lines += 1;
        }
        let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', gap).map(|newline| newline + 1));
        for line in starts.filter(|&start| start < gap.len()).map(|start| &gap[start..]) {
            let is_blank = line
                .iter()
                .find(|&&byte| byte == b'\n' || !byte.is_ascii_whitespace())
                .is_none_or(|&byte| byte == b'\n');
            self.lines += 1;
            self.skipped += u64::from(!is_blank);
        }
        self.done = end;
    }

    fn add_record(&mut self, found: &Found<'_, '_>) {
        let record = found.record;
        // A list of JSON has several records in one line.
        self.skip_to(record.start.max(self.done));
        if let Some((offset, cause)) = record.fault {
            let line = self.lines + count_newlines(&self.text[self.done..offset.max(self.done)]) + 1;
            self.visitor.reject(Place::Line(line), cause);
        } else if !record.stacks.is_empty() {
            let heading_end = after_first_line(&self.text[record.start..])
                .map_or(self.text.len(), |len| record.start + len);
            if record.stamp.is_some() {
                self.date = LineDate { stamp: record.stamp, is_alone: false };
            } else if let Some(date) = last_date(&self.text[self.dated.min(heading_end)..heading_end]) {
                self.date = date;
            }
            self.dated = heading_end;
            self.visitor.enter_line(self.lines + u64::from(record.start == self.done));
            for stack in &record.stacks {
                self.add_stack(stack);
            }
        }
        if let Some(remark) = record.remark {
            self.visitor.remark(remark, 1);
        }
        let own = &self.text[self.done..found.end];
        self.lines += count_newlines(own) + u64::from(own.last().is_some_and(|&last| last != b'\n'));
        self.done = found.end;
    }

    fn add_stack(&mut self, stack: &LoggedStack<'_>) {
        let events = &self.chunk.events;
        let event = match stack.kind {
            StackKind::Error => &events.errors,
            StackKind::Thread => &events.threads,
            StackKind::Leak => &events.leaks,
        };
        let end = if stack.is_truncated { StackEnd::Truncated.name() } else { "" };
        let stack_key = LabelKey::Stack;
        let known = [
            (labels::EXCEPTION, stack.exception),
            (labels::CAUSE, stack.root_cause()),
            (labels::STATE, stack.state),
            (stack_key.name(), end.as_bytes()),
        ];
        let pairs = known.into_iter().chain(stack.labels.iter().map(|(key, value)| (&**key, &**value)));
        let labels = pairs
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| Label { key, value: LabelValue::Text(value) });
        let labels = Vec::from_iter(labels);
        let mut sample = Sample {
            time: self.date.dump_time().filter(|_| stack.has_dump_time),
            unix_ns: self.date.unix_ns(),
            pid: stack.pid,
            tid: stack.tid,
            comm: stack.comm,
            labels: &labels,
            ..Sample::new(event, stack.weight.unwrap_or(1))
        };
        if self.visitor.admit(&mut sample) {
            let table = self.visitor.sites();
            self.sites.clear();
            for frame in stack.frames.iter().rev() {
                frame.write_key(&mut self.key);
                self.sites.extend(site_of_key(&self.key, table));
            }
            self.visitor.keep(&sample, Stack::Sites(&self.sites));
        }
    }
}

impl Batch for LogChunk {
    fn byte_size(&self) -> usize {
        self.text.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let text = plain(&self.text);
        let mut reading = ChunkReading {
            chunk: self,
            text: &text,
            visitor,
            done: 0,
            lines: 0,
            skipped: 0,
            unread: None,
            date: self.date,
            dated: 0,
            key: Vec::new(),
            sites: Vec::new(),
        };
        read_log(&text, self.start, self.languages, &mut |found| reading.add_record(&found));
        reading.skip_to(text.len());
        let ChunkReading { visitor, lines, skipped, unread, .. } = reading;
        if let Some(unread) = unread.filter(|_| self.languages.reads_all()) {
            unread.report(visitor);
        }
        reject_if_truncated(&self.text, lines, visitor);
        visitor.count_lines(lines, skipped);
    }
}
