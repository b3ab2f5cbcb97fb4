//! The samples of one event in one thread, by column.

use std::sync::Arc;

use stackmill_model::{Event, LabelSet, Owner};

/// What a series takes in memory besides its samples.
pub const SERIES_BYTES: usize = 512;

/// A number for each sample of a series.
#[derive(Clone, Debug)]
pub enum Column {
    Same(u64),
    Each(Vec<u64>),
}

impl Column {
    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => values[index],
        }
    }
}

/// Whose the samples of a series are, and what they measure.
#[derive(Clone, Debug)]
pub struct SeriesHeader {
    pub event: Arc<Event>,
    pub owner: Owner,
    pub labels: LabelSet,
    pub decimals: u8,
    pub is_interval: bool,
    /// Where the series lies in the input, for messages.
    pub offset: u64,
}

#[derive(Debug)]
pub struct Series {
    pub header: SeriesHeader,
    pub stacks: Vec<u32>,
    /// Nanoseconds, one for each sample or none at all.
    pub times: Vec<i64>,
    pub weights: Column,
    pub counts: Column,
}

impl Series {
    /// A series whose samples will each count and weigh one.
    pub fn new(event: Event, owner: Owner) -> Self {
        let (event, labels) = (Arc::new(event), LabelSet::default());
        Self {
            header: SeriesHeader { event, owner, labels, decimals: 0, is_interval: false, offset: 0 },
            stacks: Vec::new(),
            times: Vec::new(),
            weights: Column::Same(1),
            counts: Column::Same(1),
        }
    }

    /// Puts the samples into the order of their times.
    pub fn sort(&mut self) {
        fn reorder<T: Copy>(values: &mut Vec<T>, order: &[u32]) {
            *values = order.iter().map(|&index| values[index as usize]).collect();
        }
        if self.times.is_sorted() {
            return;
        }
        let mut order = Vec::from_iter(0..self.times.len() as u32);
        order.sort_by_key(|&index| self.times[index as usize]);
        reorder(&mut self.times, &order);
        reorder(&mut self.stacks, &order);
        for column in [&mut self.weights, &mut self.counts] {
            if let Column::Each(values) = column {
                reorder(values, &order);
            }
        }
    }

    /// Moves the samples of some stacks into a series of another event.
    pub fn split_off(&mut self, event: Event, is_moved: impl Fn(u32) -> bool) -> Self {
        fn extract<T>(values: &mut Vec<T>, stacks: &[u32], is_moved: impl Fn(u32) -> bool) -> Vec<T> {
            let mut stacks = stacks.iter();
            values.extract_if(.., |_| stacks.next().is_some_and(|&stack| is_moved(stack))).collect()
        }
        let mut moved = Self::new(event, self.header.owner.clone());
        moved.header.labels = self.header.labels.clone();
        if !self.stacks.iter().any(|&stack| is_moved(stack)) {
            return moved;
        }
        moved.times = extract(&mut self.times, &self.stacks, &is_moved);
        let split = |column: &mut Column| match column {
            Column::Same(value) => Column::Same(*value),
            Column::Each(values) => Column::Each(extract(values, &self.stacks, &is_moved)),
        };
        moved.weights = split(&mut self.weights);
        moved.counts = split(&mut self.counts);
        moved.stacks = self.stacks.extract_if(.., |stack| is_moved(*stack)).collect();
        moved
    }

    /// Makes one sample of those that have the same stack, at the time of the first. The last sample stays, so
    /// the series covers the same time. `places` has a 0 for each stack, before and after.
    pub fn sum_by_stack(&mut self, places: &mut [u32]) {
        let (mut stacks, mut times, mut weights, mut counts) =
            (Vec::new(), Vec::new(), Vec::<u64>::new(), Vec::<u64>::new());
        for (index, &stack) in self.stacks.iter().enumerate() {
            let (weight, count) = (self.weights.get(index), self.counts.get(index));
            let place = places.get_mut(stack as usize).filter(|_| index + 1 < self.stacks.len());
            if let Some(earlier) = place.as_deref().and_then(|place| (*place as usize).checked_sub(1))
                && let Some(sum) = weights[earlier].checked_add(weight)
            {
                weights[earlier] = sum;
                counts[earlier] = counts[earlier].saturating_add(count);
                continue;
            }
            stacks.push(stack);
            times.extend(self.times.get(index));
            weights.push(weight);
            counts.push(count);
            if let Some(place) = place {
                *place = stacks.len() as u32;
            }
        }
        for &stack in &stacks {
            if let Some(place) = places.get_mut(stack as usize) {
                *place = 0;
            }
        }
        self.stacks = stacks;
        self.times = times;
        self.weights = Column::Each(weights);
        self.counts = Column::Each(counts);
    }

    /// Gives each sample the time until the next one, and the last one `last`.
    pub fn weigh_by_gaps(&mut self, last: u64) {
        self.sort();
        let gaps = self.times.windows(2).map(|pair| pair[1].abs_diff(pair[0]));
        self.weights = Column::Each(gaps.chain([last]).collect());
    }
}
