//! Linux's oopses, warnings and other call traces.

use super::log::{CUT_OFF, Line, Log};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::syntax::{group, hex, number};

pub const READER: Reader = Reader { read, first_bytes: b"", last_bytes: b":", language: Languages::All };

/// The words that announce a trace, the most telling first.
const TITLES: [(&str, &str); 14] = [
    ("NULL pointer dereference", "NULL pointer dereference"),
    ("BUG: KASAN", "KASAN"),
    ("UBSAN: ", "UBSAN"),
    ("soft lockup", "soft lockup"),
    ("hard LOCKUP", "hard lockup"),
    ("blocked for more than", "hung task"),
    ("invoked oom-killer", "out of memory"),
    ("page allocation failure", "page allocation failure"),
    ("general protection fault", "general protection fault"),
    ("detected stall", "RCU stall"),
    ("BUG", "BUG"),
    ("WARNING: ", "WARNING"),
    ("Oops", "Oops"),
    ("Kernel panic", "panic"),
];

/// A line without its priority, time and caller: `<4>[ 12.345678][ T17] `. Old kernels add `[<address>]`.
fn message(line: Line<'_>) -> &[u8] {
    let mut text = line.text;
    if let [b'<', b'0'..=b'9', b'>', rest @ ..] = text {
        text = rest;
    }
    while let Some((_, rest)) = text.strip_prefix(b"[").and_then(|text| text.around_first("]")) {
        text = rest.trim_ascii_start();
    }
    text
}

/// `ext4_write+0x1f/0x40 [ext4]`, and with `decode_stacktrace.sh` also `ext4_write (fs/ext4/file.c:12) ext4`.
fn frame(text: &[u8]) -> Option<FrameText<'_>> {
    let pattern = pattern!(
        r"^(?:([\w.$]+)(?:\+0x[0-9a-f]+/0x[0-9a-f]+(?: (\S+:\d+))?(?: \[(\w+)[^\]]*\])?(?: \(\w\))?| \((\S+:\d+)[^)]*\)(?: \w+)?| (\S+:\d+) \[inline\])|(0x[0-9a-f]+))$"
    );
    let found = pattern.captures(text)?;
    let position = group(&found, 2).max(group(&found, 4)).max(group(&found, 5));
    let frame = FrameText {
        module: group(&found, 3),
        address: hex(group(&found, 6)),
        inlined: found.get(5).is_some(),
        is_kernel: true,
        ..FrameText::named(group(&found, 1))
    };
    Some(frame.at(position))
}

/// The function that was running in the kernel, from the registers of x86 or Arm.
fn running(text: &[u8]) -> Option<FrameText<'_>> {
    frame(text.strip_prefix(b"RIP: 0010:").or(text.strip_prefix(b"pc : "))?)
}

fn is_detail(text: &[u8]) -> bool {
    pattern!(r"^(\? |</?[A-Z#]+>|Code: |[A-Z][A-Z0-9]{1,4}: +[0-9a-f]{4})").is_match(text)
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if !first.text.ends_with(b"race:") || !matches!(message(first), b"Call Trace:" | b"Call trace:") {
        return false;
    }
    let is_start =
        |line: &Line<'_>| line.text.ends_with(b"[ cut here ]------------") || line.text.has("---[ end trace");
    let above = Vec::from_iter(log.above(first).take_while(|line| !is_start(line)));
    let mut error = LoggedStack::default();
    for (words, name) in TITLES {
        if let Some(line) = above.iter().find(|line| line.text.has(words)) {
            log.record.start = line.start;
            error.exception = name.as_bytes();
            break;
        }
    }
    let task = above.iter().find_map(|line| pattern!(r"\b(?:PID: |pid: ?) *(\d+)").captures(line.text));
    error.pid = task.and_then(|found| number(group(&found, 1))).map(u64::cast_signed);
    let leaf = above.iter().find_map(|&line| running(message(line)));
    error.frames.extend(leaf);
    while let Some(line) = log.peek() {
        let text = message(line);
        if let Some(frame) = frame(text).or_else(|| running(text)) {
            // Arm's trace starts with the function that was running.
            if error.frames.len() > 1 || leaf.is_none_or(|leaf| leaf.function != frame.function) {
                error.frames.push(frame);
            }
        } else if log.is_cut(line) && text != b"</TASK>" {
            log.reject(line, CUT_OFF);
        } else if !is_detail(text) {
            break;
        }
        log.take(line);
        if text == b"</TASK>" {
            log.record.ending = Ending::Marked;
            break;
        }
    }
    if error.frames.is_empty() {
        return false;
    }
    // KASAN goes on to say where the memory was allocated and freed.
    while error.exception == b"KASAN"
        && let Some(next) = log
            .after_message(|line| frame(message(line)).is_some(), |line| message(line).starts_with(b"====="))
    {
        log.take(next);
    }
    log.add(error);
    true
}
