//! Works out what has become of each file since the last scan. All kinds of rotation are handled by these rules:
//!
//! 1. A file is the same as long as its inode is, and it still starts with what was read from it.
//! 2. A file that is no longer found goes on in a copy: a rotated file that starts with what was read. Without one,
//!    what had not been read is a gap.
//! 3. A rotated file that only repeats the start of another is a copy, and is not read.
//! 4. Any other file is new, and is read from its start.
//!
//! A listing is not atomic, so nothing is taken to be gone or new on the word of one scan, where a rotation could
//! explain it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use stackmill_model::Diagnostic;
use stackmill_reader::{FileHandle, LiveContent};

use super::FileSet;
use super::content::CheckedContent;
use super::file::{FileState, FollowedFile, Location, MIN_DISTINCT_BYTES, Presence, Role, open_as};
use super::listing::Entry;
use super::stat::Stat;
use crate::error::input_name;
use crate::tail::trace::Setting;

/// How much of a compressed file is compared to tell whether it is a copy.
const COMPARED_BYTES: usize = 1 << 20;
/// A rotated file in another folder is compared with the live files of its name, if they are no more than this.
const MAX_NAMESAKES: usize = 4;

/// A file that belongs to no known content.
pub(super) struct Unknown {
    pub entry: Entry,
    pub location: Location,
    pub stat: Stat,
    /// Whether the scan before has seen it too.
    is_confirmed: bool,
}

/// What is remembered of an unknown file from one scan to the next.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    /// Set while nothing in it can be read.
    blank_at: Option<Stat>,
    has_failed: bool,
}

/// Opens a file for a look at its content. `None` if it has moved, or nothing in it can be read yet.
pub(super) fn probe(path: &Path, stat: &Stat) -> io::Result<Option<CheckedContent>> {
    let Some(file) = open_as(path, stat)? else { return Ok(None) };
    CheckedContent::of_file(FileHandle::new(file))
}

/// The path of a compressed file before its compression.
fn uncompressed(path: &Path) -> Option<PathBuf> {
    path.extension()
        .filter(|ending| stackmill_reader::is_compression_ending(ending))
        .map(|_| path.with_extension(""))
}

impl FileSet {
    /// `was_unobserved` says that the last scan lies unusually long ago, or in another run.
    pub(in crate::tail) fn scan(&mut self, now: Instant, was_unobserved: bool, setting: &Setting) {
        self.is_unsettled = false;
        let mut unknown = self.check_listed(now, setting);
        let missing = self.note_missing(was_unobserved);
        let emptied_families = self.find_copies_of_missing(&missing, &mut unknown);
        self.is_unsettled |=
            self.files.values().any(|file| matches!(file.presence, Presence::Missing { scans: 1, .. }));
        self.admit(unknown, &emptied_families, now, setting);
        self.is_first_scan = false;
    }

    /// Rule 1. Returns the files that it does not explain.
    pub(super) fn check_listed(&mut self, now: Instant, setting: &Setting) -> Vec<Unknown> {
        self.scans += 1;
        self.listing.refresh(&setting.plan);
        for (path, cause) in std::mem::take(&mut self.listing.new_failures) {
            self.reports.add_once(Diagnostic::damage(cause).in_trace(&input_name(&path)));
        }
        let (mut unknown, mut inodes) = (Vec::new(), HashSet::default());
        self.blank_families.clear();
        for entry in self.listing.entries.clone().iter() {
            let Some(stat) =
                entry.path.metadata().ok().filter(|file| file.is_file()).map(|file| Stat::of(&file))
            else {
                continue;
            };
            if let Some(&id) = self.by_inode.get(&stat.inode)
                && self.recognise(id, entry, stat, now)
            {
                continue;
            }
            let sighting = self.sightings.get(&stat.inode);
            if stat.len == 0 || sighting.is_some_and(|sighting| sighting.blank_at == Some(stat)) {
                if !entry.is_rotated() {
                    self.blank_families.push(entry.path.clone());
                }
                if stat.len > 0 {
                    inodes.insert(stat.inode);
                }
            } else if inodes.insert(stat.inode) {
                let is_confirmed = sighting.is_some_and(|sighting| sighting.blank_at.is_none());
                unknown.push(Unknown {
                    entry: entry.clone(),
                    location: Location::of(entry),
                    stat,
                    is_confirmed,
                });
            }
        }
        self.sightings.retain(|inode, _| inodes.contains(inode));
        unknown
    }

    /// Returns false if the inode no longer holds the content of file `id`.
    fn recognise(&mut self, id: u64, entry: &Entry, stat: Stat, now: Instant) -> bool {
        let Some(file) = self.files.get_mut(&id) else { return false };
        if file.last_scan == self.scans {
            return true;
        }
        file.last_scan = self.scans;
        if std::mem::replace(&mut file.presence, Presence::Listed) != Presence::Listed {
            self.active.insert(id);
        }
        if file.location.path.as_os_str() != entry.path.as_os_str() {
            file.location = Location::of(entry);
            self.has_new_identities = true;
            self.active.insert(id);
        }
        if stat == file.stat {
            return true;
        }
        self.last_growth = now;
        // A plain copy that grows is compared again, since it may only have begun like another file.
        if file.role == Role::Copy && file.content.packed.is_none() {
            self.remove(id);
            return false;
        }
        let growth = stat.len.saturating_sub(file.stat.len);
        // A file that cannot be checked now is checked when it is read.
        let is_intact = match file.open() {
            Ok(true) => file.update(stat, now).unwrap_or(true),
            Ok(false) => open_as(&entry.path, &stat).is_ok_and(|file| file.is_none()),
            Err(_) => {
                file.has_changed = true;
                true
            }
        };
        if is_intact {
            if growth > 0 && file.is_written_at_once() && file.is_finished() {
                self.reports.add_once(
                    Diagnostic::damage("the profile has grown since it was read")
                        .in_trace(&input_name(&file.name)),
                );
            }
            self.active.insert(id);
            self.limit_descriptors(id);
        } else {
            self.detach(id);
        }
        is_intact
    }

    /// Notes that a file's inode now holds something else.
    pub(super) fn detach(&mut self, id: u64) {
        let Some(file) = self.files.get_mut(&id) else { return };
        self.by_inode.remove(&file.stat.inode);
        self.descriptors.remove(&id);
        file.handle().set(None);
        file.presence = Presence::Missing { is_truncated: true, was_unobserved: false, scans: 0 };
        file.last_scan = 0;
        self.is_unsettled = true;
    }

    /// Returns the files that the scan has not found, those with the longest fingerprints first.
    fn note_missing(&mut self, is_late: bool) -> Vec<u64> {
        let mut missing = Vec::new();
        for (&id, file) in self.files.iter_mut().filter(|(_, file)| file.last_scan != self.scans) {
            let (is_truncated, was_unobserved, scans) = match file.presence {
                Presence::Listed => (false, is_late, 0),
                Presence::Missing { is_truncated, was_unobserved, scans: scans @ 0..2 } => {
                    (is_truncated, was_unobserved || is_late, scans)
                }
                Presence::Missing { is_truncated, was_unobserved, scans } => {
                    (is_truncated, was_unobserved, scans)
                }
                Presence::Gone { .. } => continue,
            };
            file.presence =
                Presence::Missing { is_truncated, was_unobserved, scans: scans.saturating_add(1) };
            missing.push((std::cmp::Reverse(file.content.fingerprint.bytes), id));
        }
        missing.sort();
        missing.into_iter().map(|(_, id)| id).collect()
    }

    /// Rule 2. Returns the families that have lost a file without a gap, at a time when more could have gone unseen.
    fn find_copies_of_missing(&mut self, missing: &[u64], unknown: &mut Vec<Unknown>) -> HashSet<PathBuf> {
        let mut emptied = HashSet::default();
        if missing.is_empty() {
            return emptied;
        }
        let mut places = self.places_of_copies(unknown);
        let mut taken = HashSet::default();
        let mut with_gaps = HashSet::default();
        for &id in missing {
            let Some(file) = self.files.get(&id) else { continue };
            let Presence::Missing { was_unobserved, scans, .. } = file.presence else { continue };
            let (family, is_live) = (file.location.family.clone(), file.location.is_live);
            let is_readable = file.handle().is_open() && !file.is_finished();
            let candidates = places.get_mut(family.file_name().unwrap_or_default().as_ref() as &Path);
            if let Some(stat) =
                candidates.and_then(|candidates| self.move_to_copy(id, candidates, is_readable))
            {
                taken.extend(stat.map(|stat| stat.inode));
                continue;
            }
            if scans == 2 && (was_unobserved || is_live) {
                emptied.insert(family.clone());
            }
            if is_readable {
                self.active.insert(id);
            } else if scans >= 2 && self.files[&id].may_still_exist() {
                self.active.remove(&id);
            } else if scans >= 2 && self.give_up(id, was_unobserved) {
                with_gaps.insert(family);
            }
        }
        unknown.retain(|unknown| !taken.contains(&unknown.stat.inode));
        &emptied - &with_gaps
    }

    /// The files that could hold a missing one's content, by the name of their family and with the oldest first.
    fn places_of_copies(&self, unknown: &[Unknown]) -> HashMap<PathBuf, Vec<(Location, Stat)>> {
        let copies =
            self.files.values().filter(|file| file.role == Role::Copy && file.presence == Presence::Listed);
        let copies = copies.map(|file| (file.location.clone(), file.stat));
        let mut places = HashMap::<PathBuf, Vec<_>>::default();
        for (location, stat) in
            unknown.iter().map(|unknown| (unknown.location.clone(), unknown.stat)).chain(copies)
        {
            places
                .entry(location.family.file_name().unwrap_or_default().into())
                .or_default()
                .push((location, stat));
        }
        for list in places.values_mut() {
            list.sort_by_key(|(location, stat)| (location.is_live, stat.modified));
        }
        places
    }

    /// `is_readable` says that the file can still be read through its descriptor. Returns `None` if there is no copy, and
    /// otherwise the copy if the file goes on in it.
    fn move_to_copy(
        &mut self,
        id: u64,
        places: &mut Vec<(Location, Stat)>,
        is_readable: bool,
    ) -> Option<Option<Stat>> {
        let file = self.files.get(&id)?;
        let Presence::Missing { is_truncated, scans, .. } = file.presence else { return None };
        let (own, fingerprint) = (&file.location, &file.content.fingerprint);
        // A copy that had only been begun would pass for any later file, which would then go unread.
        if file.role == Role::Copy && fingerprint.bytes < MIN_DISTINCT_BYTES {
            return None;
        }
        let is_rotation = |place: &Location| {
            let is_copy = uncompressed(&place.path).is_some() && file.content.packed.is_none()
                || (own.is_live || is_truncated) && !file.is_finished();
            let is_related = place.family == own.family || fingerprint.bytes >= MIN_DISTINCT_BYTES;
            !is_readable && !place.is_live && place.path != own.path && is_copy && is_related
        };
        // A file that is put in the place of its earlier self, as by rsync, or that has moved with its volume.
        let is_replacement = |place: &Location, stat: &Stat| {
            let is_possible = !is_readable || stat.len > file.stat.len && !file.reader.position.is_binary;
            place.path == own.path && scans >= 2 && is_possible && !(is_truncated && stat.len < file.stat.len)
        };
        let find = |is_whole: bool| {
            let mut order = Vec::from_iter(0..places.len());
            order.sort_by_key(|&index| places[index].0.family != own.family);
            order.into_iter().find_map(|index| {
                let (place, stat) = &places[index];
                let is_eligible = if is_whole {
                    is_rotation(place) || is_replacement(place, stat)
                } else {
                    // A shorter copy was made before the last write that was seen. A later one only begins alike.
                    let made = stat.created().map_or(stat.modified(), |born| born.min(stat.modified()));
                    is_rotation(place) && place.family == own.family && made <= file.stat.modified()
                };
                let mut copy = is_eligible.then(|| probe(&place.path, stat).ok().flatten())??;
                let matches = if is_whole {
                    copy.content.starts_with(fingerprint)
                } else {
                    copy.content.is_start_of(fingerprint)
                };
                matches.ok()?.then_some((index, copy))
            })
        };
        // What is written between a copy and the truncation is not in the copy, but may have been read.
        let (index, mut copy) = find(true).or_else(|| find(false).filter(|_| is_truncated))?;
        let is_whole = copy.content.starts_with(fingerprint).unwrap_or(false);

        let (location, stat) = places.remove(index);
        let is_barely_begun = file.is_barely_begun();
        if let Some(&other) = self.by_inode.get(&stat.inode) {
            self.remove(other);
        }
        // So few bytes may be the start of any file. Nothing has been taken from them, so the copy can be judged anew.
        if is_barely_begun {
            self.remove(id);
            self.is_unsettled = true;
            return Some(None);
        }
        let file = self.files.get_mut(&id)?;
        if !is_truncated {
            self.by_inode.remove(&file.stat.inode);
        }
        let (size, read) = (file.size.unwrap_or(0), file.reader.bytes_read());
        let had_ended = file.is_finished();
        file.move_to(location, stat, &copy);
        let copied = if is_whole { file.size.unwrap_or(size) } else { file.size.unwrap_or(0) };
        if !is_whole {
            file.content.fingerprint = copy.fingerprint;
        }
        if size > copied.max(read) && !had_ended {
            self.reports.add_gap(&file.name, Some(size - copied.max(read)));
        }
        file.last_scan = self.scans;
        self.by_inode.insert(stat.inode, id);
        self.descriptors.remove(&id);
        self.sightings.remove(&stat.inode);
        self.active.insert(id);
        self.has_new_identities = true;
        Some(Some(stat))
    }

    /// Takes a file to be gone for good. Returns whether that is a gap.
    fn give_up(&mut self, id: u64, was_unobserved: bool) -> bool {
        let Some(file) = self.files.get_mut(&id) else { return false };
        let is_truncated = matches!(file.presence, Presence::Missing { is_truncated: true, .. });
        let mut is_gap = false;
        if !file.is_finished() && !file.is_foreign() {
            let has_lost_decoder = !file.reader.is_open() || file.reader.is_replaying();
            is_gap = file.unread_bytes() > 0
                || was_unobserved && (file.location.is_live || is_truncated)
                || file.size.is_none() && !file.has_ended()
                || file.reader.position.partial.is_some() && !file.reader.is_held()
                || has_lost_decoder && file.reader.is_unflushed();
            if is_gap {
                self.reports.add_gap(&file.name, Some(file.unread_bytes()).filter(|&bytes| bytes > 0));
            } else if is_truncated {
                self.reports.add_once(Diagnostic::Truncated { path: input_name(&file.name) });
            }
        }
        if !is_truncated {
            self.by_inode.remove(&file.stat.inode);
        }
        file.handle().set(None);
        file.presence = Presence::Gone { has_gap: is_gap };
        self.descriptors.remove(&id);
        self.active.insert(id);
        self.gone += 1;
        self.has_new_positions = true;
        is_gap
    }

    /// Rules 3 and 4.
    pub(super) fn admit(
        &mut self,
        mut unknown: Vec<Unknown>,
        emptied_families: &HashSet<PathBuf>,
        now: Instant,
        setting: &Setting,
    ) {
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
        let mut unseen_rotations = HashMap::default();
        for (id, new) in numbered {
            let Some(mut content) = self.probe_unknown(&new, setting) else { continue };
            let is_left_over =
                new.entry.path.extension().is_some_and(|own| own == "old") && !new.entry.is_named;
            let role = if !new.location.is_live && self.is_copy(&new, &mut content, &originals) {
                Role::Copy
            } else if self.is_first_scan && (!new.entry.is_matched || is_left_over) {
                Role::Old
            } else if self.is_first_scan || new.is_confirmed || !doubtful.contains(&new.location.family) {
                Role::Read
            } else {
                self.sightings.insert(new.stat.inode, Sighting { blank_at: None, has_failed: false });
                self.is_unsettled = true;
                if !new.location.is_live && emptied_families.contains(&new.location.family) {
                    unseen_rotations.insert(new.location.family.clone(), name_of(&new.entry, true, setting));
                }
                continue;
            };
            let origin = &new.entry.origin;
            let has_live_file = !new.location.is_live
                && (originals.by_path.contains_key(origin) || self.blank_families.contains(origin));
            let name = name_of(&new.entry, has_live_file, setting);
            if role == Role::Read && !new.location.is_live && emptied_families.contains(&new.location.family)
            {
                unseen_rotations.insert(new.location.family.clone(), name.clone());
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
                let is_known = id < first_id || file.role == Role::Copy;
                is_known
                    && file.presence == Presence::Listed
                    && file.location.family == family
                    && !file.location.is_live
            };
            if !self.files.iter().any(is_witness) {
                self.reports.add_gap(&name, None);
            }
        }
    }

    fn probe_unknown(&mut self, new: &Unknown, setting: &Setting) -> Option<CheckedContent> {
        let has_failed = self.sightings.get(&new.stat.inode).is_some_and(|sighting| sighting.has_failed);
        let sighting = match probe(&new.entry.path, &new.stat) {
            Ok(Some(content)) => return Some(content),
            Ok(None) if open_as(&new.entry.path, &new.stat).is_ok_and(|file| file.is_some()) => {
                if new.location.is_live {
                    self.blank_families.push(new.entry.path.clone());
                }
                Sighting { blank_at: Some(new.stat), has_failed }
            }
            Ok(None) => {
                self.is_unsettled = true;
                return None;
            }
            // A new file may not have been given its owner yet, so the first failure is not told.
            Err(_) if !new.is_confirmed => {
                self.is_unsettled = true;
                Sighting { blank_at: None, has_failed }
            }
            Err(cause) => {
                if setting.is_one_trace && new.entry.is_matched && self.files.is_empty() {
                    self.failure = Some(cause.to_string());
                } else if !has_failed {
                    self.reports.add_once(Diagnostic::damage(cause).in_trace(&input_name(&new.entry.name)));
                }
                Sighting { blank_at: None, has_failed: true }
            }
        };
        self.sightings.insert(new.stat.inode, sighting);
        None
    }

    fn is_copy(&mut self, new: &Unknown, content: &mut CheckedContent, originals: &Originals) -> bool {
        let candidates = originals.of(new);
        if candidates.is_empty() {
            return false;
        }
        let fingerprint = match content.content.len_in(new.stat.len) {
            Some(len) => content.content.fingerprint(len, 0).ok().flatten(),
            None => content.content.fingerprint_of_start(COMPARED_BYTES).ok(),
        };
        let Some(fingerprint) = fingerprint.filter(|own| own.bytes > 0) else { return false };
        candidates.into_iter().any(|id| {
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
    /// Those that have been deleted but are still open, by family.
    deleted: HashMap<PathBuf, Vec<u64>>,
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
        ids.extend(self.deleted.get(&new.location.family).into_iter().flatten());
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

/// A rotated log has the labels of the live one. A file that was written under a name with a date keeps that.
pub(super) fn name_of(entry: &Entry, has_live_file: bool, setting: &Setting) -> PathBuf {
    let is_rotation =
        !entry.is_matched || has_live_file || setting.plan.labelling.of_path(&entry.name).is_none();
    entry.origin_name.as_ref().filter(|_| is_rotation).unwrap_or(&entry.name).clone()
}
