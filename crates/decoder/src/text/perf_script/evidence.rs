//! Tells `perf script` from a service's log, in which a line can parse as a header or a frame by chance.

use super::frame::{is_frame, is_source_line};
use super::header::Header;
use super::is_whole_untimed;
use crate::text::syntax::{Lines, first_word, indent, name_and_group};

/// perf pads a thread's name, and an address, to this width.
const COLUMN_WIDTH: usize = 16;
/// Logs count from 1970, and perf from the boot.
const EPOCH_SIZED_NANOSECONDS: u64 = 1_000_000_000 * 1_000_000_000;

enum Evidence {
    /// Only perf writes such a line.
    Decisive,
    /// The line fits, which counts if the lines after it do too.
    Fitting,
    Foreign,
}

pub fn is_enough_in(head: &[u8]) -> bool {
    let (mut banner, mut fitting, mut foreign) = (0, 0, 0);
    let mut lines = Lines::new(head);
    while let Some(line) = lines.next().filter(|line| !line.contains(&0)) {
        if is_blank(line) {
            continue;
        }
        match evidence(line, lines.clone().find(|next| !is_blank(next))) {
            Evidence::Decisive => return true,
            Evidence::Fitting => fitting += 1,
            Evidence::Foreign if line.starts_with(b"#") || is_source_line(line) => {}
            Evidence::Foreign if fitting == 0 => banner += 1,
            Evidence::Foreign => foreign += 1,
        }
    }
    fitting > foreign && (fitting > 1 || banner == 0)
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

fn evidence(line: &[u8], next: Option<&[u8]>) -> Evidence {
    if let Some(header) = Header::with_time(line).filter(|_| !line.starts_with(b"\t")) {
        return evidence_of_timed(line, &header, next.filter(|next| is_frame(next)));
    }
    let own_frame = Header::without_time(line).own_frame();
    let is_whole_sample = own_frame.is_some_and(|own| {
        let signs = [is_whole_untimed(line), has_padded_name(line), names_binary(own), has_long_address(own)];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    });
    if is_frame(line) && has_padded_address(line) && (line.starts_with(b"\t") || names_binary(line)) {
        Evidence::Decisive
    } else if is_whole_sample
        || is_frame(line) && (indent(line) > 0 || has_long_address(line)) && names_binary(line)
    {
        Evidence::Fitting
    } else if next.is_some_and(|next| is_frame(next) && names_binary(next) && indent(next) > 0) {
        // A header without a time can be any text.
        Evidence::Fitting
    } else {
        Evidence::Foreign
    }
}

fn evidence_of_timed(line: &[u8], header: &Header<'_>, frame: Option<&[u8]>) -> Evidence {
    let has_owner = header.tid.is_some() || header.cpu.is_some();
    let has_chain = frame.is_some_and(|frame| {
        names_binary(frame)
            || has_long_address(frame)
            || indent(frame) > 0 && (has_owner || header.period.is_some())
    });
    let own_frame = header.own_frame();
    if has_chain || own_frame.is_some_and(names_binary) || has_padded_name(line) && has_owner {
        return Evidence::Decisive;
    }
    // A tracepoint's payload is free text, like a log's message. Its name has a colon in it.
    let has_no_message = is_blank(header.payload)
        || own_frame.is_some_and(has_long_address)
        || header.is_side_band()
        || header.event.contains(&b':')
        || header.period.is_some() && !header.event.is_empty();
    let is_uptime = header.time.is_some_and(|time| time < EPOCH_SIZED_NANOSECONDS);
    if has_no_message
        || header.cpu.is_some()
        || has_padded_name(line)
        || header.comm.is_none() && (is_uptime || has_owner)
    {
        Evidence::Fitting
    } else {
        Evidence::Foreign
    }
}

fn has_padded_name(line: &[u8]) -> bool {
    line.starts_with(b" ")
        && matches!(line.get(COLUMN_WIDTH - 1..=COLUMN_WIDTH), Some([last, b' ']) if *last != b' ')
}

fn has_padded_address(frame: &[u8]) -> bool {
    let frame = frame.strip_prefix(b"\t").unwrap_or(frame);
    matches!(indent(frame) + first_word(frame).0.len(), COLUMN_WIDTH | 17)
}

/// Longer than the status codes and counts that start the lines of logs.
fn has_long_address(frame: &[u8]) -> bool {
    first_word(frame).0.len() >= 6 || has_padded_address(frame)
}

/// Whether a frame ends in a module as perf names them, and not in just any remark in parentheses.
fn names_binary(frame: &[u8]) -> bool {
    let module = name_and_group(first_word(frame).1.trim_ascii_end()).1;
    module.is_some_and(|module| matches!(module, [b'/' | b'[', ..] | b"inlined" | b"unknown"))
}
