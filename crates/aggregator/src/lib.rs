//! From samples to the stack tree.
//!
//! Each worker counts stacks of unnamed sites in a [`Trie`] of its own. Once the sites have names,
//! the tries become the parts of an [`Aggregate`], which merges them into one sorted tree.
//!
//! This crate is internal to stackmill and has no stable interface.

mod aggregate;
mod diff;
mod graft;
mod labels;
mod log;
mod merge;
mod naming;
mod nodes;
mod paths;
mod query;
mod selection;
mod sum;
mod timeline;
mod transform;
mod trie;

pub use aggregate::{Aggregate, Part, WeightOverflow};
pub use diff::{Change, Counting, Shift, changes, compare};
pub use log::coarsen;
pub use naming::{Naming, RootField};
pub use query::{Totals, callees, callers, functions};
pub use selection::{Selection, outermost};
pub use sum::{Distinctions, Sum};
pub use transform::{Shaped, Transformer, Transforms};
pub use trie::{ContextKey, Trie};
