//! pprof profiles: ours, Go's and any other. Each type of value is an event.

mod fields;
mod samples;
mod tables;

use std::sync::Arc;

use prost::Message;
use stackmill_model::{Diagnostic, Place, pprof};

use self::fields::Fields;
use self::samples::SampleRun;
use self::tables::ProfileTables;
use crate::cursor::{Availability, Cursor};
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader, WINDOW};

/// Protobuf's own limit.
const MAX_BYTES: usize = 2 << 30;
/// Strings, functions, locations and mappings together. Each takes many times its size in memory.
const MAX_ENTRIES: usize = 1 << 24;
const SAMPLES_PER_BATCH: usize = 8192;

pub const FORMAT: Format = Format {
    // A large one is mapped, and so its size is known before it takes any memory.
    needs_seeking: |head| head.len() >= WINDOW,
    max_bytes: MAX_BYTES as u64,
    can_grow: false,
    ..Format::new("pprof", recognises, open)
};

fn recognises(head: &[u8]) -> bool {
    let mut whole = Fields::new(head, 0);
    let (fields, len, is_cut) = (whole.by_ref().count(), whole.at, whole.is_cut);
    (len == head.len() && fields >= 2 || is_cut && fields >= 3)
        && head[..len].iter().any(|&byte| byte < b'\t')
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut cursor = Cursor::new(trace.source);
    if cursor.source().size().is_some_and(|size| size >= MAX_BYTES as u64)
        || cursor.need(MAX_BYTES) == Availability::Ready
    {
        return Err(DecodeError::Unreadable(
            "it is larger than 2 GiB, the limit of a pprof profile".to_owned(),
        ));
    }
    let bytes = cursor.place().0.bytes.clone();
    let mut fields = Fields::new(&bytes, 0);
    if fields.by_ref().filter(|field| field.sample.is_none()).nth(MAX_ENTRIES).is_some() {
        return Err(DecodeError::Unreadable(
            "it has more strings, functions and locations than the limit of 16,777,216".to_owned(),
        ));
    }
    let len = fields.at;
    let cut = (len < bytes.len())
        .then(|| Diagnostic::damage_at(Place::Byte(len as u64), "the profile is cut off or damaged here"));
    let damage = cursor.failure().map(Diagnostic::damage).or(cut);
    let unreadable =
        |cause: String| DecodeError::Unreadable(damage.as_ref().map_or(cause, Diagnostic::to_string));
    // The samples stay where they are, so that their number costs no memory.
    let mut profile = pprof::Profile::default();
    for field in Fields::new(&bytes, 0).filter(|field| field.sample.is_none()) {
        profile.merge(bytes.slice(field.place)).map_err(|cause| unreadable(cause.to_string()))?;
    }
    let mut tables = ProfileTables::new(profile, bytes).map_err(unreadable)?;
    let mut diagnostics = std::mem::take(&mut tables.diagnostics);
    diagnostics.extend(damage);
    Ok(Box::new(Pprof { tables: Arc::new(tables), next: 0, diagnostics }))
}

struct Pprof {
    tables: Arc<ProfileTables>,
    /// Where the next batch starts.
    next: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Decoder for Pprof {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let fields = Fields::new(&self.tables.bytes, self.next);
        let mut samples = fields.filter(|field| field.sample.is_some()).take(SAMPLES_PER_BATCH);
        let Some(first) = samples.next() else { return Ok(Step::End) };
        self.next = samples.last().map_or(first.place.end, |last| last.place.end);
        Ok(Step::Batch(Box::new(SampleRun {
            tables: self.tables.clone(),
            place: first.place.start..self.next,
        })))
    }

    fn header(&self) -> TraceHeader {
        self.tables.header.clone()
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}
