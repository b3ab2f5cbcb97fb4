//! gperftools' binary CPU profiles, and those of Java in the same form.
//!
//! The words `0, 3, IS_JAVA, PERIOD, 0` come first. Each record is a count, a depth and that many addresses. After
//! the record `0, 1, 0` the file goes on as text.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::{Diagnostic, EventKind, Place, Unit};

use super::ending::{JavaNames, MemoryMap};
use super::profile::{Profile, Record, StoredFrame};
use crate::cursor::{Availability, Cursor};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::fields::Endian;
use crate::line_cursor::LineCursor;
use crate::{DecodeError, Decoder, Trace};

const HEADER_WORDS: usize = 5;
/// A sample in every 100 seconds, in microseconds.
const MAX_PERIOD: u64 = 100_000_000;
/// The depths at which older and newer releases of gperftools stop.
const DEPTH_LIMITS: [usize; 2] = [64, 254];

#[derive(Clone, Copy)]
struct Layout {
    word_bytes: usize,
    endian: Endian,
}

impl Layout {
    const ALL: [Self; 4] = [
        Self { word_bytes: 8, endian: Endian::Little },
        Self { word_bytes: 4, endian: Endian::Little },
        Self { word_bytes: 8, endian: Endian::Big },
        Self { word_bytes: 4, endian: Endian::Big },
    ];

    #[inline]
    fn word(self, bytes: &[u8], index: usize) -> Option<u64> {
        match self.word_bytes {
            4 => self.endian.u32(bytes, 4 * index).map(u64::from),
            _ => self.endian.u64(bytes, 8 * index),
        }
    }

    /// Whether the profile is of Java, and its period in microseconds.
    fn header(self, bytes: &[u8]) -> Option<(bool, u64)> {
        match std::array::from_fn::<_, HEADER_WORDS, _>(|index| self.word(bytes, index)) {
            [Some(0), Some(3), Some(is_java @ (0 | 1)), Some(period @ 1..=MAX_PERIOD), Some(0)] => {
                Some((is_java == 1, period))
            }
            _ => None,
        }
    }
}

/// The head of an input can come without its leading NULs, so each layout is tried with as many as it has.
pub(super) fn recognises(head: &[u8]) -> bool {
    let Some(start) = head.find_not_byteset(b"\0") else { return false };
    let start = &head[start..head.len().min(start + 8 * HEADER_WORDS)];
    Layout::ALL.iter().any(|layout| {
        let nuls =
            if layout.endian == Endian::Little { layout.word_bytes } else { 2 * layout.word_bytes - 1 };
        layout.header(&[&[0; 16][..nuls], start].concat()).is_some()
    })
}

pub(super) fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut cursor = Cursor::new(trace.source);
    cursor.need(8 * HEADER_WORDS);
    let found = Layout::ALL.iter().find_map(|&layout| Some((layout, layout.header(cursor.rest())?)));
    let Some((layout, (is_java, period))) = found else {
        return Err(DecodeError::Unreadable(
            "it does not start as a CPU profile of gperftools does".to_owned(),
        ));
    };
    cursor.skip((HEADER_WORDS * layout.word_bytes) as u64);
    let mut profile = Profile::default();
    profile.declare("cpu", Unit::Nanoseconds, Some(EventKind::Cpu));
    let has_ending = read_records(&mut cursor, layout, is_java, &mut profile)?;
    let deepest = profile.stacks.values.iter().map(|stack| stack.len()).max().unwrap_or(0);
    for record in &mut profile.records {
        let depth = profile.stacks.values[record.stack as usize].len();
        record.weight = record.count.saturating_mul(1000 * period);
        // The limit counts the signal handler's frames, of which up to three are not written.
        let is_at_limit =
            depth == deepest && DEPTH_LIMITS.iter().any(|limit| (limit - 3..=*limit).contains(&depth));
        record.is_truncated = (!is_java).then_some(is_at_limit);
    }
    if !has_ending {
        if let Some(failure) = cursor.failure() {
            profile.damage.add(Diagnostic::damage(failure));
        }
        return Ok(MemoryMap::default().into_decoder(profile));
    }
    let mut lines = LineCursor::new(cursor);
    if is_java {
        let mut names = JavaNames::default();
        while let Some((line, _)) = lines.next().filter(|&(line, has_end)| has_end || line.ends_with(b")")) {
            names.add(line.trim_ascii(), &mut profile);
            profile.check_size()?;
        }
        profile.add_damage_of(lines);
        return Ok(names.into_decoder(profile));
    }
    let map = MemoryMap::read(&mut lines, &mut profile)?;
    profile.add_damage_of(lines);
    remove_signal_frames(&mut profile, &map);
    Ok(map.into_decoder(profile))
}

/// Leaves one record for each stack. Returns whether the records have their proper end.
fn read_records(
    cursor: &mut Cursor,
    layout: Layout,
    is_java: bool,
    profile: &mut Profile,
) -> Result<bool, DecodeError> {
    let cause = loop {
        cursor.need(2 * layout.word_bytes);
        let Some((count, depth)) = layout.word(cursor.rest(), 0).zip(layout.word(cursor.rest(), 1)) else {
            break None;
        };
        if depth > MAX_FRAMES as u64 {
            break Some(TOO_DEEP);
        }
        let len = (2 + depth as usize) * layout.word_bytes;
        if cursor.need(len) != Availability::Ready {
            break None;
        }
        let addresses = (0..depth as usize).filter_map(|index| layout.word(cursor.rest(), 2 + index));
        if count == 0 {
            let is_last = addresses.eq([0]);
            cursor.skip(len as u64);
            if is_last {
                return Ok(true);
            }
            // Java lists its states, such as `GC`, whether or not they were seen. Zeros are damage.
            if depth == 0 {
                break Some("a record is empty; reading stopped");
            }
            continue;
        }
        let frames = addresses
            .enumerate()
            .map(|(index, address)| StoredFrame::Address { address, is_return: index > 0 && !is_java });
        let stack = profile.add_stack(frames);
        if stack as usize == profile.records.len() {
            profile.records.push(Record { stack, ..Record::default() });
            profile.check_size()?;
        }
        let record = &mut profile.records[stack as usize];
        record.count = record.count.saturating_add(count);
        cursor.skip(len as u64);
    };
    let cause = cause.unwrap_or("the profile is cut off here, and lacks the memory map that its names need");
    profile.damage.add(Diagnostic::damage_at(Place::Byte(cursor.offset()), cause));
    Ok(false)
}

/// Old releases left frames of the signal handler between the leaf and its caller, and then the leaf once more.
///
/// pprof removes any second frame that nearly all stacks share, and so loses the real caller of a program's one hot
/// function. Here it also has to lie where the handler does.
fn remove_signal_frames(profile: &mut Profile, map: &MemoryMap) {
    let (frames, stacks) = (&profile.frames.values, &mut profile.stacks.values);
    let address = |frame: u32| match frames[frame as usize] {
        StoredFrame::Address { address, .. } => address,
        StoredFrame::Named(_) => 0,
    };
    let without_second = |stack: &[u32]| Arc::from([&stack[..1], &stack[2..]].concat());
    for _ in 0..2 {
        let mut counts = HashMap::<u32, usize>::default();
        for &second in stacks.iter().filter_map(|stack| stack.get(1)) {
            *counts.entry(second).or_default() += 1;
        }
        let Some((shared, _)) =
            counts.into_iter().find(|&(_, count)| count >= stacks.len() - stacks.len() / 32)
        else {
            break;
        };
        let is_in_handler = map.is_in_library(address(shared), &["libpthread", "libprofiler", "[vdso]"]);
        for stack in stacks.iter_mut().filter(|stack| stack.get(1) == Some(&shared)) {
            let repeats_leaf = stack.iter().skip(2).take(2).any(|&frame| address(frame) == address(stack[0]));
            if is_in_handler || repeats_leaf {
                *stack = without_second(stack);
            }
        }
    }
    for stack in stacks.iter_mut().filter(|stack| stack.len() > 1 && address(stack[0]) == address(stack[1])) {
        *stack = without_second(stack);
    }
}
