//! The options that several commands share. Each means the same in all of them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use stackmill::{By, Config, TimeRange, Weight};

use crate::console::Console;
use crate::values;

/// What every command takes that reads a trace or a binary.
#[derive(Args)]
pub struct Running {
    /// Write the closing summary to this file as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// The number of workers; the output does not depend on it [default: the cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Print only errors
    #[arg(short, long)]
    pub quiet: bool,
}

/// What every command takes that reads a trace.
#[derive(Args)]
pub struct Reading {
    /// Read the input as this format, whatever its content looks like
    #[arg(long, value_name = "NAME")]
    input_format: Option<String>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    sources: NameSources,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing samples")]
struct Filters {
    /// Keep FROM <= t < TO, from the earliest sample; in seconds, or with ns, us, ms, s, m or h
    #[arg(long, value_name = "FROM..TO")]
    time: Option<TimeRange>,
    /// The same on the trace's own clock, as `perf script` prints it
    #[arg(long, value_name = "FROM..TO")]
    time_abs: Option<TimeRange>,
    /// Keep these processes
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::id, allow_negative_numbers = true)]
    pid: Vec<i64>,
    /// Keep these threads
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::id, allow_negative_numbers = true)]
    tid: Vec<i64>,
    /// Keep these CPUs
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::cpu)]
    cpu: Vec<u32>,
    /// Keep threads of this name at the time of the sample
    #[arg(long, value_name = "GLOB")]
    comm: Vec<String>,
    /// Keep this event [default: the first that has samples]
    #[arg(long, value_name = "NAME")]
    event: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Finding names")]
struct NameSources {
    /// Search this folder for binaries and debug files, besides the trace's own
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// A copy of the recording machine's file system
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// A copy of the recording machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// The recorded kernel's image, for inlined frames and lines in the kernel
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Shaping stacks")]
pub struct Shaping {
    /// Root frames, from comm, pid, tid, cpu, event and file; or none [default: comm]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::word::<By>)]
    by: Vec<By>,
    /// `samples` counts samples; `event` is the event's own period, bytes or nanoseconds [default: event]
    #[arg(long, value_name = "KIND", value_parser = values::word::<Weight>)]
    weight: Option<Weight>,
    /// Weigh stacks by the nanoseconds that their thread then spent switched out
    #[arg(long)]
    off_cpu: bool,
    /// Leave out inlined frames
    #[arg(long)]
    no_inline: bool,
    /// Leave names mangled
    #[arg(long)]
    no_demangle: bool,
    /// Add file:line to each frame
    #[arg(long)]
    lines: bool,
    /// Show unnamed frames as module+0xoffset
    #[arg(long)]
    addrs: bool,
    /// Add _[k], _[j] and _[i] to kernel, JIT and inlined frames
    #[arg(long)]
    annotate: bool,
    /// Keep only stacks with a matching frame
    #[arg(long, value_name = "RE")]
    focus: Vec<String>,
    /// Drop stacks with a matching frame
    #[arg(long, value_name = "RE")]
    ignore: Vec<String>,
    /// Remove matching frames
    #[arg(long, value_name = "RE")]
    hide: Vec<String>,
    /// Remove all callers of the outermost matching frame
    #[arg(long, value_name = "RE")]
    root_at: Vec<String>,
    /// Merge directly repeated frames
    #[arg(long)]
    collapse_recursion: bool,
    /// Put the leaf first
    #[arg(long)]
    reverse: bool,
}

impl Reading {
    pub fn into_config(self, traces: Vec<PathBuf>) -> (Config, Console) {
        let mut config = Config::new(traces);
        (config.input_format, config.stats, config.jobs) =
            (self.input_format, self.running.stats, self.running.jobs);
        let (filters, names) = (&mut config.filters, &mut config.names);
        (filters.time, filters.time_abs) = (self.filters.time, self.filters.time_abs);
        (filters.pid, filters.tid, filters.cpu) = (self.filters.pid, self.filters.tid, self.filters.cpu);
        filters.comm = values::split(&self.filters.comm, &['{', '['], &['}', ']']);
        filters.event = values::split(&self.filters.event, &['/'], &['/']);
        (names.debug_dir, names.sysroot) = (self.sources.debug_dir, self.sources.sysroot);
        (names.kallsyms, names.vmlinux) = (self.sources.kallsyms, self.sources.vmlinux);
        (config, Console { is_quiet: self.running.quiet, is_terse: false })
    }
}

impl Shaping {
    pub fn apply(self, config: &mut Config) {
        let (shape, names) = (&mut config.shape, &mut config.names);
        (shape.by, shape.weight, shape.off_cpu) = (self.by, self.weight.unwrap_or_default(), self.off_cpu);
        (shape.focus, shape.ignore, shape.hide, shape.root_at) =
            (self.focus, self.ignore, self.hide, self.root_at);
        (shape.collapse_recursion, shape.reverse, shape.annotate) =
            (self.collapse_recursion, self.reverse, self.annotate);
        (names.no_inline, names.no_demangle) = (self.no_inline, self.no_demangle);
        (names.lines, names.addrs) = (self.lines, self.addrs);
    }
}
