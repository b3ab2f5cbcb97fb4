//! The samples of one branch in one window. All that it holds, names included, goes when it closes.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_aggregator::{Aggregate, ContextKey, Naming, Part, Shaped, Transforms, Trie};
use stackmill_model::text::Decimal;
use stackmill_model::{Counts, Interner, Location, Row, RowBlock, SiteId, Unit, ValueType};
use stackmill_sink::Caption;

use crate::lane::WindowId;
use crate::outputs::Outputs;
use crate::sink::deliver;
use crate::worker::Needs;
use crate::{Error, ErrorKind, Sink};

pub(crate) struct Window {
    id: Option<WindowId>,
    outputs: Outputs,
    needs: Needs,
    keeps_lines: bool,
    trie: Trie,
    value_type: Option<ValueType>,
    locations: Interner<Arc<Location>>,
    /// For the sites of the current block: their numbers here, and in `rows`.
    known: HashMap<SiteId, (SiteId, u32)>,
    rows: RowBlock,
    stack: Vec<SiteId>,
}

impl Window {
    pub fn new(id: Option<WindowId>, outputs: Outputs, naming: &Naming, has_sink: bool) -> Self {
        let needs =
            outputs.needs(Needs { tree: has_sink.then(|| naming.roots.clone()), ..Needs::default() }, naming);
        let (trie, value_type, locations, known, rows, stack) = Default::default();
        Self {
            id,
            outputs,
            needs,
            keeps_lines: naming.lines,
            trie,
            value_type,
            locations,
            known,
            rows,
            stack,
        }
    }

    /// `frames` is the row's stack before the transforms, which has the addresses.
    pub fn add(&mut self, row: Row, shaped: Shaped<'_>, frames: &[(u32, Option<u64>)]) {
        let start = self.rows.stacks.len();
        self.stack.clear();
        for &(site, position) in shaped.sites {
            let (own, in_rows) = *self.known.entry(site).or_insert_with(|| {
                let mut location = shaped.locations[site.0 as usize].clone();
                let own = if self.needs.tree.is_some() { self.locations.number(location.clone()) } else { 0 };
                // Another output's need of lines must not show in these rows.
                if self.needs.rows
                    && !self.keeps_lines
                    && location.frames.iter().any(|frame| frame.file.is_some())
                {
                    Arc::make_mut(&mut location).drop_lines();
                }
                self.rows.locations.push(location);
                (SiteId(own), self.rows.locations.len() as u32 - 1)
            });
            self.stack.push(own);
            self.rows
                .stacks
                .extend(position.filter(|_| self.needs.rows).map(|position| (in_rows, frames[position].1)));
        }
        let value_type = self.value_type.get_or_insert_with(|| ValueType {
            event: row.event.family.clone(),
            unit: row.unit,
            decimals: 0,
        });
        if value_type.unit != row.unit {
            value_type.unit = Unit::Events;
        }
        if let Some(fields) = &self.needs.tree {
            let context = ContextKey::of_row(&row).only(fields);
            let tally = Counts { weight: row.weight.units, samples: row.count };
            self.trie.add(&context, row.tid.unwrap_or(0) as u64, &self.stack, tally, row.weight.decimals);
        }
        if self.needs.rows {
            self.rows.rows.push(Row { stack: start..self.rows.stacks.len(), ..row });
        }
    }

    pub fn end_block(&mut self) -> Result<(), Error> {
        self.known.clear();
        let rows = std::mem::take(&mut self.rows);
        if rows.rows.is_empty() { Ok(()) } else { self.outputs.write_rows(&rows) }
    }

    pub fn close(
        mut self,
        naming: &Naming,
        mut caption: Caption,
        sink: Option<&mut (dyn Sink + 'static)>,
    ) -> Result<Outputs, Error> {
        self.end_block()?;
        self.trie.close();
        let (part, _) = Part::new(self.trie, self.locations.values, &Transforms::default());
        let aggregate = Aggregate::new(vec![part], self.value_type.unwrap_or_default())
            .map_err(|cause| Error::new(ErrorKind::Input, cause))?;
        caption
            .remarks
            .extend(self.id.map(|id| format!("from {} s", Decimal { units: id.start, decimals: 9 })));
        self.outputs.write_profile(&aggregate, naming, &caption)?;
        sink.map_or(Ok(()), |sink| deliver(sink, &aggregate, naming, self.id))?;
        Ok(self.outputs)
    }
}
