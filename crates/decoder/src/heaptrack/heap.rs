//! The blocks that are in use, now and at the peak, with the times at which they were allocated.
//!
//! A recording tells the size and the stack of a freed block, but not which of the blocks like it is meant. It is
//! taken to be the newest.

/// Blocks that were allocated in one tick of the recorder's clock.
#[derive(Clone, Copy)]
struct Run {
    milliseconds: u64,
    blocks: u64,
}

/// What heaptrack calls an allocation: a size and a stack, which many blocks can share.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: u64,
    pub stack: u32,
    /// An index into the histories, or `NO_HISTORY`.
    history: u32,
}

const NO_HISTORY: u32 = u32::MAX;

/// The blocks of one shape. Most shapes have none for most of the time, and then need no history.
#[derive(Default)]
struct History {
    shape: u32,
    /// The blocks in use, oldest first.
    live: Vec<Run>,
    live_blocks: u64,
    /// The peak that the next two fields are about. After a later one, all live blocks were there at the peak.
    peak: u64,
    /// How many of the oldest live blocks were there at the peak.
    kept_blocks: u64,
    /// The blocks of the peak that have been freed since.
    freed: Vec<Run>,
}

impl History {
    #[inline]
    fn catch_up_with(&mut self, peak: u64) {
        if self.peak != peak {
            self.peak = peak;
            self.kept_blocks = self.live_blocks;
            self.freed.clear();
        }
    }
}

/// Some blocks of one stack.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub stack: u32,
    pub milliseconds: u64,
    pub blocks: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub(super) struct Heap {
    shapes: Vec<Shape>,
    histories: Vec<History>,
    unused_histories: Vec<u32>,
    /// The room for runs in all histories.
    run_capacity: usize,
    in_use: u128,
    /// The most bytes that were in use.
    peak: u128,
    /// How often that has risen, which tells one peak from the next.
    peaks: u64,
}

impl Heap {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.shapes.capacity() * size_of::<Shape>()
            + self.histories.capacity() * size_of::<History>()
            + self.run_capacity * size_of::<Run>()
    }

    pub fn add_shape(&mut self, size: u64, stack: u32) {
        self.shapes.push(Shape { size, stack, history: NO_HISTORY });
    }

    /// `None` if there is no such shape.
    #[inline]
    pub fn allocate(&mut self, index: u64, milliseconds: u64) -> Option<Shape> {
        let shape = self.shapes.get_mut(usize::try_from(index).ok()?)?;
        if shape.history == NO_HISTORY {
            shape.history = self.unused_histories.pop().unwrap_or_else(|| {
                self.histories.push(History::default());
                self.histories.len() as u32 - 1
            });
        }
        let history = &mut self.histories[shape.history as usize];
        history.shape = index as u32;
        history.catch_up_with(self.peaks);
        history.live_blocks += 1;
        self.run_capacity += add_block(&mut history.live, milliseconds);
        self.in_use += u128::from(shape.size);
        if self.in_use > self.peak {
            self.peak = self.in_use;
            self.peaks += 1;
        }
        Some(*shape)
    }

    /// `None` if there is no such shape. A block from before heaptrack attached is passed over.
    #[inline]
    pub fn free(&mut self, index: u64) -> Option<Shape> {
        let shape = self.shapes.get_mut(usize::try_from(index).ok()?)?;
        let Some(history) = self.histories.get_mut(shape.history as usize) else { return Some(*shape) };
        history.catch_up_with(self.peaks);
        let Some(newest) = history.live.last_mut() else { return Some(*shape) };
        newest.blocks -= 1;
        if history.live_blocks == history.kept_blocks {
            history.kept_blocks -= 1;
            self.run_capacity += add_block(&mut history.freed, newest.milliseconds);
        }
        history.live.pop_if(|newest| newest.blocks == 0);
        history.live_blocks -= 1;
        self.in_use -= u128::from(shape.size);
        if history.live.is_empty() && history.freed.is_empty() {
            self.unused_histories.push(std::mem::replace(&mut shape.history, NO_HISTORY));
        }
        Some(*shape)
    }

    fn share(&self, history: &History, run: Run) -> Share {
        let Shape { size, stack, .. } = self.shapes[history.shape as usize];
        Share {
            stack,
            milliseconds: run.milliseconds,
            blocks: run.blocks,
            bytes: size.saturating_mul(run.blocks),
        }
    }

    /// The blocks in use, as of the time given.
    pub fn snapshot(&self, milliseconds: u64) -> impl Iterator<Item = Share> {
        let live = self.histories.iter().filter(|history| history.live_blocks > 0);
        live.map(move |history| self.share(history, Run { milliseconds, blocks: history.live_blocks }))
    }

    /// The blocks in use, by the times of their allocation.
    pub fn live(&self) -> impl Iterator<Item = Share> {
        self.histories.iter().flat_map(|history| history.live.iter().map(|&run| self.share(history, run)))
    }

    /// The blocks that were in use at the peak, by the times of their allocation.
    pub fn at_peak(&self) -> impl Iterator<Item = Share> {
        self.histories.iter().flat_map(|history| {
            let (kept_blocks, freed) = if history.peak == self.peaks {
                (history.kept_blocks, &history.freed[..])
            } else {
                (history.live_blocks, &[][..])
            };
            let kept = history.live.iter().scan(kept_blocks, |left, &run| {
                let blocks = run.blocks.min(*left);
                *left -= blocks;
                (blocks > 0).then_some(Run { blocks, ..run })
            });
            kept.chain(freed.iter().copied()).map(|run| self.share(history, run))
        })
    }
}

/// Returns by how many runs the list's room has grown.
#[inline]
fn add_block(runs: &mut Vec<Run>, milliseconds: u64) -> usize {
    let capacity = runs.capacity();
    match runs.last_mut().filter(|last| last.milliseconds == milliseconds) {
        Some(last) => last.blocks += 1,
        None => {
            runs.reserve_exact(usize::from(capacity == 0));
            runs.push(Run { milliseconds, blocks: 1 });
        }
    }
    runs.capacity() - capacity
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The stack and the time of each block, sorted.
    fn blocks_of(shares: impl Iterator<Item = Share>) -> Vec<(u32, u64)> {
        let each = |share: Share| vec![(share.stack, share.milliseconds); share.blocks as usize];
        let mut blocks = Vec::from_iter(shares.flat_map(each));
        blocks.sort();
        blocks
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_peak_is_what_a_copy_at_each_new_high_would_show(
            steps in prop::collection::vec((0..5u32, any::<bool>()), 0..200),
        ) {
            let size_of = |stack: u32| u64::from(stack * stack);
            let mut heap = Heap::default();
            (0..5).for_each(|stack| heap.add_shape(size_of(stack), stack));
            let (mut live, mut peak) = (Vec::new(), Vec::new());
            for (step, (stack, allocates)) in (0..).zip(steps) {
                if allocates {
                    heap.allocate(stack.into(), step / 7);
                    live.push((stack, step / 7));
                } else {
                    heap.free(stack.into());
                    if let Some(newest) = live.iter().rposition(|block| block.0 == stack) {
                        live.remove(newest);
                    }
                }
                let bytes = |blocks: &[(u32, u64)]| blocks.iter().map(|block| size_of(block.0)).sum::<u64>();
                if bytes(&live) > bytes(&peak) {
                    peak.clone_from(&live);
                }
            }
            live.sort();
            peak.sort();
            prop_assert_eq!((blocks_of(heap.live()), blocks_of(heap.at_peak())), (live, peak));
        }
    }
}
