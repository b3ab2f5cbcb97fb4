//! What the commands that answer questions read: whatever `fold` or `batch` takes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackmill_reader::{Archive, Input};

use crate::batch;
use crate::branches::Branches;
use crate::error::Error;
use crate::input::{globs, open};
use crate::merge::{Merged, merge};
use crate::plan::Plan;
use crate::store::is_store;
use crate::trace::Deliver;

pub(crate) struct QueryInput {
    paths: Vec<PathBuf>,
    /// Whether some are folders or archives.
    pub is_batch: bool,
}

impl QueryInput {
    /// Refuses a mistyped path before anything is read.
    pub fn new(plan: &Plan, paths: &[PathBuf]) -> Result<Self, Error> {
        let paths = globs::expand(paths);
        let (containers, traces): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| holds_traces(path));
        plan.check_inputs(&traces)?;
        Ok(Self { paths, is_batch: !containers.is_empty() })
    }

    pub fn is_one_trace(&self) -> bool {
        self.paths.len() == 1 && !self.is_batch
    }

    /// `deliver` hears nothing of a batch.
    pub fn read(&self, plan: &Arc<Plan>, branches: &Branches, deliver: Deliver<'_>) -> Result<Merged, Error> {
        if self.is_batch {
            batch::merge(plan, branches, &self.paths)
        } else {
            merge(plan, branches, &self.paths, deliver)
        }
    }
}

fn holds_traces(path: &Path) -> bool {
    if path.as_os_str() == "-" {
        return false;
    }
    if path.is_dir() {
        return !open::is_threads_folder(path) && !is_store(path);
    }
    path.is_file()
        && Input::open_narrow(path, &Default::default())
            .is_ok_and(|input| Archive::of(input.head()).is_some())
}
