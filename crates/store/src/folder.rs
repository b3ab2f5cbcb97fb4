//! A store's folder, and the locks by which processes share it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use stackmill_sys::{open_regular, sync_folder, try_lock};
use tempfile::TempPath;

use crate::VERSION;
use crate::file_name::{FileName, new_id};

const MARKER: &str = "stackmill-store.json";
/// Spark and Hive pass over a name that starts like this.
const WORK_FOLDER: &str = "_work";

/// The kernel releases a lock when its process ends, so a kill leaves none behind.
#[derive(Clone, Copy, Debug)]
pub enum Lock {
    /// Shared by all who need files in the work folder, and exclusive for removing those.
    Lease,
    /// Shared for listing files, and exclusive for moving them.
    Names,
    /// Held from the check for known traces to the commit that adds new ones.
    Traces,
    Compaction,
}

impl Lock {
    const ALL: [Self; 4] = [Self::Lease, Self::Names, Self::Traces, Self::Compaction];

    fn file_name(self) -> &'static str {
        match self {
            Self::Lease => "lease.lock",
            Self::Names => "names.lock",
            Self::Traces => "traces.lock",
            Self::Compaction => "compaction.lock",
        }
    }
}

#[derive(Deserialize)]
struct Marker {
    stackmill_store: u32,
}

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// A store is known by either of two files, so that the loss of one costs nothing.
    pub fn is_at(root: &Path) -> bool {
        root.join(MARKER).is_file() || root.join(WORK_FOLDER).join(Lock::Lease.file_name()).is_file()
    }

    pub fn open(root: &Path) -> io::Result<Self> {
        if !Self::is_at(root) {
            root.metadata()?;
            return Err(io::Error::other("it is no store; `batch --store` and `tail --store` make one"));
        }
        // Each file has the version too.
        let marker = fs::read(root.join(MARKER)).ok().and_then(|text| serde_json::from_slice(&text).ok());
        match marker {
            Some(Marker { stackmill_store: version }) if version > VERSION => Err(io::Error::other(format!(
                "it is a store of version {version}, which needs a newer stackmill"
            ))),
            _ => Ok(Self { root: root.to_owned() }),
        }
    }

    /// Opens a store for writing, and makes it if the folder is absent or empty.
    pub fn create(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let is_users = |entry: fs::DirEntry| {
            let name = entry.file_name();
            !name.as_encoded_bytes().starts_with(b".") && name != WORK_FOLDER && name != "lost+found"
        };
        // In this order, since another writer may be making the store.
        if root.read_dir()?.flatten().any(is_users) && !Self::is_at(root) {
            return Err(io::Error::other("the folder is no store, and is not empty"));
        }
        let store = if Self::is_at(root) { Self::open(root)? } else { Self { root: root.to_owned() } };
        fs::create_dir_all(store.work_folder())?;
        for lock in Lock::ALL {
            store.open_lock(lock)?;
        }
        if !root.join(MARKER).exists() {
            let _lease = store.share(Lock::Lease)?;
            let text = format!("{{\"stackmill_store\":{VERSION}}}\n");
            store.write_whole(&root.join(MARKER), text.as_bytes())?;
            sync_folder(root)?;
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn work_folder(&self) -> PathBuf {
        self.root.join(WORK_FOLDER)
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.root.join(name.to_string())
    }

    /// Finds a file wherever it is on its way from being staged to being removed. The caller holds the lease.
    pub(crate) fn open_file(&self, name: FileName) -> io::Result<File> {
        let work = self.work_folder();
        for path in [work.join(name.staged()), self.path_of(name)] {
            match open_regular(&path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                other => return other,
            }
        }
        open_regular(&work.join(name.removed()))
    }

    /// Writes a file that appears whole or not at all. The caller holds the lease.
    pub(crate) fn write_whole(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let temporary = TempPath::try_from_path(self.work_folder().join(format!("{:032x}.new", new_id()?)))?;
        let mut file = File::create_new(&temporary)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        temporary.persist(path).map_err(|failure| failure.error)
    }

    fn lock_path(&self, lock: Lock) -> PathBuf {
        self.work_folder().join(lock.file_name())
    }

    fn open_lock(&self, lock: Lock) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(self.lock_path(lock))
    }

    /// The lock lasts as long as the file is open. A copy of a store may lack its locks, and is read without them.
    pub fn share(&self, lock: Lock) -> io::Result<Option<File>> {
        let file = match File::open(self.lock_path(lock)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        file.lock_shared()?;
        Ok(Some(file))
    }

    pub fn take(&self, lock: Lock) -> io::Result<File> {
        let file = self.open_lock(lock)?;
        file.lock()?;
        Ok(file)
    }

    /// `None` if another holds it.
    pub(crate) fn try_to_take(&self, lock: Lock) -> io::Result<Option<File>> {
        let file = self.open_lock(lock)?;
        Ok(try_lock(&file)?.then_some(file))
    }
}

/// The names in a folder, as far as they are text. A folder that is absent has none.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match folder.read_dir() {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        other => other?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.extend(entry?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}
