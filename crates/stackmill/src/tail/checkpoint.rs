//! The file that lets a run go on where another was killed.
//!
//! It holds no decoder's state, only how far the input had been turned into windows. A restart reads
//! the input again up to there, which restores mappings and names, and drops the samples.
//!
//! Window files are first written under hidden names. Then the checkpoint is replaced, listing them,
//! and only then do they get their names; a restart finishes that. So each appears exactly once.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stackmill_model::{InputPosition, folder_of};
use stackmill_sink::Destination;

use crate::config::option::is_unset;
use crate::config::{Branch, Config, Follow};
use crate::error::Error;
use crate::output::paths::START;

const VERSION: u32 = 1;
/// A longer file is something else.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CheckpointData {
    stackmill_checkpoint: u32,
    /// The options that decide what windows hold.
    options: Value,
    pub position: Option<InputPosition>,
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
    pub data: CheckpointData,
}

impl Checkpoint {
    pub fn open(path: &Path, config: &Config) -> Result<Self, Error> {
        let options = stored_options(config);
        let refuse = |cause: &str| {
            Error::input(path, format_args!("{cause}; to start over, remove it and the windows"))
        };
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mut new = Self {
                    path: path.to_owned(),
                    data: CheckpointData {
                        stackmill_checkpoint: VERSION,
                        options,
                        ..CheckpointData::default()
                    },
                };
                new.commit(Vec::new())?;
                return Ok(new);
            }
            other => other.map_err(|cause| Error::input(path, cause))?,
        };
        let json: Value = match serde_json::from_reader(BufReader::new(file.take(MAX_BYTES))) {
            Err(cause) if cause.is_io() => return Err(Error::input(path, io::Error::from(cause))),
            other => other.unwrap_or_default(),
        };
        match json["stackmill_checkpoint"].as_u64() {
            None => return Err(Error::input(path, "it is not a stackmill checkpoint, and is left as it is")),
            Some(version) if version > VERSION.into() => {
                return Err(refuse(&format!("it is of version {version}, which needs a newer stackmill")));
            }
            Some(_) => {}
        }
        let mut data: CheckpointData = serde_json::from_value(json)
            .map_err(|cause| refuse(&format!("the checkpoint is damaged: {cause}")))?;
        if data.position.is_some() && data.options["traces"] != options["traces"] {
            let other = data.options["traces"][0].as_str().unwrap_or_default();
            return Err(refuse(&format!("the checkpoint is of another file, {other}")));
        }
        if data.position.is_some()
            && let Some(difference) = difference("options", &data.options, &options)
        {
            return Err(refuse(&format!("the checkpoint was made with other options: {difference}")));
        }
        data.options = options;
        let checkpoint = Self { path: path.to_owned(), data };
        checkpoint.publish()?;
        for pattern in config.output.iter().chain(config.branches.iter().flat_map(|branch| &branch.output)) {
            discard_unfinished(pattern);
        }
        Ok(checkpoint)
    }

    /// Saves the state together with the files that it covers, and then gives them their names.
    pub fn commit(&mut self, staged: Vec<PathBuf>) -> Result<(), Error> {
        self.data.staged = staged.iter().map(|path| absolute(path)).collect();
        let write = || {
            let mut file = Destination::create_staged(&self.path)?;
            serde_json::to_writer_pretty(file.out(), &self.data)?;
            writeln!(file.out())?;
            file.finish()?.publish()
        };
        if let Err(cause) = write() {
            for path in &staged {
                Destination::discard_staged(path);
            }
            return Err(Error::output(&self.path, cause));
        }
        self.publish()
    }

    fn publish(&self) -> Result<(), Error> {
        for path in &self.data.staged {
            Destination::publish_staged(path).map_err(|cause| Error::output(path, cause))?;
        }
        Ok(())
    }
}

/// Removes what a killed run had begun to write. The same windows need not come again: on arrival
/// time, or where a quiet period fell otherwise, the samples go to files of other names.
fn discard_unfinished(pattern: &Path) {
    let ends = pattern.file_name().and_then(|name| name.to_str()?.split_once(START));
    let Some((before, after)) = ends else { return };
    Destination::discard_staged_in(folder_of(pattern), |name| {
        let window = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        window.is_some_and(|window| window.split(".part").all(|number| number.parse::<u64>().is_ok()))
    });
}

/// The options without those that change no window, and with paths that mean the same anywhere.
fn stored_options(config: &Config) -> Value {
    let Config {
        traces,
        input_format,
        label,
        path_labels,
        include: _,
        exclude: _,
        filters,
        shape,
        names,
        output,
        format,
        branches,
        follow,
        batch: _,
        stats: _,
        jobs: _,
    } = config;
    let Follow { window, checkpoint: _, idle_exit: _ } = follow.clone().unwrap_or_default();
    let texts = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| absolute(path).to_string_lossy().into_owned()))
    };
    let branch = |Branch { filters, shape, output, format }: &Branch| json!({ "filters": filters.to_json(), "shape": shape.to_json(), "output": texts(output), "format": format });
    json!({
        "traces": texts(traces),
        "input-format": input_format,
        "label": label,
        "path-labels": path_labels,
        "filters": filters.to_json(),
        "shape": shape.to_json(),
        "names": names.to_json(),
        "output": texts(output),
        "format": format,
        "branches": Vec::from_iter(branches.iter().map(branch)),
        "follow": { "window": window },
    })
}

fn absolute(path: &Path) -> PathBuf {
    if path.as_os_str() == "-" {
        return path.to_owned();
    }
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// Describes the first option that differs. An option that a checkpoint lacks counts as not set, so that a
/// release can add options.
fn difference(name: &str, then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(old), Value::Object(new)) => {
            old.keys().chain(new.keys()).find_map(|key| difference(key, &then[key], &now[key]))
        }
        (Value::Array(old), Value::Array(new)) if name == "branches" && old.len() == new.len() => {
            old.iter().zip(new).find_map(|(then, now)| difference("a branch", then, now))
        }
        _ if then == now || is_unset(then) && is_unset(now) => None,
        _ => Some(format!("{name} was {then}, and is {now}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_one_side_lacks_differs_only_if_it_is_set() {
        let of = |shape| json!({ "branches": [{ "shape": shape }] });
        let cases = [
            (json!({}), json!({ "a": false, "b": [], "c": null }), None),
            (json!({}), json!({ "a": true }), Some("a was null, and is true")),
            (json!({ "b": ["x"] }), json!({}), Some(r#"b was ["x"], and is null"#)),
        ];
        for (then, now, expected) in cases {
            assert_eq!(difference("options", &of(then), &of(now)).as_deref(), expected);
        }
    }
}
