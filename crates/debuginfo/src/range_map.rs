//! Address ranges that may nest or overlap, flattened for binary search.

use std::collections::BinaryHeap;
use std::ops::Range;

/// Maps each address to the greatest value whose range holds it.
#[derive(Clone, Debug, Default)]
pub struct RangeMap {
    starts: Vec<u64>,
    /// The end and the value of the range that begins at the same index of `starts`.
    ends_and_values: Vec<(u64, u32)>,
}

impl RangeMap {
    pub fn new(mut ranges: Vec<(Range<u64>, u32)>) -> Self {
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        let mut map = Self::default();
        let mut open = BinaryHeap::new();
        let mut position = 0;
        let last = (u64::MAX..u64::MAX, 0);
        for (range, value) in ranges.into_iter().chain([last]) {
            while position < range.start
                && let Some(&(value, end)) = open.peek()
            {
                let stop = range.start.min(end);
                if position < stop {
                    map.starts.push(position);
                    map.ends_and_values.push((stop, value));
                    position = stop;
                }
                if end <= position {
                    open.pop();
                }
            }
            position = range.start;
            open.push((value, range.end));
        }
        map
    }

    pub fn get(&self, address: u64) -> Option<u32> {
        let index = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        let (end, value) = self.ends_and_values[index];
        (address < end).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_linear_search(ranges in prop::collection::vec((0..60u64, 0..60u64, 0..20u32), 0..20)) {
            let ranges: Vec<_> = ranges.into_iter().map(|(start, end, value)| (start..end, value)).collect();
            let map = RangeMap::new(ranges.clone());
            for address in 0..61 {
                let holding = ranges.iter().filter(|(range, _)| range.contains(&address));
                prop_assert_eq!(map.get(address), holding.map(|&(_, value)| value).max());
            }
        }
    }
}
