//! What the file system says of a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::date::{system_time, unix_ns};

/// Equal for all names of one file. Inodes are reused, but not with the same time of birth. The device counts only
/// where there is no such time, since its number can change at a reboot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Inode {
    number: u64,
    born: Option<i64>,
    device: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub inode: Inode,
    pub len: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().map(unix_ns);
        Self {
            inode: Inode { number: metadata.ino(), born, device: born.is_none().then(|| metadata.dev()) },
            len: metadata.len(),
            modified: metadata.modified().map_or(0, unix_ns),
        }
    }

    pub fn modified(&self) -> SystemTime {
        system_time(self.modified)
    }

    pub fn created(&self) -> Option<SystemTime> {
        self.inode.born.map(system_time)
    }

    /// How long ago it was last written.
    pub fn age(&self) -> Duration {
        self.modified().elapsed().unwrap_or_default()
    }
}
