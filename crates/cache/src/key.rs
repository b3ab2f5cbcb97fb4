//! What an entry is found by: all that its content depends on.

use std::env;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

/// File systems keep times in steps of up to 2 s, and a second change within one step would not show.
const MIN_AGE_SECONDS: i64 = 3;
const MAX_ID_BYTES_IN_NAME: usize = 20;

/// Builds from different commits have one version, so the size and the date of the program count too.
static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let file = std::fs::metadata("/proc/self/exe").or_else(|_| env::current_exe()?.metadata());
    let (len, seconds) = file.map_or((0, 0), |file| (file.len(), file.mtime()));
    format!("{} {len} {seconds}", env!("CARGO_PKG_VERSION"))
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// The start of the file's name, which tells a person what it holds.
    label: String,
    bytes: Vec<u8>,
}

impl Key {
    /// `id` is a build ID, or empty.
    pub fn new(kind: &str, id: &[u8]) -> Self {
        let digits: String = id.iter().take(MAX_ID_BYTES_IN_NAME).map(|byte| format!("{byte:02x}")).collect();
        let label = if id.is_empty() { kind.to_owned() } else { format!("{digits}-{kind}") };
        let key = Self { label, bytes: Vec::new() };
        key.with(PROGRAM.as_bytes()).with(kind).with(id)
    }

    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.bytes.extend((part.len() as u64).to_le_bytes());
        self.bytes.extend(part);
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Two keys can have one name. An entry holds its whole key, so they only displace each other.
    pub(crate) fn file_name(&self) -> String {
        format!("{}-{:08x}", self.label, crc32fast::hash(&self.bytes))
    }
}

/// One state of one file. A build ID is not enough: it survives stripping, damage and patching.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStamp(Vec<u8>);

impl FileStamp {
    /// A stamp has to be taken before the file is read. `None` if the file has only just changed.
    pub fn of(file: &File) -> Option<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()?;
        Self::at(&file.metadata().ok()?, now)
    }

    pub(crate) fn at(file: &Metadata, now: i64) -> Option<Self> {
        let times =
            [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::cast_unsigned);
        let numbers = [file.dev(), file.ino(), file.len()].into_iter().chain(times);
        (now.saturating_sub(file.ctime()) >= MIN_AGE_SECONDS)
            .then(|| Self(numbers.flat_map(u64::to_le_bytes).collect()))
    }
}

impl AsRef<[u8]> for FileStamp {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
