//! A configuration, checked once and turned into each stage's settings.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, thread};

use regex::bytes::RegexSet;
use stackmill_aggregator::{Naming, RootField, Transforms};
use stackmill_decoder::Format;
use stackmill_filter::{Criteria, EventChoice};
use stackmill_model::folder_of;
use stackmill_reader::is_stream;
use stackmill_symbolizer::{BinaryCache, Debuginfod, ModuleRegistry, Options};

use crate::collapse::Imitation;
use crate::worker::Needs;
use crate::{By, Config, Error, Filters, Follow, Progress, Shape, Weight};

const DEFAULT_TRACE: &str = "perf.data";
/// More workers than this only cost memory.
const MAX_JOBS: usize = 1024;

pub(crate) struct Plan {
    pub config: Config,
    pub format: Option<&'static Format>,
    /// Set when another tool is imitated, whose decoder then takes the place of the format's.
    pub collapse: Option<Imitation>,
    pub criteria: Criteria,
    pub transforms: Transforms,
    pub naming: Naming,
    pub jobs: usize,
    pub binary_cache: Arc<BinaryCache>,
    pub progress: Progress,
}

impl Plan {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        if config.traces.is_empty() && config.batch.is_none() {
            config.traces.push(DEFAULT_TRACE.into());
        }
        let list = config.batch.iter().flat_map(|batch| &batch.files_from);
        if config.traces.iter().chain(list).filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(Error::usage("standard input can be read only once"));
        }
        let format = config.input_format.as_deref().map(input_format_named);
        let jobs = config.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
        config.follow.as_ref().map_or(Ok(()), |follow| check_following(&config, follow))?;
        let progress = Progress::new();
        let watcher = progress.clone();
        Ok(Self {
            format: format.transpose()?,
            collapse: None,
            criteria: criteria(&config.filters, config.shape.off_cpu)?,
            transforms: transforms(&config.shape)?,
            naming: Naming {
                roots: roots(&config.shape.by)?,
                lines: config.names.lines,
                annotate: config.shape.annotate,
                ..Naming::default()
            },
            jobs: jobs.min(MAX_JOBS),
            binary_cache: Arc::new(BinaryCache::new(
                Debuginfod::from_env(Arc::new(move |download| watcher.set_download(download))),
                config.batch.is_some(),
            )),
            progress,
            config,
        })
    }

    /// Refuses a mistyped path before anything is read. One for names would only show as their lack.
    pub fn check_inputs(&self) -> Result<(), Error> {
        if matches!(&self.config.traces[..], [only] if only == DEFAULT_TRACE && only.try_exists().is_ok_and(|exists| !exists))
        {
            let cause = "No such file or directory; name a trace, or `-` for standard input";
            return Err(Error::input(Path::new(DEFAULT_TRACE), cause));
        }
        self.progress.set_total(crate::open::total_size(&self.config.traces)?);
        self.check_name_sources()
    }

    pub fn check_name_sources(&self) -> Result<(), Error> {
        let names = &self.config.names;
        for path in names.debug_dir.iter().chain(&names.sysroot).chain(&names.kallsyms).chain(&names.vmlinux)
        {
            path.metadata().map_err(|cause| Error::input(path, cause))?;
        }
        Ok(())
    }

    /// What any output needs; each adds its own.
    pub fn needs(&self) -> Needs {
        let counts_samples = self.config.shape.weight == Weight::Samples;
        Needs {
            counts_samples,
            row_lines: self.naming.lines,
            transforms: self.transforms.clone(),
            ..Needs::default()
        }
    }

    pub fn registry(&self, trace: &Path, wants_lines: bool) -> Arc<ModuleRegistry> {
        let is_stored = |found: &Metadata| trace.as_os_str() != "-" && (found.is_file() || found.is_dir());
        let metadata = trace.metadata().ok().filter(is_stored).filter(|_| self.config.follow.is_none());
        self.library_in(
            [folder_of(trace).to_owned()],
            metadata.and_then(|found| found.modified().ok()),
            wants_lines,
        )
    }

    pub fn library_in(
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
}

pub(crate) fn input_format_named(name: &str) -> Result<&'static Format, Error> {
    let unknown = || {
        Error::usage(format_args!("there is no input format `{name}`; the formats are {}", Format::list()))
    };
    Format::named(name).ok_or_else(unknown)
}

pub(crate) fn criteria(filters: &Filters, off_cpu: bool) -> Result<Criteria, Error> {
    Ok(Criteria {
        time: filters.time,
        time_abs: filters.time_abs,
        pids: filters.pid.clone(),
        tids: filters.tid.clone(),
        cpus: filters.cpu.clone(),
        comms: Criteria::compile_comms(&filters.comm)
            .map_err(|cause| Error::usage(format_args!("--comm: {cause}")))?,
        events: match (&filters.event[..], off_cpu) {
            ([], false) => EventChoice::First,
            (names, false) => EventChoice::Named(names.to_vec()),
            ([], true) => EventChoice::OffCpu,
            (_, true) => {
                return Err(Error::usage("--off-cpu chooses its own event, so --event cannot go with it"));
            }
        },
    })
}

/// Compiles the patterns of one option.
pub(crate) fn patterns(option: &str, patterns: &[String]) -> Result<RegexSet, Error> {
    RegexSet::new(patterns).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::usage(format_args!(
            "{option} `{}` is not a regular expression: {cause}",
            patterns.join("`, `")
        ))
    })
}

pub(crate) fn transforms(shape: &Shape) -> Result<Transforms, Error> {
    Ok(Transforms {
        focus: patterns("--focus", &shape.focus)?,
        ignore: patterns("--ignore", &shape.ignore)?,
        hide: patterns("--hide", &shape.hide)?,
        root_at: patterns("--root-at", &shape.root_at)?,
        collapse_recursion: shape.collapse_recursion,
        reverse: shape.reverse,
    })
}

pub(crate) fn roots(by: &[By]) -> Result<Vec<RootField>, Error> {
    let field = |by: &By| match by {
        By::Comm => Ok(RootField::Comm),
        By::Pid => Ok(RootField::Pid),
        By::Tid => Ok(RootField::Tid),
        By::Cpu => Ok(RootField::Cpu),
        By::Event => Ok(RootField::Event),
        By::File => Ok(RootField::File),
        By::None => Err(Error::usage("--by none cannot go with other values")),
    };
    match by {
        [] => Ok(vec![RootField::Comm]),
        [By::None] => Ok(Vec::new()),
        _ => by.iter().map(field).collect(),
    }
}

pub(crate) fn check_following(config: &Config, follow: &Follow) -> Result<(), Error> {
    match follow.checkpoint {
        _ if config.traces.len() > 1 => Err(Error::usage("tail follows one trace")),
        _ if follow.window.is_zero() => Err(Error::usage("--window has to be longer than 0")),
        Some(_) if config.traces.iter().any(|path| is_stream(path)) => {
            Err(Error::usage("--checkpoint needs a file or a folder, since a pipe cannot be read again"))
        }
        Some(_) if config.shape.off_cpu => {
            Err(Error::usage("--checkpoint cannot go with --off-cpu, whose waits reach into later windows"))
        }
        _ => Ok(()),
    }
}

/// Different events never add up, so in a tree each needs a root of its own.
pub(crate) fn check_events(plan: &Plan, roots: Option<&[RootField]>) -> Result<(), Error> {
    check_event_names(&plan.config.filters.event, roots)
}

pub(crate) fn check_event_names(names: &[String], roots: Option<&[RootField]>) -> Result<(), Error> {
    let mut events: Vec<_> =
        names.iter().map(|name| stackmill_model::Event::new(name, Default::default()).family).collect();
    events.dedup();
    match roots {
        Some(roots) if events.len() > 1 && !roots.contains(&RootField::Event) => Err(Error::usage(
            "the weights of different events do not add up: choose one --event, or fold with `--by event`",
        )),
        _ => Ok(()),
    }
}
