//! Expands the globs among the inputs, for pipeline files and for lists too long for a command line.

use std::path::{Path, PathBuf};

use globset::GlobMatcher;
use walkdir::WalkDir;

use crate::config::file_globs::compile;

/// A glob among the inputs.
pub(crate) struct Pattern {
    /// The folder before the first wildcard, as it was written.
    pub root: PathBuf,
    /// Matches the paths below the root.
    pub matcher: GlobMatcher,
    /// `None` if the glob has `**`.
    pub depth: Option<usize>,
    /// As in a shell, hidden files match only a glob that asks for them.
    pub wants_hidden: bool,
}

impl Pattern {
    pub fn of(path: &Path) -> Option<Self> {
        let root: PathBuf =
            path.components().take_while(|part| !has_wildcard(&part.as_os_str().to_string_lossy())).collect();
        let rest = path.strip_prefix(&root).ok()?;
        Some(Self {
            matcher: compile(rest.to_str()?).ok()?.compile_matcher(),
            depth: (!rest.to_str()?.contains("**")).then(|| rest.components().count()),
            wants_hidden: rest.components().any(|part| part.as_os_str().as_encoded_bytes().starts_with(b".")),
            root,
        })
    }
}

pub(crate) fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|text| has_wildcard(text) && compile(text).is_ok())
        && path.symlink_metadata().is_err()
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// A path that exists, or that matches nothing, stands for itself.
pub(crate) fn expand(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut expanded = Vec::new();
    for path in paths {
        let matches = matches_of(path).unwrap_or_default();
        if matches.is_empty() {
            expanded.push(path.clone());
        }
        expanded.extend(matches);
    }
    expanded
}

fn matches_of(path: &Path) -> Option<Vec<PathBuf>> {
    if !is_pattern(path) {
        return None;
    }
    let Pattern { root: folder, matcher, depth, wants_hidden } = Pattern::of(path)?;
    let is_recursive = depth.is_none();
    let root = Path::new(".").join(&folder);
    let walk = WalkDir::new(&root)
        .min_depth(1)
        .max_depth(depth.unwrap_or(usize::MAX))
        .follow_links(!is_recursive)
        .sort_by_file_name();
    let visible = walk
        .into_iter()
        .filter_entry(|entry| wants_hidden || !entry.file_name().as_encoded_bytes().starts_with(b"."));

    let mut matches = Vec::new();
    for entry in visible {
        let found = match &entry {
            Ok(entry) if is_recursive && entry.file_type().is_dir() => continue,
            Ok(entry) => entry.path(),
            Err(error) => error.path()?,
        };
        let below = found.strip_prefix(&root).ok()?;
        // A folder that cannot be listed is passed on, so that the run fails on it.
        let is_unreadable = entry.is_err() && found.is_dir();
        if matcher.is_match(below) || is_unreadable {
            matches.push(folder.join(below));
        }
    }
    Some(matches)
}
