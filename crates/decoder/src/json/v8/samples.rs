//! The samples of a CPU profile, with their times.

use stackmill_model::{Event, EventKind, LabelSet, Owner, Unit};

use super::tree::{NodeTree, Role};
use crate::date::{is_date, recorded_clock};
use crate::json::number::Number;
use crate::json::parser::{Parsed, Parser};
use crate::json::series::{Column, Series};
use crate::json::stack_table::{EMPTY, MISSING, StackTable};
use crate::json::times::{accumulate, read_microseconds};

/// The sampler keeps 255 frames and loses the outer ones. A few of the 255 are stubs that it does not list.
const CPU_FRAMES: u32 = 250;

/// A whole profile, or a chunk of one.
#[derive(Default)]
pub struct CpuProfile {
    pub(super) tree: NodeTree,
    /// The id of each sample's innermost node.
    samples: Vec<u32>,
    /// The nanoseconds before each sample.
    pub deltas: Vec<i64>,
    /// The nested form has these instead.
    timestamps: Vec<i64>,
    pub start: Option<Number>,
    end: Option<Number>,
    /// The nested form gives its start and its end in seconds.
    is_nested: bool,
}

impl CpuProfile {
    pub fn read_object(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        parser.object(|parser, key| self.read_member(parser, key, table))
    }

    pub(super) fn read_member(&mut self, parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
        match key {
            b"nodes" => parser.array(|parser| self.tree.read_node(parser, table))?,
            b"head" => {
                self.is_nested = true;
                self.tree.read_node(parser, table)?;
            }
            b"samples" => {
                parser.numbers(&mut self.samples, |id| id.and_then(Number::integer).unwrap_or(MISSING))?
            }
            b"timeDeltas" => read_microseconds(parser, &mut self.deltas)?,
            b"timestamps" => read_microseconds(parser, &mut self.timestamps)?,
            b"startTime" => self.start = parser.number()?,
            b"endTime" => self.end = parser.number()?,
            _ => parser.skip()?,
        }
        Ok(())
    }

    /// Adds the next chunk of a timeline's profile.
    pub fn append(&mut self, mut chunk: Self) {
        self.tree.append(chunk.tree);
        // A chunk with too few or too many deltas must not shift those of the next.
        chunk.deltas.resize(chunk.samples.len(), 0);
        self.samples.append(&mut chunk.samples);
        self.deltas.append(&mut chunk.deltas);
        self.end = chunk.end.or(self.end);
    }

    /// Adds a series for the time in which the thread ran, and one for that in which it was idle. Returns the
    /// first and the last time.
    pub fn add_to(mut self, table: &mut StackTable, owner: Owner, labels: LabelSet) -> Option<(i64, i64)> {
        let indexes = self.tree.indexes();
        let stacks = self.tree.stacks(table, &indexes, CPU_FRAMES);
        let mut idle_stacks = Vec::from_iter(
            stacks
                .iter()
                .zip(&self.tree.nodes)
                .filter(|(_, node)| node.role == Role::Idle)
                .map(|(&stack, _)| stack),
        );
        idle_stacks.sort_unstable();

        let times = self.times(table);
        let unit = if times.is_empty() { Unit::Samples } else { Unit::Nanoseconds };
        let cpu = Event::new("cpu", unit).of_kind(EventKind::Cpu);
        table.default_event.get_or_insert(cpu.clone());
        let mut series = Series { times, ..Series::new(cpu, owner) };
        series.header.labels = labels;
        if self.samples.is_empty() {
            // The counts of hits disagree with the samples, and so only stand in for them.
            let hit = stacks.iter().zip(&self.tree.nodes).filter(|(_, node)| node.weight > 0);
            let (hit_stacks, hits): (_, Vec<u64>) = hit.map(|(&stack, node)| (stack, node.weight)).unzip();
            series.stacks = hit_stacks;
            series.weights = Column::Each(hits.clone());
            series.counts = Column::Each(hits);
        } else {
            let mut undefined = 0;
            for sample in &mut self.samples {
                let stack = indexes.get(sample).map(|&index| stacks[index as usize]);
                undefined += u64::from(stack.is_none());
                *sample = stack.unwrap_or(EMPTY);
            }
            table.remark("samples without a stack, since the profile does not define their node", undefined);
            series.stacks = std::mem::take(&mut self.samples);
        }

        series.sort();
        let covered = series.times.first().copied().zip(series.times.last().copied());
        if let Some((first, last)) = covered {
            // The end may be on another clock, so the last sample gets no more than the others do.
            let mean_gap = last.abs_diff(first).checked_div(series.times.len() as u64 - 1);
            let until_end =
                self.nanoseconds(self.end).filter(|&end| end > last).map(|end| end.abs_diff(last));
            series.weigh_by_gaps(mean_gap.into_iter().chain(until_end).min().unwrap_or(0));
            // Bun's clock is the calendar.
            if is_date(first) {
                table.clock.get_or_insert(recorded_clock(0, 0));
            }
        }
        let idle = Event { rank: 2, ..Event::new("idle", unit) };
        let idle = series.split_off(idle, |stack| idle_stacks.binary_search(&stack).is_ok());
        table.add_series(series);
        table.add_series(idle);
        covered
    }

    fn nanoseconds(&self, time: Option<Number>) -> Option<i64> {
        time?.scaled(if self.is_nested { 9 } else { 3 })
    }

    /// The time of each sample, or of none.
    fn times(&mut self, table: &mut StackTable) -> Vec<i64> {
        let mut times = std::mem::take(&mut self.timestamps);
        if times.is_empty() {
            times = accumulate(std::mem::take(&mut self.deltas), self.nanoseconds(self.start).unwrap_or(0));
        }
        times.truncate(self.samples.len());
        let Some(&last) = times.last().filter(|_| times.len() < self.samples.len()) else { return times };
        let untimed = (self.samples.len() - times.len()) as i64;
        table.remark("samples without a time, which were spread evenly after the others", untimed as u64);
        let gap = match self.nanoseconds(self.end).filter(|&end| end > last) {
            Some(end) => end.saturating_sub(last) / (untimed + 1),
            None => last.saturating_sub(times[0]).max(0) / times.len() as i64,
        };
        times.extend((1..=untimed).map(|step| last.saturating_add(step.saturating_mul(gap))));
        times
    }
}
