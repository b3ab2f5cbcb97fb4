//! The outputs of a run, which are written in one pass and appear together at its end.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use stackmill_aggregator::{Aggregate, Naming, RootField};
use stackmill_model::{Comparison, Notice, RowBlock};
use stackmill_sink::{Caption, Destination, FORMATS, Finished, Format, RowWriter, Writer};
use stackmill_viewer::write_offline;

use crate::output_paths::{check_distinct, check_writable};
use crate::view::about::about_offline;
use crate::worker::Needs;
use crate::{Config, Error, ErrorKind, Summary};

struct Output {
    path: PathBuf,
    format: &'static Format,
    /// Set from the start for the formats that write each sample as it comes.
    stream: Option<(Box<dyn RowWriter>, Destination)>,
}

pub(crate) struct Outputs {
    list: Vec<Output>,
    finished: Vec<(PathBuf, Finished)>,
    pub notices: Vec<Notice>,
    is_staged: bool,
    /// Set if an output shows the command that made it.
    config: Option<Config>,
}

impl Outputs {
    /// Fails now, not after the reading, if an output cannot be written.
    pub fn open(config: &Config, paths: &[PathBuf]) -> Result<Self, Error> {
        Self::open_as(config, paths, false)
    }

    /// With `is_staged`, unfinished files have names that a later run can find.
    pub fn open_as(config: &Config, paths: &[PathBuf], is_staged: bool) -> Result<Self, Error> {
        let chosen = chosen_format(config)?;
        check_distinct(&config.traces, paths.iter().chain(&config.stats))?;
        config.stats.as_deref().map_or(Ok(()), check_writable)?;
        let mut outputs =
            Self { list: Vec::new(), finished: Vec::new(), notices: Vec::new(), is_staged, config: None };
        for path in paths {
            let format = chosen.or_else(|| Format::of(path)).unwrap_or_else(|| {
                let is_telling = path.extension().is_some_and(|ending| ending != "gz" && ending != "zst");
                let doubt = format!(
                    "{} has the extension of no format, and is folded text; --format chooses",
                    path.display()
                );
                outputs.notices.extend(is_telling.then(|| Notice::warning(doubt)));
                &FORMATS[0]
            });
            if format.name == "pprof" && config.shape.reverse {
                outputs.notices.push(Notice::warning(
                    "pprof tells inlined frames by their position, so --reverse marks the wrong ones",
                ));
            }
            if matches!(format.writer, Writer::Page) {
                outputs.config = Some(config.clone());
            }
            let stream = match format.writer {
                Writer::Samples(writer) => Some((writer(), create(path, is_staged)?)),
                _ if is_staged => None,
                _ => check_writable(path).map(|()| None)?,
            };
            outputs.list.push(Output { path: path.clone(), format, stream });
        }
        Ok(outputs)
    }

    pub fn open_for_comparison(config: &Config) -> Result<Self, Error> {
        let chosen = config.format.as_deref().and_then(Format::named);
        let mut formats = config.output.iter().filter_map(|path| chosen.or_else(|| Format::of(path)));
        match formats.find(|format| !matches!(format.writer, Writer::Names { .. })) {
            Some(format) => Err(Error::usage(format_args!(
                "a difference cannot be written as {}, only as folded or svg",
                format.name
            ))),
            None => Self::open(config, &config.output),
        }
    }

    /// `comparison` is told whether the names have to be foldable.
    pub fn write_comparison(
        &mut self,
        caption: &Caption,
        comparison: impl Fn(bool) -> Comparison,
    ) -> Result<(), Error> {
        for Output { path, format, .. } in std::mem::take(&mut self.list) {
            if let Writer::Names { compare, is_folded, .. } = format.writer {
                // A reader that has seen enough must not hide a regression from the exit code.
                let result = self.write(&path, |out| compare(&comparison(is_folded), caption, out));
                result.or_else(
                    |error| if error.kind() == ErrorKind::ClosedPipe { Ok(()) } else { Err(error) },
                )?;
            }
        }
        Ok(())
    }

    /// Adds what these outputs need.
    pub fn needs(&self, mut needs: Needs, naming: &Naming) -> Needs {
        for output in &self.list {
            match output.format.writer {
                Writer::Names { .. } => needs.tree.get_or_insert_default().extend(&naming.roots),
                Writer::Addresses(_) => {
                    let labels = [RootField::Comm, RootField::Pid, RootField::Tid];
                    needs.tree.get_or_insert_default().extend(labels.iter().chain(&naming.roots));
                    needs.lines = true;
                }
                Writer::Page => {
                    needs.tree.get_or_insert_default().extend(&naming.roots);
                    (needs.timeline, needs.lines) = (true, true);
                }
                Writer::Samples(_) => needs.rows = true,
            }
        }
        needs
    }

    pub fn write_rows(&mut self, block: &RowBlock) -> Result<(), Error> {
        for output in &mut self.list {
            if let Some((writer, destination)) = &mut output.stream {
                writer.rows(block, destination.out()).map_err(|cause| Error::output(&output.path, cause))?;
            }
        }
        Ok(())
    }

    /// Writes all but the statistics. A pipe that has closed by now does not cost the files.
    pub fn write_profile(
        &mut self,
        aggregate: &Aggregate,
        naming: &Naming,
        caption: &Caption,
    ) -> Result<(), Error> {
        let mut closed = Ok(());
        for Output { path, format, stream } in std::mem::take(&mut self.list) {
            let result = match (format.writer, stream) {
                (_, Some((mut writer, destination))) => {
                    self.complete(&path, destination, |out| writer.finish(out))
                }
                (Writer::Names { write, is_folded, finest, .. }, _) => {
                    let naming = Naming { foldable: is_folded, ..naming.clone() };
                    self.write(&path, |out| write(&aggregate.named_outline(&naming, finest), caption, out))
                }
                (Writer::Addresses(write), _) => self.write(&path, |out| write(&aggregate.profile(), out)),
                (Writer::Page, _) => {
                    let (about, mut loss) =
                        (about_offline(&self.config.clone().unwrap_or_default(), caption), None);
                    let written = self.write(&path, |out| {
                        write_offline(aggregate.timeline(naming), about, out).map(|words| loss = words)
                    });
                    self.notices
                        .extend(loss.map(|words| Notice::warning(format!("{}: {words}", path.display()))));
                    written
                }
                (Writer::Samples(_), None) => Ok(()),
            };
            match result {
                Err(error) if error.kind() == ErrorKind::ClosedPipe => closed = Err(error),
                other => other?,
            }
        }
        if closed.is_err() {
            self.publish()?;
        }
        closed
    }

    pub fn write(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.complete(path, create(path, self.is_staged)?, write)
    }

    fn complete(
        &mut self,
        path: &Path,
        mut destination: Destination,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let finished = write(destination.out()).and_then(|()| destination.finish());
        self.finished.push((path.to_owned(), finished.map_err(|cause| Error::output(path, cause))?));
        Ok(())
    }

    /// Writes the statistics, and gives every file its name.
    pub fn finish(mut self, config: &Config, mut summary: Summary) -> Result<Summary, Error> {
        summary.absorb(Summary { notices: std::mem::take(&mut self.notices), ..Summary::default() });
        if let Some(path) = &config.stats {
            self.write(path, |out| {
                serde_json::to_writer(&mut *out, &summary)
                    .map_err(io::Error::from)
                    .and_then(|()| writeln!(out))
            })?;
        }
        self.publish().map(|()| summary)
    }

    /// Leaves the files under their hidden names, and returns the names that they are to have.
    pub fn leave_staged(self) -> impl Iterator<Item = PathBuf> {
        self.finished.into_iter().filter_map(|(_, finished)| finished.leave())
    }

    pub fn publish(&mut self) -> Result<(), Error> {
        self.finished
            .drain(..)
            .try_for_each(|(path, finished)| finished.publish().map_err(|cause| Error::output(&path, cause)))
    }
}

pub(crate) fn format_named(name: &str) -> Result<&'static Format, Error> {
    let unknown = || {
        Error::usage(format_args!("there is no output format `{name}`; the formats are {}", Format::list()))
    };
    Format::named(name).ok_or_else(unknown)
}

fn chosen_format(config: &Config) -> Result<Option<&'static Format>, Error> {
    config.format.as_deref().map(format_named).transpose()
}

pub(crate) fn format_of(config: &Config, path: &Path) -> Result<&'static Format, Error> {
    Ok(chosen_format(config)?.or_else(|| Format::of(path)).unwrap_or(&FORMATS[0]))
}

fn create(path: &Path, is_staged: bool) -> Result<Destination, Error> {
    let created = if is_staged { Destination::create_staged(path) } else { Destination::create(path) };
    created.map_err(|cause| Error::output(path, cause))
}
