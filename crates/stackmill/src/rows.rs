//! Names samples at once, on the worker, for the outputs that keep each sample.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_aggregator::Transformer;
use stackmill_model::text::Decimal;
use stackmill_model::{Location, Row, RowBlock, Sample, SiteId, SiteTable, Text, Unit};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};

use crate::worker::Needs;

pub(crate) struct RowBuilder {
    symbolizer: Symbolizer,
    file: Text,
    /// By site; a site that no kept stack has reached yet holds a stand-in.
    locations: Vec<Arc<Location>>,
    unnamed: Arc<Location>,
    transformer: Transformer,
    drops_lines: bool,
    counts_samples: bool,
    block: RowBlock,
    /// Where the transformer's locations are in the block.
    in_block: HashMap<SiteId, u32>,
}

impl RowBuilder {
    pub fn new(registry: Arc<ModuleRegistry>, needs: &Needs, file: Text) -> Self {
        Self {
            file,
            symbolizer: Symbolizer::new(registry),
            locations: Vec::new(),
            unnamed: Arc::default(),
            transformer: Transformer::new(needs.transforms.clone()),
            drops_lines: needs.lines && !needs.row_lines,
            counts_samples: needs.counts_samples,
            block: RowBlock::default(),
            in_block: HashMap::default(),
        }
    }

    /// Returns false if the transforms drop the sample.
    pub fn add(
        &mut self,
        sample: &Sample<'_>,
        (ordinal, latest): (u64, u64),
        weight: Decimal,
        stack: &[SiteId],
        addresses: &[u64],
        sites: &SiteTable,
    ) -> bool {
        self.locations.resize(sites.as_slice().len(), self.unnamed.clone());
        for &site in stack {
            let location = &mut self.locations[site.0 as usize];
            if Arc::ptr_eq(location, &self.unnamed) {
                *location = self.symbolizer.name(sites.get(site));
                if self.drops_lines {
                    Arc::make_mut(location).drop_lines();
                }
            }
        }
        let Some(shaped) = self.transformer.apply(stack, |site| &self.locations[site.0 as usize]) else {
            return false;
        };
        let start = self.block.stacks.len();
        // The stand-in for an empty stack has no position, and is no frame of a row.
        for (site, position) in shaped.sites.iter().filter_map(|&(site, position)| Some((site, position?))) {
            let location = &shaped.locations[site.0 as usize];
            let index = *self.in_block.entry(site).or_insert_with(|| {
                self.block.locations.push(location.clone());
                self.block.locations.len() as u32 - 1
            });
            self.block.stacks.push((index, addresses.get(position).copied().or(location.address)));
        }
        let last_comm = self.block.rows.last().and_then(|last| last.comm.clone());
        self.block.rows.push(Row {
            time: sample.time,
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            comm: sample
                .comm
                .map(|comm| last_comm.filter(|last| **last == *comm).unwrap_or_else(|| Text::from(comm))),
            event: sample.event.clone(),
            weight,
            unit: if self.counts_samples { Unit::Samples } else { sample.event.unit },
            count: sample.count,
            is_interval: sample.is_interval && !self.counts_samples,
            file: self.file.clone(),
            ordinal,
            latest,
            stack: start..self.block.stacks.len(),
        });
        true
    }

    pub fn take(&mut self) -> RowBlock {
        self.in_block.clear();
        std::mem::take(&mut self.block)
    }
}
