//! Finds the records of a service's log, by offering each line to the reader of each language.

use super::log::{Line, Log, Start, TOO_LONG};
use super::record::{LoggedStack, Record};
use super::{
    dotnet, go, java, java_threads, jvm_crash, kernel, node, php, py_spy, python, ruby, rust, sanitizer,
    structured,
};
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// Reads the record that `first` is the first sure sign of, and returns whether there is one. It may look at the
/// lines above for the record's start. It is called for nearly every line, so it has to refuse one quickly.
type Read = for<'a> fn(&mut Log<'a>, Line<'a>) -> bool;

/// The formats of the first release, each of which read one language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Languages {
    All,
    JavaThreads,
    Go,
    Python,
}

/// In the order in which they are tried.
static READERS: [(Read, Languages); 13] = [
    (java::read, Languages::All),
    (node::read, Languages::All),
    (dotnet::read, Languages::All),
    (python::read, Languages::Python),
    (go::read, Languages::Go),
    (java_threads::read, Languages::JavaThreads),
    (py_spy::read, Languages::All),
    (php::read, Languages::All),
    (sanitizer::read, Languages::All),
    (rust::read, Languages::All),
    (ruby::read, Languages::All),
    (kernel::read, Languages::All),
    (jvm_crash::read, Languages::All),
];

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
    for &(read, language) in &READERS {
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
