//! Trace formats: bytes in, batches of samples out.
//!
//! A decoder does only what has to be sequential: it finds record boundaries, orders records and
//! tracks state. The batches that it returns do the rest on the workers.
//!
//! This crate is internal to stackmill and has no stable interface.

mod call_tree;
mod collapse;
mod cursor;
mod damage;
mod date;
mod depth;
mod durations;
mod fields;
mod format;
mod heaptrack;
mod jfr;
mod json;
mod labels;
mod legacy_pprof;
mod line_cursor;
mod mono;
#[cfg(feature = "parquet")]
mod parquet;
mod perf;
mod pprof;
mod sysprof;
mod text;

use std::any::Any;
use std::num::NonZeroU64;
use std::sync::Arc;

use stackmill_model::{
    Batch, Clock, DateRange, DecoderFilter, Diagnostic, Event, Host, LabelKey, LabelSet, Source, TableRow,
};

pub use collapse::{Collapse, Dialect, GhcColumn, Inliner};
pub use format::{Format, STORE, WINDOW};
pub use perf::{LiveRecording, LiveSetup};
pub use pprof::FORMAT as PPROF;
pub use text::plain::with_plain_spaces;
pub use text::service::FORMAT as SERVICE_LOG;

/// What a decoder reads.
pub struct Trace {
    pub source: Box<dyn Source>,
    /// The other files of a recording that is a folder.
    pub parts: Vec<Box<dyn Source>>,
    pub perf: PerfOptions,
    /// Whether the input may still be growing.
    pub is_live: bool,
    /// What the decoder of the file before this one knew, where files continue each other.
    pub inherited: Option<Box<dyn Any>>,
}

/// What is to be made of a recording's context switches and copied stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerfOptions {
    /// Weigh stacks by the time that their thread then spent switched out.
    pub off_cpu: bool,
    /// Weigh stacks by elapsed time.
    pub wall: bool,
    /// Let a copied stack go on with the bytes of other samples.
    pub join_stacks: bool,
}

/// What a run needs of a decoder that counts events itself.
pub struct Request {
    pub scope: Box<dyn DecoderFilter>,
    /// Whether the samples of one stack and owner may be given as one, clipped to the window.
    pub only_sums: bool,
    pub tables: bool,
}

pub enum Step {
    Batch(Box<dyn Batch>),
    /// The input has nothing new yet.
    Waiting,
    End,
}

/// Why there is no result at all. Damage that leaves something to read is a [`Diagnostic`].
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("{0}")]
    Unreadable(String),
    /// The trace is sound, but cannot answer what was asked.
    #[error("{0}")]
    Unanswerable(String),
}

/// What a decoder learned besides the samples.
#[derive(Debug, Default)]
pub struct Findings {
    /// Samples that the recorder dropped.
    pub lost: u64,
    /// Samples that it knew no filter to pass, and so did not read.
    pub passed_over: u64,
    pub diagnostics: Vec<Diagnostic>,
    /// The format's own reports, if they were requested.
    pub tables: TableRow,
    /// Whether what came before any damage is a result, even if it holds no sample.
    pub is_sound_at_start: bool,
    /// The state that the decoder of the next file starts from.
    pub inherited: Option<Box<dyn Any + Send>>,
}

/// How a recorder of CPU samples took their stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackRecording {
    /// Set if it followed frame pointers: the number of frames at which it stopped.
    pub chain_limit: Option<u32>,
    /// Set if it copied stacks: how much of each.
    pub copied_bytes: Option<u32>,
}

/// What is known so far of the trace as a whole.
#[derive(Clone, Debug, Default)]
pub struct TraceHeader {
    /// The zero of relative times, where that is not simply the first sample's time.
    pub time_zero: Option<u64>,
    /// Where the samples end on the trace's clock. perf tells it beforehand, and Mono and Sysprof at their end.
    pub last_time: Option<u64>,
    /// The events that the trace declares ahead of their samples.
    pub events: Arc<[Arc<Event>]>,
    /// Once there are samples, the default event, if the decoder knows better than the first of them.
    pub default_event: Option<Arc<Event>>,
    /// Maps times to dates. A log has it once the batch with its first date has been returned.
    pub clock: Option<Clock>,
    /// The length of a profile whose samples have no times, in nanoseconds.
    pub duration: Option<u64>,
    /// The labels of all samples, such as `host`.
    pub labels: LabelSet,
    /// The keys of the labels that some samples have, where the trace lists them.
    pub label_keys: Arc<[LabelKey]>,
    /// The dates of its first and its last sample, where the trace tells them.
    pub dates: Option<DateRange>,
    /// Set if the trace tells.
    pub stack_recording: Option<StackRecording>,
    /// The samples that the recorder has dropped so far.
    pub lost: u64,
}

pub trait Decoder {
    /// Called before the first step, if the zero of time is known by then.
    fn prepare(&mut self, _request: Request) -> Result<(), DecodeError> {
        Ok(())
    }

    /// The machine whose kernel the samples will lie in, if the header tells. It may come before the first step.
    fn sampled_kernel(&mut self) -> Option<Arc<Host>> {
        None
    }

    fn step(&mut self) -> Result<Step, DecodeError>;

    /// Cheap enough to call for each batch.
    fn header(&self) -> TraceHeader {
        TraceHeader::default()
    }

    /// Samples will be counted in windows of this length. A decoder that sorts intervals by their start has
    /// to cut them at the edges, since all that lies before a checkpoint must be in closed windows.
    fn expect_windows(&mut self, _length: NonZeroU64) {}

    /// An offset in the input, at the start of a line. A new decoder that reads from there up to where this one
    /// is, holds back the same unfinished records, though what it returns on the way is of no use.
    /// `None` if it would have to read from the start.
    fn replay_offset(&self) -> Option<u64> {
        None
    }

    /// Stops holding samples back for the sake of their order, until the input has more.
    fn flush(&mut self) {}

    /// No more will be read, so whole samples that wait for a later record are to go as they are.
    /// With `is_over` the writer has finished, and a record that only the next would close is whole.
    fn conclude(&mut self, _is_over: bool) {}

    fn finish(self: Box<Self>) -> Findings;
}
