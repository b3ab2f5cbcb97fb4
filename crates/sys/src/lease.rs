//! Whether anyone writes to a file. The kernel grants a read lease only if nobody does.

use std::os::fd::AsRawFd;
use std::path::Path;

/// From `asm-generic/fcntl.h`.
const F_SETSIG: libc::c_int = 10;

/// Whether it is certain that no process of this machine has a regular file open for writing. That is unknown for
/// another user's file, and on some file systems.
pub fn lacks_writer(path: &Path) -> bool {
    let Ok(file) = crate::open_regular(path) else { return false };
    // SAFETY: the descriptor is open, and these commands take only an integer.
    let succeeds =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) == 0 };
    // A writer that comes while the lease is held raises a signal, and the usual SIGIO would end this process.
    succeeds(F_SETSIG, libc::SIGURG)
        && succeeds(libc::F_SETLEASE, libc::F_RDLCK)
        && succeeds(libc::F_SETLEASE, libc::F_UNLCK)
}
