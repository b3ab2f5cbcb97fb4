//! The logs of services: errors and thread dumps of many languages, among ordinary lines or in structured records.
//!
//! A language is a module with a `READER`, which is listed in `reader.rs`.

mod batch;
mod dates;
mod dotnet;
mod fields;
mod frame_lists;
mod go;
mod heading;
mod java;
mod java_threads;
mod jvm_crash;
mod kernel;
mod log;
mod node;
mod php;
mod py_spy;
mod python;
mod reader;
mod record;
mod ruby;
mod rust;
mod sanitizer;
mod split;
mod structured;
pub(super) mod unread;

use std::sync::Arc;

use bytes::Bytes;
use stackmill_model::{Batch, Clock, Event, EventKind, Unit};

use self::batch::{Events, LogChunk};
use self::dates::{LineDate, last_date};
use self::log::Start;
use self::reader::{Languages, read_log};
use self::record::StackKind;
use super::chunks::{self, EarlySplit, Splitter, after_last_line};
use super::plain::plain;
use crate::date::recorded_clock;
use crate::{DecodeError, Decoder, Format, Trace, TraceHeader};

/// Which stacks of a log are its default event, and so have the name `samples`.
#[derive(Clone, Copy)]
enum Main {
    Errors,
    Threads,
    /// Whichever come first.
    Either,
}

macro_rules! format_of {
    ($name:literal, $languages:ident, $main:ident) => {
        Format {
            is_service_log: true,
            ..Format::new($name, |_| false, |trace| open(trace, Languages::$languages, Main::$main))
        }
    };
}

/// The formats that can be asked for. [`recognise`] gives others of the same names, which read all languages.
pub const FORMAT: Format = format_of!("log", All, Errors);
pub const JSTACK: Format = format_of!("jstack", JavaThreads, Either);
pub const GO: Format = format_of!("go", Go, Either);
pub const PYTHON: Format = format_of!("python", Python, Either);

/// What the head of a log shows.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// The language of the first stack of each kind.
    errors: Option<Languages>,
    threads: Option<Languages>,
    unread_frames: usize,
}

impl Evidence {
    pub fn add(&mut self, text: &[u8]) {
        let text = plain(text);
        read_log(&text, Start::Boundary, Languages::All, &mut |found| {
            let kind = found.record.stacks.first().map(|stack| stack.kind);
            match kind {
                Some(StackKind::Thread) => self.threads = self.threads.or(Some(found.language)),
                Some(_) => self.errors = self.errors.or(Some(found.language)),
                None if found.record.fault.is_some() => self.unread_frames += 2,
                None => {}
            }
        });
        self.unread_frames += unread::frames_in(&text).take(2).count();
    }

    /// Whether it has stacks that the first release read.
    pub fn is_of_released_format(&self) -> bool {
        [self.errors, self.threads].into_iter().flatten().any(|language| !language.reads_all())
    }

    /// The format of a log that has stacks.
    pub fn format(&self) -> Option<&'static Format> {
        Some(match (self.errors, self.threads) {
            (Some(Languages::Go), _) => &const { format_of!("go", All, Errors) },
            (Some(Languages::Python), _) => &const { format_of!("python", All, Errors) },
            (Some(_), _) => &FORMAT,
            (None, Some(Languages::JavaThreads)) => &const { format_of!("jstack", All, Threads) },
            (None, Some(Languages::Go)) => &const { format_of!("go", All, Threads) },
            (None, Some(Languages::Python)) => &const { format_of!("python", All, Threads) },
            (None, Some(Languages::All)) => &const { format_of!("log", All, Threads) },
            (None, None) => return None,
        })
    }

    /// Whether it has frames, though no stack could be read.
    pub fn has_unread_frames(&self) -> bool {
        self.unread_frames >= 2
    }
}

fn events(main: Main) -> Events {
    let event = |kind: EventKind, is_main: bool| {
        let other = || Event { rank: 1, ..Event::new(kind.name(), Unit::Samples) };
        Arc::new(if is_main { Event::unnamed() } else { other() }.of_kind(kind))
    };
    Events {
        errors: event(EventKind::Errors, !matches!(main, Main::Threads)),
        threads: event(EventKind::Threads, !matches!(main, Main::Errors)),
        leaks: Arc::new(Event {
            rank: 2,
            is_sampled: false,
            ..Event::new("leaks", Unit::Bytes).of_kind(EventKind::Heap)
        }),
    }
}

fn open(trace: Trace, languages: Languages, main: Main) -> Result<Box<dyn Decoder>, DecodeError> {
    let events = Arc::new(events(main));
    Ok(chunks::decoder(trace, move || LogSplitter {
        languages,
        events: events.clone(),
        start: Start::Top,
        date: LineDate::default(),
        clock: None,
    }))
}

struct LogSplitter {
    languages: Languages,
    events: Arc<Events>,
    /// What comes before the next chunk.
    start: Start,
    date: LineDate,
    /// The clock of a JVM's dumps, which alone have times.
    clock: Option<Clock>,
}

fn dump_clock(text: &[u8], before: LineDate) -> Option<Clock> {
    let title = memchr::memmem::find(text, b"Full thread dump ")?;
    let date = last_date(&text[..after_last_line(&text[..title])]).unwrap_or(before);
    Some(recorded_clock(date.dump_time()?, date.unix_ns()?))
}

impl Splitter for LogSplitter {
    fn split_point(&self, text: &[u8]) -> usize {
        split::split_point(text, self.languages, None)
    }

    fn early_split_point(&self, text: &[u8], reason: EarlySplit) -> usize {
        split::split_point(text, self.languages, Some(reason))
    }

    fn is_whole(&self, rest: &[u8]) -> bool {
        split::is_whole(rest, self.languages)
    }

    fn batch(&mut self, text: Bytes) -> Option<Box<dyn Batch>> {
        if text.is_empty() {
            return None;
        }
        if self.clock.is_none() && self.events.threads.rank == 0 {
            self.clock = dump_clock(&text, self.date);
        }
        let date = self.date;
        self.date = last_date(&plain(&text)).unwrap_or(date);
        let start = std::mem::replace(&mut self.start, Start::Boundary);
        Some(Box::new(LogChunk { text, start, date, languages: self.languages, events: self.events.clone() }))
    }

    fn interrupt(&mut self) -> Option<Box<dyn Batch>> {
        self.start = Start::Gap;
        None
    }

    fn replay_len(&self) -> Option<u64> {
        Some(0)
    }

    fn header(&self) -> TraceHeader {
        TraceHeader { clock: self.clock, ..TraceHeader::default() }
    }
}
