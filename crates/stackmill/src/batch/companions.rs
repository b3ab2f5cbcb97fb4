//! The files among the inputs that give names, laid out as links where the search for names looks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_symbolizer::Identity;

use super::contents::{Entry, Kind};
use super::scratch::Scratch;
use super::state::digest;
use crate::Error;

const ELF_CORE: u8 = 4;
/// The names under which the search tries files in a build ID's folder.
const ROLES: [&str; 3] = ["kallsyms", "elf", "debug"];

/// A binary, a debug file, a copy of kallsyms, or a JIT's map or dump.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Companion {
    /// The name of its unpacked copy, if it needs one.
    pub stored: Option<String>,
    build_id: Option<String>,
    has_code: bool,
    has_dwarf: bool,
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

    fn roles(&self) -> impl Iterator<Item = &'static str> {
        let is_debug_file = self.has_dwarf || !self.has_code && !self.is_kallsyms;
        let roles = ROLES.into_iter().zip([self.is_kallsyms, self.has_code, is_debug_file]);
        roles.filter_map(|(role, has_it)| has_it.then_some(role))
    }
}

pub(super) struct Companions {
    root: PathBuf,
    /// By build ID or by path, a description of what is on offer.
    offers: BTreeMap<String, String>,
}

impl Companions {
    pub fn new(entries: &[Entry<'_>], scratch: &Scratch) -> Result<Self, Error> {
        let mut known = Self { root: scratch.join("names"), offers: BTreeMap::new() };
        let mut companions = Vec::from_iter(entries.iter().filter_map(|entry| match &entry.item.kind {
            Kind::Companion(companion) => Some((entry, companion, entry.stored.as_ref()?)),
            _ => None,
        }));
        // Of several copies of one build, that with the most to say comes last, and stays.
        companions.sort_by_key(|(_, companion, _)| (companion.has_dwarf, companion.size));
        let mut links = BTreeMap::new();
        for (entry, companion, content) in companions {
            let (path, Companion { build_id, size, .. }) = (entry.path(), companion);
            if let Some(name) =
                Path::new(&path).file_name().filter(|name| companion.stored.is_some() && name.len() < 256)
            {
                links.insert(known.folder_of(&path).join(name), content);
            }
            for (id, role) in build_id.iter().flat_map(|id| companion.roles().map(move |role| (id, role))) {
                let Some((first, rest)) = id.split_at_checked(2).filter(|(_, rest)| rest.len() < 256) else {
                    continue;
                };
                links.insert(known.root.join(format!(".build-id/{first}/{rest}/{role}")), content);
                known.offers.insert(format!("{id}/{role}"), size.to_string());
            }
            known.offers.insert(path, format!("{size} {}", build_id.as_deref().unwrap_or_default()));
        }
        for (link, content) in
            links.into_iter().filter(|(link, _)| !link.as_os_str().as_encoded_bytes().contains(&0))
        {
            let make = || {
                link.parent().map_or(Ok(()), fs::create_dir_all)?;
                symlink(std::path::absolute(content)?, &link)
            };
            make().map_err(|cause| Error::output(&link, cause))?;
        }
        Ok(known)
    }

    /// Stands in for the folder in which a member lies.
    fn folder_of(&self, path: &str) -> PathBuf {
        self.root.join(digest(path.rsplit_once('/').map_or("", |(folder, _)| folder).as_bytes()))
    }

    /// Where to seek names for a trace, besides its own folder if it has one.
    pub fn folders(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        [self.folder_of(path), self.root.clone()].into_iter().filter(|folder| folder.is_dir())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A line for each file that the trace at `path` would find by one of these IDs, or by name beside it.
    pub fn offers(
        &self,
        path: &str,
        build_ids: &BTreeSet<String>,
        file_names: &BTreeSet<String>,
    ) -> impl Iterator<Item = String> {
        let folder = path.rfind('/').map_or("", |slash| &path[..=slash]);
        let by_id = build_ids.iter().flat_map(|id| ROLES.map(|role| format!("{id}/{role}")));
        let by_name = file_names.iter().map(move |name| format!("{folder}{name}"));
        by_id.chain(by_name).filter_map(|key| Some(format!("{key} {}\n", self.offers.get(&key)?)))
    }
}
