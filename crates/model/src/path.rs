//! Paths as users write them.

use std::path::Path;

/// The folder that a file lies in. Unlike the parent of a bare name, it can be opened.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
