//! The labels and the date that a trace gets from the options and from its path.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use stackmill_engine::DateHints;
use stackmill_model::{Diagnostic, LabelKey, LabelValue, Text, TraceLabels};

use crate::config::path_pattern::{PathMatch, PathPattern};
use crate::config::{Config, syntax};
use crate::date::unix_ns;
use crate::error::{Error, input_name};

#[derive(Debug)]
pub(crate) struct Labelling {
    given: Vec<(LabelKey, LabelValue<Text>)>,
    pattern: Option<PathPattern>,
}

impl Labelling {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let mut given: Vec<(LabelKey, _)> = Vec::new();
        for text in &config.label {
            let (key, value) = syntax::label(text).map_err(Error::in_option("--label"))?;
            if given.iter().any(|(earlier, _)| *earlier == key) {
                return Err(Error::usage(format_args!("--label gives `{key}` twice")));
            }
            given.push((key, value));
        }
        let pattern = config.path_labels.as_deref().map(PathPattern::new).transpose();
        Ok(Self { given, pattern: pattern.map_err(Error::in_option("--path-labels"))? })
    }

    /// The keys that traces can get from here.
    pub fn keys(&self) -> impl Iterator<Item = &LabelKey> {
        self.given.iter().map(|(key, _)| key).chain(self.pattern.iter().flat_map(PathPattern::keys))
    }

    /// What the pattern takes from a path; `None` if it does not match. An archive stands in the path like a folder.
    pub fn of_path(&self, path: &Path) -> Option<PathMatch> {
        match &self.pattern {
            None => Some(PathMatch::default()),
            Some(_) if path.as_os_str() == "-" => None,
            Some(pattern) => pattern.match_path(&normalized(path)),
        }
    }

    pub fn of_trace(&self, path: &Path, modified: Option<SystemTime>) -> (TraceLabels, DateHints) {
        let PathMatch { mut labels, date } = self.of_path(path).unwrap_or_default();
        // `--label` is the default for the paths that do not match.
        let defaults = self.given.iter().filter(|(key, _)| labels.iter().all(|(own, _)| own != key));
        labels.extend(defaults.cloned().collect::<Vec<_>>());
        let file = (LabelKey::File, LabelValue::Text(input_name(path).as_bytes().into()));
        let labels = TraceLabels {
            given: labels.into_iter().collect(),
            on_request: [file].into_iter().collect(),
            ..TraceLabels::default()
        };
        (labels, DateHints { in_path: date, modified: modified.map(unix_ns) })
    }

    pub fn on_unmatched(&self, traces: impl IntoIterator<Item = impl AsRef<Path>>) -> Option<Diagnostic> {
        let mut unmatched = traces.into_iter().filter(|path| self.of_path(path.as_ref()).is_none());
        let first = input_name(unmatched.next()?.as_ref());
        Some(Diagnostic::UnmatchedPaths { files: 1 + unmatched.count() as u64, first })
    }
}

/// From the root, so that a path gives the same labels wherever the command runs. Links are left as they are.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
