//! Finds and reads source files, and tells whether they are the ones that were compiled.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use md5::{Digest, Md5};
use stackmill_model::{Diagnostic, Location, Text};
use stackmill_symbolizer::ModuleRegistry;

use super::lossy;
use crate::config::{Config, syntax};
use crate::date::unix_ns;

const MAX_SOURCE_BYTES: u64 = 32 << 20;

struct Source {
    path: PathBuf,
    lines: Vec<String>,
    change: Option<Diagnostic>,
}

/// What is known of the file that was compiled.
struct Compiled {
    checksum: Option<[u8; 16]>,
    /// A date at which it was as it is in the profile.
    date: Option<i64>,
}

pub(super) struct Sources<'a> {
    config: &'a Config,
    /// The date of the profile's end.
    recorded_until: Option<i64>,
    /// By recorded path.
    known: BTreeMap<Text, Option<Source>>,
}

impl<'a> Sources<'a> {
    pub fn new(config: &'a Config, recorded_until: Option<i64>) -> Self {
        Self { config, recorded_until, known: BTreeMap::new() }
    }

    /// The lines of a file that `location` has code from.
    pub fn find(
        &mut self,
        recorded: &Text,
        location: &Location,
        registry: &ModuleRegistry,
    ) -> Option<&[String]> {
        if !self.known.contains_key(recorded) {
            self.known.insert(recorded.clone(), self.search(recorded, location, registry));
        }
        Some(&self.known.get(recorded)?.as_ref()?.lines)
    }

    /// A line of a file that has been found.
    pub fn line(&self, recorded: &Text, number: u32) -> Option<String> {
        self.known.get(recorded)?.as_ref()?.lines.get((number as usize).checked_sub(1)?).cloned()
    }

    /// An unchanged file is preferred to a changed one that comes before it.
    fn search(&self, recorded: &[u8], location: &Location, registry: &ModuleRegistry) -> Option<Source> {
        let binary = location.module.as_ref().and_then(|module| registry.binary_named(module));
        let checksum = binary
            .as_ref()
            .and_then(|binary| binary.source_checksum(binary.elf.address_of(location.offset?)?, recorded));
        let built = binary.as_ref().and_then(|binary| binary.elf.path.metadata().ok()?.modified().ok());
        let date = built.map(unix_ns).into_iter().chain(self.recorded_until).min();
        let compiled = Compiled { checksum, date };
        let mut changed = None;
        for path in self.candidates(Path::new(OsStr::from_bytes(recorded))) {
            match read(path, &compiled) {
                Some(source) if source.change.is_none() => return Some(source),
                // Times alone cannot outweigh the order that the user has given.
                Some(source) if checksum.is_none() => return Some(source),
                source => changed = changed.or(source),
            }
        }
        let downloaded = binary.and_then(|binary| binary.download_source(recorded));
        downloaded.and_then(|path| read(path, &Compiled { checksum, date: None })).or(changed)
    }

    fn candidates(&self, recorded: &Path) -> Vec<PathBuf> {
        let sources = &self.config.sources;
        let rules = sources.source_map.iter().filter_map(|rule| syntax::source_map(rule).ok());
        let mut paths =
            Vec::from_iter(rules.filter_map(|(old, new)| Some(new.join(recorded.strip_prefix(old).ok()?))));
        let mut names = Vec::new();
        for component in recorded.components() {
            match component {
                Component::Normal(name) => names.push(name),
                Component::ParentDir => _ = names.pop(),
                _ => {}
            }
        }
        // The longest end of the path first, since many folders have a `mod.rs` or a `main.c`.
        for start in 0..names.len() {
            let end = PathBuf::from_iter(&names[start..]);
            paths.extend(sources.source_dir.iter().map(|folder| folder.join(&end)));
        }
        paths.extend(self.config.names.sysroot.iter().map(|root| root.join(PathBuf::from_iter(&names))));
        paths.push(recorded.to_owned());
        paths
    }

    pub fn paths_read(&self) -> Vec<String> {
        self.known.values().flatten().map(|source| source.path.display().to_string()).collect()
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let paths = self.paths_read();
        let missing = Vec::from_iter(
            self.known.iter().filter(|(_, found)| found.is_none()).map(|(path, _)| lossy(path)),
        );
        let mut diagnostics = Vec::from_iter(self.known.into_values().filter_map(|source| source?.change));
        if !missing.is_empty() {
            diagnostics.push(Diagnostic::SourceNotFound { paths: missing });
        }
        if !paths.is_empty() {
            diagnostics.push(Diagnostic::SourcesRead { paths });
        }
        diagnostics
    }
}

fn read(path: PathBuf, compiled: &Compiled) -> Option<Source> {
    let file = stackmill_sys::open_regular(&path).ok()?;
    // The files of /proc and /sys claim a size that is not theirs, so no more than that is read.
    let metadata =
        file.metadata().ok().filter(|metadata| (1..=MAX_SOURCE_BYTES).contains(&metadata.len()))?;
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    let modified = unix_ns(metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH));
    let has_changed = match compiled.checksum {
        Some(checksum) => Md5::digest(&bytes) != checksum,
        None => compiled.date.is_some_and(|date| modified > date),
    };
    let has_other_checksum = compiled.checksum.is_some();
    let change = has_changed
        .then(|| Diagnostic::SourceChanged { path: path.display().to_string(), has_other_checksum });
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Some(Source { path, lines: text.lines().map(lossy).collect(), change })
}
