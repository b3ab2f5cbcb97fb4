//! What a builder does with each sample.

use std::sync::Arc;

use stackmill_aggregator::Dropped;
use stackmill_model::{
    Counts, Location, Place, Sample, SampleLabels, Site, SiteId, SiteTable, Stack, StackEnd, Unit, Visitor,
};

use super::call_chain::CallChain;
use super::events::EventEntry;
use super::rows::RowNames;
use super::windows::WindowBuilder;
use super::{Builder, OwnFilters};
use crate::job::{MAX_REJECTIONS, ResultItem};
use crate::requirements::Requirements;
use crate::tally::MAX_LABEL_KEYS;

/// An interval is cut at this many windows' edges; the last piece takes the rest.
const MAX_PIECES: usize = 10_000;

impl Visitor for Builder<'_> {
    #[inline]
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.job.position.1 += 1;
        let Some(filters) = &mut self.filters else { return false };
        let tally = &mut self.epoch.tally;
        if let Some(time) = sample.time {
            tally.times.add(time);
        } else if sample.unix_ns.is_none() && self.job.timing.uses_dates {
            sample.unix_ns = Some(self.job.timing.fallback as i64);
        }
        if let Some(date) = sample.unix_ns {
            tally.dates.add(date);
        }
        if self.requirements.label_keys {
            for label in sample.labels {
                if tally.label_keys.len() < MAX_LABEL_KEYS && !tally.label_keys.contains(label.key) {
                    tally.label_keys.insert(label.key.into());
                }
            }
        }

        let count = sample.count;
        let event = &mut self.epoch.events.select(sample.event, &filters.resolved, self.job.position).count;
        event.read = event.read.saturating_add(count);
        let is_admitted = event.selected_by[0] && filters.pipeline.admits(sample);
        let filtered = if is_admitted { count - sample.count } else { count };
        tally.stats.samples.filtered = tally.stats.samples.filtered.saturating_add(filtered);
        is_admitted
    }

    #[inline]
    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        let Some(filters) = &mut self.filters else { return };
        let (requirements, sites, epoch) = (self.requirements, &mut self.sites, &mut self.epoch);
        let (frames, addresses, unwound, chain) = match stack {
            Stack::Sites(frames) => {
                let frames = sites.inlined.complete(frames, &mut sites.table);
                // Among a recorder's own stacks, a named one only stands in for time without a sample.
                let is_chain = filters.resolved.stack_recording.is_none();
                (frames, &[][..], None, is_chain.then(|| CallChain::of_named(frames, &sites.table)))
            }
            Stack::Native(native) => {
                let unwound = sites.walker.resolve(sample, native, &mut sites.table);
                let limit = filters.resolved.stack_recording.and_then(|recording| recording.chain_limit);
                let judge = |limit| CallChain::of_native(native, sites.walker.stack(), &sites.table, limit);
                (
                    sites.walker.stack(),
                    sites.walker.addresses(),
                    unwound,
                    limit.filter(|_| unwound.is_none()).map(judge),
                )
            }
        };
        // Only a recorder's own settings say for sure that a chain of some length was cut.
        let is_cut = matches!(stack, Stack::Native(_)) && chain.is_some_and(|chain| chain.is_at_limit);
        let stack_end = if is_cut { Some(StackEnd::Truncated) } else { unwound };
        let labels = SampleLabels { sample, trace: &filters.resolved.facts.labels, stack_end };
        epoch.tally.has_stacks = true;
        // A recording in which no chain has reached the limit still has the label, with no value to match.
        epoch.tally.has_stack_ends |=
            unwound.is_some() || chain.is_some() && matches!(stack, Stack::Native(_));
        if !filters.pipeline.admits_stack(labels) {
            let samples = &mut epoch.tally.stats.samples;
            samples.filtered = samples.filtered.saturating_add(sample.count);
            return;
        }
        epoch.tally.deepest_stack = epoch.tally.deepest_stack.max(frames.len());
        if let (Some(StackEnd::Truncated), Stack::Native(native)) = (unwound, stack)
            && native.user.is_some_and(|user| user.memory.is_some_and(<[u8]>::is_empty))
        {
            epoch.tally.chains.without_copy += sample.count;
        }
        if let Some(chain) = chain {
            let counts = &mut epoch.tally.chains;
            counts.all = counts.all.saturating_add(sample.count);
            counts.at_limit = counts.at_limit.saturating_add(u64::from(chain.is_at_limit) * sample.count);
            counts.without_callers =
                counts.without_callers.saturating_add(u64::from(chain.lacks_callers) * sample.count);
            counts.longest = counts.longest.max(chain.frames);
        }
        let mut tree_frames = frames;
        if frames.is_empty() {
            let unknown = || sites.table.push(Site::Named(Arc::new(Location::unknown())));
            tree_frames = std::slice::from_ref(sites.unknown.get_or_insert_with(unknown));
        }

        let event = epoch.events.current();
        event.count.kept = event.count.kept.saturating_add(sample.count);
        if requirements.inventory {
            let weighed =
                if requirements.branches[0].counts_samples { counted(sample, event) } else { *sample };
            let billionths = u128::from(weighed.weight) * 10u128.pow(9 - u32::from(weighed.decimals));
            event.count.kept_weight = event.count.kept_weight.saturating_add(billionths);
            epoch.inventory.add(labels, self.job.position, tree_frames, &sites.table);
        }

        let timing = self.job.timing;
        if let Some(windowing) = &requirements.windows {
            epoch.windows.choose_partition(filters.number, event, labels, &windowing.partition);
        }
        let mut kept = KeptSample {
            requirements,
            filters,
            event,
            sites: &sites.table,
            row_names: &mut sites.row_names,
            frames,
            tree_frames,
            addresses,
            stack_end,
            unwound,
            ordinal: self.job.position.1,
        };
        let aliases = sites.aliases.by_site();
        let Some(windowing) = &requirements.windows else {
            let window = epoch.windows.at(0, requirements, aliases, &kept.filters.resolved, timing);
            return kept.add_to(window, sample);
        };
        let mut piece = *sample;
        let mut time = timing.time_of(sample);
        let mut rest = sample.weight;
        for number in 1.. {
            let start = windowing.start_of(time);
            let room = windowing.length.get() - (time - start);
            let is_cut = sample.is_interval && sample.time.is_some() && number < MAX_PIECES;
            piece.weight = if is_cut { room.min(rest) } else { rest };
            let window = epoch.windows.at(start, requirements, aliases, &kept.filters.resolved, timing);
            kept.add_to(window, &piece);
            rest -= piece.weight;
            if rest == 0 {
                break;
            }
            time = time.saturating_add(room);
            piece.time = piece.time.map(|time| time.saturating_add(room));
            piece.count = 0;
        }
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.epoch.tally.stats.samples.rejected += 1;
        if self.job.rejections < MAX_REJECTIONS {
            self.job.rejections += 1;
            self.job.result.items.push(ResultItem::Rejection(place, cause.to_owned()));
        }
    }

    #[inline]
    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites.table
    }

    fn count_lines(&mut self, all: u64, skipped: u64) {
        self.job.result.lines += all;
        self.epoch.tally.skipped_lines += skipped;
    }

    fn note_unread_frames(&mut self, lines: u64, first: Place, first_text: &[u8]) {
        let first_text = String::from_utf8_lossy(first_text).into_owned();
        self.job.result.items.push(ResultItem::UnreadFrames { lines, first, first_text });
    }

    fn remark(&mut self, what: &str, count: u64) {
        let sum = self.epoch.tally.remarks.entry(what.to_owned()).or_default();
        *sum = sum.saturating_add(count);
    }
}

/// A sample that has passed the pipeline's filter, with its stack, on its way into the branches.
struct KeptSample<'a> {
    requirements: &'a Requirements,
    filters: &'a mut OwnFilters,
    event: &'a EventEntry,
    sites: &'a SiteTable,
    row_names: &'a mut RowNames,
    frames: &'a [SiteId],
    /// As `frames`, but never empty.
    tree_frames: &'a [SiteId],
    addresses: &'a [u64],
    stack_end: Option<StackEnd>,
    /// As `stack_end`, but only for a stack that was unwound here.
    unwound: Option<StackEnd>,
    ordinal: u64,
}

impl KeptSample<'_> {
    /// `piece` is the part of the sample that falls in the window.
    #[inline(always)]
    fn add_to(&mut self, window: &mut WindowBuilder, piece: &Sample<'_>) {
        let stats = &mut window.stats;
        stats.samples.kept = stats.samples.kept.saturating_add(piece.count);
        match self.unwound {
            Some(StackEnd::Complete) => stats.stacks.complete += piece.count,
            Some(StackEnd::Truncated) => stats.stacks.truncated += piece.count,
            Some(StackEnd::Broken) => stats.stacks.broken += piece.count,
            Some(StackEnd::Joined) => stats.stacks.joined += piece.count,
            None => {}
        }
        if window.branches[0].tree.is_none() && piece.count > 0 {
            window.count_hits(self.tree_frames, self.sites.as_slice().len(), piece.count);
        }
        for (index, branch) in self.requirements.branches.iter().enumerate() {
            if self.event.count.selected_by[index] && (branch.tree.is_some() || branch.rows) {
                self.add_to_branch(window, index, piece);
            }
        }
    }

    #[inline(always)]
    fn add_to_branch(&mut self, window: &mut WindowBuilder, index: usize, piece: &Sample<'_>) {
        let (branch, facts) = (&self.requirements.branches[index], &self.filters.resolved.facts);
        let filter = &mut self.filters.branches[index];
        // Most samples go in as they are, and are not copied.
        let (mut clipped, weighed);
        let mut sample = piece;
        if !filter.keeps_all() {
            let labels = SampleLabels { sample: piece, trace: &facts.labels, stack_end: self.stack_end };
            clipped = *piece;
            if !filter.admits(&mut clipped) || !filter.admits_stack(labels) {
                return;
            }
            sample = &clipped;
        }
        if branch.counts_samples {
            // An interval is counted where it starts.
            if sample.is_interval && sample.count == 0 {
                return;
            }
            weighed = counted(sample, self.event);
            sample = &weighed;
        }
        let labels = SampleLabels { sample, trace: &facts.labels, stack_end: self.stack_end };

        let builder = &mut window.branches[index];
        if let (Some(tree), Some(selection)) = (&mut builder.tree, &branch.tree) {
            let root = tree.root_of(self.filters.number, self.event.index, sample.event, labels, selection);
            if branch.timeline {
                tree.trie.add_timed(root, self.tree_frames, sample, facts.time_zero.unwrap_or(0));
            } else {
                let counts = Counts { weight: sample.weight, samples: sample.count };
                tree.trie.enqueue(
                    root,
                    sample.tid.unwrap_or(0) as u64,
                    self.tree_frames,
                    counts,
                    sample.decimals,
                );
            }
        }
        if branch.rows {
            match self.row_names.name(index, self.frames, self.sites) {
                Ok(stack) => {
                    let events = &self.filters.resolved.trace_events;
                    builder.rows.add(labels, stack, self.addresses, self.ordinal, events, self.requirements)
                }
                // A tree is transformed when its window closes, and what that drops is counted then.
                Err(Dropped { stage: 0 }) if index == 0 && builder.tree.is_none() => {
                    window.stats.samples.drop_kept(sample.count);
                }
                Err(_) => {}
            }
        }
    }
}

/// The sample as it is when each weighs one.
#[inline]
fn counted<'a>(sample: &Sample<'a>, event: &'a EventEntry) -> Sample<'a> {
    if sample.event.unit == Unit::Samples {
        return *sample;
    }
    Sample { event: &event.counted, weight: sample.count, decimals: 0, is_interval: false, ..*sample }
}
