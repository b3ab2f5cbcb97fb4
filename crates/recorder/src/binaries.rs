//! Opens each binary as it is mapped, so that its names outlast its process and its file.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use object::Object;
use rustix::fs::{MemfdFlags, memfd_create};
use stackmill_model::{BuildId, Inode};
use stackmill_sys::{HeldFile, HeldFiles};

use crate::python::PythonBinary;
use crate::records::{FileIdentity, Mapped};

const DELETED: &[u8] = b" (deleted)";
/// Package managers replace a file with a new one. Elsewhere `cp` may write over it, which only a copy survives.
const PACKAGE_FOLDERS: [&str; 7] = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix", "/snap"];
const MAX_COPIED_BYTES: u64 = 32 << 20;
/// The kernel's records have room for no more of a build ID.
const MAX_ID_BYTES: usize = 20;
const MAX_KNOWN: usize = 4096;

/// A file's device and inode, and the time of its last change.
type Version = (u64, u64, i64);

pub(crate) struct Binaries {
    held: Arc<HeldFiles>,
    identities: HashMap<Version, FileIdentity>,
    /// By the key under which each file is held.
    interpreters: HashMap<Box<[u8]>, Option<Arc<PythonBinary>>>,
}

impl FileIdentity {
    fn key(&self) -> Box<[u8]> {
        match self {
            Self::Build(id) => id.0.clone(),
            Self::Inode(inode) => inode.key().into(),
        }
    }
}

impl Binaries {
    pub fn new(held: Arc<HeldFiles>) -> Self {
        Self { held, identities: HashMap::default(), interpreters: HashMap::default() }
    }

    /// Holds the mapping's file, and gives the mapping an identity if it has none. Returns the interpreter that it is.
    pub fn hold(&mut self, mapped: &mut Mapped) -> Option<Arc<PythonBinary>> {
        if self.identities.len().max(self.interpreters.len()) > MAX_KNOWN {
            *self = Self::new(self.held.clone());
        }
        if !mapped.path.starts_with(b"/") || mapped.path.starts_with(b"//") {
            return None;
        }
        let held = match mapped.identity.as_ref().and_then(|identity| self.held.get(&identity.key())) {
            Some(held) => held,
            None => self.open(mapped)?,
        };
        let find = || with_elf(&held.file, PythonBinary::of).map(Arc::new);
        self.interpreters.entry(held.key.clone()).or_insert_with(find).clone()
    }

    fn open(&mut self, mapped: &mut Mapped) -> Option<Arc<HeldFile>> {
        let (file, path, identity) = candidates(mapped).into_iter().find_map(|path| {
            let file = stackmill_sys::open_regular(&path).ok()?;
            let identity = self.identity_of(&file)?;
            mapped
                .identity
                .as_ref()
                .is_none_or(|wanted| *wanted == identity)
                .then_some((file, path, identity))
        })?;
        let key = mapped.identity.insert(identity).key();
        if self.held.get(&key).is_none() {
            let recorded = Path::new(OsStr::from_bytes(&mapped.path));
            let metadata = file.metadata().ok()?;
            // The debug files of a container lie in its own root.
            let is_ours = recorded
                .metadata()
                .is_ok_and(|own| (own.dev(), own.ino()) == (metadata.dev(), metadata.ino()));
            let path = if is_ours { recorded.to_owned() } else { path };
            let can_change = !PACKAGE_FOLDERS.iter().any(|folder| recorded.starts_with(folder));
            let copy =
                if can_change && metadata.len() <= MAX_COPIED_BYTES { copy_of(&file).ok() } else { None };
            let copied_bytes = if copy.is_some() { metadata.len() } else { 0 };
            self.held.add(HeldFile { key: key.clone(), file: copy.unwrap_or(file), path, copied_bytes });
        }
        self.held.get(&key)
    }

    /// `None` unless it is an ELF file.
    fn identity_of(&mut self, file: &File) -> Option<FileIdentity> {
        let metadata = file.metadata().ok()?;
        let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
        let version = (metadata.dev(), metadata.ino(), changed);
        if let Some(known) = self.identities.get(&version) {
            return Some(known.clone());
        }
        let identity = with_elf(file, |elf| {
            Some(match elf.build_id().ok().flatten().filter(|id| id.len() <= MAX_ID_BYTES) {
                Some(id) => FileIdentity::Build(BuildId(id.into())),
                // With the time as its generation, a file that is written over becomes another module.
                None => FileIdentity::Inode(Inode {
                    major: 0,
                    minor: 0,
                    number: metadata.ino(),
                    generation: changed as u64,
                }),
            })
        })?;
        self.identities.insert(version, identity.clone());
        Some(identity)
    }
}

/// A file that has been removed is left only in the process's own links.
fn candidates(mapped: &Mapped) -> Vec<PathBuf> {
    let Mapped { pid, start, len, path, identity, .. } = mapped;
    let program = PathBuf::from(format!("/proc/{pid}/exe"));
    let is_program = program.read_link().is_ok_and(|own| {
        let own = own.as_os_str().as_bytes();
        own == path || own.strip_suffix(DELETED) == Some(path)
    });
    let mut paths = Vec::new();
    if identity.is_some() || !path.ends_with(DELETED) {
        let path = path.strip_suffix(DELETED).unwrap_or(path);
        let in_root = [format!("/proc/{pid}/root").as_bytes(), path].concat();
        paths.extend([&in_root, path].map(|path| PathBuf::from(OsStr::from_bytes(path))));
    }
    if is_program {
        paths.push(program);
    }
    paths.push(format!("/proc/{pid}/map_files/{start:x}-{:x}", start + len).into());
    paths
}

fn copy_of(mut file: &File) -> io::Result<File> {
    let mut copy = File::from(memfd_create("binary", MemfdFlags::CLOEXEC)?);
    io::copy(&mut file, &mut copy)?;
    Ok(copy)
}

fn with_elf<T>(file: &File, read: impl FnOnce(&object::File<'_>) -> Option<T>) -> Option<T> {
    let bytes = stackmill_sys::map_or_read(file, 0, file.metadata().ok()?.len().try_into().ok()?).ok()?;
    read(&object::File::parse(&*bytes).ok()?)
}
