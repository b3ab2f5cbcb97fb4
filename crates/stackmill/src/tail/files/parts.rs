//! The files of one recording, as `perf record --switch-output` writes them. They are read in order, since each needs
//! the mappings of those before it.

use super::FileSet;
use super::file::{FollowedFile, Presence};
use crate::tail::trace::{Outcome, ReadError, Setting};

impl FileSet {
    /// Gets a part the state that its decoder starts from. Returns `None` once it can be read.
    pub(super) fn prepare_part(&mut self, id: u64, setting: &Setting) -> Result<Option<Outcome>, ReadError> {
        let Some(file) = self.files.get(&id).filter(|file| file.has_parts() && !file.reader.is_open()) else {
            return Ok(None);
        };
        let family = file.location.family.clone();
        let is_earlier_part = |other: &FollowedFile| other.location.family == family && other.has_parts();
        let previous = self.files.range(..id).rev().find(|(_, other)| is_earlier_part(other));
        if previous.is_some_and(|(_, other)| !other.has_ended()) {
            if let Some(file) = self.files.get_mut(&id) {
                file.is_waiting = true;
                file.reader.has_backlog = false;
            }
            return Ok(Some(Outcome::Nothing));
        }
        // A recording that perf has renamed to `.old`, or that has been replaced, is another one.
        if previous.is_some_and(|(_, other)| {
            other.location.is_live || other.location.path.extension().is_some_and(|own| own == "old")
        }) {
            self.part_states.remove(&family);
            return Ok(None);
        }

        // After a restart, the earlier parts are read again for their mappings.
        let first = self.part_states.get(&family).map_or(0, |(last, _)| last + 1).min(id);
        let mut unread = self.files.range(first..id).filter(|(_, other)| is_earlier_part(other));
        if let Some((&earlier, _)) = unread.find(|(_, other)| other.presence == Presence::Listed) {
            self.replay_part(earlier, setting);
            if let Some(file) = self.files.get_mut(&id) {
                file.is_waiting = true;
            }
            return Ok(Some(Outcome::Advanced));
        }
        if let Some(file) = self.files.get_mut(&id) {
            file.reader.inherited = self.part_states.remove(&family).map(|(_, state)| state as _);
        }
        Ok(None)
    }

    fn replay_part(&mut self, id: u64, setting: &Setting) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let earlier = self.part_states.remove(&file.location.family).map(|(_, state)| state as _);
        // A part that cannot be read again costs only names.
        let state = file
            .open()
            .is_ok_and(|is_open| is_open)
            .then(|| file.reader.final_state(&mut file.content, earlier, setting));
        file.content.content.release();
        file.handle().set(None);
        self.descriptors.remove(&id);
        self.part_states
            .insert(file.location.family.clone(), (id, state.flatten().unwrap_or_else(|| Box::new(()))));
    }
}
