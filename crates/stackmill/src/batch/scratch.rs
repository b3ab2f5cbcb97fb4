//! A folder that lasts as long as the run.

use std::path::{Path, PathBuf};

use crate::error::Error;

pub(super) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new(parent: &Path) -> Result<Self, Error> {
        let make = |parent| tempfile::Builder::new().prefix(".stackmill-").tempdir_in(parent);
        std::path::absolute(parent).and_then(make).map(Self).map_err(|cause| Error::output(parent, cause))
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }
}
