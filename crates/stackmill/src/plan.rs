//! A configuration, checked once and turned into each stage's settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, thread};

use regex::bytes::RegexSet;
use stackmill_aggregator::{Matching, Naming, Transforms};
use stackmill_decoder::{Format, PerfOptions};
use stackmill_filter::{Criteria, EventChoice, WantedEvents};
use stackmill_model::{Diagnostic, Event, LabelKey};
use stackmill_reader::is_stream;
use stackmill_symbolizer::{BinaryCache, Cache, Debuginfod, ModuleRegistry, Options};
use stackmill_sys::HeldFiles;

use crate::config::file_globs::FileGlobs;
use crate::config::{By, Config, Filters, Follow, Shape, Weight, syntax};
use crate::error::Error;
use crate::input::labels::Labelling;
use crate::input::open::{Imitation, total_size};
use crate::progress::Progress;

const DEFAULT_TRACE: &str = "perf.data";
/// More workers than this only cost memory.
const MAX_JOBS: usize = 1024;

pub(crate) struct Plan {
    pub config: Config,
    pub format: Option<&'static Format>,
    /// Set when another tool is imitated, whose decoder then takes the place of the format's.
    pub collapse: Option<Imitation>,
    pub labelling: Labelling,
    pub include: FileGlobs,
    pub exclude: FileGlobs,
    pub criteria: Criteria,
    pub transforms: Transforms,
    pub naming: Naming,
    /// What ages count back from.
    pub started: SystemTime,
    pub jobs: usize,
    pub binary_cache: Arc<BinaryCache>,
    /// The binaries that a recorder keeps open.
    pub held_files: Arc<HeldFiles>,
    pub progress: Progress,
}

/// How many workers a run has.
pub(crate) fn jobs_of(config: &Config) -> usize {
    config.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from).min(MAX_JOBS)
}

impl Plan {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        if config.traces.is_empty() && config.batch.is_none() && config.record.is_none() {
            config.traces.push(DEFAULT_TRACE.into());
        }
        let list = config.batch.iter().flat_map(|batch| &batch.files_from);
        if config.traces.iter().chain(list).filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(Error::usage("standard input can be read only once"));
        }
        if config.shape.wall {
            if config.shape.off_cpu || config.filters.event.iter().any(|word| word != Event::WALL) {
                return Err(Error::usage(
                    "--wall chooses its own event, so --event and --off-cpu cannot go with it",
                ));
            }
            config.filters.event = vec![Event::WALL.to_owned()];
        }
        if let Some(follow) = &config.follow {
            check_following(&config, follow)?;
        }
        let jobs = jobs_of(&config);
        let (started, progress) = (SystemTime::now(), Progress::new());
        let watcher = progress.clone();
        let debuginfod = Debuginfod::from_env(Arc::new(move |download| watcher.set_download(download)));
        let is_for_many = config.batch.is_some()
            || config.traces.len() > 2
            || config.traces.iter().any(|path| path.is_dir());
        let on_disk = Cache::from_env().filter(|_| !config.no_cache);
        Ok(Self {
            format: config
                .input_format
                .as_deref()
                .map(syntax::input_format)
                .transpose()
                .map_err(Error::usage)?,
            collapse: None,
            labelling: Labelling::new(&config)?,
            include: FileGlobs::new(&config.include).map_err(Error::in_option("--include"))?,
            exclude: FileGlobs::new(&config.exclude).map_err(Error::in_option("--exclude"))?,
            criteria: criteria(&config.filters, &config.shape, started)?,
            transforms: transforms(&config.shape)?,
            naming: Naming {
                roots: roots(&config.shape)?.unwrap_or(vec![LabelKey::Comm]),
                lines: config.names.lines,
                annotate: config.shape.annotate,
                ..Naming::default()
            },
            started,
            jobs,
            binary_cache: Arc::new(BinaryCache::new(debuginfod, is_for_many).with_cache_on_disk(on_disk)),
            held_files: Arc::default(),
            progress,
            config,
        })
    }

    /// A plan for one pass of the same run.
    pub fn for_pass(&self, config: Config) -> Result<Arc<Self>, Error> {
        let (binary_cache, held_files) = (self.binary_cache.clone(), self.held_files.clone());
        Ok(Arc::new(Self { binary_cache, held_files, progress: self.progress.clone(), ..Self::new(config)? }))
    }

    pub fn perf_options(&self) -> PerfOptions {
        let Config { shape, names, .. } = &self.config;
        PerfOptions { off_cpu: shape.off_cpu, wall: shape.wall, join_stacks: names.join_stacks }
    }

    /// The naming under which the functions of different runs match.
    pub fn naming_across_runs(&self) -> Naming {
        Naming { matching: Matching::AcrossRuns, ..self.naming.without_roots() }
    }

    /// Refuses a mistyped path before anything is read.
    pub fn check_inputs(&self, traces: &[PathBuf]) -> Result<(), Error> {
        if matches!(traces, [only] if only == DEFAULT_TRACE && only.try_exists().is_ok_and(|exists| !exists))
        {
            let cause = "No such file or directory; name a trace, or `-` for standard input";
            return Err(Error::input(Path::new(DEFAULT_TRACE), cause));
        }
        self.progress.set_total(total_size(traces)?);
        self.check_name_sources()
    }

    /// A mistyped path for names would only show as their lack.
    pub fn check_name_sources(&self) -> Result<(), Error> {
        let names = &self.config.names;
        for path in names
            .debug_dir
            .iter()
            .chain(&self.config.sources.source_dir)
            .chain(&names.sysroot)
            .chain(&names.kallsyms)
            .chain(&names.vmlinux)
        {
            path.metadata().map_err(|cause| Error::input(path, cause))?;
        }
        Ok(())
    }

    /// Finds the binaries of one trace: in `folders`, and where the options say.
    pub fn registry(
        &self,
        folders: impl IntoIterator<Item = PathBuf>,
        recorded_until: Option<SystemTime>,
        wants_lines: bool,
    ) -> Arc<ModuleRegistry> {
        let names = &self.config.names;
        // The benchmarks show what each of these buys by turning it off.
        let without = env::var("STACKMILL_BENCH_WITHOUT").unwrap_or_default();
        let options = Options {
            no_inline: names.no_inline,
            no_demangle: names.no_demangle,
            lines: names.lines || wants_lines,
            addresses: names.addrs,
            split_unnamed: names.split_unnamed,
            held_files: self.held_files.clone(),
            names_jit_late: self.config.record.is_some(),
            folders: names.debug_dir.iter().cloned().chain(folders).collect(),
            sysroot: names.sysroot.clone(),
            kallsyms: names.kallsyms.clone(),
            vmlinux: names.vmlinux.clone(),
            recorded_until,
            without_rule_cache: without == "cfi-cache",
            without_inline_index: without == "inline-index",
        };
        Arc::new(ModuleRegistry::new(options, self.binary_cache.clone()))
    }

    /// What went wrong with downloads since this was last asked.
    pub fn take_download_diagnostics(&self) -> Vec<Diagnostic> {
        let complaints = self.binary_cache.debuginfod.iter().flat_map(|client| client.take_complaints());
        complaints.map(|complaint| Diagnostic::Debuginfod { complaint }).collect()
    }
}

pub(crate) fn criteria(filters: &Filters, shape: &Shape, now: SystemTime) -> Result<Criteria, Error> {
    let wanted = match (&filters.event[..], shape.off_cpu) {
        ([], false) => WantedEvents::Default,
        (words, false) => WantedEvents::Named(words.to_vec()),
        ([], true) => WantedEvents::OffCpu,
        (_, true) => {
            return Err(Error::usage("--off-cpu chooses its own event, so --event cannot go with it"));
        }
    };
    let date = |option, text: &Option<String>| {
        text.as_deref().map(|text| syntax::date(text, now)).transpose().map_err(Error::in_option(option))
    };
    let (since, until) = (date("--since", &filters.since)?, date("--until", &filters.until)?);
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(Error::usage("--since has to lie before --until"));
    }
    Ok(Criteria {
        time: filters.time,
        time_abs: filters.time_abs,
        since,
        until,
        pids: filters.pid.clone(),
        tids: filters.tid.clone(),
        cpus: filters.cpu.iter().map(|&cpu| cpu.into()).collect(),
        comms: syntax::comms(&filters.comm).map_err(Error::in_option("--comm"))?,
        labels: syntax::conditions(&filters.r#where).map_err(Error::in_option("--where"))?,
        events: EventChoice { counts_samples: shape.weight == Weight::Samples, ..EventChoice::of(wanted) },
    })
}

/// Compiles the patterns of one option.
pub(crate) fn patterns(option: &str, patterns: &[String]) -> Result<RegexSet, Error> {
    syntax::patterns(patterns).map_err(|cause| Error::usage(format_args!("{option} {cause}")))
}

pub(crate) fn optional_pattern(option: &str, pattern: &Option<String>) -> Result<Option<RegexSet>, Error> {
    pattern.as_ref().map(|_| patterns(option, pattern.as_slice())).transpose()
}

pub(crate) fn transforms(shape: &Shape) -> Result<Transforms, Error> {
    Ok(Transforms {
        focus: patterns("--focus", &shape.focus)?,
        ignore: patterns("--ignore", &shape.ignore)?,
        hide: patterns("--hide", &shape.hide)?,
        root_at: patterns("--root-at", &shape.root_at)?,
        hide_std: shape.hide_std,
        hide_kernel: false,
        leaves_to_callers: false,
        short_names: shape.short_names,
        renames: shape
            .rename
            .iter()
            .map(|rule| syntax::rename(rule))
            .collect::<Result<_, _>>()
            .map_err(Error::in_option("--rename"))?,
        modules: shape.modules,
        collapse_recursion: shape.collapse_recursion,
        collapse_cycles: shape.collapse_cycles,
        reverse: shape.reverse,
    })
}

/// `None` if the shape says nothing of them.
pub(crate) fn roots(shape: &Shape) -> Result<Option<Vec<LabelKey>>, Error> {
    let names = shape.root_names();
    match names.len() {
        0 => Ok(None),
        1 if shape.by == [By::None] => Ok(Some(Vec::new())),
        _ if shape.by.contains(&By::None) => Err(Error::usage("--by none cannot go with other values")),
        _ => names
            .iter()
            .map(|name| syntax::key(name))
            .collect::<Result<_, _>>()
            .map(Some)
            .map_err(Error::in_option("--by")),
    }
}

pub(crate) fn check_following(config: &Config, follow: &Follow) -> Result<(), Error> {
    follow
        .metrics
        .as_deref()
        .map(syntax::listening_address)
        .transpose()
        .map_err(Error::in_option("--metrics"))?;
    follow
        .push
        .as_deref()
        .map(stackmill_http::Endpoint::check)
        .transpose()
        .map_err(Error::in_option("--push"))?;
    match follow.checkpoint {
        _ if follow.spool.is_some() && follow.push.is_none() => Err(Error::usage("--spool needs --push")),
        _ if config.traces.len() > 1 && config.traces.iter().any(|path| is_stream(path)) => {
            Err(Error::usage("tail follows either files, or one pipe"))
        }
        _ if follow.window.is_zero() => Err(Error::usage("--window has to be longer than 0")),
        Some(_) if config.traces.iter().any(|path| is_stream(path)) => {
            Err(Error::usage("--checkpoint needs a file or a folder, since a pipe cannot be read again"))
        }
        Some(_) if let Some(option) = config.shape.option_for_waits() => Err(Error::usage(format_args!(
            "--checkpoint cannot go with --{option}, whose waits reach into later windows"
        ))),
        _ => Ok(()),
    }
}
