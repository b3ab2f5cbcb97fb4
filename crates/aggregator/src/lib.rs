//! From samples to profiles, and from profiles to trees and answers.
//!
//! Each worker counts stacks of unnamed sites in a [`Trie`] of its own. Once the sites have names, the tries become
//! the parts of a [`Profile`], which merges them into one sorted tree.
//!
//! This crate is internal to stackmill and has no stable interface.

mod breakdown;
mod diff;
mod frozen_trie;
mod heat_grid;
mod key_table;
mod merge;
mod named_trie;
mod naming;
mod narrowing;
mod nodes;
mod path_index;
mod profile;
mod query;
mod sample_log;
mod selection;
mod splice;
mod statistics;
mod sum;
mod timeline;
mod tracks;
mod transform;
mod trie;

pub use breakdown::{Breakdown, BreakdownSum, Group, GroupTree, Grouping};
pub use diff::{CountSource, CountsChange, FunctionDelta, changes, compare};
pub use frozen_trie::{FrozenTrie, Root};
pub use heat_grid::HeatGrid;
pub use named_trie::NamedTrie;
pub use naming::{Matching, Naming};
pub use profile::{Profile, WeightOverflow};
pub use query::{Totals, callees, callers, functions, matching};
pub use sample_log::coarsen;
pub use selection::{PlacedSample, Selection, Shaping, outermost};
pub use statistics::{FunctionRuns, Interval, Outlier, Shift, compare_functions, outliers, shifts};
pub use sum::{Granularity, ProfileSum};
pub use timeline::timeline_of_sides;
pub use transform::{Dropped, Transformed, Transformer, Transforms};
pub use trie::{RootId, Trie};
