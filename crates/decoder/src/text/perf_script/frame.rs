//! A frame's line: `HEX [SYM[+0xOFF]] [(DSO)]`, and under it perhaps `FILE:LINE`.

use bstr::ByteSlice;
use stackmill_model::{Frame, Location, Origin};

use super::header::Header;
use crate::text::frame::FrameText;
use crate::text::syntax::{first_word, hex, name_and_group, without_offset};

/// An address can be all digits and a thread can be called `dd`, so each can look like the other.
pub fn is_frame(line: &[u8]) -> bool {
    let (address, rest) = first_word(line);
    let is_placed = line.starts_with(b"\t")
        || line.starts_with(b"   ")
        || address.len() >= 8
        || rest.trim_ascii_end().ends_with(b")");
    is_placed && hex(address).is_some() && (line.starts_with(b"\t") || Header::with_time(line).is_none())
}

/// What `-F +srcline` puts under a frame.
pub fn is_source_line(line: &[u8]) -> bool {
    matches!(line, [b' ', b' ', first, ..] if *first != b' ')
        && !is_frame(line)
        && Header::with_time(line).is_none()
}

pub fn has_module(line: &[u8]) -> bool {
    name_and_group(first_word(line).1.trim_ascii_end()).1.is_some()
}

/// `text` is the frame's line, and its source line if it has one.
pub fn location(text: &[u8]) -> Option<Location> {
    let (line, source) = text.split_once_str("\n").unwrap_or((text, b""));
    let (address, rest) = first_word(line.trim_ascii_end());
    let (symbol, module) = name_and_group(rest);
    let (position, mark) = name_and_group(source.trim_ascii());
    let is_inlined = |group: &Option<&[u8]>| *group == Some(b"inlined");
    let frame = FrameText {
        address: Some(hex(address)?),
        module: module.filter(|_| !is_inlined(&module)).map(without_offset).unwrap_or_default(),
        inlined: is_inlined(&module) || is_inlined(&mark),
        ..FrameText::named(without_offset(symbol))
    };
    let mut location = if position.contains(&b':') { frame.at(position) } else { frame }.location();
    // Java's perf-map-agent joins a method and those inlined into it with arrows.
    if location.origin == Origin::Jit
        && frame.function.contains_str("->")
        && !frame.function.contains_str("operator->")
    {
        let methods = frame.function.split_str("->").enumerate();
        location.frames =
            methods.map(|(depth, name)| Frame { inlined: depth > 0, ..Frame::named(name) }).collect();
        location.frames.reverse();
    }
    Some(location)
}
