//! Envelopes that are a line of JSON.

use bstr::ByteSlice;

use super::Opened;
use super::wrapping::{Field, Wrapping};
use crate::text::escapes::unquote;
use crate::text::json_value::Value;
use crate::text::search::LineSearch;
use crate::text::stamp::Stamp;
use crate::text::syntax::number;

const DOCKER_START: &[u8] = b"{\"log\":\"";

/// A message without a newline is part of a longer line.
fn docker_message<'a>(message: &'a [u8], wrapping: &mut Wrapping) -> Opened<'a> {
    wrapping.is_partial = !message.ends_with(b"\n");
    wrapping.is_unescaped = true;
    Opened::Message(message.strip_suffix(b"\n").unwrap_or(message))
}

/// The stream and the date, from what follows the message in the order that Docker itself writes.
#[inline]
fn usual_docker_end<'a>(text: &'a [u8], wrapping: &mut Wrapping) -> Option<(&'a [u8], Stamp)> {
    let (stream, rest) = text.strip_prefix(b",\"stream\":\"std")?.split_at_checked(3)?;
    let (stamp, rest) = wrapping.stamp_at_start(rest.strip_prefix(b"\",\"time\":\"")?)?;
    (rest == b"\"}").then_some((stream, stamp))
}

/// Docker's json-file, and what Fluentd and Fluent Bit make of it.
pub(super) fn docker<'a>(line: &'a [u8], wrapping: &mut Wrapping, buffer: &'a mut Vec<u8>) -> Opened<'a> {
    let start = line.strip_prefix(DOCKER_START);
    // Most messages have no escape but their newline, and need no copy.
    if let Some(text) = start
        && let Some(end) = memchr::memchr2(b'\\', b'"', text)
        && let Some((stream, stamp)) =
            text[end..].strip_prefix(b"\\n\"").and_then(|end| usual_docker_end(end, wrapping))
    {
        wrapping.date(stamp);
        wrapping.add(Field::Other, stream);
        return Opened::Message(&text[..end]);
    }
    buffer.clear();
    if let Some((stream, stamp)) = start.and_then(|text| usual_docker_end(unquote(text, buffer)?, wrapping)) {
        wrapping.date(stamp);
        wrapping.add(Field::Other, stream);
        return docker_message(buffer, wrapping);
    }
    if !line.starts_with(b"{") || !line.has("\"log\"") {
        return Opened::Bare;
    }
    let text = line.to_str_lossy();
    let Some(record) = Value::parse(&text) else {
        return if start.is_some() { Opened::Malformed } else { Opened::Bare };
    };
    let stream = record.text_of(&["stream", "source"]).strip_prefix(b"std");
    let (Some(Value::Text(message)), Some(stream)) = (record.get("log"), stream) else { return Opened::Bare };
    if let Some(stamp) = record.stamp() {
        wrapping.date(stamp);
    }
    wrapping.add(Field::Other, stream);
    let source = record.get("kubernetes").unwrap_or(&record);
    wrapping.add(Field::Host, source.text_of(&["host"]));
    wrapping.add(Field::Pod, source.text_of(&["pod_name"]));
    wrapping.add(Field::Container, source.text_of(&["container_name"]).trim_start_with(|c| c == '/'));
    buffer.clear();
    buffer.extend_from_slice(message.as_bytes());
    let opened = docker_message(buffer, wrapping);
    // A forwarder drops the newline, and has a field for parts.
    if record.get("kubernetes").is_some() || record.get("source").is_some() || record.get("time").is_none() {
        wrapping.is_partial =
            record.text_of(&["logtag", "_p"]) == b"P" || record.text_of(&["partial_last"]) == b"false";
    }
    opened
}

/// `journalctl -o json`.
pub(super) fn journal<'a>(line: &'a [u8], wrapping: &mut Wrapping, buffer: &'a mut Vec<u8>) -> Opened<'a> {
    // `-o json-seq` starts each line with a record separator.
    let line = line.strip_prefix(b"\x1e").unwrap_or(line);
    if !line.starts_with(b"{") {
        return Opened::Bare;
    }
    // Any line that is cut is taken for one of these. That cannot make a log seem to have them.
    if !line.ends_with(b"}") {
        return Opened::Malformed;
    }
    if !line.has("\"__REALTIME_TIMESTAMP\"") {
        return Opened::Bare;
    }
    let text = line.to_str_lossy();
    let Some(record) = Value::parse(&text) else { return Opened::Malformed };
    buffer.clear();
    match record.get("MESSAGE") {
        Some(Value::Text(message)) => buffer.extend_from_slice(message.as_bytes()),
        // A message with control characters is a list of bytes.
        Some(Value::List(bytes)) => {
            buffer.extend(bytes.iter().filter_map(Value::number).map(|byte| byte as u8))
        }
        // Without `--all`, a message of over 4 KiB is null.
        Some(Value::Other) => return Opened::Malformed,
        _ => {}
    }
    wrapping.is_unescaped = true;
    let microseconds = number(record.text_of(&["__REALTIME_TIMESTAMP"]));
    if let Some(unix_ns) = microseconds.and_then(|time| time.checked_mul(1000)?.try_into().ok()) {
        wrapping.date(Stamp::Exact(unix_ns));
    }
    let service = record.text_of(&["SYSLOG_IDENTIFIER", "_SYSTEMD_UNIT", "_COMM"]);
    wrapping.add(Field::Host, record.text_of(&["_HOSTNAME"]));
    wrapping.add(Field::Service, service.strip_suffix(b".service").unwrap_or(service));
    wrapping.add(Field::Container, record.text_of(&["CONTAINER_NAME"]));
    wrapping.add(Field::Pid, record.text_of(&["_PID", "SYSLOG_PID"]));
    if record.get("CONTAINER_NAME").is_some() {
        // Docker tells standard output from standard error by the priority.
        wrapping.add(Field::Other, record.text_of(&["PRIORITY"]));
    }
    wrapping.is_partial = record.text_of(&["CONTAINER_PARTIAL_MESSAGE"]) == b"true"
        || record.text_of(&["_LINE_BREAK"]) == b"line-max";
    Opened::Message(buffer.strip_suffix(b"\n").unwrap_or(buffer))
}
