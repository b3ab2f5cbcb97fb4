//! Stands in for `mod.rs` in a build without Parquet, in which nothing is a store.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackmill_engine::{OpenTrace, Requirements};
use stackmill_model::{Diagnostic, RowBlock};
use stackmill_reader::Input;

use crate::compact::Compaction;
use crate::error::Error;
use crate::plan::Plan;

fn disabled() -> Error {
    Error::usage("for stores, build stackmill with the feature `parquet`")
}

pub(crate) fn is_store(_: &Path) -> bool {
    false
}

pub(crate) fn files_of(_: &Path) -> io::Result<Vec<PathBuf>> {
    Err(io::Error::other(disabled()))
}

pub(crate) fn compact(_: &Plan, _: &Path) -> Result<(Compaction, Vec<Diagnostic>), Error> {
    Err(disabled())
}

pub(crate) enum StorePart {}

impl StorePart {
    pub fn all_of(_: &Plan, _: &Path, _: &Requirements) -> Result<Vec<Self>, Error> {
        Err(disabled())
    }

    pub fn key(&self) -> u64 {
        match *self {}
    }

    pub fn name(&self) -> String {
        match *self {}
    }

    pub fn open(self, _: &Arc<Plan>, _: &Requirements) -> OpenTrace {
        match self {}
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Identity {}

pub(crate) enum TraceStore {}

impl TraceStore {
    pub fn open(_: &Arc<Plan>, _: &Path) -> Result<Self, Error> {
        Err(disabled())
    }

    pub fn identify(&self, _: &Path, _: Input, _: Option<std::time::SystemTime>) -> Identity {
        match *self {}
    }

    pub fn expect<'a>(&self, _: impl Iterator<Item = &'a Identity>) {}

    pub fn has(&self, _: &Identity) -> bool {
        match *self {}
    }

    pub fn begin(&self, _: &Identity) -> TraceRows<'_> {
        match *self {}
    }

    pub fn finish(&self) -> Result<Vec<Diagnostic>, Error> {
        match *self {}
    }
}

pub(crate) struct TraceRows<'a>(&'a TraceStore);

impl TraceRows<'_> {
    pub fn add(&mut self, _: &RowBlock) -> Result<(), Error> {
        match *self.0 {}
    }

    pub fn end_batch(&mut self, _: u64) {}

    pub fn finish(self, _: &[Diagnostic]) -> Result<(), Error> {
        match *self.0 {}
    }
}

pub(crate) enum WindowStore {}

impl WindowStore {
    pub fn open(_: &Arc<Plan>, _: &Path) -> Result<Self, Error> {
        Err(disabled())
    }

    pub fn work_folder(&self) -> PathBuf {
        match *self {}
    }

    pub fn add(&mut self, _: &RowBlock) -> Result<(), Error> {
        match *self {}
    }

    pub fn add_warnings(&mut self, _: &[Diagnostic]) {}

    pub fn stage(&mut self) -> Result<Option<(String, Vec<u8>)>, Error> {
        match *self {}
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        match *self {}
    }

    pub fn settle(&mut self) -> Result<Vec<Diagnostic>, Error> {
        match *self {}
    }
}
