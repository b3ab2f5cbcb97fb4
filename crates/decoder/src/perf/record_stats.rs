//! Counts what a recording lost or holds besides samples, for the summary.

use stackmill_model::text::counted;
use stackmill_model::{Diagnostic, Place};

use super::abi::{misc, record};
use crate::fields::Endian;

#[derive(Debug, Default)]
pub struct RecordStats {
    lost_records: u64,
    lost_samples: u64,
    throttles: u64,
    hardware_trace_bytes: u64,
    unknown_records: u64,
    /// The number of records that were too short for their type, and the offset of the first.
    malformed: Option<(u64, u64)>,
}

impl RecordStats {
    pub fn count(&mut self, kind: u32, bytes: &[u8], endian: Endian) {
        let word = |at| endian.u64(bytes, at).unwrap_or(0);
        let is_deliberate = endian.u16(bytes, 4).is_some_and(|flags| flags & misc::LOST_TO_FILTER != 0);
        let (counter, amount) = match kind {
            record::LOST => (&mut self.lost_records, word(16)),
            record::LOST_SAMPLES if !is_deliberate => (&mut self.lost_samples, word(8)),
            record::THROTTLE => (&mut self.throttles, 1),
            record::AUXTRACE => (&mut self.hardware_trace_bytes, word(8)),
            _ => (&mut self.unknown_records, u64::from(!record::is_known(kind))),
        };
        *counter = counter.saturating_add(amount);
    }

    pub fn malformed(&mut self, offset: u64) {
        self.malformed.get_or_insert((0, offset)).0 += 1;
    }

    /// perf's closing totals cover the same losses as the kernel's records, so they are not added.
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_samples)
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        if let Some((count, offset)) = self.malformed {
            let cause = format!("skipped {} too short for their type", counted(count, "record"));
            diagnostics.push(Diagnostic::damage_at(Place::Byte(offset), cause));
        }
        if self.lost() > 0 {
            diagnostics.push(Diagnostic::LostSamples { samples: self.lost() });
        }
        if self.throttles > 0 {
            diagnostics.push(Diagnostic::Throttled { times: self.throttles });
        }
        if self.hardware_trace_bytes > 0 {
            diagnostics.push(Diagnostic::HardwareTrace { bytes: self.hardware_trace_bytes });
        }
        if self.unknown_records > 0 {
            diagnostics.push(Diagnostic::UnknownRecords { records: self.unknown_records });
        }
        diagnostics
    }
}
