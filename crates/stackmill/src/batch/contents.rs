//! The first look through the inputs: what each archive holds, and which files can give names.

use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Mutex;

use stackmill_engine::Requirements;
use stackmill_reader::{Input, Progress};
use stackmill_sys::threads::{self, lock};

use super::companion::Companion;
use super::entry::{Entry, Item, Kind, path_of};
use super::inputs::InputFile;
use super::scratch::Scratch;
use super::state::State;
use super::stored_sums::StoredSums;
use super::walk::{Found, MemberGuard, Visitor, walk};
use crate::error::Error;
use crate::input::open;
use crate::plan::Plan;
use crate::store::{StorePart, TraceStore, is_store};

/// All entries, in the order of the manifest. `target` is the store that the batch adds to.
pub(super) fn scan<'a>(
    plan: &Plan,
    files: &'a [InputFile],
    requirements: &Requirements,
    target: Option<&TraceStore>,
    state: Option<&State>,
    stored_sums: &StoredSums,
    scratch: &Scratch,
) -> Result<Vec<Entry<'a>>, Error> {
    plan.progress.set_files("looking through", files.len());
    plan.progress.restart(files.iter().map(|file| file.stamp.size).sum());
    let look = |number: usize| {
        plan.progress.check_not_stopped()?;
        let file = &files[number];
        let binaries =
            || state.map_or_else(|| scratch.join(number.to_string()), |state| state.binaries(file));
        let progress = plan.progress.read.for_file(file.stamp.size);
        let look = || look_through(plan, file, &binaries(), target, &progress);
        let items = match state.filter(|_| file.refusal.is_none()) {
            _ if file.refusal.is_none() && is_store(&file.path) => parts_of(plan, file, requirements),
            Some(state) => state.contents(file, stored_sums.items_of(file), look)?,
            None => look()?,
        };
        progress.complete();
        plan.progress.add_file();
        let entry = |item: Item| {
            let Kind::Companion(companion) = &item.kind else {
                return Entry { file, number, item, stored: None };
            };
            let stored = companion.stored.as_ref().map_or(file.path.clone(), |name| binaries().join(name));
            Entry { file, number, item, stored: Some(stored) }
        };
        Ok(items.into_iter().map(entry).collect::<Vec<_>>())
    };
    let entries: Result<Vec<_>, Error> =
        threads::map(plan.jobs, (0..files.len()).collect(), look).into_iter().collect();
    Ok(entries?.into_iter().flatten().collect())
}

fn parts_of(plan: &Plan, file: &InputFile, requirements: &Requirements) -> Vec<Item> {
    let whole =
        |kind| Item { position: Vec::new(), names: Vec::new(), size: file.stamp.size, kind, identity: None };
    if plan.config.store.is_some() {
        let cause = "it is a store, and another could not tell which of its traces it has already".to_owned();
        return vec![whole(Kind::Failed(cause))];
    }
    let item = |part: &StorePart| Item {
        position: vec![part.key()],
        names: vec![part.name()],
        ..whole(Kind::StorePart)
    };
    match StorePart::all_of(plan, &file.path, requirements) {
        Ok(parts) => parts.iter().map(item).collect(),
        Err(error) => vec![whole(Kind::Failed(error.cause().to_owned()))],
    }
}

fn look_through(
    plan: &Plan,
    file: &InputFile,
    binaries: &Path,
    target: Option<&TraceStore>,
    progress: &Progress,
) -> Result<Vec<Item>, Error> {
    if let Some(kind) = file.refusal.clone().map(Kind::from).or(file.path.is_dir().then_some(Kind::Candidate))
    {
        // The first file of a recording that is a folder tells it from all others.
        let identify = |target: &TraceStore| {
            let input = Input::open_narrow(open::files_of(&file.path).ok()?.first()?, progress).ok()?;
            Some(target.identify(&file.name, input, None))
        };
        let identity = target.filter(|_| file.refusal.is_none()).and_then(identify);
        return Ok(vec![Item {
            position: Vec::new(),
            names: Vec::new(),
            size: file.stamp.size,
            kind,
            identity,
        }]);
    }
    let scanner = Scanner { plan, file, binaries, target, items: Mutex::default() };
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
    /// Where the companions in an archive are unpacked.
    binaries: &'a Path,
    target: Option<&'a TraceStore>,
    items: Mutex<Vec<Item>>,
}

impl Scanner<'_> {
    /// Names are read from files of their own, so this is the one kind of member that is unpacked.
    fn keep(&self, position: &[u64], name: &Path, input: Input) -> io::Result<Companion> {
        if input.is_file_as_it_lies() {
            return Ok(Companion::of(name, &self.file.path, None));
        }
        let stored = Vec::from_iter(position.iter().map(u64::to_string)).join("-") + "-copy";
        let copy = self.binaries.join(&stored);
        fs::create_dir_all(self.binaries)?;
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
        if Companion::is_one(name, input.head()) {
            let kept = self.keep(&found.position, name, input);
            let kind =
                kept.map_or_else(|cause| Kind::Failed(format!("cannot unpack it: {cause}")), Kind::Companion);
            return self.note(found, kind);
        }
        let Found { position, names, size, modified } = found;
        let identity = self.target.map(|target| {
            let modified =
                modified.or_else(|| self.file.path.metadata().and_then(|file| file.modified()).ok());
            target.identify(Path::new(&path_of(self.file, &names)), input, modified)
        });
        lock(&self.items).push(Item { position, names, size, kind: Kind::Candidate, identity });
    }

    fn note(&self, Found { position, names, size, .. }: Found, kind: Kind) {
        lock(&self.items).push(Item { position, names, size, kind, identity: None });
    }
}
