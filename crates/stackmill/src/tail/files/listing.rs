//! The files that the inputs stand for, and those that rotation has made of them.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use regex::bytes::RegexSet;
use stackmill_model::folder_of;
use stackmill_reader::RotatedName;

use super::stat::Stat;
use crate::input::globs::{Pattern, is_pattern};
use crate::plan::Plan;

/// A folder that has changed this recently can change again without its time showing it.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);
/// Rotated files are also sought in the subfolders whose names start like this, for logrotate's `olddir`.
const OLD_FOLDERS: [&str; 4] = ["old", "archiv", "rotate", "backup"];
/// Writers give such names to files that are not ready.
const TEMPORARY_ENDINGS: [&str; 3] = ["tmp", "part", "partial"];

/// A path that is looked at in each scan.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// Absolute, as is `origin`.
    pub path: PathBuf,
    /// Where it lay before rotation; or `path`, if that is no rotated name.
    pub origin: PathBuf,
    /// The digits of a date in its name.
    pub date: Option<Vec<u8>>,
    /// As the user would write it.
    pub name: PathBuf,
    /// The name of `origin`, if the inputs match that.
    pub origin_name: Option<PathBuf>,
    /// Whether the inputs match it. Otherwise they match only its origin.
    pub is_matched: bool,
    /// Whether a path or a pattern gives it, and not just its folder.
    pub is_named: bool,
    /// Whether it is an input itself.
    pub is_input: bool,
}

impl Entry {
    fn matched(name: PathBuf, path: &Path, rotated: Option<RotatedName>) -> Self {
        let origin =
            rotated.as_ref().map_or_else(|| path.to_owned(), |rotated| path.with_file_name(&rotated.origin));
        Self {
            path: path.to_owned(),
            origin,
            date: rotated.and_then(|rotated| rotated.date),
            name,
            origin_name: None,
            is_matched: true,
            is_named: false,
            is_input: false,
        }
    }

    pub fn is_rotated(&self) -> bool {
        self.path != self.origin
    }
}

pub(super) struct Listing {
    paths: Vec<PathBuf>,
    patterns: Vec<Pattern>,
    /// The run's own files, which are never read.
    own_files: RegexSet,
    pub entries: Rc<[Entry]>,
    /// Where logs are written, or were while their rotated files are left. A log can be absent after its rotation.
    pub live_paths: HashSet<PathBuf>,
    /// The folders that the entries come from, as they were then.
    folders: HashMap<PathBuf, Option<Stat>>,
    is_stale: bool,
    /// The folders that could not be listed, with the reason; and those of them that nobody has been told of.
    failures: Vec<(PathBuf, String)>,
    pub new_failures: Vec<(PathBuf, String)>,
}

/// The folder in which an input's files lie, or under which they do.
pub(crate) fn folder_of_input(path: &Path) -> PathBuf {
    match Pattern::of(path).filter(|_| is_pattern(path)) {
        Some(pattern) => Path::new(".").join(pattern.root),
        None if path.is_dir() => path.to_owned(),
        None => folder_of(path).to_owned(),
    }
}

impl Listing {
    /// `earlier_names` are those under which an earlier run first saw its files.
    pub fn new<'a>(
        inputs: &[PathBuf],
        earlier_names: impl Iterator<Item = &'a Path>,
        own_files: RegexSet,
    ) -> Self {
        let (patterns, paths): (Vec<_>, Vec<_>) = inputs.iter().cloned().partition(|path| is_pattern(path));
        Self {
            live_paths: earlier_names.map(absolute).chain(paths.iter().map(|path| absolute(path))).collect(),
            paths,
            patterns: patterns.iter().filter_map(|path| Pattern::of(path)).collect(),
            own_files,
            entries: Rc::default(),
            folders: HashMap::default(),
            is_stale: true,
            failures: Vec::new(),
            new_failures: Vec::new(),
        }
    }

    /// Lists the folders again, if one of them has changed.
    pub fn refresh(&mut self, plan: &Plan) {
        if !self.is_stale && self.folders.iter().all(|(path, stat)| stat_of(path) == *stat) {
            return;
        }
        let mut walk = Walk {
            plan,
            own_files: &self.own_files,
            live_paths: &self.live_paths,
            found: Findings::default(),
        };
        for path in &self.paths {
            if path.is_dir() {
                walk.add_tree(path, None);
            } else {
                walk.add_file(path);
            }
        }
        for pattern in &self.patterns {
            walk.add_tree(&pattern.root, Some(pattern));
        }
        let Findings { mut entries, stats, failures, .. } = walk.found;
        let is_live = |entry: &&Entry| !entry.is_rotated() || self.live_paths.contains(&entry.origin);
        let mut live_paths =
            HashSet::from_iter(entries.iter().filter(is_live).map(|entry| entry.origin.clone()));
        live_paths.extend(entries.iter().filter(|entry| entry.is_input).map(|entry| entry.path.clone()));
        self.live_paths = live_paths;
        join_old_folders(&mut entries, &self.live_paths);
        // Being allowed to read a folder does not change its time.
        self.is_stale =
            !failures.is_empty() || stats.values().flatten().any(|stat| stat.age() < TIME_RESOLUTION);
        self.entries = entries.into();
        self.folders = stats;
        self.new_failures.extend(failures.iter().filter(|failure| !self.failures.contains(failure)).cloned());
        self.failures = failures;
    }
}

/// A folder among the inputs can be the `olddir` of a log that a path or a pattern gives. So a rotated file there whose
/// own folder has no log of its name belongs to such a log, if only one has that name.
fn join_old_folders(entries: &mut [Entry], live_paths: &HashSet<PathBuf>) {
    let is_stray =
        |entry: &Entry| !entry.is_named && entry.is_rotated() && !live_paths.contains(&entry.origin);
    if !entries.iter().any(is_stray) {
        return;
    }
    let mut logs = HashMap::<OsString, Vec<(PathBuf, PathBuf)>>::default();
    for log in entries.iter().filter(|entry| entry.is_named && !entry.is_rotated()) {
        let file_name = log.path.file_name().unwrap_or_default().to_owned();
        logs.entry(file_name).or_default().push((log.path.clone(), log.name.clone()));
    }
    for entry in entries.iter_mut().filter(|entry| !entry.is_named && !live_paths.contains(&entry.origin)) {
        let file_name = entry.path.file_name().unwrap_or_default();
        let Some(rotated) = RotatedName::among(file_name, |origin| logs.contains_key(origin)) else {
            continue;
        };
        if let Some([(path, name)]) = logs.get(&rotated.origin).map(Vec::as_slice) {
            entry.origin = path.clone();
            entry.origin_name = Some(name.clone());
            entry.date = rotated.date;
            entry.is_named = true;
        }
    }
}

fn stat_of(path: &Path) -> Option<Stat> {
    path.metadata().ok().map(|metadata| Stat::of(&metadata))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned())
}

struct Child {
    name: PathBuf,
    is_folder: bool,
    is_link: bool,
}

struct Rotated {
    /// The file's path below the folder.
    below: PathBuf,
    date: Option<Vec<u8>>,
}

#[derive(Default)]
struct Folder {
    children: Vec<Child>,
    /// By the name of their origin.
    rotated: HashMap<PathBuf, Vec<Rotated>>,
}

#[derive(Default)]
struct Findings {
    entries: Vec<Entry>,
    indexes: HashMap<PathBuf, usize>,
    folders: HashMap<PathBuf, Rc<Folder>>,
    stats: HashMap<PathBuf, Option<Stat>>,
    failures: Vec<(PathBuf, String)>,
}

struct Walk<'a> {
    plan: &'a Plan,
    own_files: &'a RegexSet,
    live_paths: &'a HashSet<PathBuf>,
    found: Findings,
}

impl Walk<'_> {
    fn folder(&mut self, path: &Path) -> Rc<Folder> {
        if let Some(folder) = self.found.folders.get(path) {
            return folder.clone();
        }
        let mut folder = Folder { children: self.children_of(path), ..Folder::default() };
        let mut names = Vec::new();
        for child in &folder.children {
            let name = child.name.to_string_lossy().to_lowercase();
            if !child.is_folder {
                names.push(child.name.clone());
            } else if OLD_FOLDERS.iter().any(|start| name.starts_with(start)) {
                let files =
                    self.children_of(&path.join(&child.name)).into_iter().filter(|old| !old.is_folder);
                names.extend(files.map(|old| child.name.join(old.name)));
            }
        }
        for name in names {
            if let Some(RotatedName { origin, date }) = self.rotated_name(&name, path, &folder) {
                folder.rotated.entry(origin.into()).or_default().push(Rotated { below: name, date });
            }
        }
        self.found.folders.entry(path.to_owned()).or_insert(Rc::new(folder)).clone()
    }

    /// How a file's name reads among the logs of the folder at `path`.
    fn rotated_name(&self, file: &Path, path: &Path, folder: &Folder) -> Option<RotatedName> {
        let is_log = |name: &OsStr| {
            let found = folder.children.binary_search_by(|child| child.name.as_os_str().cmp(name));
            found.is_ok_and(|index| !folder.children[index].is_folder)
                || self.live_paths.contains(&path.join(name))
        };
        RotatedName::among(file.file_name()?, is_log)
    }

    fn children_of(&mut self, path: &Path) -> Vec<Child> {
        // The time comes first, so that a change during the listing shows in the next scan.
        self.found.stats.entry(path.to_owned()).or_insert_with(|| stat_of(path));
        let entries = match path.read_dir() {
            Ok(entries) => entries,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Vec::new();
            }
            Err(error) => {
                self.found.failures.push((path.to_owned(), error.to_string()));
                return Vec::new();
            }
        };
        let mut children = Vec::new();
        for entry in entries.flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let is_folder = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
            children.push(Child { name: entry.file_name().into(), is_folder, is_link: kind.is_symlink() });
        }
        children.sort_by(|a, b| a.name.as_os_str().cmp(b.name.as_os_str()));
        children
    }

    fn add_file(&mut self, name: &Path) {
        let path = absolute(name);
        let folder = self.folder(folder_of(&path));
        let rotated = self.rotated_name(&path, folder_of(&path), &folder);
        self.add(Entry { is_named: true, is_input: true, ..Entry::matched(name.to_owned(), &path, rotated) });
        self.add_rotations(name, &path, path.is_symlink(), true, |_| true);
    }

    /// Adds all files under a folder, or those that a pattern matches.
    fn add_tree(&mut self, root: &Path, pattern: Option<&Pattern>) {
        let (plan, absolute_root) = (self.plan, absolute(root));
        let outer = root.components().count();
        let is_excluded = |below: &Path| plan.exclude.matches(&root.join(below), outer);
        let is_wanted = |below: &Path| {
            pattern.is_none_or(|pattern| pattern.matcher.is_match(below))
                && (plan.include.is_empty() || plan.include.matches(&root.join(below), outer))
                && !is_excluded(below)
        };
        let depth = pattern.and_then(|pattern| pattern.depth);
        let mut pending = vec![PathBuf::new()];
        while let Some(below) = pending.pop() {
            let path = absolute_root.join(&below).components().collect::<PathBuf>();
            let folder = self.folder(&path);
            let mut origins = HashSet::default();
            for child in &folder.children {
                let is_hidden = child.name.as_os_str().as_encoded_bytes().starts_with(b".");
                let is_temporary = child
                    .name
                    .extension()
                    .is_some_and(|own| TEMPORARY_ENDINGS.iter().any(|ending| own == *ending));
                let own = below.join(&child.name);
                if is_hidden && !pattern.is_some_and(|pattern| pattern.wants_hidden) {
                    continue;
                }
                if child.is_folder {
                    // Links could lead in circles, unless the depth is limited.
                    if depth.map_or(!child.is_link, |depth| own.components().count() < depth)
                        && !is_excluded(&own)
                    {
                        pending.push(own);
                    }
                } else if !is_temporary && is_wanted(&own) {
                    let rotated = self.rotated_name(&child.name, &path, &folder);
                    let origin_name = rotated
                        .as_ref()
                        .map(|rotated| below.join(&rotated.origin))
                        .filter(|origin| is_wanted(origin))
                        .map(|origin| root.join(origin));
                    let entry = Entry::matched(root.join(&own), &path.join(&child.name), rotated);
                    self.add(Entry { origin_name, is_named: pattern.is_some(), ..entry });
                    origins.insert(child.name.clone());
                    let is_kept = |name: &Path| !is_excluded(&below.join(name));
                    self.add_rotations(
                        &root.join(own),
                        &path.join(&child.name),
                        child.is_link,
                        pattern.is_some(),
                        is_kept,
                    );
                }
            }
            // A log may have been rotated and not yet begun again.
            for origin in folder.rotated.keys().filter(|origin| !origins.contains(*origin)) {
                let own = below.join(origin);
                if is_wanted(&own) && !origin.as_os_str().as_encoded_bytes().starts_with(b".") {
                    let is_kept = |name: &Path| !is_excluded(&below.join(name));
                    self.add_rotations(
                        &root.join(own),
                        &path.join(origin),
                        false,
                        pattern.is_some(),
                        is_kept,
                    );
                }
            }
        }
    }

    /// Adds the files that lie beside `origin` under rotated names; and if it is a link, those beside its target.
    fn add_rotations(
        &mut self,
        name: &Path,
        origin: &Path,
        is_link: bool,
        is_named: bool,
        is_kept: impl Fn(&Path) -> bool,
    ) {
        let target =
            is_link.then(|| origin.read_link().ok().map(|target| folder_of(origin).join(target))).flatten();
        for live in [Some(origin), target.as_deref()].into_iter().flatten() {
            let folder = self.folder(folder_of(live));
            let rotated = live.file_name().and_then(|own| folder.rotated.get(Path::new(own)));
            for Rotated { below, date } in rotated.into_iter().flatten().filter(|old| is_kept(&old.below)) {
                self.add(Entry {
                    path: folder_of(live).join(below),
                    origin: origin.to_owned(),
                    date: date.clone(),
                    name: name.with_file_name(below),
                    origin_name: Some(name.to_owned()),
                    is_matched: false,
                    is_input: false,
                    is_named,
                });
            }
        }
    }

    fn add(&mut self, entry: Entry) {
        if self.own_files.is_match(entry.path.as_os_str().as_encoded_bytes()) {
            return;
        }
        let found = &mut self.found;
        let index = *found.indexes.entry(entry.path.clone()).or_insert(found.entries.len());
        let Some(known) = found.entries.get_mut(index) else { return found.entries.push(entry) };
        known.is_matched |= entry.is_matched;
        known.is_named |= entry.is_named;
        known.is_input |= entry.is_input;
        known.origin_name = known.origin_name.take().or(entry.origin_name);
    }
}
