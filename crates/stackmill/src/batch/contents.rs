//! The first look through the inputs: what each archive holds, and which files can give names.

use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use stackmill_reader::{Input, Progress};
use stackmill_sys::threads::{self, lock};

use super::companions::Companion;
use super::inputs::InputFile;
use super::outcome::{FileStatus, Outcome};
use super::scratch::Scratch;
use super::state::State;
use super::walk::{Found, Turn, Visitor, walk};
use crate::error::Error;
use crate::plan::Plan;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    /// It may be a trace.
    Candidate,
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
}

pub(super) struct Entry<'a> {
    pub file: &'a InputFile,
    /// The file's index among the inputs.
    pub number: usize,
    pub item: Item,
    /// Where a companion's content lies.
    pub stored: Option<PathBuf>,
}

impl Entry<'_> {
    /// An archive stands in it like a folder.
    pub fn path(&self) -> String {
        let names = self.item.names.iter().map(|name| name.trim_start_matches("./"));
        [&*self.file.name.to_string_lossy()].into_iter().chain(names).collect::<Vec<_>>().join("/")
    }

    pub fn is_candidate(&self) -> bool {
        matches!(self.item.kind, Kind::Candidate)
    }

    /// Whether the user named this very file, and not a folder or an archive that it lies in.
    pub fn is_argument(&self) -> bool {
        self.file.is_argument && self.item.position.is_empty()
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

    /// What becomes of it unless it is read.
    pub fn outcome(&self) -> Outcome {
        match &self.item.kind {
            Kind::Candidate => Outcome::refused(FileStatus::Failed, "it could not be reached again"),
            Kind::Companion(_) => {
                Outcome::refused(FileStatus::Skipped, "it is no trace, but may give names to traces")
            }
            Kind::Skipped(cause) => Outcome::refused(FileStatus::Skipped, cause),
            Kind::Failed(cause) => Outcome::refused(FileStatus::Failed, cause),
            Kind::CutOff(cause) => Outcome::refused(FileStatus::Partial, cause),
        }
    }
}

/// All entries, in the order of the manifest.
pub(super) fn survey<'a>(
    plan: &Plan,
    files: &'a [InputFile],
    state: Option<&State>,
    scratch: &Scratch,
) -> Result<Vec<Entry<'a>>, Error> {
    plan.progress.set_files("looking through", files.len());
    plan.progress.restart(files.iter().map(|file| file.stamp.size).sum());
    let look = |number: usize| {
        plan.progress.check_not_stopped()?;
        let file = &files[number];
        let store = state.map_or(scratch.join(number.to_string()), |state| state.binaries(file));
        let progress = plan.progress.read.for_file(file.stamp.size);
        let look = || look_through(plan, file, &store, &progress);
        let items = match state.filter(|_| file.refusal.is_none()) {
            Some(state) => state.contents(file, look)?,
            None => look()?,
        };
        progress.complete();
        plan.progress.add_file();
        let entry = |item: Item| {
            let Kind::Companion(companion) = &item.kind else {
                return Entry { file, number, item, stored: None };
            };
            let stored = companion.stored.as_ref().map_or(file.path.clone(), |name| store.join(name));
            Entry { file, number, item, stored: Some(stored) }
        };
        Ok(items.into_iter().map(entry).collect::<Vec<_>>())
    };
    let entries: Result<Vec<_>, Error> =
        threads::map(plan.jobs, (0..files.len()).collect(), look).into_iter().collect();
    Ok(entries?.into_iter().flatten().collect())
}

fn look_through(
    plan: &Plan,
    file: &InputFile,
    store: &Path,
    progress: &Progress,
) -> Result<Vec<Item>, Error> {
    if let Some(kind) = file.refusal.clone().or(file.path.is_dir().then_some(Kind::Candidate)) {
        return Ok(vec![Item { position: Vec::new(), names: Vec::new(), size: file.stamp.size, kind }]);
    }
    let surveyor = Surveyor { plan, file, store, items: Mutex::default() };
    walk(file.stamp.size, Input::open_narrow(&file.path, progress), progress, &surveyor);
    plan.progress.check_not_stopped()?;
    let mut items = std::mem::take(&mut *lock(&surveyor.items));
    items.shrink_to_fit();
    items.sort_by(|a, b| a.position.cmp(&b.position));
    Ok(items)
}

struct Surveyor<'a> {
    plan: &'a Plan,
    file: &'a InputFile,
    store: &'a Path,
    items: Mutex<Vec<Item>>,
}

impl Surveyor<'_> {
    /// Names are read from files of their own, so this is the one kind of member that is unpacked.
    fn keep(&self, position: &[u64], name: &Path, input: Input) -> io::Result<Companion> {
        if input.is_file_as_it_lies() {
            return Ok(Companion::of(name, &self.file.path, None));
        }
        let stored = Vec::from_iter(position.iter().map(u64::to_string)).join("-") + "-copy";
        let copy = self.store.join(&stored);
        fs::create_dir_all(self.store)?;
        let mut out = File::create(&copy)?;
        io::copy(&mut input.into_reader(), &mut out)?;
        let companion = Companion::of(name, &copy, Some(stored));
        let twin = lock(&self.items).iter().find_map(|item| match &item.kind {
            Kind::Companion(earlier) if earlier.is_twin_of(&companion) => Some(earlier.clone()),
            _ => None,
        });
        match twin {
            Some(twin) => fs::remove_file(copy).map(|()| twin),
            None => out.sync_all().map(|()| companion),
        }
    }
}

impl Visitor for Surveyor<'_> {
    fn wants(&self, _: &[u64]) -> ControlFlow<(), bool> {
        if self.plan.progress.is_stop_requested() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(true)
        }
    }

    fn file(&self, found: Found, input: Input, _turn: Turn) {
        let name = found.names.last().map_or(&*self.file.name, Path::new);
        let kind = match Companion::is_one(name, input.head()) {
            true => self
                .keep(&found.position, name, input)
                .map_or_else(|cause| Kind::Failed(format!("cannot unpack it: {cause}")), Kind::Companion),
            false => Kind::Candidate,
        };
        self.note(found, kind);
    }

    fn note(&self, Found { position, names, size, .. }: Found, kind: Kind) {
        lock(&self.items).push(Item { position, names, size, kind });
    }
}
