//! What tells one file from another, whatever their names.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// Equal for all names of one file, while that file exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// The number that tells a file from earlier ones with its inode, as mapping records quote it.
pub fn inode_generation(file: &File) -> Option<u32> {
    let mut generation = [0u32; 2];
    // SAFETY: the request writes an `int` or a `long` through the pointer, and there is room for both.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    (status == 0).then_some(generation[0])
}
