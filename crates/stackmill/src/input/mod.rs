//! From the paths that a user gives to traces that are open, with their labels.

pub(crate) mod globs;
pub(crate) mod labels;
pub(crate) mod last_time;
pub(crate) mod open;
pub(crate) mod unknown;

use std::path::PathBuf;

use stackmill_model::folder_of;

/// Binaries are sought beside the first inputs only.
const MAX_SEARCHED_FOLDERS: usize = 16;

/// The folders in which to seek the binaries of several inputs: those that hold them, and those among them.
pub(crate) fn folders_beside(inputs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for input in inputs {
        folders.push(folder_of(&input).to_owned());
        if input.is_dir() {
            folders.push(input);
        }
        folders.dedup();
        if folders.len() >= MAX_SEARCHED_FOLDERS {
            break;
        }
    }
    folders
}
