//! Reads a thread's stack from its process.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use stackmill_sys::process::read_memory;

const MAX_STACK_BYTES: u64 = 32 << 20;
/// How much is read of a stack whose end is unknown, such as a goroutine's.
const UNBOUNDED_BYTES: u64 = 64 << 10;
/// The most that a C library or a runtime leaves inaccessible below a thread's stack.
const MAX_GUARD_BYTES: u64 = 1 << 20;
/// A thread that has run on for a moment differs only in its innermost frames.
const INNERMOST_BYTES: usize = 1024;
const MAPPINGS_LIFETIME: Duration = Duration::from_secs(2);

/// The mapping that a thread's stack pointer was in, and whether that is a stack and no more.
type KnownMapping = (Range<u64>, bool);

#[derive(Default)]
pub(crate) struct StackMemory {
    by_thread: HashMap<i32, KnownMapping>,
    cleared: Option<Instant>,
}

/// Whether the memory still is as it was copied.
pub(crate) fn is_unchanged(tid: i32, address: u64, copy: &[u8]) -> bool {
    read(tid, address, copy.len() as u64) == copy
}

fn read(tid: i32, address: u64, len: u64) -> Vec<u8> {
    let mut bytes = vec![0; len as usize];
    let len = read_memory(tid, address, &mut bytes).unwrap_or(0);
    bytes.truncate(len);
    bytes
}

impl StackMemory {
    /// How many bytes lie between the stack pointer and the stack's end, if that is known.
    fn depth(&mut self, tid: i32, stack_pointer: u64) -> Option<u64> {
        if self.cleared.is_none_or(|cleared| cleared.elapsed() > MAPPINGS_LIFETIME) {
            *self = Self { by_thread: HashMap::default(), cleared: Some(Instant::now()) };
        }
        if !self.by_thread.get(&tid).is_some_and(|(addresses, _)| addresses.contains(&stack_pointer)) {
            self.by_thread.insert(tid, mapping_at(tid, stack_pointer)?);
        }
        let (addresses, _) = self.by_thread.get(&tid).filter(|(_, is_stack)| *is_stack)?;
        Some((addresses.end - stack_pointer).min(MAX_STACK_BYTES))
    }

    /// Appends what the kernel's copy lacks, unless the thread has changed its stack since. Returns whether it lacked any.
    pub fn read_rest(&mut self, tid: i32, stack_pointer: u64, copy: &mut Vec<u8>) -> bool {
        let Some(depth) = self.depth(tid, stack_pointer).filter(|&depth| depth > copy.len() as u64) else {
            return false;
        };
        let rest = read(tid, stack_pointer + copy.len() as u64, depth - copy.len() as u64);
        // The check comes second, so that it also covers the time that the reading took.
        if is_unchanged(
            tid,
            stack_pointer + INNERMOST_BYTES as u64,
            copy.get(INNERMOST_BYTES..).unwrap_or_default(),
        ) {
            copy.extend(rest);
        }
        true
    }

    /// The stack of a thread that is waiting.
    pub fn read_whole(&mut self, tid: i32, stack_pointer: u64) -> Vec<u8> {
        let mut stack = read(tid, stack_pointer, UNBOUNDED_BYTES);
        if stack.len() as u64 == UNBOUNDED_BYTES {
            self.read_rest(tid, stack_pointer, &mut stack);
        }
        stack
    }
}

fn mapping_at(tid: i32, address: u64) -> Option<KnownMapping> {
    let maps = stackmill_sys::maps_of(tid);
    let index = maps.iter().position(|line| line.addresses.contains(&address))?;
    let (line, below) = (&maps[index], index.checked_sub(1).map(|below| &maps[below]));
    if line.path == b"[stack]" {
        // The main thread's stack grows without a new mapping.
        return Some((below.map_or(0, |below| below.addresses.end)..line.addresses.end, true));
    }
    let has_guard = below.is_some_and(|below| {
        let Range { start, end } = below.addresses;
        below.permissions.starts_with(b"---") && end == line.addresses.start && end - start <= MAX_GUARD_BYTES
    });
    // From 2.42 on, glibc puts the guard into the stack's own mapping, and the thread's descriptor is all that marks it.
    Some((line.addresses.clone(), has_guard || ends_with_thread_descriptor(tid, line.addresses.end)))
}

/// glibc keeps a thread's descriptor, which holds its id, in the last page of its stack.
fn ends_with_thread_descriptor(tid: i32, end: u64) -> bool {
    read(tid, end.saturating_sub(4096), 4096).as_chunks().0.contains(&tid.to_ne_bytes())
}
