//! Checks where the outputs are to go, before anything is read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stackmill_reader::is_stream;
use stackmill_sink::Destination;

use crate::Error;

/// Opening and closing a FIFO would end it for its reader, so only files are tried.
pub(crate) fn check_writable(path: &Path) -> Result<(), Error> {
    if is_stream(path) {
        Ok(())
    } else {
        Destination::create(path).map(drop).map_err(|cause| Error::output(path, cause))
    }
}

/// Refuses to write over a trace, or twice to one place.
pub(crate) fn check_distinct<'a>(
    traces: &[PathBuf],
    outputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<(), Error> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let inputs: Vec<_> = traces
        .iter()
        .filter_map(|trace| identity(if trace.as_os_str() == "-" { Path::new("/dev/stdin") } else { trace }))
        .collect();
    let mut seen = Vec::new();
    for path in outputs.filter(|path| path.as_os_str() != "/dev/null") {
        if path.as_os_str() != "-" && identity(path).is_some_and(|file| inputs.contains(&file)) {
            return Err(Error::usage(format_args!(
                "{} is an input, and would be overwritten",
                path.display()
            )));
        }
        let absolute =
            path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.clone());
        if seen.contains(&absolute) {
            return Err(Error::usage(format_args!("{} is given twice as an output", path.display())));
        }
        seen.push(absolute);
    }
    Ok(())
}
