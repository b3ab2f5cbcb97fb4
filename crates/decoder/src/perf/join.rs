//! Lets a copied stack go on with the bytes of its thread's other samples, where their copies overlap and are equal.
//!
//! This happens in the order of the input, so that no result depends on how batches are shared out. The unwinder
//! checks the joints again, and uses them only for a stack that it would otherwise cut.

use std::collections::VecDeque;
use std::sync::Arc;

use stackmill_model::{Arch, Captured, Joint};

use super::events::Events;
use super::pending::PendingSample;
use super::sample::SampleRecord;
use super::stack::user_state;

/// Two copies have to be equal in at least the last so many bytes of the one that goes on.
const MIN_EQUAL_BYTES: usize = 512;
/// The samples before and after a sample are each searched up to this many bytes of copies, and this many samples.
const SEARCHED_BYTES: usize = 16 << 20;
const MAX_SEARCHED_SAMPLES: usize = 2048;
const MAX_JOINTS: usize = 256;
const MAX_PASSES: usize = 8;
const PAGE_BYTES: u64 = 4096;

/// A sample's copy of its stack.
#[derive(Debug)]
struct StackCopy {
    tid: i32,
    stack_pointer: u64,
    bytes: Box<[u8]>,
    /// Whether it ends early at a page's edge, and so at the top of the stack.
    reaches_top: bool,
}

impl StackCopy {
    fn of(sample: &PendingSample, events: &Events, machine: Option<&str>) -> Option<Self> {
        let attr = &events.get(sample.event).attr;
        let record = SampleRecord { bytes: sample.record.bytes(), attr, endian: events.endian };
        let body = record.body()?;
        let user = user_state(&record, &body, machine)?;
        let stack_pointer = user.registers.get(if user.arch? == Arch::X86_64 { 7 } else { 31 })?;
        (body.stack.len() >= MIN_EQUAL_BYTES).then(|| Self {
            tid: sample.task.tid,
            stack_pointer,
            bytes: body.stack.into(),
            reaches_top: body.stack.len() < body.stack_room
                && stack_pointer.wrapping_add(body.stack.len() as u64).is_multiple_of(PAGE_BYTES),
        })
    }

    /// Appends the part of this copy that lies beyond `stack`, if the two are equal where that ends.
    fn extend(&self, stack: &mut Vec<u8>, stack_pointer: u64) -> Option<Joint> {
        let end = stack_pointer.checked_add(stack.len() as u64)?;
        let overlap = usize::try_from(end.checked_sub(self.stack_pointer)?).ok()?;
        let (shared, beyond) =
            self.bytes.split_at_checked(overlap).filter(|(_, beyond)| !beyond.is_empty())?;
        if shared.last_chunk::<MIN_EQUAL_BYTES>()? != stack.last_chunk()? {
            return None;
        }
        let equal = shared.iter().rev().zip(stack.iter().rev()).take_while(|(a, b)| a == b).count();
        let joint = Joint { at: stack.len(), equal_from: stack.len() - equal };
        stack.extend_from_slice(beyond);
        Some(joint)
    }
}

#[derive(Debug, Default)]
pub struct Joiner {
    /// False on a live trace, whose samples cannot wait for later ones.
    looks_ahead: bool,
    /// The oldest first.
    earlier: VecDeque<StackCopy>,
    earlier_bytes: usize,
    held: VecDeque<(PendingSample, Option<StackCopy>)>,
    held_bytes: usize,
}

impl Joiner {
    pub fn new(looks_ahead: bool) -> Self {
        Self { looks_ahead, ..Self::default() }
    }

    pub fn push(&mut self, sample: PendingSample, events: &Events, machine: Option<&str>) {
        let copy = StackCopy::of(&sample, events, machine);
        self.held_bytes += copy.as_ref().map_or(0, |copy| copy.bytes.len());
        self.held.push_back((sample, copy));
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// No more samples will come.
    pub fn release_all(&mut self) {
        self.looks_ahead = false;
    }

    pub fn pop(&mut self) -> Option<PendingSample> {
        if self.looks_ahead && self.held_bytes < SEARCHED_BYTES && self.held.len() < MAX_SEARCHED_SAMPLES {
            return None;
        }
        let (mut sample, copy) = self.held.pop_front()?;
        let Some(copy) = copy else { return Some(sample) };
        self.held_bytes -= copy.bytes.len();
        sample.overrides.captured = self.join(&copy).map(Arc::new);
        self.earlier_bytes += copy.bytes.len();
        self.earlier.push_back(copy);
        while self.earlier_bytes > SEARCHED_BYTES || self.earlier.len() > MAX_SEARCHED_SAMPLES {
            self.earlier_bytes -= self.earlier.pop_front()?.bytes.len();
        }
        Some(sample)
    }

    /// The nearest samples are tried first.
    fn join(&self, copy: &StackCopy) -> Option<Captured> {
        if copy.reaches_top {
            return None;
        }
        let (mut stack, mut joints) = (copy.bytes.to_vec(), Vec::new());
        'passes: for _ in 0..MAX_PASSES {
            let joints_before = joints.len();
            for distance in 0..self.earlier.len().max(self.held.len()) {
                let earlier = self.earlier.iter().nth_back(distance);
                let later = self.held.get(distance).and_then(|(_, copy)| copy.as_ref());
                for other in earlier.into_iter().chain(later).filter(|other| other.tid == copy.tid) {
                    let Some(joint) = other.extend(&mut stack, copy.stack_pointer) else { continue };
                    joints.push(joint);
                    if other.reaches_top || joints.len() == MAX_JOINTS {
                        break 'passes;
                    }
                }
            }
            if joints.len() == joints_before {
                break;
            }
        }
        (!joints.is_empty()).then(|| Captured { stack, joints, ..Captured::default() })
    }
}
