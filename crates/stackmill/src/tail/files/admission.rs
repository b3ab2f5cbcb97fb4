//! Decides what a file that no known content explains is: a copy, an old one, or one to read. These are rules 3 and 4
//! of `scan.rs`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use stackmill_model::Diagnostic;
use stackmill_reader::LiveContent;

use super::FileSet;
use super::content::CheckedContent;
use super::file::{FileState, FollowedFile, MIN_DISTINCT_BYTES, Presence, Role, open_as};
use super::listing::Entry;
use super::scan::{EmptiedFamilies, Sighting, Unknown, probe, uncompressed};
use crate::error::input_name;
use crate::tail::trace::Setting;

/// How much of a compressed file is compared to tell whether it is a copy.
const COMPARED_BYTES: usize = 1 << 20;
/// A rotated file in another folder is compared with the live files of its name, if they are no more than this.
const MAX_NAMESAKES: usize = 4;

/// The new files that wait for their families to come to rest.
#[derive(Default)]
pub(super) struct Pending {
    pub files: u64,
    pub bytes: u64,
    /// Since when some file has been waiting.
    pub since: Option<Instant>,
}

impl FileSet {
    /// `emptied_families` have lost a file at a time when more could have gone unseen.
    pub(super) fn admit(
        &mut self,
        mut unknown: Vec<Unknown>,
        changing_families: &HashSet<PathBuf>,
        emptied_families: &EmptiedFamilies,
        now: Instant,
        setting: &Setting,
    ) {
        let since = std::mem::take(&mut self.pending).since.or(Some(now));
        if unknown.is_empty() {
            return;
        }
        let mut doubtful = HashSet::default();
        doubtful.extend(
            unknown.iter().filter(|new| !new.location.is_live).map(|new| new.location.family.clone()),
        );
        let mut originals = Originals::default();
        for (&id, file) in &self.files {
            if matches!(file.presence, Presence::Missing { .. }) {
                doubtful.insert(file.location.family.clone());
            }
            if !doubtful.is_empty() {
                originals.add(id, file);
            }
        }

        // Ids follow the order of writing, while originals have to be known before their copies.
        sort_by_writing(&mut unknown);
        let first_id = self.next_id;
        self.next_id += unknown.len() as u64;
        let mut numbered = Vec::from_iter((first_id..).zip(unknown));
        numbered.sort_by_key(|(_, new)| (!new.location.is_live, uncompressed(&new.entry.path).is_some()));
        let mut unseen_rotations = HashMap::<&PathBuf, &PathBuf>::default();
        let mut copies_of_known = HashSet::default();
        for (id, new) in numbered {
            let Some(mut content) = self.probe_unknown(&new, setting) else { continue };
            let is_left_over =
                new.entry.path.extension().is_some_and(|own| own == "old") && !new.entry.is_named;
            let family = &new.location.family;
            let original =
                if new.location.is_live { None } else { self.original_of(&new, &mut content, &originals) };
            let emptied = emptied_families.get_key_value(family).filter(|_| !new.location.is_live);
            let role = if original.is_some() {
                Role::Copy
            } else if self.is_first_scan && (!new.entry.is_matched || is_left_over) {
                Role::Old
            } else if self.is_first_scan
                || !doubtful.contains(family)
                || new.scans > 0 && !changing_families.contains(family)
            {
                Role::Read
            } else {
                let sighting = Sighting { blank_at: None, has_failed: false, scans: new.scans + 1 };
                self.sightings.insert(new.stat.inode, sighting);
                self.is_unsettled = true;
                let bytes = self.pending.bytes.saturating_add(new.stat.len);
                self.pending = Pending { files: self.pending.files + 1, bytes, since };
                unseen_rotations.extend(emptied);
                continue;
            };
            if original.is_some_and(|original| original < first_id) {
                copies_of_known.insert(id);
            }
            let origin = &new.entry.origin;
            let has_live_file = !new.location.is_live
                && (originals.by_path.contains_key(origin) || self.listing.live_paths.contains(origin));
            let name = name_of(&new.entry, has_live_file, setting);
            if role == Role::Read {
                unseen_rotations.extend(emptied);
                if name != new.entry.name && may_be_own_log(&new.entry, setting) {
                    let (path, origin) = (input_name(&new.entry.name), input_name(&name));
                    self.reports.add_first_of_kind(Diagnostic::TakenAsRotated { path, origin });
                }
            }
            let state = FileState {
                location: new.location,
                name,
                role,
                stat: new.stat,
                size: content.content.len_in(new.stat.len),
                fingerprint: content.fingerprint,
                packed: content.packed,
                position: Default::default(),
            };
            let mut file = FollowedFile::new(state, now);
            file.last_scan = self.scans;
            originals.add(id, &file);
            self.last_growth = now;
            self.insert(id, file);
        }

        // Rotation removes the oldest file first. So while one that was known is left, none has gone unseen.
        for (family, name) in unseen_rotations {
            let is_witness = |(&id, file): (&u64, &FollowedFile)| {
                let is_known = id < first_id || copies_of_known.contains(&id);
                is_known
                    && file.presence == Presence::Listed
                    && file.location.family == *family
                    && !file.location.is_live
                    && !self.is_doubtful_copy(file)
            };
            if !self.files.iter().any(is_witness) {
                self.reports.add_gap(name, None);
            }
        }
    }

    /// Whether it is a copy that has only been begun, and so may be of a later file that starts alike.
    fn is_doubtful_copy(&self, copy: &FollowedFile) -> bool {
        let bytes = copy.content.fingerprint.bytes;
        let is_copied_whole = |file: &FollowedFile| {
            file.role != Role::Copy
                && file.size == Some(bytes)
                && file.location.family == copy.location.family
        };
        copy.role == Role::Copy && bytes < MIN_DISTINCT_BYTES && !self.files.values().any(is_copied_whole)
    }

    fn probe_unknown(&mut self, new: &Unknown, setting: &Setting) -> Option<CheckedContent> {
        let has_failed = self.sightings.get(&new.stat.inode).is_some_and(|sighting| sighting.has_failed);
        let sighting = match probe(&new.entry.path, &new.stat) {
            Ok(Some(content)) => return Some(content),
            Ok(None) if open_as(&new.entry.path, &new.stat).is_ok_and(|file| file.is_some()) => {
                if new.location.is_live {
                    self.blank_families.push(new.entry.path.clone());
                }
                Sighting { blank_at: Some(new.stat), has_failed, scans: 0 }
            }
            Ok(None) => {
                self.is_unsettled = true;
                return None;
            }
            // A new file may not have been given its owner yet, so the first failure is not told.
            Err(_) if new.scans == 0 => {
                self.is_unsettled = true;
                Sighting { blank_at: None, has_failed, scans: 1 }
            }
            Err(cause) => {
                if setting.is_one_trace && new.entry.is_matched && self.files.is_empty() {
                    self.failure = Some(cause.to_string());
                } else if !has_failed {
                    self.reports.add_once(Diagnostic::damage(cause).in_trace(&input_name(&new.entry.name)));
                }
                Sighting { blank_at: None, has_failed: true, scans: 1 }
            }
        };
        self.sightings.insert(new.stat.inode, sighting);
        None
    }

    /// The known file that this one is a copy of.
    fn original_of(
        &mut self,
        new: &Unknown,
        content: &mut CheckedContent,
        originals: &Originals,
    ) -> Option<u64> {
        let candidates = originals.of(new);
        if candidates.is_empty() {
            return None;
        }
        let fingerprint = match content.content.len_in(new.stat.len) {
            Some(len) => content.content.fingerprint(len, 0).ok().flatten(),
            None => content.content.fingerprint_of_start(COMPARED_BYTES).ok(),
        };
        let fingerprint = fingerprint.filter(|own| own.bytes > 0)?;
        candidates.into_iter().find(|&id| {
            let Some(file) = self.files.get_mut(&id) else { return false };
            // Compression keeps the time of the last write, which cannot lie before the original's birth.
            if file.location.is_live && file.stat.created().is_some_and(|born| new.stat.modified() < born) {
                return false;
            }
            let own =
                file.open().is_ok_and(|is_open| is_open).then(|| LiveContent::of_file(file.handle().clone()));
            let is_copy = match own {
                Some(Ok(Some(mut own))) => own.starts_with(&fingerprint).unwrap_or(false),
                _ => false,
            };
            // The original may be known by a few bytes, with which its next content could begin too.
            let is_text = file.location.is_live && !file.reader.position.is_binary;
            let is_copy =
                is_copy && (!is_text || file.content.extend_text_fingerprint(fingerprint.bytes).is_ok());
            // A truncation may not show in the file's length and time. The next scan then finds this copy of it.
            if !is_copy
                && file.handle().is_open()
                && file.content.is_intact().is_ok_and(|is_intact| !is_intact)
            {
                self.detach(id);
            }
            self.limit_descriptors(id);
            is_copy
        })
    }
}

/// The known files, by what leads from a copy to them.
#[derive(Default)]
struct Originals {
    by_path: HashMap<PathBuf, u64>,
    live_by_name: HashMap<PathBuf, Vec<u64>>,
    /// The files that have been deleted but are still open, by family and by file name.
    deleted: HashMap<PathBuf, Vec<u64>>,
    deleted_by_name: HashMap<OsString, Vec<u64>>,
}

impl Originals {
    fn add(&mut self, id: u64, file: &FollowedFile) {
        let location = &file.location;
        if file.presence == Presence::Listed {
            self.by_path.insert(location.path.clone(), id);
            if location.is_live {
                self.live_by_name
                    .entry(location.path.file_name().unwrap_or_default().into())
                    .or_default()
                    .push(id);
            }
        } else if file.handle().is_open() {
            self.deleted.entry(location.family.clone()).or_default().push(id);
            let name = location.family.file_name().unwrap_or_default();
            self.deleted_by_name.entry(name.to_owned()).or_default().push(id);
        }
    }

    fn of(&self, new: &Unknown) -> Vec<u64> {
        let mut ids =
            Vec::from_iter(uncompressed(&new.entry.path).and_then(|path| self.by_path.get(&path)).copied());
        match self.by_path.get(&new.entry.origin) {
            Some(&id) => ids.push(id),
            None => {
                let namesakes =
                    self.live_by_name.get(Path::new(new.entry.origin.file_name().unwrap_or_default()));
                ids.extend(namesakes.filter(|all| all.len() <= MAX_NAMESAKES).into_iter().flatten());
            }
        }
        let family = &new.location.family;
        // A folder without a log of this name may be the `olddir` of another.
        let deleted = self
            .deleted
            .get(family)
            .or_else(|| self.deleted_by_name.get(family.file_name()?).filter(|_| !family.exists()));
        ids.extend(deleted.into_iter().flatten());
        ids
    }
}

/// Sorts by the time of the last write; but within a family by the dates in the names, and with the live file last.
pub(super) fn sort_by_writing(unknown: &mut Vec<Unknown>) {
    let key = |new: &Unknown| (new.location.is_live, new.entry.date.clone(), new.stat.modified);
    unknown.sort_by_cached_key(|new| (new.location.family.clone(), key(new)));
    let mut timed: Vec<(i64, Unknown)> = Vec::new();
    for new in unknown.drain(..) {
        let before = timed.last().filter(|(_, before)| before.location.family == new.location.family);
        timed.push((before.map_or(i64::MIN, |(time, _)| *time).max(new.stat.modified), new));
    }
    timed.sort_by_key(|(time, _)| *time);
    unknown.extend(timed.into_iter().map(|(_, new)| new));
}

/// Whether it is named like `node.1.log`, which can as well be a log of its own, and would then have other labels.
fn may_be_own_log(entry: &Entry, setting: &Setting) -> bool {
    let Some(origin) = &entry.origin_name else { return false };
    let labels_of = |name| setting.plan.labelling.of_path(name).map(|found| found.labels);
    entry.is_matched
        && entry.date.is_none()
        && entry.name.extension() == origin.extension()
        && labels_of(&entry.name).is_some_and(|own| Some(own) != labels_of(origin))
}

/// A rotated log has the labels of the live one. A file that was written under a name with a date keeps that.
pub(super) fn name_of(entry: &Entry, has_live_file: bool, setting: &Setting) -> PathBuf {
    if entry.is_input && may_be_own_log(entry, setting) {
        return entry.name.clone();
    }
    let is_rotation =
        !entry.is_matched || has_live_file || setting.plan.labelling.of_path(&entry.name).is_none();
    entry.origin_name.as_ref().filter(|_| is_rotation).unwrap_or(&entry.name).clone()
}
