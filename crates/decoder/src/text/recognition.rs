//! Chooses among the text formats, on the text inside any envelopes.

use std::borrow::Cow;

use super::lines::with_plain_spaces;
use super::service::{self, Evidence};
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
/// Those that [`Evidence`] tells apart.
const OF_SERVICES: &[Format] = &[service::FORMAT, service::JSTACK, service::GO, service::PYTHON];
/// Those that are known by their frames.
const WITH_FRAMES: &[Format] =
    &[eu_stack::FORMAT, gdb::FORMAT, bcc::FORMAT, systemtap::FORMAT, dtrace::FORMAT];
/// Those that other text can resemble.
const PLAIN: &[Format] = &[perf_script::FORMAT, folded::DIFFERENTIAL, folded::FORMAT];

pub const FORMATS: [&[Format]; 4] = [WITH_TITLE, OF_SERVICES, WITH_FRAMES, PLAIN];

pub fn recognise(head: &[u8]) -> Option<&'static Format> {
    let unwrapped = envelope::streams_of(head);
    let mut streams = Vec::from_iter(unwrapped.iter().map(Vec::as_slice));
    if streams.is_empty() {
        streams.push(head);
    }
    let texts: Vec<Cow<'_, [u8]>> = streams.iter().map(|text| with_plain_spaces(text)).collect();
    let first_of = |formats: &'static [Format]| {
        formats.iter().find(|format| texts.iter().any(|text| (format.recognises)(text)))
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
    let longest = streams.iter().max_by_key(|text| text.len())?;
    let is_plain = |format: &&Format| {
        (format.recognises)(longest)
            && (unwrapped.is_empty() || !(format.is_doubtful)(longest) || (format.recognises)(head))
    };
    of_tool
        .or_else(|| evidence.format())
        .or_else(|| PLAIN.iter().find(is_plain))
        .or_else(|| evidence.has_unread_frames().then_some(&service::FORMAT))
}
