//! The figures and the diagnostics of a run so far, from which its summary is made.

use stackmill_model::{Diagnostic, FileCounts, Stats};

use crate::summary::{Caches, Summary};

#[derive(Clone, Debug, Default)]
pub(crate) struct RunLog {
    pub stats: Stats,
    pub diagnostics: Vec<Diagnostic>,
    /// Set by a batch.
    pub files: Option<FileCounts>,
}

impl RunLog {
    pub fn is_partial(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_damage)
    }

    pub fn merge(&mut self, other: Self) {
        self.stats += other.stats;
        self.diagnostics.extend(other.diagnostics);
        if let Some(files) = other.files {
            *self.files.get_or_insert_default() += files;
        }
    }

    /// Says why a result is empty, unless damage or a store does.
    pub fn explain_emptiness(&mut self) {
        let samples = self.stats.samples;
        let is_explained =
            |found: &Diagnostic| found.is_damage() || matches!(found, Diagnostic::AlreadyStored { .. });
        if samples.kept == 0 && !self.diagnostics.iter().any(is_explained) {
            self.diagnostics.push(if samples.read == 0 {
                Diagnostic::NoSamples
            } else {
                Diagnostic::NothingPassed
            });
        }
    }

    /// What goes with a profile wherever it is stored or shown, the worst first.
    pub fn stored_diagnostics(&self) -> Vec<Diagnostic> {
        let mut stored = Vec::from_iter(self.diagnostics.iter().filter_map(Diagnostic::stored));
        stored.sort_by_key(Diagnostic::severity);
        stored
    }

    pub fn summary(&self) -> Summary {
        let Stats { samples, stacks, frames, unwind_rules, dwarf } = self.stats;
        let mut notices = Vec::from_iter(self.diagnostics.iter().map(Diagnostic::notice));
        notices.sort_by_key(|notice| notice.severity);
        Summary {
            samples,
            stacks,
            frames,
            caches: Caches { cfi: unwind_rules },
            dwarf,
            files: self.files,
            notices,
        }
    }
}
