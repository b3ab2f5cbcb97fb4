//! All that the library promises, used as another program would use it.
//!
//! A release may add to this file. If it has to change a line that is there, it breaks its users.

use std::fmt::{Debug, Display};
use std::num::NonZeroUsize;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use stackmill::{
    Amount, Basis, Batch, Branch, By, CacheCounts, Caches, Config, Diff, DwarfCounts, Entry, Error,
    ErrorKind, EventInfo, FileCounts, FileStatus, Filters, Follow, FrameCounts, FunctionChange, Info,
    ManifestEntry, ModuleInfo, Names, Notice, Pipeline, Profile, Progress, Query, Report, SampleCounts,
    Severity, Shape, Sink, Sort, StackCounts, Summary, ThreadInfo, TimeRange, TimeSyntaxError, Weight, Whole,
};
use tempfile::TempDir;

/// Each type has these public fields, of exactly these types.
macro_rules! fields {
    ($($name:ty { $($field:ident: $type:ty),* })*) => {
        $(const _: fn(&mut $name) = |value| { $(let _: [*mut $type; 1] = [&raw mut value.$field];)* };)*
    };
}

/// Each type has these traits.
macro_rules! traits {
    ($([$($name:ty),*]: $($bound:path),*;)*) => {
        $(const _: () = {
            const fn has<T>() where $(T: $bound),* {}
            $(has::<$name>();)*
        };)*
    };
}

/// No type has this trait. With it, the choice between the two implementations would be ambiguous.
macro_rules! lacking {
    ($bound:path: $($name:ty),*) => {
        const _: () = {
            trait Choice<Which> {
                const MADE: () = ();
            }
            impl<T> Choice<()> for T {}
            impl<T: $bound> Choice<u8> for T {}
            $(let () = <$name as Choice<_>>::MADE;)*
        };
    };
}

fields! {
    Config {
        traces: Vec<PathBuf>, input_format: Option<String>, filters: Filters, shape: Shape, names: Names,
        output: Vec<PathBuf>, format: Option<String>, branches: Vec<Branch>, follow: Option<Follow>,
        batch: Option<Batch>, stats: Option<PathBuf>, jobs: Option<NonZeroUsize>
    }
    Branch { filters: Filters, shape: Shape, output: Vec<PathBuf>, format: Option<String> }
    Batch {
        files_from: Option<PathBuf>, each: Option<PathBuf>, each_format: Option<String>, state: Option<PathBuf>,
        manifest: Option<PathBuf>
    }
    Follow { window: Duration, checkpoint: Option<PathBuf>, idle_exit: Option<Duration> }
    Filters {
        time: Option<TimeRange>, time_abs: Option<TimeRange>, pid: Vec<i64>, tid: Vec<i64>, cpu: Vec<u32>,
        comm: Vec<String>, event: Vec<String>
    }
    Shape {
        by: Vec<By>, weight: Weight, off_cpu: bool, annotate: bool, focus: Vec<String>, ignore: Vec<String>,
        hide: Vec<String>, root_at: Vec<String>, collapse_recursion: bool, reverse: bool
    }
    Names {
        no_inline: bool, no_demangle: bool, lines: bool, addrs: bool, debug_dir: Vec<PathBuf>,
        sysroot: Option<PathBuf>, kallsyms: Option<PathBuf>, vmlinux: Option<PathBuf>
    }
    TimeRange { from: u64, to: Option<u64> }
    Query {
        top: Option<usize>, sort: Option<Sort>, tree: bool, callers: Option<String>, callees: Option<String>,
        reports: Vec<String>
    }
    Summary {
        samples: SampleCounts, stacks: StackCounts, frames: FrameCounts, caches: Caches, dwarf: DwarfCounts,
        files: Option<FileCounts>, notices: Vec<Notice>
    }
    SampleCounts { read: u64, kept: u64, filtered: u64, rejected: u64, lost: u64 }
    StackCounts { complete: u64, truncated: u64, broken: u64 }
    FrameCounts { named: u64, unnamed: u64 }
    Caches { cfi: CacheCounts }
    CacheCounts { hits: u64, misses: u64 }
    DwarfCounts { units: u64, units_indexed: u64 }
    FileCounts { ok: u64, partial: u64, failed: u64, skipped: u64, reused: u64 }
    Notice { severity: Severity, message: String }
    ManifestEntry {
        path: String, status: FileStatus, samples: u64, error: Option<String>, event: Option<String>,
        unit: Option<String>, events: Vec<String>, output: Option<String>, reused: bool, warnings: Vec<String>
    }
    Report {
        event: String, unit: String, total: Amount, functions: Vec<Entry>, tree: Option<Vec<Entry>>,
        callers: Option<Vec<Entry>>, callees: Option<Vec<Entry>>, matches: Option<Vec<Entry>>
    }
    Entry { name: String, own: Amount, total: Amount, depth: Option<usize> }
    Diff { basis: Basis, before: Whole, after: Whole, functions: Vec<FunctionChange> }
    Whole { event: String, unit: String, total: Amount, samples: u64 }
    FunctionChange {
        name: String, before: f64, after: f64, self_before: f64, self_after: f64, significant: bool,
        total_significant: bool, self_significant: bool
    }
    Info {
        format: String, start_ns: Option<u64>, duration_ns: Option<u64>, events: Vec<EventInfo>,
        threads: Vec<ThreadInfo>, modules: Vec<ModuleInfo>
    }
    EventInfo { name: String, samples: u64, weight: Amount }
    ThreadInfo { pid: Option<i64>, tid: Option<i64>, comm: Option<String>, samples: u64 }
    ModuleInfo {
        path: String, build_id: Option<String>, status: String, source: Option<String>, tried: Vec<String>,
        samples: u64, share: f64
    }
}

traits! {
    [Pipeline]: Send;
    [Progress]: Clone, Debug, Send, Sync;
    [Error, TimeSyntaxError]: Clone, std::error::Error, Send, Sync;
    [Config, Branch, Batch, Follow, Filters, Shape, Names, Query]: Clone, Debug, Default, PartialEq, Send, Sync;
    [By, Weight, Sort, TimeRange]: Copy, Debug, Eq, Serialize, DeserializeOwned;
    [TimeRange]: Display, FromStr<Err = TimeSyntaxError>, TryFrom<String>, Into<String>;
    [Basis, FileStatus, Severity, Amount, Caches]: Copy, Debug, Eq, Serialize;
    [ErrorKind]: Copy, Debug, Eq;
    [Weight, Basis, Amount, Caches, Summary]: Default;
    [Severity, Amount]: Ord;
    [Amount, SampleCounts, StackCounts, FrameCounts, CacheCounts, DwarfCounts, FileCounts]:
        Copy, Debug, Default, Eq, AddAssign, Serialize;
    [Summary, Notice, ManifestEntry, Report, Entry, Diff, Whole, FunctionChange, Info, EventInfo, ThreadInfo, ModuleInfo]:
        Clone, Debug, PartialEq, Serialize, Send, Sync;
    [Summary, Report, Diff, Info, Amount]: Display;
}

// Each of these would make one more format that has to be kept.
lacking!(Serialize: Config, Branch, Batch, Follow, Filters, Shape, Names, Query);
lacking!(DeserializeOwned: Config, Branch, Batch, Follow, Filters, Shape, Names, Query);
lacking!(DeserializeOwned: SampleCounts, StackCounts, FrameCounts, CacheCounts, DwarfCounts, FileCounts, FileStatus);

const _: [By; 7] = [By::Comm, By::Pid, By::Tid, By::Cpu, By::Event, By::File, By::None];
const _: [Weight; 2] = [Weight::Event, Weight::Samples];
const _: [Sort; 2] = [Sort::Own, Sort::Total];
const _: [Basis; 2] = [Basis::Shares, Basis::Absolute];
const _: [Severity; 3] = [Severity::Damage, Severity::Warning, Severity::Note];
const _: [FileStatus; 4] = [FileStatus::Ok, FileStatus::Partial, FileStatus::Failed, FileStatus::Skipped];
const _: [ErrorKind; 6] = {
    use ErrorKind::*;
    [Usage, Input, Output, ClosedPipe, Stopped, Internal]
};

const BEFORE: &str = "main;parse 300\nmain;draw 700\n";
const AFTER: &str = "main;parse 600\nmain;draw 400\n";

/// Two folded files, `before` and `after`.
struct Traces(TempDir);

impl Traces {
    fn new() -> Self {
        let traces = Self(TempDir::new().unwrap());
        fs::write(traces.path("before"), BEFORE).unwrap();
        fs::write(traces.path("after"), AFTER).unwrap();
        traces
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn config(&self, names: &[&str]) -> Config {
        Config::new(names.iter().map(|name| self.path(name)))
    }

    fn pipeline(&self, names: &[&str]) -> Pipeline {
        Pipeline::new(self.config(names)).unwrap()
    }
}

/// Sends each stack as a line of folded text, with the start of its window.
struct Lines(Sender<(Option<u64>, String)>);

impl Sink for Lines {
    fn profile(&mut self, profile: &Profile<'_>) -> io::Result<()> {
        assert!(!profile.is_late());
        assert_eq!(profile.report(1).functions[0].name, "draw");
        profile.for_each_stack(|frames: &[&[u8]], weight: Amount| {
            let line = format!("{} {}", String::from_utf8_lossy(&frames.join(&b';')), weight.as_f64());
            self.0.send((profile.start_ns(), line)).map_err(io::Error::other)
        })
    }
}

#[test]
fn fold_feeds_a_sink_and_shows_its_progress() {
    let (traces, (sender, lines)) = (Traces::new(), channel());
    let pipeline = traces.pipeline(&["before"]).sink(Lines(sender));
    let progress: Progress = pipeline.progress();
    let summary: Summary = pipeline.fold().unwrap();
    assert_eq!(
        Vec::from_iter(lines),
        ["main;draw 700", "main;parse 300"].map(|line| (None, line.to_owned()))
    );
    assert!(!summary.is_partial());
    let size = BEFORE.len() as u64;
    assert_eq!(
        (progress.bytes_read(), progress.bytes_total(), progress.bytes_behind()),
        (size, Some(size), 0)
    );
    assert_eq!((progress.samples_read(), progress.samples_lost()), (summary.samples.read, 0));
    let _: String = progress.activity();
}

#[test]
fn tail_feeds_a_sink_with_windows() {
    let (traces, (sender, lines)) = (Traces::new(), channel());
    let (mut sink, mut config) = (Lines(sender), traces.config(&["before"]));
    config.follow.get_or_insert_default().idle_exit = Some(Duration::from_millis(100));
    let pipeline = Pipeline::new(config).unwrap().sink(move |profile: &Profile<'_>| sink.profile(profile));
    let _: Summary = pipeline.tail().unwrap();
    let lines = Vec::from_iter(lines.iter().map(|(start, line)| (start.is_some(), line)));
    assert_eq!(lines, ["main;draw 700", "main;parse 300"].map(|line| (true, line.to_owned())));
}

#[test]
fn batch_runs_a_pipeline_file_and_can_be_stopped() {
    let traces = Traces::new();
    let [file, before, after, sum] =
        ["p.toml", "before", "after", "sum.folded"].map(|name| traces.path(name));
    fs::write(&file, format!("command = 'batch'\ninput = [{before:?}, {after:?}]\noutput = {sum:?}"))
        .unwrap();
    let pipeline = || Config::from_file(&file).and_then(Pipeline::new).unwrap();
    pipeline().check().unwrap();
    let stopped = pipeline();
    stopped.progress().stop();
    assert_eq!(stopped.batch().unwrap_err().kind(), ErrorKind::Stopped);
    assert!(!sum.exists());
    let (manifest, _): (Vec<ManifestEntry>, Summary) = pipeline().batch().unwrap();
    assert_eq!(Vec::from_iter(manifest.iter().map(|entry| entry.status)), [FileStatus::Ok; 2]);
    assert_eq!(fs::read_to_string(sum).unwrap(), "main;draw 1100\nmain;parse 900\n");
}

#[test]
fn questions_have_answers() {
    let traces = Traces::new();
    let (report, _): (Report, Summary) = traces.pipeline(&["before"]).report(&Query::default()).unwrap();
    assert_eq!((&*report.functions[0].name, report.functions[0].own.as_u64()), ("draw", Some(700)));
    let (info, _): (Info, Summary) = traces.pipeline(&["before"]).info().unwrap();
    assert_eq!((&*info.format, info.events[0].weight.as_u64()), ("folded", Some(1000)));
    let (diff, _): (Diff, Summary) = traces.pipeline(&["before", "after"]).diff(Basis::Shares).unwrap();
    assert_eq!(Vec::from_iter(diff.regressions(20.0).map(|function| &*function.name)), ["parse"]);
}

#[test]
fn what_a_run_would_ignore_is_refused() {
    type Change = fn(&mut Config);
    type Run = fn(Pipeline) -> Result<(), Error>;
    let report: Run = |pipeline| pipeline.report(&Query::default()).map(drop);
    let cases: [(Change, Run); 7] = [
        (|config| config.batch = Some(Batch::default()), |pipeline| pipeline.fold().map(drop)),
        (|config| config.follow = Some(Follow::default()), |pipeline| pipeline.fold().map(drop)),
        (|config| config.batch = Some(Batch::default()), |pipeline| pipeline.tail().map(drop)),
        (|config| config.output.push("-".into()), report),
        (|config| config.branches.push(Branch::default()), report),
        (|_| (), |pipeline| pipeline.sink(|_: &Profile<'_>| Ok(())).info().map(drop)),
        (
            |config| config.traces.push("after".into()),
            |pipeline| pipeline.sink(|_: &Profile<'_>| Ok(())).diff(Basis::Shares).map(drop),
        ),
    ];
    let traces = Traces::new();
    for (index, (change, run)) in cases.into_iter().enumerate() {
        let mut config = traces.config(&["before"]);
        change(&mut config);
        let pipeline = Pipeline::new(config).unwrap();
        // A tail that is not refused has to end all the same.
        pipeline.progress().stop();
        assert_eq!(run(pipeline).map_err(|error| error.kind()), Err(ErrorKind::Usage), "case {index}");
    }
}
