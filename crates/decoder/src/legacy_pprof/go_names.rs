//! The `#` lines with which Go names a stack. They have the inlined calls and lack the allocator, so they do not pair up
//! with the stack's addresses.

use std::sync::Arc;

use stackmill_model::Frame;

use super::profile::StoredFrame;
use crate::text::pattern;
use crate::text::syntax::{group, hex, number};

/// Go before 1.23 keeps this many frames, and later releases more.
const LOWEST_DEPTH_LIMIT: usize = 32;

pub(super) struct GoFrame {
    address: u64,
    /// The start of the function that the code lies in, which inlined calls share with it.
    entry: u64,
    frame: Option<Frame>,
}

impl GoFrame {
    /// Reads `# ADDRESS NAME+OFFSET FILE:LINE`, or `# ADDRESS` for code that is not Go's.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let found = pattern!(r"^#\s+0x([[:xdigit:]]+)(?:\s+(.+?)\+0x([[:xdigit:]]+)(?:\s+(.*):(\d+))?)?$")
            .captures(line)?;
        let address = hex(group(&found, 1))?;
        let frame = found.get(2).map(|name| Frame {
            file: found.get(4).map(|file| file.as_bytes().into()),
            line: number(group(&found, 5)).and_then(|line| line.try_into().ok()).unwrap_or(0),
            ..Frame::named(name.as_bytes())
        });
        Some(Self { address, entry: address.wrapping_sub(hex(group(&found, 3)).unwrap_or(0)), frame })
    }

    pub fn has_position(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| frame.file.is_some())
    }
}

/// How many of a stack's outermost addresses come after the last named frame, if that is among them.
fn unnamed_callers(frames: &[GoFrame], addresses: &[u64]) -> Option<usize> {
    let last = frames.last()?.address;
    addresses.iter().rev().position(|&address| address.wrapping_sub(last) <= 1)
}

/// Whether the names reach the stack's root. Only `runtime.goexit` is never named.
pub(super) fn are_all_named(frames: &[GoFrame], addresses: &[u64]) -> bool {
    unnamed_callers(frames, addresses).is_some_and(|callers| callers <= 1)
}

pub(super) fn is_truncated(frames: &[GoFrame], addresses: &[u64]) -> bool {
    addresses.len() >= LOWEST_DEPTH_LIMIT && unnamed_callers(frames, addresses) == Some(0)
}

/// Leaf first.
pub(super) fn stored_frames(frames: Vec<GoFrame>) -> impl Iterator<Item = StoredFrame> {
    let mut stored = Vec::new();
    let mut host: Option<(u64, Frame)> = None;
    for GoFrame { address, entry, frame } in frames.into_iter().rev().filter(|frame| frame.address != 0) {
        let Some(mut frame) = frame else {
            stored.push(StoredFrame::Address { address, is_return: false });
            continue;
        };
        match &host {
            Some((start, function)) if *start == entry => frame.inlined = function.function != frame.function,
            _ => host = Some((entry, frame.clone())),
        }
        stored.push(StoredFrame::Named(Arc::new(frame)));
    }
    stored.into_iter().rev()
}
