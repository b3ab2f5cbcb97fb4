//! A segment as a batch of samples.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_model::{
    Batch, Counts, Event, Label, LabelKey, LabelSelection, LabelSet, LabelValue, Place, Sample, Site, SiteId,
    SiteTable, Stack, Visitor,
};

use super::frames::Frames;
use super::stacks::{self, Stacks, SumReader};
use super::{Content, samples};
use crate::parquet_file::DAMAGED;

/// What a query tells apart. All else may come to it summed up.
#[derive(Clone, Debug)]
pub struct Detail {
    /// No sample outside these dates passes its filters.
    pub dates: Range<i64>,
    /// Whether it uses the dates of the samples that pass, other than through a label for their steps.
    pub has_times: bool,
    /// The labels that it filters or counts by.
    pub labels: LabelSelection,
    /// Whether it tells apart the lines or the addresses within a function.
    pub has_addresses: bool,
}

impl Detail {
    fn tells_apart(&self, first: i64, last: i64) -> bool {
        let step_of = |date: i64, length: &NonZeroU64| i128::from(date).div_euclid(length.get().into());
        let differs = |key: &LabelKey| matches!(key, LabelKey::Step(length) if step_of(first, length) != step_of(last, length));
        self.has_times && first != last || self.labels.keys.iter().any(differs)
    }
}

pub(super) struct SegmentBatch {
    pub content: Content,
    pub detail: Arc<Detail>,
}

impl Batch for SegmentBatch {
    fn byte_size(&self) -> usize {
        self.content.bytes
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let (summary, detail) = (&self.content.summary, &self.detail);
        let is_inside =
            detail.dates.contains(&summary.first_date) && detail.dates.contains(&summary.last_date);
        let has_times = detail.tells_apart(summary.first_date, summary.last_date);
        let result = match self.shared_labels() {
            Some(labels) if is_inside && !has_times && summary.has_sums => self.read_sums(&labels, visitor),
            shared => self.read_rows(shared.as_ref(), visitor),
        };
        if let Err(cause) = result {
            visitor.reject(Place::Byte(0), &cause);
        }
    }
}

impl SegmentBatch {
    /// The labels that the query needs, if all rows agree on them.
    fn shared_labels(&self) -> Option<LabelSet> {
        let (summary, wanted) = (&self.content.summary, &self.detail.labels);
        let mut labels = Vec::new();
        for key in summary.keys().filter(|key| wanted.has_all_others || wanted.keys.contains(key)) {
            let [Some(value)] = &summary.values_of(&key)?[..] else { return None };
            labels.push((key, LabelValue::Text(value[..].into())));
        }
        Some(labels.into_iter().collect())
    }

    fn read_sums(&self, labels: &LabelSet, visitor: &mut dyn Visitor) -> Result<(), String> {
        let summary = &self.content.summary;
        let (others, mut sites, mut stack) = (other_labels(labels), Sites::new(self), Vec::new());
        let sample_of = |event| new_sample(event, summary.first_date, labels, &others);
        let samples = Vec::from_iter(summary.events.iter().map(sample_of));
        for group in &self.content.stacks {
            let mut reader = SumReader::new(group)?;
            while let rows @ 1.. = reader.advance()? {
                for row in 0..rows {
                    for index in 0.. {
                        let Some((event, counts)) = reader.sum(row, index) else { break };
                        let mut sample = with_counts(samples.get(event).ok_or(DAMAGED)?, counts);
                        if visitor.admit(&mut sample) {
                            reader
                                .stack(row, &mut stack, |id| sites.get(id, visitor.sites()))
                                .ok_or(DAMAGED)?;
                            visitor.keep(&sample, Stack::Sites(&stack));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn read_rows(&self, shared: Option<&LabelSet>, visitor: &mut dyn Visitor) -> Result<(), String> {
        let Content { summary, samples, .. } = &self.content;
        let mut stacks = None;
        samples::for_each_run(samples, summary, shared.is_none(), |series, date, rows| {
            let labels = shared.unwrap_or(&series.labels);
            let others = other_labels(labels);
            let first =
                Sample { decimals: series.decimals, ..new_sample(&series.event, date, labels, &others) };
            for &(id, counts) in rows {
                let mut sample = with_counts(&first, counts);
                if !visitor.admit(&mut sample) {
                    continue;
                }
                if stacks.is_none() {
                    stacks = Some(self.read_stacks(visitor.sites())?);
                }
                let stack = stacks.as_ref().and_then(|stacks| stacks.get(id)).ok_or(DAMAGED)?;
                visitor.keep(&sample, Stack::Sites(stack));
            }
            Ok(())
        })
    }

    /// A short range of dates has few of the stacks, and the others' locations need no names.
    fn read_stacks(&self, table: &mut SiteTable) -> Result<Stacks<SiteId>, String> {
        let (Content { summary, samples, stacks, .. }, dates) = (&self.content, &self.detail.dates);
        let overlap = dates.end.min(summary.last_date).saturating_sub(dates.start.max(summary.first_date));
        let mut wanted = None;
        if overlap < summary.last_date.saturating_sub(summary.first_date) / 4 {
            let ids = wanted.insert(HashSet::default());
            samples::for_each_run(samples, summary, false, |_, date, rows| {
                ids.extend(rows.iter().filter(|_| dates.contains(&date)).map(|&(id, _)| id));
                Ok(())
            })?;
        }
        let mut sites = Sites::new(self);
        stacks::read(
            stacks,
            |id| wanted.as_ref().is_none_or(|ids| ids.contains(&id)),
            |id| sites.get(id, table),
        )
    }
}

/// Turns the ids of locations into sites. The frames are read when the first is needed.
struct Sites<'a> {
    batch: &'a SegmentBatch,
    frames: Option<Frames>,
    /// By the numbers of their names, since most locations share those with another.
    known: HashMap<Vec<u32>, SiteId>,
    numbers: Vec<u32>,
    key: Vec<u8>,
}

impl<'a> Sites<'a> {
    fn new(batch: &'a SegmentBatch) -> Self {
        Self { batch, frames: None, known: HashMap::default(), numbers: Vec::new(), key: Vec::new() }
    }

    #[cold]
    fn get(&mut self, id: i64, table: &mut SiteTable) -> Option<SiteId> {
        if self.frames.is_none() {
            self.frames = Frames::read(&self.batch.content.frames).ok();
        }
        let frames = self.frames.as_ref()?;
        let describe = || Some(Site::Named(Arc::new(frames.location(id)?)));
        // A site for each function makes a trie a fraction as large as one for each address.
        if !self.batch.detail.has_addresses {
            self.numbers.clear();
            frames.number_names(id, &mut self.numbers)?;
            if let Some(&site) = self.known.get(&self.numbers) {
                return Some(site);
            }
            self.key.clear();
            if frames.encode_names(id, &mut self.key).is_some() {
                let site = table.intern_in_trace(&self.key, describe)?;
                self.known.insert(self.numbers.clone(), site);
                return Some(site);
            }
        }
        table.intern_in_trace(&id.to_le_bytes(), describe)
    }
}

/// The labels that have no field in a sample.
fn other_labels(labels: &LabelSet) -> Vec<Label<'_>> {
    let others = labels.first_values().filter(|(key, _)| !key.is_standard());
    others.map(|(key, value)| Label { key: key.name(), value }).collect()
}

/// A store's clock counts from 1970.
fn new_sample<'a>(
    event: &'a Arc<Event>,
    date: i64,
    labels: &'a LabelSet,
    others: &'a [Label<'a>],
) -> Sample<'a> {
    let number = |key| labels.get(&key).and_then(LabelValue::number);
    let comm = match labels.get(&LabelKey::Comm) {
        Some(LabelValue::Text(comm)) => Some(comm),
        _ => None,
    };
    Sample {
        time: Some(date.max(0) as u64),
        pid: number(LabelKey::Pid),
        tid: number(LabelKey::Tid),
        cpu: number(LabelKey::Cpu).and_then(|cpu| cpu.try_into().ok()),
        comm,
        labels: others,
        ..Sample::new(event, 0)
    }
}

#[inline]
fn with_counts<'a>(sample: &Sample<'a>, counts: Counts) -> Sample<'a> {
    Sample { weight: counts.weight, count: counts.samples, ..*sample }
}
