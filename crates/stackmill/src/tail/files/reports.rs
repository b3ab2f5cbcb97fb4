//! What a run has to say of its files: at once, with the next window, and in its summary. It stays bounded.

use std::path::Path;

use stackmill_decoder::Findings;
use stackmill_model::Diagnostic;

use crate::error::input_name;
use crate::progress::Progress;

const MAX_DIAGNOSTICS: usize = 16;

pub(crate) struct Reports {
    progress: Progress,
    /// The first few, with the worst first.
    listed: Vec<Diagnostic>,
    unlisted_damage: u64,
    /// The damage that no window has told of yet.
    pub untold: Vec<Diagnostic>,
    /// What the recorders of the closed decoders have dropped.
    pub lost: u64,
    is_sound_at_start: bool,
}

impl Reports {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress,
            listed: Vec::new(),
            unlisted_damage: 0,
            untold: Vec::new(),
            lost: 0,
            is_sound_at_start: false,
        }
    }

    /// `bytes` is how much is known to be missing.
    pub fn add_gap(&mut self, name: &Path, bytes: Option<u64>) {
        self.progress.update_following(|counts| {
            counts.gaps += 1;
            counts.gap_bytes = counts.gap_bytes.saturating_add(bytes.unwrap_or(0));
        });
        self.is_sound_at_start = true;
        self.add(Diagnostic::Gap { path: input_name(name), bytes });
    }

    /// Leaves out a repeat of one that is listed.
    pub fn add_once(&mut self, diagnostic: Diagnostic) {
        if !self.listed.contains(&diagnostic) {
            self.add(diagnostic);
        }
    }

    /// Leaves it out if one of its kind is listed.
    pub fn add_first_of_kind(&mut self, diagnostic: Diagnostic) {
        if diagnostic.is_new_among(&self.listed) {
            self.add(diagnostic);
        }
    }

    pub fn add_findings(&mut self, name: &Path, findings: Findings) {
        self.lost = self.lost.saturating_add(findings.lost);
        self.is_sound_at_start |= findings.is_sound_at_start;
        for diagnostic in findings.diagnostics {
            if diagnostic.is_damage() {
                self.add_once(diagnostic.in_trace(&input_name(name)));
            } else if !self.listed.contains(&diagnostic) {
                self.list(diagnostic);
            }
        }
    }

    fn add(&mut self, diagnostic: Diagnostic) {
        self.progress.announce(&diagnostic);
        if diagnostic.is_damage() && self.untold.len() < MAX_DIAGNOSTICS {
            self.untold.push(diagnostic.clone());
        }
        self.list(diagnostic);
    }

    fn list(&mut self, diagnostic: Diagnostic) {
        self.listed.push(diagnostic);
        self.listed.sort_by_key(Diagnostic::severity);
        if self.listed.len() > MAX_DIAGNOSTICS && self.listed.pop().is_some_and(|last| last.is_damage()) {
            self.unlisted_damage += 1;
        }
    }

    pub fn into_findings(mut self) -> Findings {
        if self.unlisted_damage > 0 {
            self.listed.push(Diagnostic::MoreDamage { places: Some(self.unlisted_damage) });
        }
        Findings {
            lost: self.lost,
            diagnostics: self.listed,
            is_sound_at_start: self.is_sound_at_start,
            ..Findings::default()
        }
    }
}
