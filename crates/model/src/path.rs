//! Paths as users and recorders write them.

use std::path::Path;

use crate::text::base_name;

/// The folder that a file lies in. Unlike the parent of a bare name, it can be opened.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The path of a kernel module up to its `.ko`, without the ending of a compression. `None` for any other file.
pub fn uncompressed_module_path(path: &[u8]) -> Option<&[u8]> {
    let mut stems =
        ["", ".xz", ".zst", ".gz"].into_iter().filter_map(|ending| path.strip_suffix(ending.as_bytes()));
    stems.find(|stem| stem.ends_with(b".ko"))
}

/// Whether a path is `jitted-PID-INDEX.so`, the file that `perf inject --jit` gives to a compiled function.
pub fn is_injected_jit_code(path: &[u8]) -> bool {
    let Some(rest) = base_name(path).strip_prefix(b"jitted-") else { return false };
    // For code that has moved, some releases of perf leave out the ending.
    let numbers = rest.strip_suffix(b".so").unwrap_or(rest);
    numbers.contains(&b'-') && numbers.iter().all(|&byte| byte == b'-' || byte.is_ascii_digit())
}
