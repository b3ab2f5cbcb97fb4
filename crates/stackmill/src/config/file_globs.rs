//! The globs of `--include` and `--exclude`.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};

#[derive(Clone, Debug, Default)]
pub(crate) struct FileGlobs {
    /// For the part of a path that lies below the argument: its end, or a folder in it.
    below_argument: GlobSet,
    /// For a path as it is written, the argument included.
    whole: GlobSet,
}

impl FileGlobs {
    pub fn new(globs: &[String]) -> Result<Self, String> {
        let (mut below_argument, mut whole) = (Vec::new(), Vec::new());
        for glob in globs {
            compile(glob)?;
            let glob = glob.trim_start_matches("./").trim_end_matches('/');
            if glob.is_empty() {
                return Err("the glob is empty".to_owned());
            }
            below_argument.extend([compile(&format!("**/{glob}"))?, compile(&format!("**/{glob}/**"))?]);
            if glob.contains('/') {
                whole.extend([compile(glob)?, compile(&format!("{glob}/**"))?]);
            }
        }
        let set = |globs| GlobSet::new(globs).map_err(|cause| cause.to_string());
        Ok(Self { below_argument: set(below_argument)?, whole: set(whole)? })
    }

    pub fn is_empty(&self) -> bool {
        self.below_argument.is_empty()
    }

    /// The first `outer_components` of the path lead up to the argument that it was found under.
    pub fn matches(&self, path: &Path, outer_components: usize) -> bool {
        let mut below = path.components();
        below.by_ref().take(outer_components).for_each(drop);
        self.below_argument.is_match(below.as_path())
            || self.whole.is_match(path.strip_prefix(".").unwrap_or(path))
    }
}

/// A glob for paths, in which `*` stays within one name.
pub(crate) fn compile(glob: &str) -> Result<Glob, String> {
    GlobBuilder::new(glob)
        .literal_separator(true)
        .backslash_escape(true)
        .build()
        .map_err(|cause| cause.to_string())
}
