//! Finished profiles, as the aggregator hands them to the sinks.

use std::sync::Arc;

use crate::text::Decimal;
use crate::{Location, Origin, Text, Tree, Unit};

/// What the weights of a profile mean.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueType {
    pub event: String,
    pub unit: Unit,
    /// Weights are in units of `10^-decimals`.
    pub decimals: u8,
}

impl ValueType {
    pub fn decimal(&self, units: u64) -> Decimal {
        Decimal { units, decimals: self.decimals }
    }
}

/// Whose stacks lie under one root. Only the fields that some output needs are set.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context {
    pub comm: Option<Text>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub event: Option<Text>,
    pub file: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeKey {
    Context(Context),
    Location(Arc<Location>),
}

impl NodeKey {
    pub fn location(&self) -> Option<&Location> {
        if let Self::Location(location) = self { Some(location) } else { None }
    }
}

/// Stacks of addresses: each child of the root is a context, and all below it are locations.
#[derive(Clone, Debug)]
pub struct LocationTree {
    pub tree: Tree,
    /// Sorted and distinct.
    pub labels: Vec<NodeKey>,
    pub value_type: ValueType,
}

/// A frame's text, and what is known of every frame that bears it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameName {
    pub text: Text,
    /// `None` for a root that `--by` adds.
    pub origin: Option<Origin>,
    pub is_always_inlined: bool,
    pub is_unnamed: bool,
}

/// Stacks of names, with inline frames spelled out.
#[derive(Clone, Debug)]
pub struct StackTree {
    pub tree: Tree,
    /// Sorted by bytes and distinct.
    pub names: Vec<FrameName>,
    pub value_type: ValueType,
}

impl StackTree {
    pub fn name(&self, node: usize) -> &FrameName {
        &self.names[self.tree.nodes[node].label as usize]
    }
}

/// One profile's part in a node of a [`Comparison`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Side {
    pub own: u64,
    pub total: u64,
}

/// Two profiles in one tree.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// All stacks of both, each as heavy as where it is heavier, so that those that vanished show.
    pub union: StackTree,
    /// For each node, before and after.
    pub sides: Vec<[Side; 2]>,
    pub value_types: [ValueType; 2],
    /// Whether weights are compared, not shares.
    pub is_absolute: bool,
}

impl Comparison {
    /// A weight of side 0 or 1, as it is compared: in percent, or as it is.
    pub fn figure(&self, side: usize, weight: u64) -> f64 {
        if self.is_absolute {
            self.value_types[side].decimal(weight).to_f64()
        } else {
            crate::text::percent(weight, self.sides[0][side].total)
        }
    }
}
