//! The labels of one sample, gathered from its fields, its record and its trace.

use crate::{LabelKey, LabelSelection, LabelSet, LabelValue, Sample, StackEnd, Text, TraceLabels};

/// All labels of one sample. Filters, roots and outputs get them only through this.
#[derive(Clone, Copy, Debug)]
pub struct SampleLabels<'a> {
    pub sample: &'a Sample<'a>,
    pub trace: &'a TraceLabels,
    /// Known only once the stack has been unwound.
    pub stack_end: Option<StackEnd>,
}

impl<'a> SampleLabels<'a> {
    #[inline]
    pub fn get(self, key: &LabelKey) -> Option<LabelValue<&'a [u8]>> {
        let TraceLabels { given, recorded, on_request, .. } = self.trace;
        given.get(key).or_else(|| self.own(key)).or_else(|| recorded.get(key)).or_else(|| on_request.get(key))
    }

    #[inline]
    pub fn number(self, key: &LabelKey) -> Option<i64> {
        self.get(key)?.number()
    }

    #[inline]
    pub fn comm(self) -> Option<&'a [u8]> {
        match self.get(&LabelKey::Comm)? {
            LabelValue::Text(text) => Some(text),
            LabelValue::Number { .. } => None,
        }
    }

    #[inline]
    pub fn date(self) -> Option<i64> {
        self.sample.unix_ns.or_else(|| Some(self.trace.clock?.date_of(self.sample.time)))
    }

    #[inline]
    fn own(self, key: &LabelKey) -> Option<LabelValue<&'a [u8]>> {
        let sample = self.sample;
        let of_field = match key {
            LabelKey::Comm => sample.comm.map(LabelValue::Text),
            LabelKey::Pid => sample.pid.map(LabelValue::of_number),
            LabelKey::Tid => sample.tid.map(LabelValue::of_number),
            LabelKey::Cpu => sample.cpu.map(|cpu| LabelValue::of_number(cpu.into())),
            LabelKey::Event => Some(LabelValue::Text(sample.event.family.as_bytes())),
            LabelKey::Stack => self.stack_end.map(|end| LabelValue::Text(end.name().as_bytes())),
            LabelKey::Step(length) => {
                let (date, length) = (self.date()?, i64::try_from(length.get()).unwrap_or(i64::MAX));
                return Some(LabelValue::of_number(date.saturating_sub(date.rem_euclid(length))));
            }
            LabelKey::File | LabelKey::Other(_) => None,
        };
        of_field.or_else(|| Some(sample.labels.iter().find(|label| label.key == key.name())?.value))
    }

    /// Appends bytes that, within one trace, are equal only where [`Self::select`] gives equal sets. This is
    /// how a known set is found without allocating.
    #[inline]
    pub fn encode(self, selection: &LabelSelection, out: &mut Vec<u8>) {
        let mut add = |value: Option<LabelValue<&[u8]>>| match value {
            Some(value) => value.encode(out),
            None => out.push(0),
        };
        for key in &selection.keys {
            add(self.own(key));
        }
        if selection.has_all_others {
            add(self.own(&LabelKey::Stack));
            for label in self.sample.labels {
                add(Some(LabelValue::Text(label.key)));
                add(Some(label.value));
            }
        }
    }

    pub fn select(self, selection: &LabelSelection) -> LabelSet {
        let asked = selection.keys.iter().filter_map(|key| Some((key.clone(), self.get(key)?.to_shared())));
        let mut labels: Vec<_> = asked.collect();
        if selection.has_all_others {
            let own =
                self.sample.labels.iter().map(|label| (LabelKey::named(label.key), label.value.to_shared()));
            add_missing(&mut labels, self.trace.given.iter().cloned());
            if let Some(end) = self.stack_end {
                add_missing(&mut labels, [(LabelKey::Stack, LabelValue::Text(end.name().as_bytes().into()))]);
            }
            add_missing(&mut labels, own);
            add_missing(&mut labels, self.trace.recorded.iter().cloned());
        }
        labels.into_iter().collect()
    }
}

/// Adds the labels whose keys `labels` lacked before the call, so that a new key keeps all of its values.
fn add_missing(
    labels: &mut Vec<(LabelKey, LabelValue<Text>)>,
    more: impl IntoIterator<Item = (LabelKey, LabelValue<Text>)>,
) {
    let known = labels.len();
    for (key, value) in more {
        if labels[..known].iter().all(|(known_key, _)| *known_key != key) {
            labels.push((key, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Event, Label};

    fn set(labels: &[(&str, &str)]) -> LabelSet {
        let label = |(key, value): &(&str, &str)| {
            (LabelKey::named(key.as_bytes()), LabelValue::Text(value.as_bytes().into()))
        };
        labels.iter().map(label).collect()
    }

    #[test]
    fn the_user_outranks_the_record_which_outranks_the_header() {
        let event = Arc::new(Event::unnamed());
        let own = ["a", "b"].map(|key| Label { key: key.as_bytes(), value: LabelValue::Text(b"own") });
        let sample = Sample { labels: &own, comm: Some(b"app"), ..Sample::new(&event, 1) };
        let trace = TraceLabels {
            clock: None,
            given: set(&[("a", "given")]),
            recorded: set(&[("b", "header"), ("c", "header")]),
            on_request: set(&[("file", "path")]),
        };
        let labels = SampleLabels { sample: &sample, trace: &trace, stack_end: None };
        let all = LabelSelection { has_all_others: true, ..LabelSelection::default() };
        assert_eq!(labels.select(&all), set(&[("a", "given"), ("b", "own"), ("c", "header")]));
        let asked = LabelSelection::of(&[LabelKey::File, LabelKey::Comm, LabelKey::Pid]);
        assert_eq!(labels.select(&asked), set(&[("comm", "app"), ("file", "path")]));
    }
}
