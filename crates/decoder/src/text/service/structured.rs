//! Records of one line that have a stack in a field: JSON, logfmt, and JSON after a logger's prefix.

use bstr::ByteSlice;

use super::fields::{Candidate, find, prepare, with_line_breaks};
use super::reader::Languages;
use super::record::Record;
use super::unread::find_frame;
use crate::labels;
use crate::text::escapes::{unescape, unquote};
use crate::text::json_value::Value;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::stamp::Stamp;

const MALFORMED: &str = "the record is cut off or spoiled";

/// The next place in a log from which on a line may be worth parsing. Most of a service's lines are not.
pub fn next_sign(text: &[u8], from: usize) -> usize {
    pattern!(r#"\\n|\tat |\\tat |    at |": ?\[[{" ]"#)
        .find_at(text, from)
        .map_or(text.len(), |sign| sign.start())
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
