//! `stackmill functions`, `stackmill probe` and `stackmill symbolize`.

use std::path::PathBuf;

use clap::Args;
use stackmill::{Error, Names, Pipeline, Summary};
use stackmill_debuginfo::Kinds;

use crate::console::{Console, Exit};
use crate::inspect;
use crate::options::{Options, RUNNING};

const PURGE_DELAY_MS: std::ffi::c_long = 1000;

/// What every command takes that asks about one binary.
#[derive(Args)]
struct Subject {
    /// A program, a library, vmlinux or a kernel module
    binary: PathBuf,
    /// Print a line of JSON for each answer
    #[arg(long)]
    json: bool,
    /// Search this folder for debug files, besides the binary's own
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// A copy of the file system that the binary is from, searched for debug files
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    #[command(flatten)]
    options: Options<RUNNING>,
}

#[derive(Args)]
#[command(after_help = "\
Columns: address; call, part or inline; name; declaration; and of an instance, its host and call.

Examples:
  stackmill functions ./server 'parse_*'
  stackmill functions vmlinux --inline '*@include/linux/list.h'
  stackmill functions ./server '*@lexer.c:42' --json")]
pub struct Functions {
    #[command(flatten)]
    subject: Subject,
    /// GLOB[@FILE[:LINE]], matched against plain, qualified and mangled names [default: *]
    pattern: Option<String>,
    /// List inline instances
    #[arg(long)]
    inline: bool,
    /// List real functions [default: both kinds]
    #[arg(long)]
    call: bool,
}

#[derive(Args)]
#[command(after_help = "\
It only prints, and changes nothing in the kernel.

Examples:
  stackmill probe ./server parse parse%return lexer.c:42
  stackmill probe ./server 'slow=Cache::evict+0x1c' >>/sys/kernel/tracing/uprobe_events
  stackmill probe vmlinux vfs_read:9")]
pub struct Probe {
    #[command(flatten)]
    subject: Subject,
    /// [EVENT=]FUNC[@FILE][+OFFSET|:LINE|%return], with LINE counted from the declaration; or [EVENT=]FILE:LINE
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<String>,
}

#[derive(Args)]
#[command(after_help = "\
Each line of standard input is answered at once. An answer in text ends with an empty line.

Examples:
  stackmill symbolize ./server 0x1a2b3c
  stackmill symbolize vmlinux --json <addresses.txt")]
pub struct Symbolize {
    #[command(flatten)]
    subject: Subject,
    /// Hexadecimal, as in the binary's symbol table [default: one from each line of standard input]
    #[arg(value_name = "ADDRESS")]
    addresses: Vec<String>,
    /// Leave out inlined frames
    #[arg(long)]
    no_inline: bool,
    /// Leave names mangled
    #[arg(long)]
    no_demangle: bool,
}

impl Subject {
    fn ask(self, question: impl FnOnce(Pipeline, bool) -> Result<Summary, Error>) -> Exit {
        // Each unit's memory serves the next, and returning it in between would double the time.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
        let (mut config, console) = self.options.with_traces(vec![self.binary]);
        config.names.debug_dir = self.debug_dir;
        config.names.sysroot = self.sysroot;
        let console = Console { hides_summary: true, ..console };
        console.finish(Pipeline::new(config).and_then(|pipeline| question(pipeline, self.json)))
    }
}

impl Functions {
    pub fn run(self) -> Exit {
        let kinds = match (self.inline, self.call) {
            (true, false) => Kinds::Inlined,
            (false, true) => Kinds::Real,
            _ => Kinds::All,
        };
        let pattern = self.pattern.unwrap_or_default();
        self.subject.ask(|pipeline, json| inspect::functions(pipeline, &pattern, kinds, json))
    }
}

impl Probe {
    pub fn run(self) -> Exit {
        self.subject.ask(|pipeline, json| inspect::probe(pipeline, &self.specs, json))
    }
}

impl Symbolize {
    pub fn run(self) -> Exit {
        let mut names = Names::default();
        names.no_inline = self.no_inline;
        names.no_demangle = self.no_demangle;
        self.subject.ask(|pipeline, json| inspect::symbolize(pipeline, &self.addresses, &names, json))
    }
}
