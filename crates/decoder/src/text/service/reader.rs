//! Finds the records of a service's log, by offering each line to the reader of each language.

use std::sync::LazyLock;

use super::log::{Line, Log, Start, TOO_LONG};
use super::record::{LoggedStack, Record};
use super::{
    dotnet, go, java, java_threads, jvm_crash, kernel, node, php, py_spy, python, ruby, rust, sanitizer,
    structured,
};
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// One way of writing stacks.
pub struct Reader {
    /// Reads the record that a line is the first sure sign of, and returns whether there is one. It may look at the
    /// lines above for the record's start.
    pub read: for<'a> fn(&mut Log<'a>, Line<'a>) -> bool,
    /// A line is offered only if it starts with one of `first_bytes`, or ends with one of `last_bytes`.
    pub first_bytes: &'static [u8],
    pub last_bytes: &'static [u8],
    pub language: Languages,
}

/// The formats of the first release, each of which read one language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Languages {
    All,
    JavaThreads,
    Go,
    Python,
}

/// In the order in which they are tried.
static READERS: [Reader; 13] = [
    java::READER,
    node::READER,
    dotnet::READER,
    python::READER,
    go::READER,
    java_threads::READER,
    py_spy::READER,
    php::READER,
    sanitizer::READER,
    rust::READER,
    ruby::READER,
    kernel::READER,
    jvm_crash::READER,
];

/// For each first byte and each last byte of a line, a bit for each reader that wants it.
static READERS_BY_BYTE: LazyLock<[[u32; 256]; 2]> = LazyLock::new(|| {
    let mut tables = [[0; 256]; 2];
    for (index, reader) in READERS.iter().enumerate() {
        for (table, bytes) in tables.iter_mut().zip([reader.first_bytes, reader.last_bytes]) {
            bytes.iter().for_each(|&byte| table[usize::from(byte)] |= 1 << index);
        }
    }
    tables
});

impl Languages {
    pub fn reads_all(self) -> bool {
        self == Self::All
    }
}

/// A record, and how it lies in the text.
pub struct Found<'r, 'a> {
    pub record: &'r Record<'a>,
    /// The line that it was found by.
    pub first: Line<'r>,
    pub end: usize,
    /// Whether more text could change it.
    pub has_reached_end: bool,
    pub language: Languages,
}

/// Offers a line to the readers. On success the record is in `log`.
#[inline]
fn read_record<'a>(log: &mut Log<'a>, first: Line<'a>, languages: Languages) -> Option<Languages> {
    log.record.start = first.start;
    log.record_lines = 0;
    let [by_first, by_last] = &*READERS_BY_BYTE;
    let mut wanting = by_first[usize::from(*first.text.first()?)] | by_last[usize::from(*first.text.last()?)];
    while wanting != 0 {
        let Reader { read, language, .. } = READERS[wanting.trailing_zeros() as usize];
        wanting &= wanting - 1;
        if languages.reads_all() || languages == language {
            if read(log, first) {
                if log.is_too_long() {
                    log.record.fault = Some((first.start, TOO_LONG));
                    while let Some(line) = log.line_at(log.at).filter(|line| line.indent > 0) {
                        log.take(line);
                    }
                } else if log.record.stacks.iter().any(|stack| stack.frames.len() > MAX_FRAMES) {
                    log.reject(first, TOO_DEEP);
                }
                return Some(language);
            }
            log.at = first.end;
        }
    }
    log.record.fault = None;
    None
}

fn clear_record(log: &mut Log<'_>) {
    let mut stacks = std::mem::take(&mut log.record.stacks);
    stacks.clear();
    log.record = Record { stacks, ..Record::default() };
    log.floor = log.at;
    log.record_lines = 0;
}

/// Calls `then` with each record. Returns the first line of which it took the end of the text to say that no record
/// starts there, if there is one.
pub fn read_log(
    text: &[u8],
    start: Start,
    languages: Languages,
    then: &mut dyn FnMut(Found<'_, '_>),
) -> Option<usize> {
    let mut log = Log { start, ..Log::new(text) };
    let (mut undecided, mut sign) = (None, None);
    while let Some(first) = log.line_at(log.at) {
        log.take(first);
        log.has_reached_end = false;
        if first.is_blank() {
            continue;
        }
        if let Some(language) = read_record(&mut log, first, languages) {
            then(Found {
                record: &log.record,
                first,
                end: log.at,
                has_reached_end: log.has_reached_end,
                language,
            });
            clear_record(&mut log);
        } else if log.has_reached_end {
            undecided = undecided.or(Some(first.start));
        } else {
            if sign.is_none_or(|sign| sign < first.start) {
                sign = Some(structured::next_sign(text, first.start));
            }
            if sign >= Some(first.end) {
                continue;
            }
            let is_record = structured::read(first.text, first.start, languages, &mut |record| {
                // zap's console format adds the stack of the call that logged the error.
                if !first.text.starts_with(b"{") && first.text.ends_with(b"}") {
                    go::bare_frames(&mut log);
                }
                then(Found {
                    record,
                    first,
                    end: log.at,
                    has_reached_end: log.has_reached_end,
                    language: Languages::All,
                });
            });
            if is_record {
                clear_record(&mut log);
            }
        }
    }
    undecided
}

/// The stacks in the text of a structured record's field, or why it has none.
pub fn stacks_in_field(text: &[u8], languages: Languages) -> (Vec<LoggedStack<'_>>, Option<&'static str>) {
    let mut log = Log { is_field: true, ..Log::new(text) };
    let (mut stacks, mut fault) = (Vec::new(), None);
    while let Some(first) = log.peek() {
        log.take(first);
        if read_record(&mut log, first, languages).is_some() {
            match log.record.fault {
                Some((_, cause)) => fault = Some(cause),
                None => stacks.append(&mut log.record.stacks),
            }
            clear_record(&mut log);
        }
    }
    let fault = fault.filter(|_| stacks.is_empty());
    (stacks, fault)
}
