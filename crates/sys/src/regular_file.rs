//! Opens paths that came from a trace, a binary or a folder's listing, and so could name a device or a FIFO.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Opens a file without ever blocking. Anything but a regular file is an error of the kind `InvalidInput`.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let check = |file: Metadata| match file.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    };
    // Opening a device can have effects, so the check comes first. It is repeated in case the path has changed.
    check(path.metadata()?)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
}
