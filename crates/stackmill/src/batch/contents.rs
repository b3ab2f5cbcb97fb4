//! The first look through the inputs: what each archive holds, and which files can give names.

use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Mutex;

use stackmill_reader::{Input, Progress};
use stackmill_sys::threads::{self, lock};

use super::companion::Companion;
use super::entry::{Entry, Item, Kind};
use super::inputs::InputFile;
use super::scratch::Scratch;
use super::state::State;
use super::stored_sums::StoredSums;
use super::walk::{Found, MemberGuard, Visitor, walk};
use crate::error::Error;
use crate::plan::Plan;

/// All entries, in the order of the manifest.
pub(super) fn scan<'a>(
    plan: &Plan,
    files: &'a [InputFile],
    state: Option<&State>,
    stored_sums: &StoredSums,
    scratch: &Scratch,
) -> Result<Vec<Entry<'a>>, Error> {
    plan.progress.set_files("looking through", files.len());
    plan.progress.restart(files.iter().map(|file| file.stamp.size).sum());
    let look = |number: usize| {
        plan.progress.check_not_stopped()?;
        let file = &files[number];
        let store = || state.map_or_else(|| scratch.join(number.to_string()), |state| state.binaries(file));
        let progress = plan.progress.read.for_file(file.stamp.size);
        let look = || look_through(plan, file, &store(), &progress);
        let items = match state.filter(|_| file.refusal.is_none()) {
            Some(state) => state.contents(file, stored_sums.items_of(file), look)?,
            None => look()?,
        };
        progress.complete();
        plan.progress.add_file();
        let entry = |item: Item| {
            let Kind::Companion(companion) = &item.kind else {
                return Entry { file, number, item, stored: None };
            };
            let stored = companion.stored.as_ref().map_or(file.path.clone(), |name| store().join(name));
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
    if let Some(kind) = file.refusal.clone().map(Kind::from).or(file.path.is_dir().then_some(Kind::Candidate))
    {
        return Ok(vec![Item { position: Vec::new(), names: Vec::new(), size: file.stamp.size, kind }]);
    }
    let scanner = Scanner { plan, file, store, items: Mutex::default() };
    walk(file.stamp.size, Input::open_narrow(&file.path, progress), progress, &scanner);
    plan.progress.check_not_stopped()?;
    let mut items = std::mem::take(&mut *lock(&scanner.items));
    items.shrink_to_fit();
    items.sort_by(|a, b| a.position.cmp(&b.position));
    Ok(items)
}

struct Scanner<'a> {
    plan: &'a Plan,
    file: &'a InputFile,
    store: &'a Path,
    items: Mutex<Vec<Item>>,
}

impl Scanner<'_> {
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

impl Visitor for Scanner<'_> {
    fn wants(&self, _: &[u64]) -> ControlFlow<(), bool> {
        if self.plan.progress.is_stop_requested() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(true)
        }
    }

    fn file(&self, found: Found, input: Input, _guard: MemberGuard) {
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
