//! What to run. Each option is declared here, and nowhere else, as a field that is named after it.

pub(crate) mod file_globs;
#[expect(missing_docs, reason = "only the command uses what is public here")]
pub(crate) mod option;
pub(crate) mod path_pattern;
pub(crate) mod syntax;
#[expect(missing_docs, reason = "only the command uses what is public here")]
pub(crate) mod value;

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stackmill_filter::TimeRange;

use self::option::{Commas, OptionOf, Section, options};
use self::value::{Arity, OptionValue, parse_word, utf8};
use self::{file_globs::FileGlobs, path_pattern::PathPattern};

options! {
    /// The source, the stages and the outputs of a run.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Config {
        /// The traces to merge, or globs for them. `-` is standard input, and none means `perf.data`.
        pub traces: Vec<PathBuf>,
        /// Write this file, or standard output for `-`. Its extension picks the format, and a further .gz or .zst
        /// compresses. May be repeated.
        pub output: Vec<PathBuf> => Output.value("FILE").short('o'),
        /// Write this format whatever the extension.
        pub format: Option<String> => Output.value("NAME").choices(stackmill_sink::Format::list).check(check_output_format),
        /// Add all events to the store in this folder, which is made if it is absent. Every command reads a store.
        pub store: Option<PathBuf> => Store.value("DIR"),
        /// Drop the store's dates once they are this old, such as `30d`.
        pub keep: Option<Duration> => Store.value("DURATION").check_when_set(check_unit),
        /// Read the input as this format, whatever its content looks like.
        pub input_format: Option<String> => Input
            .value("NAME")
            .choices(stackmill_decoder::Format::list)
            .check(|name| syntax::input_format(name).map(drop)),
        /// Give every sample this label.
        pub label: Vec<String> => Input.value("KEY=VALUE").check(|text| syntax::label(text).map(drop)),
        /// Take labels from the end of each trace's path, as in `{service}/{host}/{date}/*`.
        pub path_labels: Option<String> => Input.value("PATTERN").check(|text| PathPattern::new(text).map(drop)),
        /// In folders and archives, read only the files that match.
        pub include: Vec<String> => Files.value("GLOB").check(check_file_glob).applied_later(),
        /// In folders and archives, leave out the files that match.
        pub exclude: Vec<String> => Files.value("GLOB").check(check_file_glob).applied_later(),
        /// Write the closing summary to this file as JSON.
        pub stats: Option<PathBuf> => Running.value("FILE"),
        /// The number of workers; by default, of cores. No byte of the output depends on it.
        pub jobs: Option<NonZeroUsize> => Running.value("N").short('j'),
        /// Neither read nor write the cache in `$XDG_CACHE_HOME/stackmill`. No byte of the output depends on it.
        pub no_cache: bool => Running,
        /// Which samples to keep.
        pub filters: Filters,
        /// What their stacks look like.
        pub shape: Shape,
        /// How frames are named.
        pub names: Names,
        /// Where source files are sought.
        pub sources: Sources,
        /// More outputs from the same reading, each of a narrower choice of samples.
        pub branches: Vec<Branch>,
        /// How to follow a growing trace. A pipeline file sets it if its command is `tail`.
        pub follow: Option<Follow>,
        /// The options of `batch`. A pipeline file sets it if that is its command.
        pub batch: Option<Batch>,
        /// The options of `record`. A pipeline file sets it if that is its command.
        pub record: Option<Record>,
    }
}

options! {
    /// Outputs of their own. The branch's filters and transforms come after those of the pipeline.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Branch {
        /// Which of the pipeline's samples it takes.
        pub filters: Filters,
        /// What their stacks look like. Its roots, if it has any, replace the pipeline's.
        pub shape: Shape,
        /// The files to write.
        pub output: Vec<PathBuf> => Output,
        /// The format of the files. By default each file's extension decides.
        pub format: Option<String> => Output.check(check_output_format),
    }
}

options! {
    /// The options of `batch`, for which the traces may also be folders and archives.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Batch {
        /// Also take the paths in this file, one a line; `-` is standard input.
        pub files_from: Option<PathBuf> => Batch.value("FILE"),
        /// Also write one profile for each trace into this folder.
        pub each: Option<PathBuf> => Batch.value("DIR"),
        /// The format of those. The default is that of the other outputs, if it is given, or else folded.
        pub each_format: Option<String> => Batch.value("NAME").check(check_output_format),
        /// Keep results in this folder, so that a later run reads only new or changed files.
        pub state: Option<PathBuf> => Batch.value("DIR"),
        /// Write what became of each file to this file, as JSON Lines.
        pub manifest: Option<PathBuf> => Batch.value("FILE"),
    }
}

options! {
    /// The options of `record`, which records a command, a cgroup, or the processes of [`Filters::pid`].
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Record {
        /// The program to run, and its arguments.
        pub command: Vec<OsString>,
        /// Record all processes of this cgroup, such as a service or a container: a path below /sys/fs/cgroup.
        pub cgroup: Option<PathBuf> => Record.value("PATH"),
        /// The number of samples for each second of CPU time; 999 by default.
        pub frequency: Option<NonZeroUsize> => Record.value("HZ").short('F'),
        /// End the recording after this long.
        pub duration: Option<Duration> => Record.value("DURATION"),
    }
}

options! {
    /// The options of `tail`.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Follow {
        /// The length of a window; 10s by default. In an output's name, `{start}` and `{date}` stand for its start.
        pub window: Duration => Tail.value("DURATION"),
        /// Keep the progress in this file, and go on from it after a restart.
        pub checkpoint: Option<PathBuf> => Tail.value("FILE"),
        /// End when nothing new has come for this long.
        pub idle_exit: Option<Duration> => Tail.value("DURATION"),
        /// Serve figures for Prometheus at /metrics on this address. A bare port is one of 127.0.0.1.
        pub metrics: Option<String> => Tail.value("ADDRESS").check(|text| syntax::listening_address(text).map(drop)),
        /// Send each window to the Pyroscope server at this URL, at least once. Credentials come from
        /// PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD.
        pub push: Option<String> => Tail.value("URL").check(stackmill_http::Endpoint::check),
        /// Keep the windows that have yet to be pushed in this folder. The default is beside the checkpoint.
        pub spool: Option<PathBuf> => Tail.value("DIR"),
    }
}

options! {
    /// A sample has to pass every filter, by matching any of that filter's values.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Filters {
        /// Keep `FROM <= t < TO`, from the earliest sample; in seconds, or with ns, us, ms, s, m, h, d or w.
        pub time: Option<TimeRange> => Filters.value("FROM..TO"),
        /// The same on the trace's own clock, as `perf script` prints it.
        pub time_abs: Option<TimeRange> => Filters.value("FROM..TO"),
        /// Keep samples of this date or later: RFC 3339, `2026-12-25`, `2026-12-25 14:05` in the local zone, or an
        /// age such as `2h` or `7d`.
        pub since: Option<String> => Filters.value("WHEN").check(check_date),
        /// Keep samples from before this date.
        pub until: Option<String> => Filters.value("WHEN").check(check_date),
        /// Keep these processes.
        pub pid: Vec<i64> => Filters.value("LIST").commas(Commas::ALWAYS),
        /// Keep these threads.
        pub tid: Vec<i64> => Filters.value("LIST").commas(Commas::ALWAYS),
        /// Keep these CPUs.
        pub cpu: Vec<u32> => Filters.value("LIST").commas(Commas::ALWAYS),
        /// Keep threads of this name at the time of the sample.
        pub comm: Vec<String> => Filters
            .value("GLOB")
            .commas(Commas::Outside(&['{', '['], &['}', ']']))
            .check(|glob| syntax::comms(&[glob.to_owned()]).map(drop)),
        /// Keep samples whose label matches, or with `!=` does not. Values of one key are alternatives.
        pub r#where: Vec<String> => Filters
            .value("KEY=GLOB")
            .check(|condition| syntax::conditions(&[condition.to_owned()]).map(drop)),
        /// Keep the event of this name, or else of this kind: cpu, wall, alloc, heap, lock, errors or threads. The
        /// default is the first event that has samples.
        pub event: Vec<String> => Filters.value("NAME").commas(Commas::Outside(&['/'], &['/'])),
    }
}

options! {
    /// The roots, the weights and the transforms of stacks. Patterns are regular expressions.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Shape {
        /// Root frames, from comm, pid, tid, cpu, event, file and any other label; or none. The default is comm.
        pub by: Vec<By> => Shaping
            .value("LIST")
            .commas(Commas::ALWAYS)
            .stored_by(Arity::Many, Shape::add_root, |shape| json!(shape.root_names()))
            .applied_later(),
        /// The keys of more labels whose values are root frames, after those of `by`.
        pub by_label: Vec<String>,
        /// `samples` counts samples; `event`, the default, is the event's own period, bytes or nanoseconds.
        pub weight: Weight => Shaping.value("KIND"),
        /// Weigh stacks by the nanoseconds that their thread then spent switched out.
        pub off_cpu: bool => Shaping,
        /// Weigh stacks by elapsed time: running, waiting for a CPU and blocked, with the label `state`.
        pub wall: bool => Shaping,
        /// Add `_[k]`, `_[j]` and `_[i]` to kernel, JIT and inlined frames.
        pub annotate: bool => Shaping.applied_later(),
        /// Keep only stacks with a matching frame.
        pub focus: Vec<String> => Shaping.value("RE").check(check_pattern).applied_later(),
        /// Drop stacks with a matching frame.
        pub ignore: Vec<String> => Shaping.value("RE").check(check_pattern).applied_later(),
        /// Remove matching frames.
        pub hide: Vec<String> => Shaping.value("RE").check(check_pattern).applied_later(),
        /// Remove all callers of the outermost matching frame.
        pub root_at: Vec<String> => Shaping.value("RE").check(check_pattern).applied_later(),
        /// Merge directly repeated frames.
        pub collapse_recursion: bool => Shaping.applied_later(),
        /// Merge mutual recursion too.
        pub collapse_cycles: bool => Shaping.applied_later(),
        /// Remove the frames of language runtimes and standard libraries, going by their module and source path.
        pub hide_std: bool => Shaping.applied_later(),
        /// Shorten names, as tables do: no templates, parameters, JIT tiers, lambda numbers or line numbers.
        pub short_names: bool => Shaping.applied_later(),
        /// Rewrite the matching part of each name; `$1` is a group.
        pub rename: Vec<String> => Shaping.value("RE=TEXT").check(|rule| syntax::rename(rule).map(drop)).applied_later(),
        /// Show each frame as its module, and merge repeats.
        pub modules: bool => Shaping.applied_later(),
        /// Put the leaf first.
        pub reverse: bool => Shaping.applied_later(),
    }
}

options! {
    /// How frames are named, and where names are sought.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Names {
        /// Leave out inlined frames.
        pub no_inline: bool => Shaping,
        /// Leave names mangled.
        pub no_demangle: bool => Shaping,
        /// Add `file:line` to each frame.
        pub lines: bool => Shaping.applied_later(),
        /// Show unnamed frames as `module+0xoffset`.
        pub addrs: bool => Shaping,
        /// Tell unnamed functions apart by where they start, as in `[liblzma.so.5+0x15ae0]`.
        pub split_unnamed: bool => Shaping,
        /// Complete truncated stacks from other samples of their thread, where the copied bytes agree.
        pub join_stacks: bool => Shaping,
        /// Search this folder for binaries and debug files, besides the trace's own.
        pub debug_dir: Vec<PathBuf> => NameSources.value("DIR"),
        /// A copy of the recording machine's file system.
        pub sysroot: Option<PathBuf> => NameSources.value("DIR"),
        /// A copy of the recording machine's `/proc/kallsyms`.
        pub kallsyms: Option<PathBuf> => NameSources.value("FILE"),
        /// The recorded kernel's image, for inlined frames and lines in the kernel.
        pub vmlinux: Option<PathBuf> => NameSources.value("FILE"),
    }
}

options! {
    /// Where source files are sought, besides their recorded paths and debuginfod.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Sources {
        /// Search this folder for source files, by the longest end of their recorded paths.
        pub source_dir: Vec<PathBuf> => Sources.value("DIR"),
        /// Read the source files that were recorded under OLD from under NEW.
        pub source_map: Vec<String> => Sources.value("OLD=NEW").check(|rule| syntax::source_map(rule).map(drop)),
        /// Put the source and the instructions of the hottest functions into an HTML output.
        pub embed_sources: bool => Embedding,
    }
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

impl OptionValue for By {
    fn parse(text: &OsStr) -> Result<Self, String> {
        parse_word(utf8(text)?)
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl OptionValue for Weight {
    fn parse(text: &OsStr) -> Result<Self, String> {
        parse_word(utf8(text)?)
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl Config {
    /// The default options for these traces.
    pub fn new(traces: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { traces: traces.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn push_url(&self) -> Option<&str> {
        self.follow.as_ref()?.push.as_deref()
    }
}

/// Every option of a pipeline.
pub fn pipeline_options() -> Vec<OptionOf<Config>> {
    let mut options = Config::own_options();
    options.extend(within::<_, Config>(
        Follow::own_options(),
        |all| all.follow.as_ref(),
        |all| all.follow.get_or_insert_default(),
    ));
    options.extend(within::<_, Config>(
        Batch::own_options(),
        |all| all.batch.as_ref(),
        |all| all.batch.get_or_insert_default(),
    ));
    options.extend(within::<_, Config>(
        Record::own_options(),
        |all| all.record.as_ref(),
        |all| all.record.get_or_insert_default(),
    ));
    options.extend(within::<_, Config>(
        Filters::own_options(),
        |all| Some(&all.filters),
        |all| &mut all.filters,
    ));
    options.extend(within::<_, Config>(Shape::own_options(), |all| Some(&all.shape), |all| &mut all.shape));
    options.extend(within::<_, Config>(Names::own_options(), |all| Some(&all.names), |all| &mut all.names));
    options.extend(within::<_, Config>(
        Sources::own_options(),
        |all| Some(&all.sources),
        |all| &mut all.sources,
    ));
    options
}

pub(crate) fn branch_options() -> Vec<OptionOf<Branch>> {
    let mut options = Branch::own_options();
    options.extend(within::<_, Branch>(
        Filters::own_options(),
        |all| Some(&all.filters),
        |all| &mut all.filters,
    ));
    options.extend(within::<_, Branch>(Shape::own_options(), |all| Some(&all.shape), |all| &mut all.shape));
    options
}

fn within<T: 'static, U: 'static>(
    options: Vec<OptionOf<T>>,
    get: fn(&U) -> Option<&T>,
    get_mut: fn(&mut U) -> &mut T,
) -> impl Iterator<Item = OptionOf<U>> {
    options.into_iter().map(move |option| option.within(get, get_mut))
}

/// The values of a group of options, under their names. The public types do not derive this, since their fields
/// would then be a file format that we had to keep.
fn to_json<T: 'static>(options: Vec<OptionOf<T>>, group: &T) -> Value {
    Value::Object(options.iter().map(|option| (option.declaration.name(), option.to_json(group))).collect())
}

impl Filters {
    pub(crate) fn to_json(&self) -> Value {
        to_json(Self::own_options(), self)
    }
}

impl Names {
    pub(crate) fn to_json(&self) -> Value {
        to_json(Self::own_options(), self)
    }
}

impl Shape {
    pub(crate) fn to_json(&self) -> Value {
        to_json(Self::own_options(), self)
    }

    /// The option that makes waits count, if one is set.
    pub(crate) fn option_for_waits(&self) -> Option<&'static str> {
        [(self.off_cpu, "off-cpu"), (self.wall, "wall")]
            .into_iter()
            .find_map(|(is_set, name)| is_set.then_some(name))
    }

    /// The words of `--by`.
    pub(crate) fn root_names(&self) -> Vec<String> {
        let released = self.by.iter().filter_map(|by| Some(json!(by).as_str()?.to_owned()));
        released.chain(self.by_label.iter().cloned()).collect()
    }

    /// Once a key is no [`By`], all later ones follow it, so that they keep their order.
    fn add_root(&mut self, text: &OsStr) -> Result<(), String> {
        match By::parse(text) {
            Ok(by) if self.by_label.is_empty() || by == By::None => self.by.push(by),
            _ => self.by_label.push(syntax::key(utf8(text)?)?.to_string()),
        }
        Ok(())
    }
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            window: Duration::from_secs(10),
            checkpoint: None,
            idle_exit: None,
            metrics: None,
            push: None,
            spool: None,
        }
    }
}

impl Follow {
    /// Longer than a window, so that a trace that runs in real time has left the window by then.
    pub(crate) fn quiet_period(&self) -> Duration {
        self.window.saturating_add(Duration::from_secs(1))
    }
}

fn check_pattern(pattern: &str) -> Result<(), String> {
    syntax::patterns(&[pattern.to_owned()]).map(drop)
}

fn check_file_glob(glob: &str) -> Result<(), String> {
    FileGlobs::new(&[glob.to_owned()]).map(drop)
}

/// A bare number would be seconds, and whoever means days would lose the whole store.
fn check_unit(text: &OsStr) -> Result<(), String> {
    let text = utf8(text)?.trim();
    if text.parse::<f64>().is_ok() { Err(format!("it needs a unit, as in {text}d")) } else { Ok(()) }
}

fn check_date(text: &str) -> Result<(), String> {
    syntax::date(text, SystemTime::now()).map(drop)
}

fn check_output_format(name: &str) -> Result<(), String> {
    syntax::output_format(name).map(drop)
}
