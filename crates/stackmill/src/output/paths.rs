//! Where the outputs are to go, which is checked before anything is read.

use std::path::{Path, PathBuf};

use stackmill_model::Diagnostic;
use stackmill_reader::is_stream;
use stackmill_sink::{Destination, FORMATS, Format};
use stackmill_sys::FileId;

use super::window_name::{START, WindowName};
use crate::config::syntax;
use crate::error::Error;

/// An output's path, and its format.
#[derive(Clone)]
pub(crate) struct Target {
    pub path: PathBuf,
    pub format: &'static Format,
    /// Whether neither an option nor the name told the format.
    is_default: bool,
}

impl Target {
    pub fn new(path: &Path, format: Option<&str>) -> Result<Self, Error> {
        let chosen =
            format.map(syntax::output_format).transpose().map_err(Error::usage)?.or_else(|| Format::of(path));
        Ok(Self {
            path: path.to_owned(),
            format: chosen.unwrap_or(&FORMATS[0]),
            is_default: chosen.is_none(),
        })
    }

    pub fn of_format(path: PathBuf, format: &'static Format) -> Self {
        Self { path, format, is_default: false }
    }

    pub fn on_extension(&self) -> Option<Diagnostic> {
        let has_extension = self.path.extension().is_some_and(|ending| ending != "gz" && ending != "zst");
        (self.is_default && has_extension)
            .then(|| Diagnostic::UnknownExtension { path: self.path.display().to_string() })
    }
}

/// Returns whether the name has a date.
pub(crate) fn check_window_name(target: &Target, has_windows: bool) -> Result<bool, Error> {
    let name = target.path.to_string_lossy();
    if name.starts_with("http://") || name.starts_with("https://") {
        return Err(Error::usage(
            "an output is a file, and not a URL; `tail --push URL` sends windows to Pyroscope",
        ));
    }
    if !has_windows {
        return match [START, "{date}", "{date:"].into_iter().find(|word| name.contains(word)) {
            Some(word) => Err(Error::usage(format_args!(
                "{name}: only tail and `record --window` have windows for {}",
                word.replace(':', "}")
            ))),
            None => Ok(false),
        };
    }
    let parsed = WindowName::new(&target.path).map_err(Error::in_option(&name))?;
    let takes_all_windows = name == "/dev/null" || name == "-" && target.format.can_concatenate;
    if !parsed.has_time() && !takes_all_windows {
        return Err(Error::usage(format_args!(
            "each window needs a file of its own: put {START} or {{date}} into the name {name}"
        )));
    }
    Ok(parsed.has_date())
}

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
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| FileId::of(&file));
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
