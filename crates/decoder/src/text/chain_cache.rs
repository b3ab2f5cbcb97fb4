//! A fast path for perf's call chains. A thread's chain mostly ends like its last one, so the
//! two are compared as bytes from the root, and only the lines that differ are looked at.

use stackmill_model::{Location, SiteId, SiteTable};
use stackmill_sys::{Newlines, prefetch};

use super::syntax::Lines;
use crate::depth::MAX_FRAMES;

const THREADS: usize = 16;
/// After this many chains of another shape, the chunk is left to the general path.
const MAX_MISSES: u32 = 16;
/// The CPU's own prefetching stops at each page, and while a record is being counted.
const FETCH_AHEAD: usize = 8 << 10;

#[derive(Clone, Default)]
struct Chain<'a> {
    text: &'a [u8],
    /// Root first.
    sites: Vec<SiteId>,
    /// For each site, the length of the text from its line on.
    suffix_lens: Vec<usize>,
}

pub struct ChainCache<'a> {
    /// The whole chunk's newlines.
    newlines: Newlines,
    recent: [Chain<'a>; THREADS],
    misses: u32,
    /// How far into the chunk the fetching has got.
    fetched: usize,
    /// The lines that differ, root first.
    new_lines: Vec<&'a [u8]>,
}

impl<'a> ChainCache<'a> {
    pub fn new(newlines: Newlines) -> Self {
        Self { newlines, recent: Default::default(), misses: 0, fetched: 0, new_lines: Vec::new() }
    }

    /// Reads a chain of the plain shape, a tab before each frame and a blank line after the last, and
    /// returns its sites, root first. For anything else it reads nothing.
    #[inline]
    pub fn read(
        &mut self,
        lines: &mut Lines<'a>,
        thread: i64,
        table: &mut SiteTable,
        describe: impl Fn(&[u8]) -> Option<Location>,
    ) -> Option<&[SiteId]> {
        let rest = Some(lines.rest()).filter(|rest| rest.starts_with(b"\t") && self.misses < MAX_MISSES)?;
        let chain = &mut self.recent[thread as usize % THREADS];
        let fetched = std::mem::replace(&mut self.fetched, lines.at + FETCH_AHEAD).saturating_sub(lines.at);
        prefetch(rest.get(fetched..rest.len().min(FETCH_AHEAD)).unwrap_or_default());
        let (start, newlines) = (lines.at, &self.newlines);
        let changed = newlines.before_blank_line(start).and_then(|end| {
            let line_start = |at: usize| newlines.line_start(start + at).saturating_sub(start);
            chain.change_to(&rest[..=end - start], line_start, &mut self.new_lines)
        });
        if changed
            .and_then(|()| table.intern_all_named(&self.new_lines, &mut chain.sites, describe))
            .is_none()
        {
            *chain = Chain::default();
            self.misses += 1;
            return None;
        }
        lines.at += chain.text.len() + 1;
        lines.count += chain.sites.len() as u64 + 1;
        Some(&chain.sites)
    }
}

impl<'a> Chain<'a> {
    /// Leaves the sites of the `new_lines` lines to be added.
    #[inline]
    fn change_to(
        &mut self,
        text: &'a [u8],
        line_start: impl Fn(usize) -> usize,
        new_lines: &mut Vec<&'a [u8]>,
    ) -> Option<()> {
        new_lines.clear();
        let blocks = self.text.as_rchunks::<32>().1.iter().rev().zip(text.as_rchunks::<32>().1.iter().rev());
        let same = 32 * blocks.take_while(|(old, new)| old == new).count();
        // The newline before a line has to be the same too, or it could be the end of a longer one.
        let shared = self.suffix_lens.partition_point(|&reach| reach < same);
        self.sites.truncate(shared);
        self.suffix_lens.truncate(shared);
        self.text = text;
        let mut end = text.len() - self.suffix_lens.last().unwrap_or(&0);
        while end > 0 {
            let start = line_start(end - 1);
            let line = &text[start..end - 1];
            if !matches!(line, [b'\t', .., last] if !last.is_ascii_whitespace())
                || self.suffix_lens.len() == MAX_FRAMES
            {
                return None;
            }
            new_lines.push(line);
            self.suffix_lens.push(text.len() - start);
            end = start;
        }
        Some(())
    }
}
