//! Stand-ins for the FlameGraph scripts and inferno's collapsers.
//!
//! These decoders give the other tools' output to the byte, their name tidying and their losses
//! included. They report each loss. Nothing outside this module tidies names.

mod dtrace;
mod perf;
mod recursive;
mod tidy;
mod trees;

use std::sync::Arc;

use stackmill_model::Source;

use crate::Decoder;
use crate::text::csv::CsvParser;
use crate::text::{chunks, lines};

/// Whose output to imitate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Perf,
    Dtrace,
    Sample,
    Vtune,
    Vsprof,
    Xctrace,
    Ghcprof,
    Recursive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GhcColumn {
    #[default]
    Time,
    Ticks,
    Bytes,
}

/// Names an offset into a module with its inline chain, outermost first.
pub type Inliner = Arc<dyn Fn(&[u8], u64) -> Option<Vec<Vec<u8>>> + Send + Sync>;

/// The other tools' flags, under their names.
#[derive(Clone, Default)]
pub struct Collapse {
    pub dialect: Dialect,
    pub pid: bool,
    pub tid: bool,
    pub kernel: bool,
    pub jit: bool,
    pub addrs: bool,
    pub srcline: bool,
    pub event_filter: Option<String>,
    pub skip_after: Vec<String>,
    pub inline: Option<Inliner>,
    pub include_offset: bool,
    pub no_modules: bool,
    pub ghc_column: GhcColumn,
}

impl Collapse {
    pub fn open(self, source: Box<dyn Source>) -> Box<dyn Decoder> {
        match self.dialect {
            Dialect::Perf => chunks::bare_decoder(source, perf::Perf::new(self)),
            Dialect::Dtrace => lines::literal_decoder(source, dtrace::DTrace::new(self.include_offset)),
            Dialect::Sample => lines::literal_decoder(source, trees::MacSample::new(self.no_modules)),
            Dialect::Vtune => {
                lines::literal_decoder(source, CsvParser::new(trees::VTune::new(self.no_modules)))
            }
            Dialect::Vsprof => lines::literal_decoder(source, CsvParser::new(trees::VsProf::default())),
            Dialect::Xctrace => lines::literal_decoder(source, trees::XcTrace::default()),
            Dialect::Ghcprof => lines::literal_decoder(source, trees::GhcProf::new(self.ghc_column)),
            Dialect::Recursive => lines::literal_decoder(source, recursive::Recursive::default()),
        }
    }
}
