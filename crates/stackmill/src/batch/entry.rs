//! One file of a batch, or one member of an archive, as the first look through the inputs finds it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_model::folder_of;

use super::companion::Companion;
use super::inputs::{InputFile, Refusal};
use crate::plan::Plan;
use crate::store::Identity;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    /// The file may be a trace.
    Candidate,
    /// One part of a store, whose key is its position.
    StorePart,
    Companion(Companion),
    Skipped(String),
    Failed(String),
    /// An archive of which only some members can be reached.
    CutOff(String),
}

/// A line of the manifest, as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub position: Vec<u64>,
    pub names: Vec<String>,
    pub size: u64,
    pub kind: Kind,
    /// Set if the batch adds to a store.
    #[serde(skip)]
    pub identity: Option<Identity>,
}

impl From<Refusal> for Kind {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Skipped(cause) => Self::Skipped(cause),
            Refusal::Failed(cause) => Self::Failed(cause),
        }
    }
}

pub(super) struct Entry<'a> {
    pub file: &'a InputFile,
    /// The file's index among the inputs.
    pub number: usize,
    pub item: Item,
    /// Where a companion's content lies.
    pub stored: Option<PathBuf>,
}

/// The path of a file, or of the member that has these names in the archives around it.
pub(super) fn path_of(file: &InputFile, names: &[String]) -> String {
    let names = names.iter().map(|name| name.trim_start_matches("./"));
    [&*file.name.to_string_lossy()].into_iter().chain(names).collect::<Vec<_>>().join("/")
}

impl Entry<'_> {
    /// An archive stands in it like a folder.
    pub fn path(&self) -> String {
        path_of(self.file, &self.item.names)
    }

    pub fn is_candidate(&self) -> bool {
        matches!(self.item.kind, Kind::Candidate | Kind::StorePart)
    }

    /// The folder in which it lies, unless it is a member of an archive.
    pub fn own_folder(&self) -> Option<PathBuf> {
        self.item.position.is_empty().then(|| folder_of(&self.file.path).to_owned())
    }

    /// Whether the user named this very file, and not a folder or an archive that it lies in.
    pub fn is_argument(&self) -> bool {
        self.file.is_argument && (self.item.position.is_empty() || matches!(self.item.kind, Kind::StorePart))
    }

    pub fn is_excluded(&self, plan: &Plan) -> bool {
        !plan.exclude.is_empty()
            && !self.is_argument()
            && plan.exclude.matches(Path::new(&self.path()), self.file.outer_components)
    }

    /// What cannot be read stays, since it may be an archive of files that match.
    pub fn is_included(&self, plan: &Plan) -> bool {
        plan.include.is_empty()
            || self.is_argument()
            || matches!(self.item.kind, Kind::Failed(_) | Kind::CutOff(_))
            || plan.include.matches(Path::new(&self.path()), self.file.outer_components)
    }
}
