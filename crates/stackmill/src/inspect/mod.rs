//! `functions`, `probe` and `symbolize`: questions put to one binary, which stands in the
//! configuration where a trace would.

mod functions;
mod line;
mod probe;
mod symbolize;

use std::io::{self, Write};
use std::path::Path;
use std::{env, mem};

pub use functions::functions;
pub use probe::probe;
pub use stackmill_debuginfo::Kinds;
use stackmill_debuginfo::{Binary, Elf, FunctionQuery, NameSource, Shortcuts};
use stackmill_model::Notice;
use stackmill_model::text::counted;
pub use symbolize::symbolize;

use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::{DwarfCounts, Error, Summary, threads};

const REMEDY: &str = "install its debug package, use --debug-dir, or set DEBUGINFOD_URLS";

/// Opens the binary, has `answer` print, and adds what was missing to its summary.
fn run(
    plan: &Plan,
    answer: impl Fn(FunctionQuery<'_>) -> Result<Summary, Error> + Sync,
) -> Result<Summary, Error> {
    plan.check_name_sources()?;
    let outputs = Outputs::open(&plan.config, &[])?;
    let path = &plan.config.traces[0];
    let elf = Elf::open(path).map_err(|cause| Error::input(path, cause))?;
    // A debug link counts from where the file really is, within its own root.
    let real = path.canonicalize().map_err(|cause| Error::input(path, cause))?;
    let root = plan.config.names.sysroot.as_ref().and_then(|root| root.canonicalize().ok());
    let home = root.and_then(|root| Some(Path::new("/").join(real.strip_prefix(root).ok()?)));
    let binary = plan.registry(&real, true).share_binary(elf, home.unwrap_or(real));
    // The benchmarks show what each of these buys, and the tests that it changes no answer.
    let without = env::var("STACKMILL_BENCH_WITHOUT").unwrap_or_default();
    let shortcuts = Shortcuts {
        skips_units: !without.contains("unit-skipping"),
        exits_early: !without.contains("early-exit"),
    };
    let query = FunctionQuery { binary: &binary, jobs: plan.jobs, shortcuts };
    // In a thread of its own for the larger stack.
    let mut summary = threads::map(1, 1, || (), |(), _| answer(query))?.remove(0)?;
    let counts = binary.unit_counts();
    let dwarf = DwarfCounts { units: counts.units, units_indexed: counts.indexed };
    summary.absorb(Summary { dwarf, notices: shortcomings(&binary), ..Summary::default() });
    // The process is about to end, and freeing the index can take as long as the answer did.
    mem::forget(binary);
    outputs.finish(&plan.config, summary)
}

fn shortcomings(binary: &Binary) -> Vec<Notice> {
    let (path, mut notices) = (binary.elf.path.display(), Vec::new());
    let refusal =
        binary.debug_file().err().and_then(|tried| tried.iter().find(|attempt| attempt.refusal.is_some()));
    let refusal = refusal.map(|attempt| format!(" (did not use {attempt})")).unwrap_or_default();
    let lack = |rest: &str| format!("{path} has no debug information{refusal}, so {rest}; {REMEDY}");
    notices.extend(match binary.name_source() {
        NameSource::Dwarf => None,
        NameSource::GoTable => {
            Some(Notice::note(lack("Go's own table is used, which lists only real functions")))
        }
        NameSource::Symbols => {
            Some(Notice::note(lack("the symbol table is used, without inlined functions or lines")))
        }
        NameSource::ExportedSymbols => {
            Some(Notice::note(lack("only the exported part of the symbol table is used")))
        }
        NameSource::Nothing => Some(Notice::warning(lack("with no symbol table either, nothing has a name"))),
    });
    if let missing @ [first, ..] = &binary.missing_parts()[..] {
        let count = counted(missing.len() as u64, "debug file");
        notices.push(Notice::warning(format!(
            "{path} lacks inlined functions: {count} not found, such as {}; use --debug-dir",
            first.display()
        )));
    }
    if let Some((offset, debug)) = binary.damage().zip(binary.debug_file().ok()) {
        let path = debug.path.display();
        notices.push(Notice::damage(format!(
            "{path}: .debug_info cannot be read at byte {offset}, so functions may be missing"
        )));
    }
    notices
}

/// A question without an answer. What the binary lacks may be the reason.
fn unanswered(binary: &Binary, reason: &str) -> Error {
    let lacks: String = shortcomings(binary).iter().map(|notice| format!(" ({})", notice.message)).collect();
    Error::input(&binary.elf.path, format_args!("{reason}{lacks}"))
}

fn print(text: &[u8]) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    out.write_all(text).and_then(|()| out.flush()).map_err(|cause| Error::output(Path::new("-"), cause))
}
