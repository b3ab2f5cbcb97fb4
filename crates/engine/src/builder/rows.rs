//! Names samples at once, on the worker, for the outputs that keep each sample.

use std::sync::Arc;

use stackmill_aggregator::{Dropped, Transformed, Transformer};
use stackmill_model::text::Decimal;
use stackmill_model::{
    Event, LabelKey, LabelSelection, LabelSet, LabelValue, Location, Row, RowBlock, SampleLabels, SiteId,
    SiteTable, Text,
};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};

use crate::requirements::Requirements;

/// The names of one site table, as each branch's transforms leave them.
pub(super) struct RowNames {
    symbolizer: Symbolizer,
    /// By site; a site that no kept stack has reached yet holds `unnamed`.
    locations: Vec<Arc<Location>>,
    unnamed: Arc<Location>,
    /// By branch.
    transformers: Vec<Transformer>,
}

impl RowNames {
    pub fn new(registry: Arc<ModuleRegistry>, requirements: &Requirements) -> Self {
        Self {
            symbolizer: Symbolizer::new(registry),
            locations: Vec::new(),
            unnamed: Arc::default(),
            transformers: requirements
                .branches
                .iter()
                .map(|branch| Transformer::new(&branch.transforms))
                .collect(),
        }
    }

    /// A stack as a branch shows it.
    #[inline]
    pub fn name<'a>(
        &'a mut self,
        branch: usize,
        stack: &'a [SiteId],
        sites: &SiteTable,
    ) -> Result<NamedStack<'a>, Dropped> {
        if self.locations.len() < sites.as_slice().len() {
            self.locations.resize(sites.as_slice().len(), self.unnamed.clone());
        }
        for &site in stack {
            let location = &mut self.locations[site.0 as usize];
            if Arc::ptr_eq(location, &self.unnamed) {
                *location = self.symbolizer.name(sites.get(site));
            }
        }
        let transformer = &mut self.transformers[branch];
        if transformer.is_empty() {
            return Ok(NamedStack::Whole { sites: stack, locations: &self.locations });
        }
        transformer.apply(stack, |site| &self.locations[site.0 as usize]).map(NamedStack::Transformed)
    }
}

pub(super) enum NamedStack<'a> {
    /// Root first, with the locations by site.
    Whole {
        sites: &'a [SiteId],
        locations: &'a [Arc<Location>],
    },
    Transformed(Transformed<'a>),
}

/// Marks a location that the block does not have.
const ABSENT: u32 = u32::MAX;

/// The rows of one branch in one window, since they were last taken.
#[derive(Default)]
pub(super) struct RowBuilder {
    block: RowBlock,
    /// By site, the index of its location in the block.
    in_block: Vec<u32>,
    /// The site of each of the block's locations.
    block_sites: Vec<SiteId>,
    /// The last row's labels, encoded, and room for the next one's.
    last_key: Vec<u8>,
    key: Vec<u8>,
}

impl RowBuilder {
    pub fn add(
        &mut self,
        labels: SampleLabels<'_>,
        stack: NamedStack<'_>,
        addresses: &[u64],
        ordinal: u64,
        trace_events: &Arc<[Arc<Event>]>,
        requirements: &Requirements,
    ) {
        if self.block.rows.is_empty() {
            self.block.trace_events = trace_events.clone();
        }
        self.block.shows_lines = requirements.row_lines;
        let start = self.block.stacks.len();
        let addresses = requirements.row_addresses.then_some(addresses);
        match stack {
            NamedStack::Whole { sites, locations } => {
                self.add_frames(sites.iter().copied().zip(0..), locations, addresses);
            }
            NamedStack::Transformed(Transformed { sites, locations }) => {
                // The stand-in for an empty stack has no position, and is no frame of a row.
                let frames = sites.iter().filter_map(|&(site, position)| Some((site, position?)));
                self.add_frames(frames, locations, addresses);
            }
        }
        let other_labels = self.other_labels(labels);
        let (sample, last) = (labels.sample, self.block.rows.last());
        let file = labels.get(&LabelKey::File).map(LabelValue::text);
        self.block.rows.push(Row {
            ordinal,
            time: sample.time,
            is_interval: sample.is_interval,
            unix_ns: labels.date(),
            pid: labels.number(&LabelKey::Pid),
            tid: labels.number(&LabelKey::Tid),
            cpu: labels.number(&LabelKey::Cpu),
            comm: labels.comm().map(|comm| shared(comm, last.and_then(|last| last.comm.as_ref()))),
            file: file.map(|file| shared(&file, last.and_then(|last| last.file.as_ref()))),
            labels: other_labels,
            event: sample.event.clone(),
            weight: Decimal { units: sample.weight, decimals: sample.decimals },
            count: sample.count,
            stack: start..self.block.stacks.len(),
        });
    }

    /// `frames` are sites, each with its position in `addresses`.
    #[inline]
    fn add_frames(
        &mut self,
        frames: impl Iterator<Item = (SiteId, usize)>,
        locations: &[Arc<Location>],
        addresses: Option<&[u64]>,
    ) {
        self.in_block.resize(locations.len(), ABSENT);
        for (site, position) in frames {
            let index = &mut self.in_block[site.0 as usize];
            if *index == ABSENT {
                let location = &locations[site.0 as usize];
                if location.frames.is_empty() {
                    continue;
                }
                *index = self.block_sites.len() as u32;
                self.block_sites.push(site);
                self.block.locations.push(location.clone());
            }
            self.block.stacks.push(*index);
            if let Some(addresses) = addresses {
                self.block
                    .addresses
                    .push(addresses.get(position).copied().or(locations[site.0 as usize].address));
            }
        }
    }

    fn other_labels(&mut self, labels: SampleLabels<'_>) -> LabelSet {
        let selection = LabelSelection { keys: Vec::new(), has_all_others: true };
        self.key.clear();
        labels.encode(&selection, &mut self.key);
        if let Some(last) = self.block.rows.last().filter(|_| self.key == self.last_key) {
            return last.labels.clone();
        }
        std::mem::swap(&mut self.key, &mut self.last_key);
        labels.select(&selection).iter().filter(|(key, _)| !key.is_standard()).cloned().collect()
    }

    pub fn take(&mut self) -> Option<RowBlock> {
        for site in self.block_sites.drain(..) {
            self.in_block[site.0 as usize] = ABSENT;
        }
        if self.block.rows.is_empty() {
            return None;
        }
        // The next block is likely to be as large, and growing it would copy it.
        let next = RowBlock {
            rows: Vec::with_capacity(self.block.rows.len() * 5 / 4),
            stacks: Vec::with_capacity(self.block.stacks.len() * 5 / 4),
            ..RowBlock::default()
        };
        Some(std::mem::replace(&mut self.block, next))
    }
}

/// Most rows repeat the texts of the row before.
fn shared(text: &[u8], last: Option<&Text>) -> Text {
    match last {
        Some(last) if **last == *text => last.clone(),
        _ => text.into(),
    }
}
