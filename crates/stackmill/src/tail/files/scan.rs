//! Works out what has become of each file since the last scan. All kinds of rotation are handled by these rules:
//!
//! 1. A file is the same as long as its inode is, and it still starts with what was read from it.
//! 2. A file that is no longer found goes on in a copy: a rotated file that starts with what was read. Without one,
//!    what had not been read is a gap.
//! 3. A rotated file that only repeats the start of another is a copy, and is not read.
//! 4. Any other file is new, and is read from its start.
//!
//! A listing is not atomic, so nothing is taken to be gone or new on the word of one scan, where a rotation could
//! explain it. While a family keeps changing, all such decisions wait, and they are then made in one scan. So the files
//! that a checkpoint knows of a family follow each other without a hole.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use stackmill_model::Diagnostic;
use stackmill_reader::FileHandle;

use super::FileSet;
use super::content::CheckedContent;
use super::file::{FollowedFile, Location, MIN_DISTINCT_BYTES, Presence, Role, open_as};
use super::listing::{Entry, folder_of_input};
use super::stat::Stat;
use crate::error::input_name;
use crate::tail::checkpoint::absolute;
use crate::tail::trace::Setting;

/// A new file waits for its family to come to rest for this many scans at most.
const MAX_WAITING_SCANS: u32 = 6;

/// A file that belongs to no known content.
pub(super) struct Unknown {
    pub entry: Entry,
    pub location: Location,
    pub stat: Stat,
    /// How many scans before this one have seen it.
    pub scans: u32,
}

/// What is remembered of an unknown file from one scan to the next.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    /// Set while nothing in it can be read.
    pub blank_at: Option<Stat>,
    pub has_failed: bool,
    pub scans: u32,
}

/// What may have gone unseen with a file that was lost without a gap: by family, the name of that file.
pub(super) type EmptiedFamilies = HashMap<PathBuf, PathBuf>;

/// Opens a file for a look at its content. `None` if it has moved, or nothing in it can be read yet.
pub(super) fn probe(path: &Path, stat: &Stat) -> io::Result<Option<CheckedContent>> {
    let Some(file) = open_as(path, stat)? else { return Ok(None) };
    CheckedContent::of_file(FileHandle::new(file))
}

/// The path of a compressed file before its compression.
pub(super) fn uncompressed(path: &Path) -> Option<PathBuf> {
    path.extension()
        .filter(|ending| stackmill_reader::is_compression_ending(ending))
        .map(|_| path.with_extension(""))
}

impl FileSet {
    /// `was_unobserved` says that the last scan lies unusually long ago, or in another run. Returns the time that went
    /// into comparing contents, which the next scan will not need again.
    pub(in crate::tail) fn scan(
        &mut self,
        now: Instant,
        was_unobserved: bool,
        setting: &Setting,
    ) -> Duration {
        self.is_unsettled = false;
        let mut unknown = self.check_listed(now, setting);
        let changing_families = self.changing_families(&unknown);
        let missing = self.note_missing(was_unobserved, &changing_families);
        let started = Instant::now();
        let emptied_families = self.find_copies_of_missing(&missing, &mut unknown, setting);
        self.is_unsettled |=
            self.files.values().any(|file| matches!(file.presence, Presence::Missing { scans: 1, .. }));
        self.admit(unknown, &changing_families, &emptied_families, now, setting);
        self.is_first_scan = false;
        started.elapsed()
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
                let scans = sighting.map_or(0, |sighting| sighting.scans);
                unknown.push(Unknown { entry: entry.clone(), location: Location::of(entry), stat, scans });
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
        // A copy that grows is compared again, since it may only have begun like another file.
        if file.role == Role::Copy {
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

    /// The families in which this scan sees something that the one before did not, unless a file has waited too long.
    fn changing_families(&self, unknown: &[Unknown]) -> HashSet<PathBuf> {
        let mut families = HashSet::default();
        families.extend(unknown.iter().filter(|new| new.scans == 0).map(|new| new.location.family.clone()));
        for file in self.files.values().filter(|file| file.last_scan != self.scans) {
            if matches!(file.presence, Presence::Listed | Presence::Missing { scans: 0, .. }) {
                families.insert(file.location.family.clone());
            }
        }
        // Files that only go, as the old ones of a busy folder do, must not keep each other waiting.
        let with_unknown = HashSet::from_iter(unknown.iter().map(|new| &new.location.family));
        families.retain(|family| with_unknown.contains(family));
        for new in unknown.iter().filter(|new| new.scans >= MAX_WAITING_SCANS) {
            families.remove(&new.location.family);
        }
        families
    }

    /// Returns the files that the scan has not found, those with the longest fingerprints first.
    fn note_missing(&mut self, is_late: bool, changing_families: &HashSet<PathBuf>) -> Vec<u64> {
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
            let is_waiting = scans == 1 && changing_families.contains(&file.location.family);
            let scans = if is_waiting { scans } else { scans.saturating_add(1) };
            file.presence = Presence::Missing { is_truncated, was_unobserved, scans };
            missing.push((std::cmp::Reverse(file.content.fingerprint.bytes), id));
        }
        missing.sort();
        missing.into_iter().map(|(_, id)| id).collect()
    }

    /// Rule 2. Returns the families that have lost a file without a gap, at a time when more could have gone unseen.
    fn find_copies_of_missing(
        &mut self,
        missing: &[u64],
        unknown: &mut Vec<Unknown>,
        setting: &Setting,
    ) -> EmptiedFamilies {
        let mut emptied = EmptiedFamilies::default();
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
            let candidates = places.entry(family.file_name().unwrap_or_default().into()).or_default();
            if let Some(stat) = self.move_to_copy(id, candidates, is_readable) {
                taken.extend(stat.map(|stat| stat.inode));
                continue;
            }
            let file = &self.files[&id];
            // A profile is whole in itself, and no generation of a log.
            if scans == 2 && (was_unobserved || is_live) && !file.is_written_at_once() && !file.is_foreign() {
                emptied.insert(family.clone(), file.name.clone());
            }
            if is_readable {
                // Where rotation leaves no file, only the times show that there was room for one more generation.
                let is_rotation =
                    |(place, _): &(Location, Stat)| !place.is_live && may_be_related(place, &file.location);
                if scans == 2
                    && was_unobserved
                    && emptied.contains_key(&family)
                    && file.was_removed_before_successor()
                    && !candidates.iter().any(is_rotation)
                {
                    self.reports.add_gap(&file.name, None);
                    with_gaps.insert(family);
                }
                self.active.insert(id);
            } else if scans >= 2 && self.files[&id].may_still_exist() {
                self.active.remove(&id);
            } else if scans >= 2 && was_unobserved && is_in_absent_folder(&self.files[&id], setting) {
                // The folder may be a volume that is not mounted yet, so the position is kept.
                self.active.remove(&id);
                let file = &self.files[&id];
                if scans == 2 && !file.is_finished() && !file.is_foreign() {
                    self.reports.add_gap(&file.name, None);
                    with_gaps.insert(family);
                }
            } else if scans >= 2 && self.give_up(id, was_unobserved) {
                with_gaps.insert(family);
            }
        }
        unknown.retain(|unknown| !taken.contains(&unknown.stat.inode));
        emptied.retain(|family, _| !with_gaps.contains(family));
        emptied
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
            is_copy
                && !place.is_live
                && place.path != own.path
                && (place.family == own.family
                    || fingerprint.bytes >= MIN_DISTINCT_BYTES && may_be_related(place, own))
        };
        // A file that is put in the place of its earlier self, as by rsync, or that has moved with its volume.
        let is_replacement = |place: &Location, stat: &Stat| {
            let is_possible = !is_readable || stat.len > file.stat.len && !file.reader.position.is_binary;
            scans >= 2 && is_possible && place.path == own.path && !(is_truncated && stat.len < file.stat.len)
        };
        let find = |is_whole: bool| {
            let (near, far): (Vec<_>, Vec<_>) = (0..places.len())
                .partition(|&index| places[index].0.family.as_os_str() == own.family.as_os_str());
            near.into_iter().chain(far).find_map(|index| {
                let (place, stat) = &places[index];
                let is_eligible = if is_whole {
                    !is_readable && is_rotation(place) || is_replacement(place, stat)
                } else {
                    // A shorter copy was made before the last write that was seen. A later one only begins alike.
                    let made = stat.created().map_or(stat.modified(), |born| born.min(stat.modified()));
                    !is_readable
                        && made <= file.stat.modified()
                        && place.family == own.family
                        && is_rotation(place)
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
        if is_barely_begun && scans < 2 {
            return Some(None);
        }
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
                || was_unobserved && (file.may_have_writer() || is_truncated)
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
}

/// Whether two places with one name can hold the same log. Those in different folders cannot, if each has its own.
fn may_be_related(place: &Location, other: &Location) -> bool {
    place.family == other.family || !place.family.exists() || !other.family.exists()
}

/// Whether the whole folder of the input that gave this file is absent.
fn is_in_absent_folder(file: &FollowedFile, setting: &Setting) -> bool {
    setting.plan.config.traces.iter().any(|input| {
        let folder = absolute(&if file.location.is_named { folder_of_input(input) } else { input.clone() });
        file.location.path.starts_with(&folder) && !folder.exists()
    })
}
