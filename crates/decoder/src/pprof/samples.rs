//! A run of a profile's samples.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use prost::Message;
use stackmill_model::{
    Batch, Event, Label, LabelValue, Place, Sample, Site, SiteId, Stack, Unit, Visitor, pprof,
};

use super::fields::Fields;
use super::tables::ProfileTables;
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// Enough for the deepest stack.
const MAX_SAMPLE: usize = 8 << 20;

pub(super) struct SampleRun {
    pub tables: Arc<ProfileTables>,
    /// The run's bytes in the profile.
    pub place: Range<usize>,
}

impl Batch for SampleRun {
    fn byte_size(&self) -> usize {
        self.place.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let tables = &*self.tables;
        let mut stored = pprof::Sample::default();
        let mut sites = Vec::new();
        let mut labels = Vec::new();
        let mut labelled_events = HashMap::default();
        for field in Fields::new(&tables.bytes[..self.place.end], self.place.start) {
            let Some(bytes) = field.sample else { continue };
            let place = Place::Byte((field.place.end - bytes.len()) as u64);
            if bytes.len() > MAX_SAMPLE {
                visitor.reject(place, "the sample is longer than the limit of 8 MiB");
                continue;
            }
            stored.clear();
            if stored.merge(bytes).is_err()
                || tables.columns.iter().any(|column| column.index >= stored.values.len())
            {
                visitor.reject(place, "the sample is malformed");
                continue;
            }
            labels.clear();
            labels.extend(stored.labels.iter().filter_map(|label| self.label(label)));
            let find = |keys: &[&[u8]]| {
                labels.iter().find(|label| keys.contains(&label.key)).map(|label| label.value)
            };
            let number = |keys| find(keys).and_then(LabelValue::number);
            let text =
                |keys| find(keys).map(|value| if let LabelValue::Text(text) = value { text } else { b"" });
            let count = tables.count.and_then(|index| u64::try_from(*stored.values.get(index)?).ok());
            let is_weightless = tables.columns.iter().all(|column| stored.values[column.index] == 0);
            for (order, column) in tables.columns.iter().enumerate() {
                let value = stored.values[column.index];
                let is_counted = count.unwrap_or(0) > 0
                    && (!tables.has_one_event_per_sample || is_weightless && order == 0);
                if value == 0 && !is_counted {
                    continue;
                }
                let event = match text(&[b"event"]).filter(|_| tables.has_labelled_events) {
                    Some(name) => {
                        labelled_events.entry(name).or_insert_with(|| labelled_event(name, &column.event))
                    }
                    None => &column.event,
                };
                let mut sample = Sample {
                    comm: text(&[b"comm", b"thread_comm", b"thread_name"]),
                    pid: number(&[b"pid"]),
                    tid: number(&[b"tid", b"thread_id"]),
                    cpu: number(&[b"cpu"]).and_then(|cpu| cpu.try_into().ok()),
                    labels: &labels,
                    count: count.filter(|_| value >= 0).unwrap_or(1),
                    decimals: tables.decimals,
                    ..Sample::new(event, value.unsigned_abs())
                };
                if !visitor.admit(&mut sample) {
                    continue;
                }
                match self.read_stack(&stored, visitor, &mut sites) {
                    _ if value < 0 => {
                        visitor.reject(place, "the value is negative, as in a difference of profiles")
                    }
                    Err(cause) => visitor.reject(place, cause),
                    Ok(()) => visitor.keep(&sample, Stack::Sites(&sites)),
                }
            }
        }
    }
}

impl SampleRun {
    fn label(&self, stored: &pprof::Label) -> Option<Label<'_>> {
        let tables = &*self.tables;
        let key = tables.text(stored.key)?;
        let is_id = matches!(key, b"pid" | b"tid" | b"cpu" | b"thread_id");
        let value = match tables.text(stored.text) {
            Some(text) => LabelValue::Text(text),
            // Protobuf stores the empty text and the number 0 alike.
            None if stored.number == 0 && stored.unit == 0 && !is_id => LabelValue::Text(&b""[..]),
            None => LabelValue::Number { value: stored.number, unit: tables.text(stored.unit) },
        };
        Some(Label { key, value })
    }

    fn read_stack(
        &self,
        stored: &pprof::Sample,
        visitor: &mut dyn Visitor,
        sites: &mut Vec<SiteId>,
    ) -> Result<(), &'static str> {
        if stored.locations.len() > MAX_FRAMES {
            return Err(TOO_DEEP);
        }
        let table = visitor.sites();
        sites.clear();
        for id in stored.locations.iter().rev() {
            let site = table.intern_in_trace(&id.to_le_bytes(), || {
                Some(Site::Named(self.tables.locations.get(id)?.clone()))
            });
            sites.push(site.ok_or("the sample refers to a location that is missing")?);
        }
        Ok(())
    }
}

/// Version 1 stored the weights of several events as plain events.
fn labelled_event(name: &[u8], column: &Event) -> Arc<Event> {
    let mut event = Event::new(name.to_str_lossy(), column.unit);
    if event.is_perf_clock() && event.unit == Unit::Events {
        event.unit = Unit::Nanoseconds;
    }
    Arc::new(event)
}
