//! What makes a trace the same as one that a store has: its content, its given labels and the date in its path.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stackmill_decoder::Format;
use stackmill_reader::Input;
use stackmill_store::TraceRecord;

use crate::date::unix_ns;
use crate::plan::Plan;

/// A log is known by this much of its start.
const HEAD_BYTES: u64 = 256;
/// A log's marks lie this far apart, or this part of their offset if that is more.
const MARK_BYTES: u64 = 32;
const MARK_DIVISOR: u64 = 32;
/// Two runs can write the same few bytes, so up to this many the file's time tells them apart where nothing else does.
const MAX_COMMON_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(super) id: u128,
    pub(super) head_id: i64,
    pub(super) bytes: u64,
    pub(super) marks: Arc<[u32]>,
    /// For a log that has grown, the samples of the part that the store has.
    pub(super) known_samples: u64,
}

impl Identity {
    /// `by_head` has the store's traces by their `head_id`, the shortest first.
    pub(super) fn of(
        plan: &Plan,
        name: &Path,
        input: Input,
        modified: Option<SystemTime>,
        by_head: &HashMap<i64, Vec<TraceRecord>>,
    ) -> Self {
        let mut hasher = Sha256::new();
        let (labels, dates) = plan.labelling.of_trace(name, None);
        for (key, value) in labels.given.first_values() {
            for text in [key.name(), &value.text()] {
                hasher.update((text.len() as u64).to_le_bytes());
                hasher.update(text);
            }
        }
        let format = plan.format.or_else(|| Format::of(input.head()));
        let is_log = format.is_none_or(|format| format.is_service_log || format.is_from_perf);
        let is_common =
            input.head().len() <= MAX_COMMON_BYTES && !is_log && format.is_some_and(|own| own.can_grow);
        let date = dates.in_path.or(modified.filter(|_| is_common).map(unix_ns));
        hasher.update(date.unwrap_or(0).to_le_bytes());

        let is_text = !input.head().iter().take(HEAD_BYTES as usize).any(|&byte| byte == 0);
        let next_mark = if is_log && is_text { HEAD_BYTES } else { u64::MAX };
        let mut reader =
            Hashing { reader: input.into_reader(), hasher, bytes: 0, marks: Vec::new(), next_mark };
        let head_id = reader.id_at(HEAD_BYTES) as i64;
        let mut known_samples = 0;
        for earlier in by_head.get(&head_id).into_iter().flatten().filter(|_| is_log) {
            if reader.id_at(earlier.bytes) == earlier.id {
                known_samples = earlier.samples;
            }
        }
        let id = reader.id_at(u64::MAX);
        Self { id, head_id, bytes: reader.bytes, marks: reader.marks.into(), known_samples }
    }

    /// Whether this is the start of a longer log with the same head, as far as its last mark shows.
    pub(super) fn is_start_of(&self, bytes: u64, marks: &[u32]) -> bool {
        !self.marks.is_empty() && self.bytes < bytes && marks.starts_with(&self.marks)
    }
}

struct Hashing<R> {
    reader: R,
    hasher: Sha256,
    bytes: u64,
    marks: Vec<u32>,
    next_mark: u64,
}

impl<R: Read> Hashing<R> {
    /// Reads on up to an offset. A trace that breaks off is known by what can be read of it.
    fn id_at(&mut self, offset: u64) -> u128 {
        let mut buffer = [0; 16 << 10];
        while self.bytes < offset {
            let wanted = (offset.min(self.next_mark) - self.bytes).min(buffer.len() as u64) as usize;
            match self.reader.read(&mut buffer[..wanted]) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
                Ok(len) => {
                    self.hasher.update(&buffer[..len]);
                    self.bytes += len as u64;
                }
            }
            if self.bytes == self.next_mark {
                self.marks.push(self.id() as u32);
                self.next_mark += MARK_BYTES.max(self.bytes / MARK_DIVISOR);
            }
        }
        self.id()
    }

    fn id(&self) -> u128 {
        self.hasher.clone().finalize().first_chunk().copied().map_or(0, u128::from_be_bytes)
    }
}
