//! Reads the records of one chunk. A frame line that was seen before costs one hash look-up.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::{Event, Place, Sample, SiteId, Stack, Unit, Visitor};
use stackmill_sys::Newlines;

use super::frame::{has_module, is_frame, is_source_line, location};
use super::header::Header;
use super::header_cache::HeaderCache;
use super::preamble::time_of_day;
use super::{Layout, is_lone_frame, is_whole_untimed};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::text::chain_cache::ChainCache;
use crate::text::chunks::reject_if_truncated;
use crate::text::syntax::{Lines, first_word};

pub(super) fn read(
    text: &[u8],
    newlines: Newlines,
    layout: Layout,
    has_only_dates: bool,
    visitor: &mut dyn Visitor,
) {
    let mut reader = Reader {
        lines: Lines::new(text),
        layout,
        has_only_dates,
        visitor,
        headers: HeaderCache::default(),
        chains: ChainCache::new(newlines),
        sites: Vec::new(),
        skipped: 0,
    };
    let mut events = Events::default();
    while reader.record(&mut events).is_some() {}
    reject_if_truncated(text, reader.lines.count, reader.visitor);
    reader.visitor.count_lines(reader.lines.count, reader.skipped);
}

/// An event's name, and whether its samples have a period.
type EventKey<'a> = (&'a [u8], bool);

/// The events that have occurred.
#[derive(Default)]
struct Events<'a> {
    list: Vec<(EventKey<'a>, Arc<Event>)>,
    indexes: HashMap<EventKey<'a>, usize>,
    /// The index of the last sample's event, which spares most samples the hashing.
    latest: usize,
}

impl<'a> Events<'a> {
    #[inline]
    fn of(&mut self, header: &Header<'a>) -> &Arc<Event> {
        let key = (header.event, header.period.is_some());
        if self.list.get(self.latest).is_none_or(|(latest, _)| *latest != key) {
            self.latest = *self.indexes.entry(key).or_insert(self.list.len());
            if self.latest == self.list.len() {
                self.list.push((key, Arc::new(event_of(header))));
            }
        }
        &self.list[self.latest].1
    }
}

fn event_of(header: &Header<'_>) -> Event {
    let mut event = match header.event {
        [] => Event::unnamed(),
        name => Event::new(name.to_str_lossy(), Unit::Samples),
    };
    if header.period.is_some() {
        event.unit = if event.is_perf_clock() { Unit::Nanoseconds } else { Unit::Events };
    }
    event
}

struct Reader<'a, 'v> {
    lines: Lines<'a>,
    layout: Layout,
    has_only_dates: bool,
    visitor: &'v mut dyn Visitor,
    headers: HeaderCache<'a>,
    chains: ChainCache<'a>,
    sites: Vec<SiteId>,
    skipped: u64,
}

impl<'a> Reader<'a, '_> {
    /// Reads a line, and if that starts a record, the rest of it.
    #[inline]
    fn record(&mut self, events: &mut Events<'a>) -> Option<()> {
        let before = self.lines.clone();
        let line = self.lines.next()?;
        let first_line = Place::Line(self.lines.count);
        if line.trim_ascii().is_empty() {
            return Some(());
        }
        let header = match self.header(line) {
            Some(header) if header.is_side_band() => return Some(()),
            Some(header) => header,
            None if is_frame(line) => {
                self.lines = before;
                if self.layout != Layout::Headless {
                    let _ = self.frames(false);
                    self.visitor.reject(first_line, "these frames have no sample's header above them");
                    return Some(());
                }
                Header::default()
            }
            None => {
                let is_cut = self.lines.ended_abruptly()
                    && !line.starts_with(b"#")
                    && line.iter().any(u8::is_ascii_digit);
                if is_cut {
                    self.visitor.reject(first_line, "the log is cut off inside a sample's header");
                }
                self.skipped += u64::from(!is_cut && !line.starts_with(b"#") && !line.starts_with(b"|"));
                return Some(());
            }
        };
        let ends_whole = line.trim_ascii_end().ends_with(b")")
            || line.trim_ascii_end().ends_with(b":") && !header.event.is_empty();
        if self.lines.ended_abruptly()
            && !ends_whole
            && (header.event.is_empty() || header.payload.contains(&b'('))
        {
            self.visitor.reject(first_line, "the log is cut off inside a sample's header");
            return Some(());
        }
        let event = events.of(&header);
        let Header { comm, pid, tid, cpu, time, period, .. } = header;
        let mut sample = Sample { comm, pid, tid, cpu, time, ..Sample::new(event, period.unwrap_or(1)) };
        if self.has_only_dates {
            sample.unix_ns = time_of_day(line);
        }
        let is_wanted = self.visitor.admit(&mut sample);
        if is_wanted {
            let table = self.visitor.sites();
            if let Some(sites) = self.chains.read(&mut self.lines, tid.unwrap_or(0), table, location) {
                self.visitor.keep(&sample, Stack::Sites(sites));
                return Some(());
            }
        }
        match self.frames(is_wanted) {
            _ if !is_wanted => {}
            Err((line, cause)) => self.visitor.reject(Place::Line(line), cause),
            Ok(()) => {
                if self.sites.is_empty()
                    && let Some(own) = header.own_frame()
                {
                    self.sites.extend(self.visitor.sites().intern_named(own, || location(own)));
                }
                self.sites.reverse();
                self.visitor.keep(&sample, Stack::Sites(&self.sites));
            }
        }
        Some(())
    }

    #[inline]
    fn header(&mut self, line: &'a [u8]) -> Option<Header<'a>> {
        match self.layout {
            _ if line.starts_with(b"\t") => None,
            Layout::Timed => self.headers.read(line),
            Layout::Untimed => {
                let header = Header::without_time(line);
                let has_frames = self.lines.clone().next().is_some_and(is_frame);
                let has_numbers = header.tid.is_some() || header.period.is_some();
                let stands_alone = has_numbers
                    && !line.starts_with(b"# ")
                    && (!header.event.is_empty() || line.ends_with(b" ") || is_whole_untimed(line));
                (has_frames || stands_alone).then_some(header)
            }
            Layout::Headless => None,
        }
    }

    /// Reads to the record's end. The error is the first line that spoils it, and why.
    #[inline]
    fn frames(&mut self, is_wanted: bool) -> Result<(), (u64, &'static str)> {
        self.sites.clear();
        let table = self.visitor.sites();
        let mut result = Ok(());
        let mut previous = None;
        loop {
            let before = self.lines.clone();
            let Some(line) = self.lines.next().filter(|line| !line.is_empty()) else { return result };
            if line[0] != b'\t'
                && (!is_frame(line) || self.layout == Layout::Untimed && is_whole_untimed(line))
            {
                if line.trim_ascii().is_empty() {
                    return result;
                }
                // Another program's output can land among the frames. A header ends them, even a damaged one.
                let is_like_header = line.iter().filter(|byte| byte.is_ascii_digit()).count() >= 8
                    || Header::with_time(line).is_some();
                if is_like_header || self.layout != Layout::Timed || !self.lines.rest().starts_with(b"\t") {
                    self.lines = before;
                    return result;
                }
                self.skipped += 1;
                continue;
            }
            let mut text = line;
            if self.lines.rest().starts_with(b"  ") && self.lines.clone().next().is_some_and(is_source_line) {
                self.lines.next();
                text = &before.rest()[..self.lines.at - 1 - before.at];
            } else if self.lines.ended_abruptly()
                && !has_module(line)
                && previous.map_or(line.contains_str(" (") || first_word(line).1.is_empty(), has_module)
            {
                return Err((self.lines.count, "the log is cut off inside a frame"));
            }
            previous = Some(line);
            if self.sites.len() == MAX_FRAMES {
                result = result.and(Err((self.lines.count, TOO_DEEP)));
            } else if is_wanted {
                match table.intern_named(text, || location(text)) {
                    Some(site) => self.sites.push(site),
                    None if line.trim_ascii().is_empty() => return result,
                    None => {
                        result =
                            result.and(Err((self.lines.count, "the frame does not start with an address")))
                    }
                }
            } else if line.len() < 8 && line.trim_ascii().is_empty() {
                return result;
            }
            if self.layout == Layout::Headless && is_lone_frame(line) {
                return result;
            }
        }
    }
}
