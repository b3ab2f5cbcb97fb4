//! Goes on from a checkpoint of version 1, which knew one position in one file, and that file only by its content.

use std::time::{Instant, SystemTime};

use serde::Deserialize;
use stackmill_decoder::Format;
use stackmill_model::Clock;
use stackmill_reader::{Fingerprint, LiveContent};

use super::FileSet;
use super::admission::{name_of, sort_by_writing};
use super::content::REWRITTEN_HEADER;
use super::file::{FileState, FollowedFile, Role};
use super::scan::{Unknown, probe};
use crate::tail::trace::Setting;
use crate::tail::trace::position::{Ending, Mark, PartialTurn, Position};

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Version1Position {
    /// The file is the one whose first `file_bytes` have this checksum.
    file_bytes: u64,
    checksum: u32,
    /// The decoder was flushed here, and this many samples after that are done too.
    done_bytes: u64,
    done_samples: u64,
    /// The point at which the trace was being flushed again, which decides the order of those samples.
    flushing_at: Option<u64>,
    origin: Option<u64>,
    #[serde(default)]
    clock: Option<Clock>,
}

impl Version1Position {
    fn is_in(&self, file: &Unknown) -> bool {
        let skipped = if self.file_bytes > 2 * REWRITTEN_HEADER { REWRITTEN_HEADER } else { 0 };
        let fingerprint =
            Fingerprint { bytes: self.file_bytes, skipped, checksum: self.checksum, prefixes: Vec::new() };
        let Ok(Some(mut checked)) = probe(&file.entry.path, &file.stat) else { return false };
        let mut raw = LiveContent::raw(checked.content.handle().clone());
        [&mut raw, &mut checked.content]
            .into_iter()
            .any(|content| content.starts_with(&fingerprint).unwrap_or(false))
    }

    fn converted(&self) -> Position {
        let bytes = self.flushing_at.unwrap_or(0).max(self.done_bytes);
        let end = Mark { bytes, flushed_at: bytes, ..Mark::default() };
        Position {
            done: Mark { bytes, flushed_at: self.done_bytes, samples: self.done_samples, ..Mark::default() },
            counts_from_flush: true,
            partial: (bytes > self.done_bytes).then(|| PartialTurn { end, ..PartialTurn::default() }),
            time_zero: self.origin,
            clock: self.clock,
            ..Position::default()
        }
    }
}

impl FileSet {
    /// Takes the place of the first scan. `saved` is when the checkpoint was written.
    pub(in crate::tail) fn resume_version1(
        &mut self,
        old: &Version1Position,
        saved: SystemTime,
        now: Instant,
        setting: &Setting,
    ) {
        self.is_first_scan = false;
        let mut unknown = self.check_listed(now, setting);
        sort_by_writing(&mut unknown);
        let found = if setting.is_one_trace {
            unknown.iter().rposition(|file| old.is_in(file))
        } else {
            unknown.iter().position(|file| old.is_in(file))
        };
        if found.is_none() {
            self.reports.add_gap(&setting.plan.config.traces[0], None);
        }
        // Times can be equal, and a log that may be the later one is better read twice than never.
        let written_before = found.map_or(saved, |found| unknown[found].stat.modified().min(saved));
        // What comes after that file is left to the next scan.
        for (index, file) in unknown.into_iter().enumerate() {
            let Ok(Some(mut checked)) = probe(&file.entry.path, &file.stat) else { continue };
            let head = checked.content.read(0, 16).unwrap_or_default();
            let parts_format = Format::of(&head).filter(|format| format.has_parts);
            let is_earlier = match found {
                _ if setting.is_one_trace => !file.location.is_live && file.stat.modified() < written_before,
                Some(found) => index < found,
                None => false,
            };
            let is_left_over =
                !setting.is_one_trace && file.entry.path.extension().is_some_and(|own| own == "old");
            let (role, position) = match parts_format {
                _ if found == Some(index) => (Role::Read, old.converted()),
                _ if is_left_over || is_earlier && setting.is_one_trace => (Role::Old, Position::default()),
                Some(format) if is_earlier => {
                    let done = Mark { ending: Some(Ending::Final), ..Mark::default() };
                    let format = Some(format.name.to_owned());
                    (Role::Read, Position { format, is_binary: true, done, ..Position::default() })
                }
                _ => continue,
            };
            let state = FileState {
                name: name_of(&file.entry, false, setting),
                location: file.location,
                role,
                stat: file.stat,
                size: checked.content.len_in(file.stat.len),
                fingerprint: checked.fingerprint,
                packed: checked.packed,
                position,
            };
            let mut file = FollowedFile::new(state, now);
            file.has_changed = true;
            self.next_id += 1;
            self.insert(self.next_id - 1, file);
        }
    }
}
