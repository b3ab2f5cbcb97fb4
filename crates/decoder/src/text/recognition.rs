//! Chooses among the text formats, on the text inside any envelopes.

use std::borrow::Cow;

use super::plain::with_plain_spaces;
use super::service::{self, Evidence};
use super::stamp::starts_record;
use super::syntax::Lines;
use super::{
    bcc, bpftrace, dtrace, envelope, eu_stack, folded, gdb, ghcprof, macos_sample, massif, perf_script,
    systemtap, valgrind, vsprof, vtune, xctrace,
};
use crate::Format;

/// The formats that announce themselves.
const WITH_TITLE: &[Format] = &[
    xctrace::FORMAT,
    vsprof::FORMAT,
    vtune::FORMAT,
    macos_sample::FORMAT,
    ghcprof::FORMAT,
    massif::FORMAT,
    valgrind::FORMAT,
    bpftrace::JSON_FORMAT,
    bpftrace::FORMAT,
];
/// The formats that [`Evidence`] tells apart.
const OF_SERVICES: &[Format] = &[service::FORMAT, service::JSTACK, service::GO, service::PYTHON];
/// The formats that are known by their frames.
const WITH_FRAMES: &[Format] =
    &[eu_stack::FORMAT, gdb::FORMAT, bcc::FORMAT, systemtap::FORMAT, dtrace::FORMAT];
/// The formats that other text can resemble.
const PLAIN: &[Format] = &[perf_script::FORMAT, folded::DIFFERENTIAL, folded::FORMAT];

pub const FORMATS: [&[Format]; 4] = [WITH_TITLE, OF_SERVICES, WITH_FRAMES, PLAIN];

/// Text without the lines that start a logger's records, which no tool's output has far into a log.
fn without_records(text: &[u8]) -> Vec<u8> {
    let mut rest = Vec::new();
    for line in Lines::new(text).filter(|line| !starts_record(line)) {
        rest.extend_from_slice(line);
        rest.push(b'\n');
    }
    rest
}

/// `is_late` says that the text comes after much else in which nothing was found.
pub fn recognise(head: &[u8], is_late: bool) -> Option<&'static Format> {
    let unwrapped = envelope::streams_of(head);
    let mut streams = Vec::from_iter(unwrapped.iter().map(Vec::as_slice));
    if streams.is_empty() {
        streams.push(head);
    }
    let texts: Vec<Cow<'_, [u8]>> = streams.iter().map(|text| with_plain_spaces(text)).collect();
    let others: Vec<Cow<'_, [u8]>> = texts
        .iter()
        .map(|text| if is_late { without_records(text).into() } else { Cow::from(&**text) })
        .collect();
    let first_of = |formats: &'static [Format]| {
        formats.iter().find(|format| others.iter().any(|text| (format.recognises)(text)))
    };
    if let Some(format) = first_of(WITH_TITLE) {
        return Some(format);
    }
    let mut evidence = Evidence::default();
    for text in &texts {
        evidence.add(text);
    }
    // A debugger's session can show the program's own errors, and is still about its backtraces.
    let of_tool = if evidence.is_of_released_format() { None } else { first_of(WITH_FRAMES) };
    let longest = streams.iter().zip(&others).max_by_key(|(text, _)| text.len());
    let longest: &[u8] =
        longest.map(|(text, other)| if is_late && other.len() < text.len() / 4 { &[][..] } else { text })?;
    let is_plain = |format: &&Format| {
        (format.recognises)(longest)
            && (unwrapped.is_empty() || !(format.is_doubtful)(longest) || (format.recognises)(head))
    };
    of_tool
        .or_else(|| evidence.format())
        .or_else(|| PLAIN.iter().find(is_plain))
        .or_else(|| evidence.has_unread_frames().then_some(&service::FORMAT))
}
