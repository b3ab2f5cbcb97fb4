//! perf.data, as perf and simpleperf write it: files, pipes and folders.

mod abi;
mod attr;
mod batch;
mod compressed;
mod dispatch;
mod events;
mod framing;
mod header;
mod join;
mod live;
mod machine;
mod metadata;
mod modules;
mod off_cpu;
mod order;
mod pending;
mod record_stats;
mod recording;
mod records;
mod sample;
mod stack;
mod system_time;
mod tasks;
mod tracepoint;
mod wall;

use std::sync::Arc;

use stackmill_model::Host;

pub(crate) use self::abi::marker;
use self::header::{FileHeader, HeaderError};
pub use self::live::{LiveRecording, LiveSetup};
use self::recording::{Recording, RecordingOptions};
use crate::cursor::Cursor;
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader};

pub(crate) const FORMAT: Format = Format {
    needs_seeking: header::is_finished_file,
    is_from_perf: true,
    has_parts: true,
    rewrites_header: true,
    ..Format::new("perf-data", |head| header::byte_order(head).is_some(), open)
};

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let Trace { source, parts, perf, is_live, inherited } = trace;
    let options = RecordingOptions { parts, perf, is_live, inherited };
    Ok(Box::new(PerfData { unopened: Some((Cursor::new(source), options)), recording: None }))
}

struct PerfData {
    /// The input, until its header has arrived.
    unopened: Option<(Cursor, RecordingOptions)>,
    recording: Option<Recording>,
}

impl PerfData {
    fn open(&mut self) -> Result<(), DecodeError> {
        let Some((mut cursor, options)) = self.unopened.take() else { return Ok(()) };
        match FileHeader::read(&mut cursor) {
            Ok(header) => self.recording = Some(Recording::new(cursor, header, options)),
            Err(error) => {
                self.unopened = Some((cursor, options));
                if let HeaderError::Damaged(cause) = error {
                    return Err(DecodeError::Unreadable(cause));
                }
            }
        }
        Ok(())
    }
}

impl Decoder for PerfData {
    fn sampled_kernel(&mut self) -> Option<Arc<Host>> {
        // The first step meets the same error again.
        self.open().ok()?;
        self.recording.as_ref()?.sampled_kernel()
    }

    fn step(&mut self) -> Result<Step, DecodeError> {
        self.open()?;
        self.recording.as_mut().map_or(Ok(Step::Waiting), Recording::step)
    }

    fn flush(&mut self) {
        if let Some(recording) = &mut self.recording {
            recording.flush();
        }
    }

    fn conclude(&mut self, _: bool) {
        if let Some(recording) = &mut self.recording {
            recording.conclude();
        }
    }

    fn header(&self) -> TraceHeader {
        self.recording.as_ref().map(Recording::header).unwrap_or_default()
    }

    fn finish(self: Box<Self>) -> Findings {
        self.recording.map(Recording::finish).unwrap_or_default()
    }
}
