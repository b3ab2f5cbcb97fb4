//! Lists the first few damaged places, and counts the rest.

use stackmill_model::Diagnostic;

const MAX_LISTED: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct DamageList {
    listed: Vec<Diagnostic>,
    unlisted: u64,
}

impl DamageList {
    pub fn add(&mut self, damage: Diagnostic) {
        if self.listed.len() < MAX_LISTED { self.listed.push(damage) } else { self.unlisted += 1 }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    pub fn into_diagnostics(mut self) -> Vec<Diagnostic> {
        if self.unlisted > 0 {
            self.listed.push(Diagnostic::MoreDamage { places: Some(self.unlisted) });
        }
        self.listed
    }
}
