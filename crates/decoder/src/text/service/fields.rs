//! Finds the error among the fields of a structured record.

use std::borrow::Cow;

use bstr::ByteVec;

use super::frame_lists::{frame_list, join_names, monolog_trace};
use super::java::fill_in;
use super::reader::{Languages, stacks_in_field};
use super::record::{LoggedStack, StackKind};
use crate::text::json_value::Value;
use crate::text::pattern;
use crate::text::plain::plain;
use crate::text::search::LineSearch;

/// Where an error's object has its cause, or the members of a group.
const CAUSE_KEYS: [&str; 9] = [
    "cause",
    "previous",
    "InnerException",
    "innerException",
    "inner",
    "aggregateErrors",
    "errors",
    "exceptions",
    "InnerExceptions",
];
/// Where it has its type. The first [`SURE_TYPE_KEYS`] mean nothing else.
const TYPE_KEYS: [&str; 12] = [
    "exc_type",
    "exception_class",
    "exception.type",
    "error.type",
    "error.kind",
    "className",
    "ClassName",
    "class",
    "type",
    "Type",
    "kind",
    "name",
];
const SURE_TYPE_KEYS: usize = 5;
/// How often JSON may be encoded in a string of JSON.
const MAX_ENCODINGS: usize = 3;

/// What one field holds, and how well that stands for the record's error.
#[derive(Default)]
pub struct Candidate<'a> {
    pub stacks: Vec<LoggedStack<'a>>,
    pub fault: Option<&'static str>,
    /// 0 if it holds nothing.
    pub rank: u8,
}

impl<'a> Candidate<'a> {
    /// A logger may add the stack of the call that logged the error, beside the error's own.
    pub fn new(key: &[u8], stacks: Vec<LoggedStack<'a>>, fault: Option<&'static str>) -> Self {
        let has_type = stacks.first().is_some_and(|stack| !stack.exception.is_empty());
        let is_of_error = ["err", "Err", "exc", "Exc"].iter().any(|word| key.has(word));
        let rank = if stacks.is_empty() {
            u8::from(fault.is_some())
        } else {
            2 + 2 * u8::from(has_type) + u8::from(is_of_error)
        };
        Self { stacks, fault, rank }
    }

    pub fn of_text(key: &[u8], text: &'a [u8], languages: Languages) -> Self {
        if !text.contains(&b'\n') && !text.trim_ascii_start().starts_with(b"at ") {
            return Self::default();
        }
        let (mut stacks, fault) = stacks_in_field(text, languages);
        // A logger can make a record of each line of a stack, and those are no errors of their own.
        let is_named_stack = || ["stack", "Stack", "trace", "Trace"].iter().any(|word| key.has(word));
        if stacks.iter().all(|stack| stack.frames.len() <= 1 && stack.exception.is_empty())
            && !is_named_stack()
        {
            stacks.clear();
        }
        Self::new(key, stacks, fault)
    }

    pub fn keep_better(&mut self, other: Self) {
        if other.rank > self.rank {
            *self = other;
        }
    }

    fn error(&mut self) -> Option<&mut LoggedStack<'a>> {
        self.stacks.first_mut().filter(|stack| stack.kind == StackKind::Error)
    }
}

/// Puts back the line breaks of a stack whose logger replaced them by spaces, a bar or another separator.
pub fn with_line_breaks(text: &[u8]) -> Option<Vec<u8>> {
    if text.contains(&b'\n') || !text.has("\tat ") && !text.has("    at ") {
        return None;
    }
    let line_start = pattern!(
        r"(?:\xe2\x80\xa8|\r| ?\| ?| )(\t+(?:at |\.\.\. |Suppressed: )|\t*Caused by: |   +at | *--- End of )|(?:\xe2\x80\xa8| ?\|)$"
    );
    // One frame after some text is more likely a line behind a prefix.
    line_start.find_iter(text).nth(1)?;
    Some(line_start.replace_all(text, b"\n$1").into_owned())
}

/// Rewrites what is not yet in the shape that stacks are read from.
pub fn prepare(value: &mut Value<'_>, encodings: usize) {
    match value {
        Value::Text(text) if text.starts_with("{\"") && encodings < MAX_ENCODINGS => {
            if let Some(mut inner) = Value::parse(text).map(Value::into_owned) {
                prepare(&mut inner, encodings + 1);
                *value = inner;
            }
        }
        Value::Text(text) => {
            if let Some(lines) = with_line_breaks(text.as_bytes()) {
                *text = lines.into_string_lossy().into();
            }
            if let Cow::Owned(plain) = plain(text.as_bytes()) {
                *text = plain.into_string_lossy().into();
            }
        }
        Value::List(items) if items.iter().all(|item| item.text().is_some()) && !items.is_empty() => {
            let mut text = Vec::new();
            for line in items.iter().filter_map(Value::text) {
                text.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(line));
                text.push(b'\n');
            }
            *value = Value::Text(text.into_string_lossy().into());
        }
        Value::List(items) => {
            for item in items {
                join_names(item);
                prepare(item, encodings);
            }
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(_, value)| prepare(value, encodings)),
        _ => {}
    }
}

fn find_in_list<'a>(key: &[u8], items: &'a [Value<'_>], languages: Languages) -> Candidate<'a> {
    if let Some(frames) = frame_list(key, items).filter(|_| languages.reads_all()) {
        return Candidate::new(key, vec![LoggedStack::error(b"", frames)], None);
    }
    let mut found = items
        .iter()
        .map(|item| (item, find(key, item, languages, false)))
        .filter(|(_, found)| found.rank > 0);
    let mut first = found.next().map(|(_, first)| first).unwrap_or_default();
    // structlog lists an exception, and then its causes.
    for (_, mut cause) in found.take_while(|(item, _)| item.get("is_cause").is_some()) {
        if let Some((error, cause)) = first.error().zip(cause.error()) {
            error.join_cause(std::mem::take(cause));
        }
    }
    first
}

fn find_in_object<'a>(
    key: &[u8],
    object: &'a Value<'_>,
    languages: Languages,
    is_record: bool,
) -> Candidate<'a> {
    let Value::Object(fields) = object else { return Candidate::default() };
    let (mut own, mut cause) = (Candidate::default(), Candidate::default());
    let mut cause_object = None;
    let mut is_direct = false;
    for (name, value) in fields.iter().filter(|(name, _)| !name.starts_with("suppressed")) {
        let found = find(name.as_bytes(), value, languages, false);
        if CAUSE_KEYS.contains(&&**name) && cause.rank == 0 {
            cause = found;
            cause_object = Some(value);
        } else if found.rank > own.rank {
            is_direct = !matches!(value, Value::Object(_));
            own = found;
        }
    }
    if own.rank == 0 && languages.reads_all() {
        own = Candidate::new(key, Vec::from_iter(monolog_trace(object)), None);
        is_direct = true;
    }
    let Some(error) = own.error() else {
        own.keep_better(cause);
        return own;
    };
    // A record's own `name` and `type` are its logger's.
    let name = object.text_of(if is_record { &TYPE_KEYS[..SURE_TYPE_KEYS] } else { &TYPE_KEYS });
    if is_direct && matches!(error.exception, b"" | b"Error") && !name.is_empty() {
        error.exception = name;
    }
    if let Some(cause) = cause.error().filter(|_| error.cause.is_empty()) {
        let shared =
            cause_object.and_then(|cause| cause.number_of(&["commonElementCount", "commonFramesCount"]));
        if object.get("exc_type").is_some() || object.get("InnerException").is_some() {
            error.join_cause(std::mem::take(cause));
        } else {
            fill_in(error, cause, shared.unwrap_or(0.0) as usize);
            error.replace_by_cause(std::mem::take(cause));
        }
    }
    Candidate::new(key, own.stacks, own.fault)
}

pub fn find<'a>(key: &[u8], value: &'a Value<'_>, languages: Languages, is_record: bool) -> Candidate<'a> {
    match value {
        Value::Text(text) => Candidate::of_text(key, text.as_bytes(), languages),
        Value::List(items) => find_in_list(key, items, languages),
        Value::Object(_) => find_in_object(key, value, languages, is_record),
        _ => Candidate::default(),
    }
}
