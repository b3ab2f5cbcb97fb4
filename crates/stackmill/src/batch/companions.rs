//! The files among the inputs that give names, laid out as links where the search for names looks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::companion::{Companion, ROLES};
use super::digest::digest;
use super::entry::{Entry, Kind};
use super::scratch::Scratch;
use crate::error::Error;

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
