//! Segments as a batch of samples.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_model::{
    Batch, Counts, Diagnostic, Event, Label, LabelKey, LabelSelection, LabelSet, LabelValue, Place, Sample,
    Site, SiteId, SiteTable, Stack, Visitor,
};

use super::frames::Frames;
use super::stacks::{self, StackReader, Stacks};
use super::{Content, Segment, Summary, samples};
use crate::parquet_file::DAMAGED;
use crate::snapshot::Snapshot;

/// A batch takes no further segment once its files are this large.
const MAX_BYTES: usize = 12 << 20;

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

    /// The labels that the query needs, if all of a segment's rows agree on them.
    fn shared_labels(&self, summary: &Summary) -> Option<LabelSet> {
        let mut labels = Vec::new();
        for key in summary.keys().filter(|key| self.labels.has_all_others || self.labels.keys.contains(key)) {
            let [Some(value)] = &summary.values_of(&key)?[..] else { return None };
            labels.push((key, LabelValue::Text(value[..].into())));
        }
        Some(labels.into_iter().collect())
    }

    /// The same, but only if the segment's sums answer the query.
    fn labels_of_sums(&self, summary: &Summary) -> Option<LabelSet> {
        let Summary { first_date, last_date, has_sums, .. } = *summary;
        let is_inside = self.dates.contains(&first_date) && self.dates.contains(&last_date);
        self.shared_labels(summary)
            .filter(|_| has_sums && is_inside && !self.tells_apart(first_date, last_date))
    }
}

/// One segment, or several whose sums a query does not tell apart. Most stacks recur in each, and are then read once.
pub struct SegmentBatch {
    contents: Vec<Content>,
    detail: Arc<Detail>,
}

/// The sum of one stack and event over some segments, and the first row that has it.
struct StackSum {
    /// Counts the row groups of all the segments.
    group: u32,
    row: u32,
    event: usize,
    counts: Counts,
}

impl Batch for SegmentBatch {
    fn byte_size(&self) -> usize {
        self.contents.iter().map(|content| content.bytes).sum()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        // Sums that overflow together, or damage in one, leave each segment to itself.
        let together = (self.contents.len() > 1).then(|| add_up(&self.contents).ok()).flatten();
        let results = match together {
            Some(sums) => vec![self.read_sums(&self.contents, &sums, visitor)],
            None => self.contents.iter().map(|content| self.read_one(content, visitor)).collect(),
        };
        for cause in results.into_iter().filter_map(Result::err) {
            visitor.reject(Place::Byte(0), &cause);
        }
    }
}

fn add_up(contents: &[Content]) -> Result<Vec<StackSum>, String> {
    let (mut sums, mut indexes) = (Vec::<StackSum>::new(), HashMap::<(i64, u32), u32>::default());
    for (group, stacks) in (0..).zip(contents.iter().flat_map(|content| &content.stacks)) {
        stacks::for_each_sum(stacks, |row, id, event, counts| {
            let next = sums.len() as u32;
            let index = match contents {
                [_] => next,
                _ => *indexes.entry((id, event.try_into().ok()?)).or_insert(next),
            };
            match sums.get_mut(index as usize) {
                Some(StackSum { counts: sum, .. }) => {
                    sum.weight = sum.weight.checked_add(counts.weight)?;
                    sum.samples = sum.samples.checked_add(counts.samples)?;
                }
                None => sums.push(StackSum { group, row: row as u32, event, counts }),
            }
            Some(())
        })?;
    }
    Ok(sums)
}

impl SegmentBatch {
    pub fn new(detail: &Arc<Detail>) -> Self {
        Self { contents: Vec::new(), detail: detail.clone() }
    }

    pub fn segment_count(&self) -> usize {
        self.contents.len()
    }

    pub fn takes(&self, segment: &Segment) -> bool {
        let Some(Content { summary: first, .. }) = self.contents.first() else { return true };
        let (detail, own) = (&self.detail, &segment.summary);
        // An output of single samples must not show where batches end.
        !detail.has_times
            && self.byte_size() < MAX_BYTES
            && first.events == own.events
            && !detail.tells_apart(first.first_date, own.first_date)
            && detail.labels_of_sums(first).is_some_and(|labels| detail.labels_of_sums(own) == Some(labels))
    }

    /// The segment has to be one that it takes.
    pub fn add(&mut self, segment: &Segment, snapshot: &Snapshot) -> Result<(), Diagnostic> {
        self.contents.push(segment.content(snapshot)?);
        Ok(())
    }

    fn read_one(&self, content: &Content, visitor: &mut dyn Visitor) -> Result<(), String> {
        if self.detail.labels_of_sums(&content.summary).is_none() {
            return self.read_rows(content, visitor);
        }
        let contents = std::slice::from_ref(content);
        self.read_sums(contents, &add_up(contents)?, visitor)
    }

    fn read_sums(
        &self,
        contents: &[Content],
        mut sums: &[StackSum],
        visitor: &mut dyn Visitor,
    ) -> Result<(), String> {
        let groups =
            contents.iter().flat_map(|content| content.stacks.iter().map(move |group| (content, group)));
        for (number, (content, group)) in (0..).zip(groups) {
            let summary = &content.summary;
            let labels = self.detail.shared_labels(summary).unwrap_or_default();
            let others = other_labels(&labels);
            let sample_of = |event| new_sample(event, summary.first_date, &labels, &others);
            let samples = Vec::from_iter(summary.events.iter().map(sample_of));
            let (mut sites, mut reader, mut stack) =
                (Sites::new(content, &self.detail), StackReader::new(group), Vec::new());
            let own;
            (own, sums) = sums.split_at(sums.partition_point(|sum| sum.group == number));
            for sum in own {
                let mut sample = with_counts(samples.get(sum.event).ok_or(DAMAGED)?, sum.counts);
                if visitor.admit(&mut sample) {
                    reader
                        .stack(sum.row as usize, &mut stack, |id| sites.get(id, visitor.sites()))
                        .ok_or(DAMAGED)?;
                    visitor.keep(&sample, Stack::Sites(&stack));
                }
            }
        }
        Ok(())
    }

    fn read_rows(&self, content: &Content, visitor: &mut dyn Visitor) -> Result<(), String> {
        let Content { summary, samples, .. } = content;
        let (shared, mut stacks) = (self.detail.shared_labels(summary), None);
        samples::for_each_run(samples, summary, shared.is_none(), |series, date, rows| {
            let labels = shared.as_ref().unwrap_or(&series.labels);
            let others = other_labels(labels);
            let first =
                Sample { decimals: series.decimals, ..new_sample(&series.event, date, labels, &others) };
            for &(id, counts) in rows {
                let mut sample = with_counts(&first, counts);
                if !visitor.admit(&mut sample) {
                    continue;
                }
                if stacks.is_none() {
                    stacks = Some(self.read_stacks(content, visitor.sites())?);
                }
                let stack = stacks.as_ref().and_then(|stacks| stacks.get(id)).ok_or(DAMAGED)?;
                visitor.keep(&sample, Stack::Sites(stack));
            }
            Ok(())
        })
    }

    /// A short range of dates has few of the stacks, and the others' locations need no names.
    fn read_stacks(&self, content: &Content, table: &mut SiteTable) -> Result<Stacks<SiteId>, String> {
        let (Content { summary, samples, stacks, .. }, dates) = (content, &self.detail.dates);
        let overlap = dates.end.min(summary.last_date).saturating_sub(dates.start.max(summary.first_date));
        let mut wanted = None;
        if overlap < summary.last_date.saturating_sub(summary.first_date) / 4 {
            let ids = wanted.insert(HashSet::default());
            samples::for_each_run(samples, summary, false, |_, date, rows| {
                ids.extend(rows.iter().filter(|_| dates.contains(&date)).map(|&(id, _)| id));
                Ok(())
            })?;
        }
        let mut sites = Sites::new(content, &self.detail);
        stacks::read(
            stacks,
            |id| wanted.as_ref().is_none_or(|ids| ids.contains(&id)),
            |id| sites.get(id, table),
        )
    }
}

/// Turns the ids of locations into sites. The frames are read when the first is needed.
struct Sites<'a> {
    content: &'a Content,
    detail: &'a Detail,
    frames: Option<Frames>,
    /// By the numbers of their names, since most locations share those with another.
    known: HashMap<Vec<u32>, SiteId>,
    numbers: Vec<u32>,
    key: Vec<u8>,
}

impl<'a> Sites<'a> {
    fn new(content: &'a Content, detail: &'a Detail) -> Self {
        Self {
            content,
            detail,
            frames: None,
            known: HashMap::default(),
            numbers: Vec::new(),
            key: Vec::new(),
        }
    }

    #[cold]
    fn get(&mut self, id: i64, table: &mut SiteTable) -> Option<SiteId> {
        if self.frames.is_none() {
            self.frames = Frames::read(&self.content.frames).ok();
        }
        let frames = self.frames.as_ref()?;
        let describe = || Some(Site::Named(Arc::new(frames.location(id)?)));
        // A site for each function makes a trie a fraction as large as one for each address.
        if !self.detail.has_addresses {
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
