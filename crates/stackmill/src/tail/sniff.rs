//! Finds the format of an input whose first bytes are still arriving.

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_decoder::{Format, WINDOW};
use stackmill_model::{Fill, Source};
use stackmill_reader::Live;

pub(super) struct Sniffer {
    pub live: Live,
    pub head: Bytes,
}

pub(super) enum Sniffed {
    Format(&'static Format),
    Waiting,
    /// The input has ended or is binary, and has no known format.
    Unknown {
        has_content: bool,
    },
}

impl Sniffer {
    /// Reads on until the format shows. `is_settled` says that no more is about to come, so that a weak sign
    /// has to do.
    pub fn sniff(&mut self, chosen: Option<&'static Format>, is_settled: bool) -> Result<Sniffed, String> {
        loop {
            let fill = self.live.refill(&self.head).map_err(|cause| cause.to_string())?;
            if let Fill::More(head) = &fill {
                self.head = head.clone();
                if self.head.len() < WINDOW {
                    continue;
                }
            }
            let has_ended = matches!(fill, Fill::End);
            let is_binary = self.head[..self.head.len().min(WINDOW)].contains(&0);
            let whole = if is_binary || has_ended {
                self.head.len()
            } else {
                self.head.rfind_byte(b'\n').map_or(0, |newline| newline + 1)
            };
            // A title that ends in a number looks like folded text until more has come.
            let is_sure = |format: &&Format| !(format.is_doubtful)(&self.head) || is_settled || has_ended;
            match chosen.or_else(|| Format::of(&self.head[..whole]).filter(is_sure)).filter(|_| whole > 0) {
                Some(format) if !format.can_grow => {
                    return Err(format!("a {} profile does not grow; `fold` reads it", format.name));
                }
                Some(format) => return Ok(Sniffed::Format(format)),
                None if has_ended || is_binary && self.head.len() >= 16 => {
                    return Ok(Sniffed::Unknown { has_content: !self.head.is_empty() });
                }
                None if self.head.len() < WINDOW => return Ok(Sniffed::Waiting),
                // A service's log can run for long before its first stack.
                None => {
                    let last_newline = self.head[..WINDOW * 3 / 4].rfind_byte(b'\n');
                    let start = last_newline.map_or(WINDOW / 2, |newline| newline + 1);
                    self.head = self.head.slice(start..);
                }
            }
        }
    }
}
