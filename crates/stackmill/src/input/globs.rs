//! Expands the globs among the inputs, for pipeline files and for lists too long for a command line.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::file_globs::compile;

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
    let is_glob = |text: &str| text.contains(['*', '?', '[', '{']);
    let text = path.to_str().filter(|text| is_glob(text) && path.symlink_metadata().is_err())?;
    let folder: PathBuf =
        path.components().take_while(|part| !is_glob(&part.as_os_str().to_string_lossy())).collect();
    let rest = path.strip_prefix(&folder).ok()?;
    let glob = compile(rest.to_str()?).ok()?.compile_matcher();
    let is_recursive = text.contains("**");
    let root = Path::new(".").join(&folder);
    let walk = WalkDir::new(&root)
        .min_depth(1)
        .max_depth(if is_recursive { usize::MAX } else { rest.components().count() })
        .follow_links(!is_recursive)
        .sort_by_file_name();
    // As in a shell, hidden files match only a glob that asks for them.
    let wants_hidden = rest.components().any(|part| part.as_os_str().as_encoded_bytes().starts_with(b"."));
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
        if glob.is_match(below) || is_unreadable {
            matches.push(folder.join(below));
        }
    }
    Some(matches)
}
