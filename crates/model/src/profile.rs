//! Finished profiles, as the aggregator hands them to the sinks.

use std::sync::Arc;

use crate::names::short_name;
use crate::text::{Decimal, base_name};
use crate::{DateRange, Diagnostic, Event, Frame, LabelSet, Location, ModuleName, Origin, Text, Tree, Unit};

/// What the weights of a tree mean, taken together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueType {
    /// The event's family, or for several events a list of theirs.
    pub event: String,
    pub unit: Unit,
    /// Weights are in units of `10^-decimals`.
    pub decimals: u8,
    /// Whether some of the weights have no count of samples behind them.
    pub lacks_counts: bool,
}

impl ValueType {
    pub fn decimal(&self, units: u64) -> Decimal {
        Decimal { units, decimals: self.decimals }
    }
}

/// All of a profile but its stacks.
#[derive(Clone, Debug, Default)]
pub struct ProfileHeader {
    /// One event for each sum of weights. Of several events that add up, the first stands for them all.
    pub events: Vec<Arc<Event>>,
    /// Whether each family has a root of its own, and so a sum of its own.
    pub is_by_event: bool,
    pub dates: Option<DateRange>,
    /// What is missing from the profile.
    pub diagnostics: Vec<Diagnostic>,
}

impl ProfileHeader {
    /// The index of the sum that an event's weights are in.
    pub fn index_of(&self, event: &Event) -> Option<usize> {
        self.events
            .iter()
            .position(|own| (!self.is_by_event || own.family == event.family) && own.adds_up_with(event))
    }

    pub fn add_event(&mut self, event: &Arc<Event>) {
        match self.index_of(event) {
            None => self.events.push(event.clone()),
            Some(index) if !event.is_sampled => Arc::make_mut(&mut self.events[index]).is_sampled = false,
            Some(_) => {}
        }
    }

    /// Takes in the events and the dates of another profile.
    pub fn merge(&mut self, other: &Self) {
        self.is_by_event |= other.is_by_event;
        for event in &other.events {
            self.add_event(event);
        }
        self.dates = DateRange::union(self.dates, other.dates);
    }

    /// The event's family, or its full name if another event of the profile has the same family.
    pub fn title_of(&self, event: &Event) -> String {
        let is_ambiguous =
            self.events.iter().any(|own| own.family == event.family && !own.adds_up_with(event));
        if is_ambiguous { event.full_name() } else { event.family.clone() }
    }

    pub fn value_type(&self, decimals: u8) -> ValueType {
        let mut distinct: Vec<&Event> = Vec::new();
        for event in &self.events {
            if !distinct.iter().any(|earlier| earlier.is_like(event)) {
                distinct.push(event);
            }
        }
        let unit = match distinct[..] {
            [first, ..] if distinct.iter().all(|event| event.adds_up_with(first)) => first.unit,
            _ if distinct.iter().all(|event| event.unit == Unit::Samples) => Unit::Samples,
            _ => Unit::Events,
        };
        let event = Vec::from_iter(distinct.iter().map(|event| self.title_of(event))).join(", ");
        ValueType { event, unit, decimals, lacks_counts: self.events.iter().any(|event| !event.is_sampled) }
    }
}

/// What a node of a [`LocationTree`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeKey {
    /// `event` is an index into the header's events.
    Root {
        event: usize,
        labels: LabelSet,
    },
    Location(Arc<Location>),
}

impl NodeKey {
    pub fn location(&self) -> Option<&Location> {
        if let Self::Location(location) = self { Some(location) } else { None }
    }
}

/// Stacks of addresses. The nodes at the top are roots, and all below them are locations.
#[derive(Clone, Debug)]
pub struct LocationTree {
    pub tree: Tree,
    /// Sorted and distinct.
    pub keys: Vec<NodeKey>,
    pub value_type: ValueType,
    pub header: ProfileHeader,
}

/// A frame's text, and what is known of every frame that bears it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameName {
    pub text: Text,
    /// `None` for a root that `--by` adds.
    pub origin: Option<Origin>,
    pub is_always_inlined: bool,
    pub is_unnamed: bool,
    /// Whether `--hide-std` removes it. Only a timeline's names say so.
    pub is_standard: bool,
    /// The start of `text`, without what `--lines` and `--annotate` add; and its mangled form.
    pub function: Text,
    pub linkage_name: Option<Text>,
    /// Of several that have a function of this name, the first.
    pub module: Option<Arc<ModuleName>>,
}

impl FrameName {
    pub fn of(location: &Location, frame: &Frame) -> Self {
        Self {
            origin: Some(location.origin),
            is_always_inlined: frame.inlined,
            is_unnamed: location.is_unnamed,
            linkage_name: frame.linkage_name.clone(),
            module: location.module.clone(),
            ..Self::root(frame.function.clone())
        }
    }

    /// A name that is no function's.
    pub fn root(text: Text) -> Self {
        Self {
            function: text.clone(),
            text,
            origin: None,
            is_always_inlined: false,
            is_unnamed: false,
            is_standard: false,
            linkage_name: None,
            module: None,
        }
    }

    /// The text with the short form of the function's name.
    pub fn short_text(&self) -> Text {
        match self.text.strip_prefix(&*self.function).filter(|_| self.origin.is_some() && !self.is_unnamed) {
            Some(added) => [&short_name(&self.function, self.linkage_name.as_deref()), added].concat().into(),
            None => self.text.clone(),
        }
    }

    /// The file name of its module.
    pub fn module_name(&self) -> Option<&[u8]> {
        match self.origin? {
            Origin::Jit => Some(b"[jit]"),
            Origin::Kernel if self.module.as_ref().is_none_or(|own| own.path.starts_with(b"[")) => {
                Some(b"[kernel]")
            }
            _ => Some(base_name(&self.module.as_ref()?.path)),
        }
    }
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
        &self.names[self.tree.nodes[node].key_id as usize]
    }
}

/// One profile's weights in a node of a [`Comparison`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SideWeights {
    pub own: u64,
    pub total: u64,
}

/// Two profiles in one tree.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The stacks of both profiles, each with the larger of its two weights, so that vanished stacks show.
    pub union: StackTree,
    /// For each node, its weights before and after.
    pub sides: Vec<[SideWeights; 2]>,
    pub value_types: [ValueType; 2],
    /// Whether weights are compared, not shares.
    pub is_absolute: bool,
    /// How many runs each side is the sum of.
    pub runs: [usize; 2],
}

impl Comparison {
    /// A weight of side 0 or 1, as it is compared: as a percentage of that side's total, or as an absolute
    /// weight.
    pub fn compared_value(&self, side: usize, weight: u64) -> f64 {
        if self.is_absolute {
            self.value_types[side].decimal(weight).to_f64() / self.runs[side] as f64
        } else {
            crate::text::percent(weight, self.sides[0][side].total)
        }
    }
}
