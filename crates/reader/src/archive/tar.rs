//! The members of a tar archive, or of several that were joined with `cat`.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::{ControlFlow, Range};

use stackmill_model::text::Grouped;
use tar::{Entry, EntryType};

use super::sparse::SparseMember;
use super::{Content, MEMBER_COST, Member, Visit, from_unix_seconds, name_of};
use crate::nuls::leading_nuls;
use crate::progress::Expanded;
use crate::tar_header::BLOCK;
use crate::{Input, Progress};

/// Two blocks of zeros end an archive.
const END_MARK: u64 = 2 * BLOCK;
/// GNU tar, bsdtar and Python pad an archive to records of this size, and `pax` to half of it.
const DEFAULT_RECORD: u64 = 20 * BLOCK;
/// The sizes of a record besides the default and powers of two: that of pax, and that of `tar -b 126`.
const USUAL_RECORDS: [u64; 2] = [10 * BLOCK, 126 * BLOCK];
/// The largest power of two that is accepted as the size of a record.
const MAX_RECORD: u64 = 1 << 20;
/// What may lie between two members. The library keeps long names and attributes in memory.
const MAX_HEADERS: u64 = 64 << 20;

pub(super) fn walk(input: Input, progress: &Progress, visit: Visit<'_>) -> io::Result<()> {
    let limit = Cell::new(MAX_HEADERS);
    let mut reader =
        BoundedReader { reader: input.into_reader(), position: 0, limit: &limit, has_ended: false };
    let mut first_block = Vec::new();
    let mut archive_start = 0;
    let mut first_hole = None;
    loop {
        let start = reader.position - first_block.len() as u64;
        let mut archive = tar::Archive::new(first_block.as_slice().chain(&mut reader));
        for entry in archive.entries()? {
            let entry = entry?;
            let end = start.saturating_add(entry.raw_file_position()).saturating_add(entry.size());
            limit.set(end.saturating_add(MAX_HEADERS));
            if visit_member(entry, progress, visit)?.is_break() {
                return Ok(());
            }
        }
        if reader.has_ended {
            let len = reader.position;
            return Err(io::Error::other(format!("it is cut off at byte {len}, before its end mark")));
        }
        // The library has stopped after one block of zeros.
        let zeros_start = reader.position - BLOCK;
        first_block = next_used_block(&mut reader)?;
        let zeros = zeros_start..reader.position - first_block.len() as u64;
        let is_last = first_block.is_empty();
        if is_end_of_archive(&zeros, archive_start, is_last) {
            archive_start = zeros.end;
        } else {
            first_hole.get_or_insert(zeros);
        }
        if is_last {
            break;
        }
    }
    let Some(Range { start, end }) = first_hole else { return Ok(()) };
    Err(io::Error::other(format!(
        "{} NUL bytes at byte {start} are no end mark or padding, so members may be missing there",
        Grouped(end - start)
    )))
}

/// The next block that is not all zeros. It is empty at the end of the input.
fn next_used_block(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    loop {
        block.clear();
        reader.take(BLOCK).read_to_end(&mut block)?;
        if block.is_empty() || leading_nuls(&block) < block.len() {
            return Ok(block);
        }
    }
}

/// Whether a run of zeros is an end mark and the padding of its record, rather than members that were wiped.
fn is_end_of_archive(zeros: &Range<u64>, archive_start: u64, is_last: bool) -> bool {
    let len = zeros.end - zeros.start;
    // Some writers end with half a mark.
    if len < END_MARK {
        return is_last;
    }
    // An empty archive that was joined to others cannot be told from a hole.
    if zeros.start == archive_start {
        return false;
    }
    let fits = |record: u64| len - END_MARK < record && (zeros.end - archive_start).is_multiple_of(record);
    if fits(BLOCK) || fits(DEFAULT_RECORD) {
        return true;
    }
    // Lost pages also end at a power of two, so other sizes are accepted only where nothing follows.
    let powers_of_two = (BLOCK.ilog2()..=MAX_RECORD.ilog2()).map(|exponent| 1 << exponent);
    is_last && powers_of_two.chain(USUAL_RECORDS).any(fits)
}

fn visit_member(
    mut entry: Entry<'_, impl Read>,
    progress: &Progress,
    visit: Visit<'_>,
) -> io::Result<ControlFlow<()>> {
    progress.expand(MEMBER_COST)?;
    let kind = entry.header().entry_type();
    let size = entry.size();
    let name = name_of(&entry.path_bytes());
    let modified = entry.header().mtime().ok().and_then(from_unix_seconds);
    let member = Member { name, size, modified, content: Content::Special };
    match kind {
        EntryType::Directory | EntryType::XGlobalHeader => return Ok(ControlFlow::Continue(())),
        _ if member.name.ends_with('/') => return Ok(ControlFlow::Continue(())),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {}
        _ => return Ok(visit(member)),
    }
    let sparse = SparseMember::of(&mut entry);
    let mut stored = ExactLength(entry.take(size));
    // The archive's own bytes are counted already, but the holes of a sparse member are not.
    let Some(sparse) = sparse else {
        let counter = if kind.is_gnu_sparse() { progress.clone() } else { Progress::default() };
        let mut content = Expanded { reader: stored, progress: counter };
        return Ok(visit(Member { content: Content::File(&mut content), ..member }));
    };
    let member = Member { name: sparse.name.as_deref().map_or(member.name, name_of), ..member };
    Ok(match sparse.open(&mut stored, size) {
        Ok(content) => {
            let size = content.size;
            let mut content = Expanded { reader: content, progress: progress.clone() };
            visit(Member { size, content: Content::File(&mut content), ..member })
        }
        Err(cause) => visit(Member { content: Content::Unreadable(cause.to_string()), ..member }),
    })
}

/// A tar's bytes, up to where its next member has to start.
struct BoundedReader<'a, R> {
    reader: R,
    position: u64,
    limit: &'a Cell<u64>,
    has_ended: bool,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.limit.get() {
            let limit = MAX_HEADERS >> 20;
            return Err(io::Error::other(format!("its headers or padding exceed the limit of {limit} MiB")));
        }
        let read = self.reader.read(buffer)?;
        self.position += read as u64;
        self.has_ended |= read == 0 && !buffer.is_empty();
        Ok(read)
    }
}

/// Fails on a member that is too short. The tar library ends a member quietly where the archive is cut off.
struct ExactLength<R>(io::Take<R>);

impl<R: Read> Read for ExactLength<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("the archive is cut off")),
            read => Ok(read),
        }
    }
}
