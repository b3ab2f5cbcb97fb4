//! A file among the inputs that is no trace, but can give names to traces.

use std::path::Path;

use serde::{Deserialize, Serialize};
use stackmill_symbolizer::Identity;

const ELF_CORE: u8 = 4;
/// The names under which the search tries files in a build ID's folder.
pub(super) const ROLES: [&str; 3] = ["kallsyms", "elf", "debug"];

/// A binary, a debug file, a copy of kallsyms, or a JIT's map or dump.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Companion {
    /// The name of its unpacked copy, if it needs one.
    pub stored: Option<String>,
    pub build_id: Option<String>,
    has_code: bool,
    pub has_dwarf: bool,
    is_kallsyms: bool,
    pub size: u64,
}

impl Companion {
    pub fn is_one(name: &Path, head: &[u8]) -> bool {
        let file_name = name.file_name().unwrap_or_default().to_string_lossy();
        let is_numbered = |before, after| {
            file_name
                .strip_prefix(before)
                .and_then(|rest: &str| rest.strip_suffix(after))
                .is_some_and(|pid: &str| pid.parse::<u32>().is_ok())
        };
        head.starts_with(b"\x7fELF") && head.get(16..18).is_some_and(|kind| !kind.contains(&ELF_CORE))
            || file_name == "kallsyms"
            || is_numbered("perf-", ".map")
            || is_numbered("jit-", ".dump")
    }

    pub fn of(name: &Path, content: &Path, stored: Option<String>) -> Self {
        let plain =
            Self { stored, size: content.metadata().map_or(0, |found| found.len()), ..Self::default() };
        if let Some(Identity { build_id, has_code, has_dwarf }) = Identity::of(content) {
            return Self { build_id: Some(build_id), has_code, has_dwarf, ..plain };
        }
        // perf's cache has it in a folder that is named after the kernel's build ID.
        let folder = name.parent().and_then(|folder| folder.file_name()?.to_str());
        let is_id = |id: &&str| {
            name.ends_with("kallsyms")
                && (16..=128).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let build_id = folder.filter(is_id).map(str::to_ascii_lowercase);
        Self { is_kallsyms: build_id.is_some(), build_id, ..plain }
    }

    /// Each boot of one kernel has a kallsyms of the same size, but any of them serves.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.build_id.is_some() && *self == Self { stored: self.stored.clone(), ..other.clone() }
    }

    pub fn roles(&self) -> impl Iterator<Item = &'static str> {
        let is_debug_file = self.has_dwarf || !self.has_code && !self.is_kallsyms;
        let roles = ROLES.into_iter().zip([self.is_kallsyms, self.has_code, is_debug_file]);
        roles.filter_map(|(role, has_it)| has_it.then_some(role))
    }
}
