//! Who this process is to the file system, and how much it may write.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The user who owns the files that this process makes.
pub fn effective_user() -> u32 {
    // SAFETY: The call has no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

/// The size of the largest file that may be written. Going past it raises SIGXFSZ, which ends most programs.
pub fn max_file_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: The kernel writes only into `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur as _
}

/// The room that is left for a plain user on a file's file system.
pub fn free_bytes(file: &File) -> io::Result<u64> {
    // SAFETY: Zeros are a valid `statvfs`, and the kernel writes only into it.
    let (status, figures) = unsafe {
        let mut figures: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &raw mut figures), figures)
    };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(u64::saturating_mul(figures.f_bavail as _, figures.f_frsize as _))
}
