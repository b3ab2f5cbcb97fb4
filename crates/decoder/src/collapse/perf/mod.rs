//! `stackcollapse-perf.pl` and `inferno-collapse-perf`. Where the two differ, this follows inferno.

mod frame;
mod header;

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::{Batch, Event, Frame, Location, Sample, SiteId, Stack, Visitor};
use stackmill_sys::Newlines;

use self::frame::FrameLine;
use self::header::Header;
use super::Collapse;
use crate::text::chain_cache::ChainCache;
use crate::text::chunks::{self, Splitter};
use crate::text::perf_script;
use crate::text::syntax::Lines;

const NOT_EXPANDED: &str =
    "look-ups for --inline that found nothing (newer perf needs `perf script -F +dsoff`)";

pub struct Perf {
    flags: Arc<Collapse>,
    /// The one event that is kept: the first, unless a flag names it.
    event: Option<Vec<u8>>,
    /// A sample of another event hides all up to the next blank line, even in a later chunk.
    is_hiding: bool,
    has_begun: bool,
}

impl Perf {
    pub fn new(flags: Collapse) -> Self {
        Self {
            event: flags.event_filter.clone().map(String::into_bytes),
            flags: Arc::new(flags),
            is_hiding: false,
            has_begun: false,
        }
    }
}

fn events(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    Lines::new(text)
        .filter(|line| !line.starts_with(b"#"))
        .filter_map(|line| Header::parse(line.trim_ascii_end())?.event)
}

impl Splitter for Perf {
    fn split_point(&self, text: &[u8]) -> usize {
        perf_script::split_point(text)
    }

    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        perf_script::resume_point(text)
    }

    fn batch(&mut self, text: Bytes) -> Option<Box<dyn Batch>> {
        // A clock time in a banner would pass for the first event, and hide every sample.
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let banner = if is_first { perf_script::banner_len(&text) } else { 0 };
        let banner_lines =
            Lines::new(&text[..banner]).filter(|line| !matches!(line, [] | [b'#', ..])).count() as u64;
        let text = text.slice(banner..);
        self.event = self.event.take().or_else(|| events(&text).next().map(<[u8]>::to_vec));
        let chunk = TextChunk {
            text: text.clone(),
            flags: self.flags.clone(),
            event: self.event.clone(),
            is_hiding: self.is_hiding,
            banner_lines,
        };
        let ends_open = text.lines().next_back().is_some_and(|last| !last.trim_ascii().is_empty());
        self.is_hiding =
            ends_open && (self.is_hiding || events(&text).any(|event| Some(event) != self.event.as_deref()));
        Some(Box::new(chunk))
    }
}

struct TextChunk {
    text: Bytes,
    flags: Arc<Collapse>,
    event: Option<Vec<u8>>,
    is_hiding: bool,
    banner_lines: u64,
}

impl Batch for TextChunk {
    fn byte_size(&self) -> usize {
        self.text.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut reader = Reader {
            chunk: self,
            lines: Lines::new(&self.text),
            visitor,
            event: Arc::new(Event::unnamed()),
            chains: ChainCache::new(Newlines::of(&self.text)),
            key: Vec::new(),
            sites: Vec::new(),
            losses: BTreeMap::new(),
            other_events: BTreeMap::new(),
        };
        if self.is_hiding {
            reader.hide();
        }
        while let Some(line) = reader.line() {
            reader.record(line);
        }
        let Reader { visitor, losses, other_events, lines, .. } = reader;
        for (what, count) in losses {
            visitor.remark(what, count);
        }
        for (event, count) in other_events {
            let kept = self.event.as_deref().unwrap_or_default().as_bstr();
            visitor.remark(
                &format!(
                    "samples of the event `{}`, left out since only `{kept}` is kept (see --event-filter)",
                    event.as_bstr()
                ),
                count,
            );
        }
        chunks::reject_if_truncated(&self.text, lines.count, visitor);
        visitor.count_lines(lines.count + self.banner_lines, self.banner_lines);
    }
}

struct Reader<'a, 'v> {
    chunk: &'a TextChunk,
    lines: Lines<'a>,
    visitor: &'v mut dyn Visitor,
    event: Arc<Event>,
    chains: ChainCache<'a>,
    key: Vec<u8>,
    /// Leaf first.
    sites: Vec<SiteId>,
    losses: BTreeMap<&'static str, u64>,
    other_events: BTreeMap<&'a [u8], u64>,
}

impl<'a> Reader<'a, '_> {
    #[inline]
    fn line(&mut self) -> Option<&'a [u8]> {
        loop {
            let line = self.lines.next()?;
            if !line.starts_with(b"#") {
                return Some(line.trim_ascii_end());
            }
            if !line.starts_with(b"# ") && Header::parse(line).is_some_and(|header| header.event.is_some()) {
                self.lose("samples taken for comments, since their thread's name starts with `#`");
            }
        }
    }

    fn lose(&mut self, what: &'static str) {
        *self.losses.entry(what).or_default() += 1;
    }

    fn hide(&mut self) {
        while let Some(line) = self.line().filter(|line| !line.is_empty()) {
            if !line.starts_with(b"\t")
                && Header::parse(line).is_some_and(|header| !header.payload.is_empty())
            {
                self.lose("one-line samples left out because they follow one of another event");
            }
        }
    }

    #[inline]
    fn record(&mut self, line: &'a [u8]) {
        let Some(header) = Header::parse(line) else {
            if !line.is_empty() {
                self.lose("lines that are neither a sample's header nor part of a sample");
            }
            return;
        };
        if let Some(other) = header.event.filter(|&event| Some(event) != self.chunk.event.as_deref()) {
            *self.other_events.entry(other).or_default() += 1;
            return self.hide();
        }
        self.sites.clear();
        let is_java = header.comm.starts_with(b"java");
        let mut has_root = true;
        let tid =
            header.tid.iter().fold(0i64, |hash, &digit| hash.wrapping_mul(10).wrapping_add(digit.into()));
        let flags = &*self.chunk.flags;
        let is_plain = header.payload.is_empty()
            && !is_java
            && !flags.srcline
            && flags.skip_after.is_empty()
            && flags.inline.is_none();
        let table = self.visitor.sites();
        let describe = |line: &[u8]| {
            Some(
                FrameLine::parse(line)
                    .filter(|frame| !frame.name.starts_with('('))?
                    .location(flags, false, None, None),
            )
        };
        if is_plain && let Some(sites) = self.chains.read(&mut self.lines, tid, table, describe) {
            self.sites.extend(sites.iter().rev());
        } else if header.payload.is_empty() {
            while let Some(line) = self.line().filter(|line| !line.is_empty()) {
                has_root = has_root && self.frame(line, is_java);
            }
        } else {
            has_root = self.frame(header.payload, is_java);
            if self.lines.rest().starts_with(b"\t") {
                self.lose("call chains left out because text follows the event's name, as with tracepoints");
            }
        }
        if self.sites.is_empty() {
            return self.lose("samples left out because they have no frames");
        }
        if has_root {
            self.root(&header);
        }
        self.sites.reverse();
        let mut sample = Sample { tid: Some(tid), ..Sample::new(&self.event, header.period.unwrap_or(1)) };
        if self.visitor.admit(&mut sample) {
            self.visitor.keep(&sample, Stack::Sites(&self.sites));
        }
    }

    /// Returns false if the frame's callers are to be dropped.
    #[inline]
    fn frame(&mut self, line: &[u8], is_java: bool) -> bool {
        let flags = &*self.chunk.flags;
        let has_source =
            flags.srcline && FrameLine::parse(line).is_some_and(|frame| !frame.is_wholly_unknown());
        let source = if has_source { self.lines.next() } else { None };
        let mut key = line;
        if is_java || source.is_some() {
            self.key.clear();
            for part in [line, b"\n", &[is_java.into()], source.unwrap_or_default()] {
                self.key.extend_from_slice(part);
            }
            key = &self.key;
        }
        let losses = &mut self.losses;
        let describe = || {
            let frame = FrameLine::parse(line).filter(|frame| !frame.name.starts_with('('))?;
            let inlined = frame.expanded(flags);
            if inlined == Some(None) {
                *losses.entry(NOT_EXPANDED).or_default() += 1;
            }
            Some(frame.location(flags, is_java, inlined.flatten(), source))
        };
        match self.visitor.sites().intern_named(key, describe) {
            Some(site) => self.sites.push(site),
            None if FrameLine::parse(line).is_some() => {
                self.lose("frames left out because their name starts with `(`")
            }
            None => self.lose("lines within a sample left out because they do not end in `(module)`"),
        }
        flags.skip_after.is_empty()
            || FrameLine::parse(line).is_none_or(|frame| !flags.skip_after.contains(&frame.name))
    }

    #[inline]
    fn root(&mut self, header: &Header<'_>) {
        let flags = &self.chunk.flags;
        // No frame's line starts with a newline.
        self.key.clear();
        self.key.push(b'\n');
        self.key.extend(header.comm.iter().map(|&byte| if byte == b' ' { b'_' } else { byte }));
        if flags.tid || flags.pid {
            self.key.push(b'-');
            self.key.extend_from_slice(header.pid);
        }
        if flags.tid {
            self.key.push(b'/');
            self.key.extend_from_slice(header.tid);
        }
        let describe = || {
            let frames =
                self.key[1..].to_str_lossy().rsplit(';').map(|name| Frame::named(name.as_bytes())).collect();
            Some(Location { frames, ..Location::default() })
        };
        self.sites.extend(self.visitor.sites().intern_named(&self.key, describe));
    }
}
