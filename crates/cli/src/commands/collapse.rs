//! `stackmill collapse`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgAction, Args, Subcommand};
use stackmill::internal::{self, Dialect, Flags, GhcColumn, Imitation};

use crate::console::{Console, Exit};

#[derive(Args)]
#[command(
    subcommand_value_name = "FORMAT",
    subcommand_help_heading = "Formats",
    after_help = "\
Examples:
  perf script | stackmill collapse perf --all > out.folded
  stackmill collapse dtrace out.stacks | flamegraph.pl > flame.svg

These formats tidy names and leave samples out as the other tools do, and warn of what they left
out. `stackmill fold` reads the same logs, and more, without losing anything."
)]
pub struct Collapse {
    #[command(subcommand)]
    format: CollapseFormat,
}

#[derive(Subcommand)]
enum CollapseFormat {
    /// The output of `perf script`
    #[command(after_help = "Example:\n  perf script | stackmill collapse perf --all > out.folded")]
    Perf(PerfArgs),
    /// DTrace aggregations
    #[command(after_help = "Example:\n  stackmill collapse dtrace out.stacks > out.folded")]
    Dtrace {
        /// Keep the offsets of all frames but the leaf
        #[arg(long)]
        includeoffset: bool,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// The output of macOS's `sample`
    #[command(after_help = "Example:\n  stackmill collapse sample sample.txt > out.folded")]
    Sample(ModuleArgs),
    /// VTune's top-down report, as CSV
    #[command(after_help = "Example:\n  stackmill collapse vtune top-down.csv > out.folded")]
    Vtune(ModuleArgs),
    /// Visual Studio's call tree summary, as CSV
    #[command(after_help = "Example:\n  stackmill collapse vsprof CallTreeSummary.csv > out.folded")]
    Vsprof(CommonArgs),
    /// The output of `xctrace export`
    #[command(after_help = "Example:\n  stackmill collapse xctrace time-profile.xml > out.folded")]
    Xctrace(CommonArgs),
    /// GHC's .prof reports
    #[command(after_help = "Example:\n  stackmill collapse ghcprof --bytes app.prof > out.folded")]
    Ghcprof {
        /// Weigh by tenths of a percent of the time [default]
        #[arg(long, group = "column")]
        time: bool,
        /// Weigh by ticks
        #[arg(long, group = "column")]
        ticks: bool,
        /// Weigh by bytes allocated
        #[arg(long, group = "column")]
        bytes: bool,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// Folded stacks, with directly repeated frames merged
    #[command(after_help = "Example:\n  stackmill collapse recursive out.folded > flat.folded")]
    Recursive(CommonArgs),
    /// Whichever of these the content looks like
    #[command(after_help = "Example:\n  stackmill collapse guess profile.txt > out.folded")]
    Guess(CommonArgs),
}

#[derive(Args)]
struct CommonArgs {
    /// The input [default: standard input]
    file: Option<PathBuf>,
    /// The number of workers [default: the cores]
    #[arg(short, long, visible_alias = "jobs", short_alias = 'j', value_name = "N")]
    nthreads: Option<NonZeroUsize>,
    /// Print only errors
    #[arg(short, long)]
    quiet: bool,
    /// Also print the closing summary
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Args)]
struct ModuleArgs {
    /// Leave modules out of the names
    #[arg(long)]
    no_modules: bool,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
struct PerfArgs {
    /// Add the process id to the root frame
    #[arg(long)]
    pid: bool,
    /// Add the process and thread ids to the root frame
    #[arg(long)]
    tid: bool,
    /// Add _[k] to kernel frames
    #[arg(long)]
    kernel: bool,
    /// Add _[j] to JIT frames
    #[arg(long)]
    jit: bool,
    /// Both --kernel and --jit
    #[arg(long)]
    all: bool,
    /// Show the addresses of frames without a name
    #[arg(long)]
    addrs: bool,
    /// Keep this event, named up to its first colon [default: the first]
    #[arg(long, value_name = "EVENT")]
    event_filter: Option<String>,
    /// Drop the callers of this function. May be repeated
    #[arg(long, value_name = "NAME")]
    skip_after: Vec<String>,
    /// Expand inlined functions, from the binaries at the paths in the input
    #[arg(long)]
    inline: bool,
    /// With --inline, add :FILE:LINE to each name
    #[arg(long)]
    context: bool,
    /// Append the source lines of `perf script -F +srcline`
    #[arg(long)]
    srcline: bool,
    #[command(flatten)]
    common: CommonArgs,
}

impl Collapse {
    pub fn run(self) -> Exit {
        let guesses = matches!(self.format, CollapseFormat::Guess(_));
        let (flags, common) = self.format.into_flags();
        let console = Console { is_quiet: common.quiet, hides_summary: common.verbose == 0 };
        let pipeline = internal::collapse(
            common.file.unwrap_or_else(|| "-".into()),
            common.nthreads,
            Imitation { flags, guesses },
        );
        console.finish(
            pipeline
                .and_then(|pipeline| console.with_progress(pipeline.progress(), true, || pipeline.fold())),
        )
    }
}

impl CollapseFormat {
    fn into_flags(self) -> (Flags, CommonArgs) {
        let of = |dialect| Flags { dialect, ..Flags::default() };
        match self {
            Self::Perf(args) => {
                let flags = Flags {
                    pid: args.pid,
                    tid: args.tid,
                    kernel: args.kernel || args.all,
                    jit: args.jit || args.all,
                    addrs: args.addrs,
                    srcline: args.srcline,
                    event_filter: args.event_filter,
                    skip_after: args.skip_after,
                    inline: args.inline.then(|| internal::inliner(args.context)),
                    ..of(Dialect::Perf)
                };
                (flags, args.common)
            }
            Self::Dtrace { includeoffset, common } => {
                (Flags { include_offset: includeoffset, ..of(Dialect::Dtrace) }, common)
            }
            Self::Sample(ModuleArgs { no_modules, common }) => {
                (Flags { no_modules, ..of(Dialect::Sample) }, common)
            }
            Self::Vtune(ModuleArgs { no_modules, common }) => {
                (Flags { no_modules, ..of(Dialect::Vtune) }, common)
            }
            Self::Vsprof(common) => (of(Dialect::Vsprof), common),
            Self::Xctrace(common) => (of(Dialect::Xctrace), common),
            Self::Ghcprof { ticks, bytes, common, .. } => {
                let ghc_column = if ticks {
                    GhcColumn::Ticks
                } else if bytes {
                    GhcColumn::Bytes
                } else {
                    GhcColumn::Time
                };
                (Flags { ghc_column, ..of(Dialect::Ghcprof) }, common)
            }
            Self::Recursive(common) => (of(Dialect::Recursive), common),
            Self::Guess(common) => (Flags::default(), common),
        }
    }
}
