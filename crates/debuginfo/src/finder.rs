//! Where binaries and their debug files live. A file with another build ID is never returned.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::Object;
use stackmill_cache::Cache;

use crate::attempt::{Attempt, Refusal, SearchPlace};
use crate::debuginfod::{Artifact, Debuginfod};
use crate::decompress;
use crate::elf::{Elf, ElfError, hex};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// How a candidate for a binary was arrived at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Under the root that the user gave.
    Sysroot,
    /// At the recorded path, here or in the root of the running process.
    Recorded,
    /// By its name, in a folder that is searched.
    Folder,
}

/// A binary that a process had mapped.
pub struct WantedBinary<'a> {
    pub path: &'a Path,
    pub build_id: Option<&'a [u8]>,
    /// More paths that may lead to the very file, such as those under `/proc`.
    pub aliases: Vec<PathBuf>,
    /// Judges a candidate when no build ID was recorded.
    pub verify: &'a dyn Fn(&File, &Elf, Route) -> Result<(), Refusal>,
}

#[derive(Debug, Default)]
pub struct Finder {
    pub sysroot: Option<PathBuf>,
    /// The folders that are searched, by file name and by build ID.
    pub folders: Vec<PathBuf>,
    pub debuginfod: Option<Arc<Debuginfod>>,
    /// Where to keep what is costly to derive from the files that are found.
    pub cache: Option<Arc<Cache>>,
}

/// The build that a file is of, and which parts of it the file holds.
pub struct Identity {
    pub build_id: String,
    pub has_code: bool,
    pub has_dwarf: bool,
}

impl Identity {
    /// `None` unless the file is an ELF file with a build ID.
    pub fn of(path: &Path) -> Option<Self> {
        let elf = Elf::open(path).ok()?;
        Some(Self {
            build_id: hex(elf.build_id.as_ref()?),
            has_code: elf.has_code(),
            has_dwarf: elf.has_dwarf(),
        })
    }
}

/// Tries candidates in turn and remembers why each failed.
#[derive(Default)]
struct FileSearch {
    attempts: Vec<Attempt>,
}

impl FileSearch {
    fn open(&mut self, path: &Path, check: impl FnOnce(&File, &Elf) -> Result<(), Refusal>) -> Option<Elf> {
        if self.attempts.iter().any(|attempt| attempt.path() == Some(path)) {
            return None;
        }
        let opened = stackmill_sys::open_regular(path)
            .map_err(ElfError::from)
            .and_then(|file| Ok((Elf::from_file(&file, path)?, file)));
        let refusal = match opened {
            Ok((elf, file)) => match check(&file, &elf) {
                Ok(()) => return Some(elf),
                Err(refusal) => Some(refusal),
            },
            Err(ElfError::Io(error))
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                None
            }
            Err(_) if path.is_dir() => None,
            Err(error) => Some(error.into()),
        };
        self.attempts.push(Attempt { place: path.into(), refusal });
        None
    }

    fn download(&mut self, finder: &Finder, id: &[u8], artifact: Artifact) -> Option<Elf> {
        match finder.debuginfod.as_ref()?.fetch(id, artifact) {
            Ok(elf) => Some(elf),
            Err(refusal) => {
                self.attempts.push(Attempt { place: SearchPlace::Debuginfod, refusal });
                None
            }
        }
    }
}

impl Finder {
    /// The file that was mapped, with its code.
    pub fn binary(&self, wanted: &WantedBinary<'_>) -> Result<Elf, Vec<Attempt>> {
        let mut candidates = Vec::new();
        candidates.extend(self.sysroot.iter().map(|root| (under(root, wanted.path), Route::Sysroot)));
        if wanted.path.is_absolute() {
            candidates.push((wanted.path.to_owned(), Route::Recorded));
        }
        candidates.extend(wanted.aliases.iter().map(|path| (path.clone(), Route::Recorded)));
        for folder in &self.folders {
            if let Some(name) = wanted.path.file_name() {
                candidates.push((folder.join(name), Route::Folder));
            }
            candidates.push((under(folder, wanted.path), Route::Folder));
        }
        let by_id = wanted.build_id.into_iter().flat_map(|id| self.by_build_id(id, &["", "/elf", "/vdso"]));
        candidates.extend(by_id.map(|path| (path, Route::Folder)));

        let mut search = FileSearch::default();
        let found = candidates.iter().find_map(|(path, route)| {
            search.open(path, |file, elf| match wanted.build_id {
                _ if !elf.has_code() => Err(Refusal::NoCode),
                Some(id) => same_build(elf, id),
                None => (wanted.verify)(file, elf, *route),
            })
        });
        found.or_else(|| search.download(self, wanted.build_id?, Artifact::Executable)).ok_or(search.attempts)
    }

    /// The debug file for a binary that is itself missing.
    pub fn lone_debug_file(&self, path: &Path, id: &[u8]) -> Option<Elf> {
        let mut search = FileSearch::default();
        let candidates = self.debug_candidates(path, Some(id), None);
        let found = candidates.iter().find_map(|path| search.open(path, |_, elf| same_build(elf, id)));
        found.or_else(|| search.download(self, id, Artifact::DebugInfo))
    }

    /// A kernel module or its debug file, plain or compressed. `path` ends in `.ko`.
    pub fn kernel_module(&self, path: &Path, id: &[u8]) -> Result<Elf, Vec<Attempt>> {
        let mut plain = Vec::new();
        if path.is_absolute() {
            plain.extend(self.rooted(&under(Path::new(SYSTEM_DEBUG_DIR), path)));
            plain.extend(self.rooted(path));
        }
        for folder in &self.folders {
            plain.push(folder.join(path.file_name().unwrap_or_default()));
            plain.push(under(folder, path));
        }
        let mut candidates = self.by_build_id(id, &[".debug", "/debug", "/elf"]);
        for path in plain {
            let compressed = decompress::EXTENSIONS.map(|extension| path.with_added_extension(extension));
            candidates.push(path);
            candidates.extend(compressed);
        }
        let mut search = FileSearch::default();
        let found = candidates.iter().find_map(|path| search.open(path, |_, elf| same_build(elf, id)));
        found
            .or_else(|| search.download(self, id, Artifact::DebugInfo))
            .or_else(|| search.download(self, id, Artifact::Executable))
            .ok_or(search.attempts)
    }

    /// The separate debug file of `binary`, which was installed at `installed_at`.
    pub(crate) fn debug_file(&self, binary: &Elf, installed_at: &Path) -> Result<Elf, Vec<Attempt>> {
        let link = binary.object().and_then(|file| file.gnu_debuglink().ok()?);
        let id = binary.build_id.as_deref();
        let link_name = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
        let mut candidates = self.debug_candidates(installed_at, id, link_name);
        let beside = binary.path.parent().zip(link_name);
        candidates.extend(
            beside.into_iter().flat_map(|(dir, name)| [dir.join(name), dir.join(".debug").join(name)]),
        );

        let check = |_: &File, elf: &Elf| match (id, link) {
            _ if !elf.has_dwarf() && (elf.has_code() || elf.section(".symtab").is_none()) => {
                Err(Refusal::NoDebugInfo)
            }
            (Some(id), _) => same_build(elf, id),
            (None, Some((_, checksum))) if crc32fast::hash(&elf.bytes) == checksum => Ok(()),
            _ => Err(Refusal::OtherChecksum),
        };
        let mut search = FileSearch::default();
        let own = binary.path.canonicalize().ok();
        let is_other = |path: &&PathBuf| own.is_none() || path.canonicalize().ok() != own;
        let found = candidates.iter().filter(is_other).find_map(|path| search.open(path, check));
        found.or_else(|| search.download(self, id?, Artifact::DebugInfo)).ok_or(search.attempts)
    }

    fn debug_candidates(
        &self,
        installed_at: &Path,
        id: Option<&[u8]>,
        link_name: Option<&OsStr>,
    ) -> Vec<PathBuf> {
        let mut candidates =
            Vec::from_iter(id.into_iter().flat_map(|id| self.by_build_id(id, &[".debug", "/debug", "/elf"])));
        if let Some((dir, name)) = installed_at.parent().zip(link_name) {
            let system = under(Path::new(SYSTEM_DEBUG_DIR), dir);
            let installed = [dir.join(name), dir.join(".debug").join(name), system.join(name)];
            candidates.extend(installed.iter().flat_map(|path| self.rooted(path)));
            candidates.extend(
                self.folders.iter().flat_map(|folder| [folder.join(name), under(folder, dir).join(name)]),
            );
        }
        // A copy from before the binary was stripped.
        if let Some(name) = installed_at.file_name().filter(|_| id.is_some()) {
            let copies = self.folders.iter().map(|folder| folder.join(name));
            candidates.extend(copies.flat_map(|copy| [copy.with_added_extension("debug"), copy]));
        }
        candidates
    }

    /// The file into which dwz moved what several debug files share, or else the path it should have.
    pub(crate) fn supplement(&self, debug: &Elf) -> Option<Result<Elf, PathBuf>> {
        let (name, id, has_id) = match debug.object()?.gnu_debugaltlink() {
            Ok(Some((name, id))) => (name, id, true),
            _ => debug_sup(debug).map(|(name, checksum)| (name, checksum, false))?,
        };
        let name = Path::new(OsStr::from_bytes(name));
        let mut candidates =
            self.beside(name, &debug.path.canonicalize().unwrap_or_else(|_| debug.path.clone()));
        candidates.extend(self.by_build_id(id, &[".debug"]));
        let check = |_: &File, elf: &Elf| match debug_sup(elf) {
            Some((_, checksum)) if !has_id && checksum == id => Ok(()),
            _ => same_build(elf, id),
        };
        let mut search = FileSearch::default();
        let found = candidates.iter().find_map(|path| search.open(path, check));
        Some(found.or_else(|| search.download(self, id, Artifact::DebugInfo)).ok_or_else(|| name.to_owned()))
    }

    /// The places for a file that another, at `referrer`, names by a path from when it was built.
    pub(crate) fn beside(&self, name: &Path, referrer: &Path) -> Vec<PathBuf> {
        let dir = referrer.parent().unwrap_or(Path::new(""));
        let mut candidates = if name.is_absolute() { self.rooted(name) } else { vec![dir.join(name)] };
        let folders = [dir].into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        candidates.extend(folders.filter_map(|folder| Some(folder.join(name.file_name()?))));
        candidates
    }

    /// An absolute path under the sysroot, and as it is.
    pub fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        self.sysroot.iter().map(|root| under(root, path)).chain([path.to_owned()]).collect()
    }

    /// `.build-id/ab/cdef…` with each suffix, in the folders, the system's folder and perf's cache.
    pub fn by_build_id(&self, id: &[u8], suffixes: &[&str]) -> Vec<PathBuf> {
        let Some((first, rest)) = id.split_first() else { return Vec::new() };
        let perf_cache = env::var_os("PERF_BUILDID_DIR")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".debug")));
        let folders = self.folders.iter().flat_map(|folder| [folder.clone(), folder.join(".debug")]);
        let roots = folders.chain(self.rooted(Path::new(SYSTEM_DEBUG_DIR))).chain(perf_cache);
        let name = format!(".build-id/{first:02x}/{}", hex(rest));
        let roots = roots.filter(|root| root.join(".build-id").is_dir());
        roots
            .flat_map(|root| {
                suffixes.iter().map(|suffix| root.join(name.clone() + suffix)).collect::<Vec<_>>()
            })
            .collect()
    }
}

fn same_build(elf: &Elf, id: &[u8]) -> Result<(), Refusal> {
    match &elf.build_id {
        _ if elf.has_build_id(id) => Ok(()),
        Some(own) => Err(Refusal::OtherBuildId { found: hex(own), wanted: hex(id) }),
        None => Err(Refusal::NoBuildId { wanted: hex(id) }),
    }
}

/// The file name and checksum in DWARF 5's form of the link to a supplement.
fn debug_sup(elf: &Elf) -> Option<(&[u8], &[u8])> {
    let link = elf.data(".debug_sup").get(3..)?;
    let (name, rest) = link.split_at(memchr::memchr(0, link)?);
    Some((name, rest.get(2..)?))
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
