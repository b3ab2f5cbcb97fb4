//! Records of one line that have a stack in a field: JSON, logfmt, and JSON after a logger's prefix.

use std::borrow::Cow;

use bstr::{ByteSlice, ByteVec};

use super::frame_lists::{frame_list, join_names};
use super::log::{LoggedStack, Record, StackKind};
use super::reader::{Languages, stacks_in_field};
use super::unread::find_frame;
use crate::labels;
use crate::text::escapes::{unescape, unquote};
use crate::text::json_value::Value;
use crate::text::lines::plain;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::stamp::Stamp;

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
/// How often JSON may be encoded in a string of JSON.
const MAX_ENCODINGS: usize = 3;
const MALFORMED: &str = "the record is cut off or spoiled";

/// What one field holds, and how well that stands for the record's error.
#[derive(Default)]
struct Candidate<'a> {
    stacks: Vec<LoggedStack<'a>>,
    fault: Option<&'static str>,
    rank: u8,
}

impl<'a> Candidate<'a> {
    /// A logger may add the stack of the call that logged the error, beside the error's own.
    fn new(key: &[u8], stacks: Vec<LoggedStack<'a>>, fault: Option<&'static str>) -> Self {
        let has_type = stacks.first().is_some_and(|stack| !stack.exception.is_empty());
        let is_of_error = key.has("rr") || key.has("xc");
        let rank = if stacks.is_empty() {
            u8::from(fault.is_some())
        } else {
            2 + 2 * u8::from(has_type) + u8::from(is_of_error)
        };
        Self { stacks, fault, rank }
    }

    fn of_text(key: &[u8], text: &'a [u8], languages: Languages) -> Self {
        if !text.contains(&b'\n') && !text.trim_ascii_start().starts_with(b"at ") {
            return Self::default();
        }
        let (mut stacks, fault) = stacks_in_field(text, languages);
        // A logger can make a record of each line of a stack, and those are no errors of their own.
        let is_named_stack = || ["tack", "race"].iter().any(|word| key.has(word));
        if stacks.iter().all(|stack| stack.frames.len() <= 1 && stack.exception.is_empty())
            && !is_named_stack()
        {
            stacks.clear();
        }
        Self::new(key, stacks, fault)
    }

    fn keep_better(&mut self, other: Self) {
        if other.rank > self.rank {
            *self = other;
        }
    }

    fn error(&mut self) -> Option<&mut LoggedStack<'a>> {
        self.stacks.first_mut().filter(|stack| stack.kind == StackKind::Error)
    }
}

/// The next place in a log from which on a line may be worth parsing. Most of a service's lines are not.
pub fn next_sign(text: &[u8], from: usize) -> usize {
    pattern!(r#"\\n|\tat |\\tat |    at |": ?\[[{" ]"#)
        .find_at(text, from)
        .map_or(text.len(), |sign| sign.start())
}

/// Puts back the line breaks of a stack whose logger replaced them by spaces, a bar or another separator.
fn with_line_breaks(text: &[u8]) -> Option<Vec<u8>> {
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
fn prepare(value: &mut Value<'_>, encodings: usize) {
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
            (cause, cause_object) = (found, Some(value));
        } else if found.rank > own.rank {
            is_direct = !matches!(value, Value::Object(_));
            own = found;
        }
    }
    if own.rank == 0 && languages.reads_all() {
        own = Candidate::new(key, Vec::from_iter(super::frame_lists::monolog_trace(object)), None);
        is_direct = true;
    }
    let Some(error) = own.error() else {
        own.keep_better(cause);
        return own;
    };
    // A record's own `name` and `type` are its logger's.
    let name = object.text_of(if is_record { &TYPE_KEYS[..5] } else { &TYPE_KEYS });
    if is_direct && matches!(error.exception, b"" | b"Error") && !name.is_empty() {
        error.exception = name;
    }
    if let Some(cause) = cause.error().filter(|_| error.cause.is_empty()) {
        let shared =
            cause_object.and_then(|cause| cause.number_of(&["commonElementCount", "commonFramesCount"]));
        if object.get("exc_type").is_some() || object.get("InnerException").is_some() {
            error.join_cause(std::mem::take(cause));
        } else {
            super::java::fill_in(error, cause, shared.unwrap_or(0.0) as usize);
            error.replace_by_cause(std::mem::take(cause));
        }
    }
    Candidate::new(key, own.stacks, own.fault)
}

fn find<'a>(key: &[u8], value: &'a Value<'_>, languages: Languages, is_record: bool) -> Candidate<'a> {
    match value {
        Value::Text(text) => Candidate::of_text(key, text.as_bytes(), languages),
        Value::List(items) => find_in_list(key, items, languages),
        Value::Object(_) => find_in_object(key, value, languages, is_record),
        _ => Candidate::default(),
    }
}

fn record_of<'a>(found: Candidate<'a>, start: usize) -> Record<'a> {
    Record {
        start,
        stacks: found.stacks,
        fault: found.fault.map(|cause| (start, cause)),
        ..Record::default()
    }
}

fn read_json(
    json: &mut Value<'_>,
    start: usize,
    languages: Languages,
    then: &mut dyn FnMut(&Record<'_>),
) -> bool {
    prepare(json, 0);
    let found = find(b"", json, languages, true);
    if found.rank == 0 {
        return false;
    }
    let mut record = Record { stamp: json.stamp(), ..record_of(found, start) };
    let keys: [(&[u8], &[&str]); 2] = [
        (labels::HOST, &["hostname", "host", "host.name"]),
        (labels::SERVICE, &["service", "service.name", "service_name"]),
    ];
    for stack in &mut record.stacks {
        stack.pid = stack.pid.or(json.number_of(&["pid"]).map(|pid| pid as i64));
        for (label, keys) in keys {
            let nested = || json.get(keys[1]).or(json.get(keys[0]))?.get("name")?.text();
            let value = Some(json.text_of(keys)).filter(|value| !value.is_empty()).or_else(nested);
            stack.labels.extend(value.map(|value| (label.into(), value.into())));
        }
    }
    then(&record);
    true
}

/// What follows `key`, which ends in `=`, and any quote.
fn logfmt_value<'a>(line: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let at = line.find_iter(key).find(|&at| at == 0 || line[at - 1] == b' ')?;
    Some(line[at + key.len()..].trim_start_with(|c| c == '"'))
}

/// Reads the quoted values of a line that is no JSON, or else the whole of it with its escapes undone.
fn read_quoted(
    line: &[u8],
    start: usize,
    is_cut_json: bool,
    languages: Languages,
    then: &mut dyn FnMut(&Record<'_>),
) -> bool {
    let mut fields = Vec::new();
    let mut rest = line;
    let mut is_cut = false;
    while let Some((before, quoted)) = rest.around_first("\"") {
        let mut text = Vec::new();
        let after = unquote(quoted, &mut text);
        // In JSON the key is the string before.
        let key = match before.around_last(" ").map_or(before, |(_, key)| key) {
            b":" | b"" => fields
                .last()
                .map(|(_, text): &(Vec<u8>, Vec<u8>)| text[..text.len().min(32)].to_vec())
                .unwrap_or_default(),
            key => key.to_vec(),
        };
        is_cut = after.is_none() && matches!(before.trim_ascii_end(), [.., b'=' | b':']);
        fields.push((key, text));
        rest = after.unwrap_or_default();
    }
    let mut whole = Vec::new();
    unescape(line, &mut whole);
    let whole = with_line_breaks(&whole).unwrap_or(whole);
    // Quotes that are not a value's, as in Python's frames, cut a stack into pieces.
    let has_values = line.has("=\"") || line.has("\":");
    let mut best = Candidate::default();
    for (key, text) in fields.iter().filter(|_| has_values) {
        best.keep_better(Candidate::of_text(key, text, languages));
    }
    if best.rank == 0 {
        best = Candidate::of_text(b"", &whole, languages);
    }

    let is_cut = is_cut && fields.last().is_some_and(|(_, text)| find_frame(text).is_some());
    if is_cut || is_cut_json && (best.rank > 0 || line.has("tackTrace\":[") || line.has("\"frames\":")) {
        best = Candidate::new(b"", Vec::new(), Some(MALFORMED));
    }
    if best.rank == 0 {
        return false;
    }
    let dates = ["ts=", "time=", "timestamp="].into_iter().filter_map(|key| logfmt_value(line, key));
    let stamp = dates.filter_map(Stamp::at_start).map(|(stamp, _)| stamp).next();
    let mut record = Record { stamp, ..record_of(best, start) };
    for (label, key) in [(labels::HOST, "host="), (labels::SERVICE, "service=")] {
        let value = logfmt_value(line, key).and_then(|rest| rest.split(|byte| b" \"".contains(byte)).next());
        for stack in &mut record.stacks {
            stack.labels.extend(value.map(|value| (label.into(), value.into())));
        }
    }
    then(&record);
    true
}

/// Calls `then` with the line's record, if it has stacks or has lost one. `start` is the line's offset.
pub fn read(line: &[u8], start: usize, languages: Languages, then: &mut dyn FnMut(&Record<'_>)) -> bool {
    let Some(brace) = line.offset_of("{\"") else { return read_quoted(line, start, false, languages, then) };
    let text = line[brace..].to_str_lossy();
    if let Some((mut json, mut rest)) = Value::parse_start(&text) {
        let has_other_text = !rest.is_empty() || brace > 0;
        let mut has_record = read_json(&mut json, start, languages, then);
        // A log that was exported as a list can have all its records in one line.
        while let Some((mut json, after)) = rest.strip_prefix(',').and_then(Value::parse_start) {
            has_record |= read_json(&mut json, start, languages, then);
            rest = after;
        }
        return has_record || has_other_text && read_quoted(line, start, false, languages, then);
    }
    // Python's `NaN` is no JSON either, but loses nothing. After a cut, the next record may follow on the same line.
    let first_key = line.around_first(":").map_or(line, |(key, _)| key);
    let is_cut = brace == 0 && (!line.ends_with(b"}") || line[1..].has(first_key));
    read_quoted(line, start, is_cut, languages, then)
}
