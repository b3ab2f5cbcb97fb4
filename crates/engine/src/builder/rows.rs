//! Names samples at once, on the worker, for the outputs that keep each sample.

use std::sync::Arc;

use foldhash::HashMap;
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

    pub fn name(
        &mut self,
        branch: usize,
        stack: &[SiteId],
        sites: &SiteTable,
    ) -> Result<Transformed<'_>, Dropped> {
        self.locations.resize(sites.as_slice().len(), self.unnamed.clone());
        for &site in stack {
            let location = &mut self.locations[site.0 as usize];
            if Arc::ptr_eq(location, &self.unnamed) {
                *location = self.symbolizer.name(sites.get(site));
            }
        }
        self.transformers[branch].apply(stack, |site| &self.locations[site.0 as usize])
    }
}

/// The rows of one branch in one window, since they were last taken.
#[derive(Default)]
pub(super) struct RowBuilder {
    block: RowBlock,
    /// Where the transformer's locations are in the block.
    in_block: HashMap<SiteId, u32>,
    /// The last row's labels, encoded, and room for the next one's.
    last_key: Vec<u8>,
    key: Vec<u8>,
}

impl RowBuilder {
    pub fn add(
        &mut self,
        labels: SampleLabels<'_>,
        stack: Transformed<'_>,
        addresses: &[u64],
        ordinal: u64,
        trace_events: &Arc<[Arc<Event>]>,
        shows_lines: bool,
    ) {
        if self.block.rows.is_empty() {
            self.block.trace_events = trace_events.clone();
        }
        self.block.shows_lines = shows_lines;
        let start = self.block.stacks.len();
        for &(site, position) in stack.sites {
            // The stand-in for an empty stack has no position, and is no frame of a row.
            let Some(position) = position else { continue };
            let location = &stack.locations[site.0 as usize];
            let index = *self.in_block.entry(site).or_insert_with(|| {
                self.block.locations.push(location.clone());
                self.block.locations.len() as u32 - 1
            });
            self.block.stacks.push((index, addresses.get(position).copied().or(location.address)));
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
        self.in_block.clear();
        Some(std::mem::take(&mut self.block)).filter(|block| !block.rows.is_empty())
    }
}

/// Most rows repeat the texts of the row before.
fn shared(text: &[u8], last: Option<&Text>) -> Text {
    match last {
        Some(last) if **last == *text => last.clone(),
        _ => text.into(),
    }
}
