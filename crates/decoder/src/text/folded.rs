//! Folded stacks: `root;…;leaf COUNT`.

use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::text::{Decimal, UNKNOWN};
use stackmill_model::{Batch, Event, Frame, Location, Origin, Place, Sample, SiteId, Stack, Visitor};

use super::chunks::{self, Splitter, after_last_line};
use super::syntax::{Lines, decimal};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::{DecodeError, Format};

/// The lines that may stand above stacks which have one frame each, however few those are.
const SHORT_BANNER_LINES: usize = 10;

pub const FORMAT: Format = Format {
    has_roots_as_frames: true,
    // Any list of names and numbers, such as /proc/vmstat, looks like stacks of one frame.
    is_doubtful: |head| !head.contains(&b';'),
    extensions: &["folded", "collapsed"],
    ..Format::new("folded", recognises, |trace| Ok(chunks::decoder(trace, Folded::default)))
};

/// The input of a differential flame graph, which is known only so that it is not misread.
pub const DIFFERENTIAL: Format = Format {
    is_listed: false,
    ..Format::new("differential", is_differential, |_| {
        let cause = "every line ends in two numbers, as in a differential file, so it is not one profile; \
                     if the first number belongs to the name, pass `--input-format folded`";
        Err(DecodeError::Unreadable(cause.to_owned()))
    })
};

fn is_differential(head: &[u8]) -> bool {
    let mut stacks = candidates(head).map(|line| record(line).and_then(|(stack, _)| record(stack)));
    recognises(head)
        && head.contains(&b';')
        && candidates(head).nth(1).is_some()
        && stacks.all(|stack| stack.is_some())
}

/// The stack and the count of a line.
#[inline]
pub fn record(line: &[u8]) -> Option<(&[u8], Decimal)> {
    let line = line.trim_ascii_end();
    let space = memchr::memrchr2(b' ', b'\t', line)?;
    Some((&line[..space], decimal(&line[space + 1..])?))
}

#[inline]
pub fn is_too_deep(stack: &[u8]) -> bool {
    stack.len() >= MAX_FRAMES && memchr::memchr_iter(b';', stack).nth(MAX_FRAMES - 1).is_some()
}

/// heaptrack ends every frame with a semicolon, the leaf too.
#[inline]
fn without_final_separator(stack: &[u8]) -> &[u8] {
    let last = stack.iter().rposition(|&byte| byte != b';' && !byte.is_ascii_whitespace());
    &stack[..last.map_or(0, |last| last + 1)]
}

/// A thread can be called `#a`, so a comment is what could not be a stack.
fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"# ") || line.starts_with(b"#") && record(line).is_none()
}

fn candidates(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let whole = Some(after_last_line(head))
        .filter(|&len| len > 0 && head.len() >= crate::WINDOW)
        .unwrap_or(head.len());
    let text = &head[..whole];
    Lines::new(&text[banner_len(text)..]).filter(|line| !line.trim_ascii().is_empty() && !is_comment(line))
}

fn recognises(head: &[u8]) -> bool {
    // One stack can be longer than all that is looked at.
    if head.len() >= crate::WINDOW && !head.contains(&b'\n') {
        return head.contains(&b';')
            && !head.contains(&0)
            && !head.contains(&b'\r')
            && !head.starts_with(b"{")
            && !head.starts_with(b"<?");
    }
    let mut lines = 0;
    let mut records = 0;
    let mut nested = 0;
    let mut spaces = 0;
    let mut sentences = 0;
    for line in candidates(head) {
        lines += 1;
        if let Some((stack, _)) =
            record(line).filter(|(stack, _)| !stack.contains(&b'\r') && !stack.contains(&0))
        {
            records += 1;
            nested += usize::from(stack.contains(&b';'));
            // Spaces in a signature are no sign of prose.
            spaces += stack[..stack.find_byteset(b"<(").unwrap_or(stack.len())].find_iter(" ").count();
            sentences += usize::from(is_like_sentence(stack));
        }
    }
    // Prose can end in numbers too, but it has many spaces and few semicolons.
    let is_nested = nested > 0 && 2 * records >= lines && 10 * nested >= records;
    // Otherwise any log would be a banner, if only its last line ended in a number.
    let has_short_banner =
        || Lines::new(&head[..banner_len(head)]).count() <= records.max(SHORT_BANNER_LINES);
    sentences < records && (is_nested || records == lines && spaces < 2 * lines && has_short_banner())
}

/// Whether text is punctuated as a log's message is. Frames follow their semicolons without a space.
fn is_like_sentence(stack: &[u8]) -> bool {
    if stack.contains(&b';') {
        stack.split_str(";").skip(1).all(|frame| frame.starts_with(b" "))
    } else {
        stack.contains_str(": ") || stack.ends_with(b":")
    }
}

/// The length of the lines before the first stack. A title that ends in a number would pass for a
/// stack of one frame, were it not for the blank line or the prose after it.
fn banner_len(text: &[u8]) -> usize {
    let mut lines = Lines::new(text);
    let mut banner = 0;
    while let Some(line) = lines.next() {
        let is_one_word = |text: &[u8]| !text.trim_ascii().contains(&b' ');
        match record(line) {
            _ if is_comment(line) => banner = lines.at,
            Some((stack, _)) if stack.contains(&b';') || is_one_word(stack) => return banner,
            Some(_) => {}
            None if line.contains(&b';') && is_one_word(line) => return banner,
            None => banner = lines.at,
        }
    }
    if banner >= text.len() && Lines::new(text).all(|line| record(line).is_none()) { text.len() } else { 0 }
}

#[derive(Default)]
pub struct Folded {
    is_past_banner: bool,
    /// The length of the last chunk, whose stacks would end a new splitter's search for a banner.
    last_len: u64,
}

impl Splitter for Folded {
    fn split_point(&self, text: &[u8]) -> usize {
        after_last_line(text)
    }

    fn batch(&mut self, text: Bytes) -> Option<Box<dyn Batch>> {
        let banner = if self.is_past_banner { 0 } else { banner_len(&text) };
        self.is_past_banner |= banner < text.len();
        self.last_len = text.len() as u64;
        Some(Box::new(TextChunk { text, banner }))
    }

    fn replay_len(&self) -> Option<u64> {
        Some(self.last_len)
    }
}

struct TextChunk {
    text: Bytes,
    banner: usize,
}

impl Batch for TextChunk {
    fn byte_size(&self) -> usize {
        self.text.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let event = Arc::new(Event::unnamed());
        let mut lines = Lines::new(&self.text);
        let mut skipped = 0;
        let mut last = LastStack::default();
        while let Some(line) = lines.next() {
            if line.trim_ascii().is_empty() || is_comment(line) {
                continue;
            }
            if lines.at <= self.banner {
                skipped += 1;
                continue;
            }
            let Some((stack, count)) = record(line) else {
                visitor.reject(
                    Place::Line(lines.count),
                    "the line does not end in a space and a count of 0 or more",
                );
                continue;
            };
            if is_too_deep(stack) {
                visitor.reject(Place::Line(lines.count), TOO_DEEP);
                continue;
            }
            let mut sample = Sample { decimals: count.decimals, ..Sample::new(&event, count.units) };
            visitor.enter_line(lines.count);
            if visitor.admit(&mut sample) {
                last.change_to(without_final_separator(stack), visitor);
                visitor.keep(&sample, Stack::Sites(&last.sites));
            }
        }
        chunks::reject_if_truncated(&self.text, lines.count, visitor);
        visitor.count_lines(lines.count, skipped);
    }
}

/// Folded files are mostly sorted, so a line shares most of its frames with the one before.
#[derive(Default)]
struct LastStack<'a> {
    text: &'a [u8],
    sites: Vec<SiteId>,
    /// Where each frame ends in the text.
    ends: Vec<usize>,
}

impl<'a> LastStack<'a> {
    #[inline]
    fn change_to(&mut self, text: &'a [u8], visitor: &mut dyn Visitor) {
        let blocks = self.text.as_chunks::<32>().0.iter().zip(text.as_chunks::<32>().0);
        let same = 32 * blocks.take_while(|(old, new)| old == new).count();
        let same =
            same + self.text[same..].iter().zip(&text[same..]).take_while(|(old, new)| old == new).count();
        let shared = self.ends.partition_point(|&end| end < same);
        self.sites.truncate(shared);
        self.ends.truncate(shared);
        self.text = text;
        let table = visitor.sites();
        let from = self.ends.last().map_or(0, |end| end + 1);
        let mut start = from;
        for end in memchr::memchr_iter(b';', &text[from..])
            .map(|at| from + at)
            .chain((!text.is_empty()).then_some(text.len()))
        {
            let name = &text[start..end];
            self.sites.extend(table.intern_named(name, || Some(location(name))));
            self.ends.push(end);
            start = end + 1;
        }
    }
}

/// The name stays as it is, mark and all, so that folded text passes through unchanged.
fn location(name: &[u8]) -> Location {
    let origin = match name {
        [.., b'_', b'[', b'k', b']'] => Origin::Kernel,
        [.., b'_', b'[', b'j', b']'] => Origin::Jit,
        _ => Origin::User,
    };
    let frames = vec![Frame { inlined: name.ends_with(b"_[i]"), ..Frame::named(name) }];
    Location { origin, frames, is_unnamed: name == UNKNOWN, ..Location::default() }
}
