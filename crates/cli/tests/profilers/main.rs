//! The files of other profilers: JFR, heaptrack, massif and pprof's older formats.

mod async_profiler;
mod foreign;
mod heaptrack;
mod jfr;
mod legacy_pprof;

use stackmill_testkit::Stacks;

fn stacks(entries: &[(&str, u64)]) -> Stacks {
    entries.iter().map(|&(stack, weight)| (stack.to_owned(), weight)).collect()
}

/// Whether each stack of `part` is in `whole`, with no less weight.
fn is_part_of(part: &Stacks, whole: &Stacks) -> bool {
    part.iter().all(|(stack, weight)| whole.get(stack).is_some_and(|whole| weight <= whole))
}
