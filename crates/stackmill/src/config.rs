//! What to run. Each field is named after its command-line option.

mod spelling;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackmill_filter::TimeRange;

/// The source, the stages and the outputs of a run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The traces to merge. `-` is standard input, and none means `perf.data`.
    pub traces: Vec<PathBuf>,
    /// The traces' format. By default their content decides.
    pub input_format: Option<String>,
    /// Which samples to keep.
    pub filters: Filters,
    /// What their stacks look like.
    pub shape: Shape,
    /// How frames are named.
    pub names: Names,
    /// The files to write. `-` is standard output, which is also the default.
    pub output: Vec<PathBuf>,
    /// The outputs' format. By default each file's extension decides.
    pub format: Option<String>,
    /// More outputs from the same reading, each of a narrower choice of samples.
    pub branches: Vec<Branch>,
    /// How to follow a growing trace. A pipeline file sets it if its command is `tail`.
    pub follow: Option<Follow>,
    /// The options of `batch`. A pipeline file sets it if that is its command.
    pub batch: Option<Batch>,
    /// Where to write the [`Summary`](crate::Summary) as JSON.
    pub stats: Option<PathBuf>,
    /// The number of workers; by default, of cores. No byte of the output depends on it.
    pub jobs: Option<NonZeroUsize>,
}

impl Config {
    /// The default options for these traces.
    pub fn new(traces: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { traces: traces.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// Outputs of their own. The branch's filters and transforms come after those of the pipeline.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Branch {
    /// Which of the pipeline's samples it takes.
    pub filters: Filters,
    /// What their stacks look like. Its roots, if it has any, replace the pipeline's.
    pub shape: Shape,
    /// The files to write.
    pub output: Vec<PathBuf>,
    /// Their format. By default each file's extension decides.
    pub format: Option<String>,
}

/// The options of `batch`, for which the traces may also be folders and archives.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// A file that lists more paths, one a line.
    pub files_from: Option<PathBuf>,
    /// The folder for one profile for each trace.
    pub each: Option<PathBuf>,
    /// The format of those. The default is that of the other outputs, if it is given, or else folded.
    pub each_format: Option<String>,
    /// Keep results in this folder, so that a later run reads only new or changed files.
    pub state: Option<PathBuf>,
    /// Where to write what became of each file, as JSON Lines.
    pub manifest: Option<PathBuf>,
}

/// The options of `tail`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Follow {
    /// The length of a window; 10 s by default. In an output's name, `{start}` stands for its start.
    pub window: Duration,
    /// Keep the progress in this file, and go on from it after a restart.
    pub checkpoint: Option<PathBuf>,
    /// End when nothing new has come for this long.
    pub idle_exit: Option<Duration>,
}

impl Default for Follow {
    fn default() -> Self {
        Self { window: Duration::from_secs(10), checkpoint: None, idle_exit: None }
    }
}

impl Follow {
    /// Longer than a window, so that a trace that runs in real time has left the window by then.
    pub(crate) fn quiet_period(&self) -> Duration {
        self.window.saturating_add(Duration::from_secs(1))
    }
}

/// Reads a length of time such as `1.5`, `200ms` or `1m30s`, which has to be more than none.
pub fn parse_duration(text: &str) -> Result<Duration, crate::Error> {
    match stackmill_filter::parse_nanoseconds(text).map_err(crate::Error::usage)? {
        0 => Err(crate::Error::usage("the time has to be longer than 0")),
        nanoseconds => Ok(Duration::from_nanos(nanoseconds)),
    }
}

/// A sample has to pass every filter, by matching any of that filter's values.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Filters {
    /// Counted from the trace's earliest sample.
    pub time: Option<TimeRange>,
    /// On the trace's own clock.
    pub time_abs: Option<TimeRange>,
    /// Process ids.
    pub pid: Vec<i64>,
    /// Thread ids.
    pub tid: Vec<i64>,
    /// CPU numbers.
    pub cpu: Vec<u32>,
    /// Globs for the thread's name at the time of the sample.
    pub comm: Vec<String>,
    /// Event names. The default is the first event that has samples.
    pub event: Vec<String>,
}

/// The roots, the weights and the transforms of stacks. Patterns are regular expressions.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Shape {
    /// The root frames. The default is the thread's name, where the input has one.
    pub by: Vec<By>,
    /// What a sample weighs.
    pub weight: Weight,
    /// Weigh stacks by the nanoseconds that their thread then spent switched out.
    pub off_cpu: bool,
    /// Add `_[k]`, `_[j]` and `_[i]` to kernel, JIT and inlined frames.
    pub annotate: bool,
    /// Keep only stacks with a matching frame.
    pub focus: Vec<String>,
    /// Drop stacks with a matching frame.
    pub ignore: Vec<String>,
    /// Remove matching frames.
    pub hide: Vec<String>,
    /// Remove all callers of the outermost matching frame.
    pub root_at: Vec<String>,
    /// Merge directly repeated frames.
    pub collapse_recursion: bool,
    /// Put the leaf first.
    pub reverse: bool,
}

/// How frames are named, and where names are sought.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Names {
    /// Leave out inlined frames.
    pub no_inline: bool,
    /// Leave names mangled.
    pub no_demangle: bool,
    /// Add `file:line`.
    pub lines: bool,
    /// Show unnamed frames as `module+0xoffset`.
    pub addrs: bool,
    /// More folders to search for binaries and debug files, besides the trace's own.
    pub debug_dir: Vec<PathBuf>,
    /// A copy of the recording machine's file system.
    pub sysroot: Option<PathBuf>,
    /// A copy of the recording machine's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's image.
    pub vmlinux: Option<PathBuf>,
}

/// A root frame. Serde spells it as a pipeline file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum By {
    /// The thread's name.
    Comm,
    /// The process id.
    Pid,
    /// The thread id.
    Tid,
    /// The CPU number.
    Cpu,
    /// The event's name.
    Event,
    /// The trace's path.
    File,
    /// No root frame.
    None,
}

/// What a sample weighs. Serde spells it as a pipeline file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Weight {
    /// The event's own weight: a period, bytes or nanoseconds.
    #[default]
    Event,
    /// Each sample counts as one.
    Samples,
}
