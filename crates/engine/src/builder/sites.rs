//! A builder's site table, and all that refers to its sites. It is replaced as a whole once most are out of use.

use std::sync::Arc;

use stackmill_model::{SiteId, SiteTable};
use stackmill_symbolizer::{ModuleRegistry, StackWalker};

use super::aliases::Aliases;
use super::inlined::InlinedModules;
use super::rows::RowNames;
use crate::requirements::Requirements;

pub(super) struct SiteState {
    pub table: SiteTable,
    /// Stands in a tree for a stack without frames.
    pub unknown: Option<SiteId>,
    pub walker: StackWalker,
    pub inlined: InlinedModules,
    pub aliases: Aliases,
    pub row_names: RowNames,
}

impl SiteState {
    pub fn new(registry: &Arc<ModuleRegistry>, requirements: &Requirements) -> Self {
        Self {
            table: SiteTable::default(),
            unknown: None,
            inlined: InlinedModules::default(),
            walker: StackWalker::new(registry.clone(), requirements.row_addresses),
            aliases: Aliases::new(registry.clone()),
            row_names: RowNames::new(registry.clone(), requirements),
        }
    }
}
