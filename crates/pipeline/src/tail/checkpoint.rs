//! The file that lets a run go on where another was killed.
//!
//! It holds no decoder's state, only how far the input had been turned into windows. A restart reads
//! the input again up to there, which restores mappings and names, and drops the samples.
//!
//! Window files are first written under hidden names. Then the checkpoint is replaced, listing them,
//! and only then do they get their names; a restart finishes that. So each appears exactly once.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_sink::Destination;

use crate::{Config, Error};

const VERSION: u32 = 1;

/// A point in the stream of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The file is the one whose first `file_bytes` have this checksum.
    pub file_bytes: u64,
    pub checksum: u32,
    /// All records in this many bytes are done, since the sorting queue was emptied there.
    pub done_bytes: u64,
    /// And so are this many samples after those.
    pub done_samples: u64,
    /// The queue was being emptied again at this point, which decides the order of those samples.
    pub flushing_at: Option<u64>,
    /// The zero of `--time`.
    pub origin: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Saved {
    stackmill_checkpoint: u32,
    /// The options that decide what windows hold.
    options: Config,
    pub position: Option<Position>,
    /// The latest time seen.
    pub watermark: u64,
    /// The start of the latest window that has been emitted.
    pub emitted_until: Option<u64>,
    /// How many times extra parts have been emitted.
    pub parts: u64,
    /// Files that may still lie under their hidden names.
    staged: Vec<PathBuf>,
}

pub(super) struct Checkpoint {
    path: PathBuf,
    pub saved: Saved,
}

impl Checkpoint {
    pub fn open(path: &Path, config: &Config) -> Result<Self, Error> {
        let options = deciding_options(config);
        let refuse = |cause: &str| {
            Error::input(path, format_args!("{cause}; to start over, remove it and the windows"))
        };
        let text = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mut new = Self {
                    path: path.to_owned(),
                    saved: Saved { stackmill_checkpoint: VERSION, options, ..Saved::default() },
                };
                return new.commit(Vec::new()).map(|()| new);
            }
            other => other.map_err(|cause| Error::input(path, cause))?,
        };
        let json: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        match json["stackmill_checkpoint"].as_u64() {
            None => return Err(Error::input(path, "it is not a stackmill checkpoint, and is left as it is")),
            Some(version) if version > VERSION.into() => {
                return Err(refuse(&format!("it is of version {version}, which needs a newer stackmill")));
            }
            Some(_) => {}
        }
        let mut saved: Saved = serde_json::from_value(json)
            .map_err(|cause| refuse(&format!("the checkpoint is damaged: {cause}")))?;
        if saved.position.is_some() && saved.options.traces != options.traces {
            let other =
                saved.options.traces.first().map(|trace| trace.display().to_string()).unwrap_or_default();
            return Err(refuse(&format!("the checkpoint is of another file, {other}")));
        }
        if saved.position.is_some() && saved.options != options {
            let [then, now] =
                [&saved.options, &options].map(|options| serde_json::to_value(options).unwrap_or_default());
            return Err(refuse(&format!(
                "the checkpoint was made with other options: {}",
                difference("", &then, &now)
            )));
        }
        saved.options = options;
        let checkpoint = Self { path: path.to_owned(), saved };
        checkpoint.publish()?;
        let options = &checkpoint.saved.options;
        for pattern in options.output.iter().chain(options.branches.iter().flat_map(|branch| &branch.output))
        {
            discard_unfinished(pattern);
        }
        Ok(checkpoint)
    }

    /// Saves the state together with the files that it accounts for, and then gives them their names.
    pub fn commit(&mut self, staged: Vec<PathBuf>) -> Result<(), Error> {
        self.saved.staged =
            staged.iter().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone())).collect();
        let write = || {
            let mut file = Destination::create_staged(&self.path)?;
            serde_json::to_writer_pretty(file.out(), &self.saved)?;
            writeln!(file.out())?;
            file.finish()?.publish()
        };
        if let Err(cause) = write() {
            staged.iter().for_each(|path| Destination::discard_staged(path));
            return Err(Error::output(&self.path, cause));
        }
        self.publish()
    }

    fn publish(&self) -> Result<(), Error> {
        self.saved.staged.iter().try_for_each(|path| {
            Destination::publish_staged(path).map_err(|cause| Error::output(path, cause))
        })
    }
}

/// Removes what a killed run had begun to write. The same windows need not come again: on arrival
/// time, or where a quiet period fell otherwise, the samples go to files of other names.
fn discard_unfinished(pattern: &Path) {
    let ends = pattern.file_name().and_then(|name| name.to_str()?.split_once("{start}"));
    let (Some(folder), Some((before, after))) = (pattern.parent(), ends) else { return };
    Destination::discard_staged_in(folder, |name| {
        let window = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        window.is_some_and(|window| window.split(".part").all(|number| number.parse::<u64>().is_ok()))
    });
}

/// The options without those that change no window, and with paths that mean the same anywhere.
fn deciding_options(config: &Config) -> Config {
    let mut options = Config { stats: None, jobs: None, ..config.clone() };
    let follow = options.follow.get_or_insert_default();
    (follow.checkpoint, follow.idle_exit) = (None, None);
    let outputs =
        options.output.iter_mut().chain(options.branches.iter_mut().flat_map(|branch| &mut branch.output));
    for path in options.traces.iter_mut().chain(outputs).filter(|path| path.as_os_str() != "-") {
        *path = std::path::absolute(&*path)
            .unwrap_or_else(|_| path.clone())
            .to_string_lossy()
            .into_owned()
            .into();
    }
    options
}

fn difference(name: &str, then: &serde_json::Value, now: &serde_json::Value) -> String {
    match then.as_object().and_then(|fields| fields.iter().find(|&(key, value)| *value != now[key])) {
        Some((key, value)) => difference(key, value, &now[key]),
        None => format!("{name} was {then}, and is {now}"),
    }
}
