//! An output of the caller's own.

use std::io;

use stackmill_aggregator::Naming;

use crate::amount::Amount;
use crate::branches::Branches;
use crate::error::{Error, ErrorKind};

use crate::report::answer::{Report, hottest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WindowId {
    pub start: u64,
    /// Whether its samples came after the window was emitted.
    pub is_late: bool,
}

/// Receives profiles: one from [`fold`](crate::Pipeline::fold), and one for each window from
/// [`tail`](crate::Pipeline::tail). Reading waits while it works, and its error ends the run.
///
/// A closure that takes a `&Profile` is one.
pub trait Sink: Send {
    /// Takes a finished profile.
    fn profile(&mut self, profile: &Profile<'_>) -> io::Result<()>;
}

impl<F: FnMut(&Profile<'_>) -> io::Result<()> + Send> Sink for F {
    fn profile(&mut self, profile: &Profile<'_>) -> io::Result<()> {
        self(profile)
    }
}

/// The stacks of a trace, or of one window of it.
pub struct Profile<'a> {
    profile: &'a stackmill_aggregator::Profile,
    naming: &'a Naming,
    window: Option<WindowId>,
}

impl Profile<'_> {
    /// The window's start in nanoseconds on the trace's clock; `None` for a whole trace.
    pub fn start_ns(&self) -> Option<u64> {
        self.window.map(|window| window.start)
    }

    /// Whether it holds only samples that came after their window had been delivered.
    pub fn is_late(&self) -> bool {
        self.window.is_some_and(|window| window.is_late)
    }

    /// Calls `visit` with each distinct stack, root first, and its weight. Names need not be UTF-8.
    pub fn for_each_stack(
        &self,
        mut visit: impl FnMut(&[&[u8]], Amount) -> io::Result<()>,
    ) -> io::Result<()> {
        let (stacks, mut names) = (self.profile.named_tree(self.naming), Vec::new());
        stacks.tree.try_for_each_stack(|labels, tally| {
            names.clear();
            names.extend(labels.iter().map(|&label| &*stacks.names[label as usize].text));
            visit(&names, Amount::of(stacks.value_type.decimal(tally.weight)))
        })
    }

    /// The `top` functions with the most weight of their own; 0 is all.
    pub fn report(&self, top: usize) -> Report {
        hottest(&self.profile.named_tree(&self.naming.without_roots()), top)
    }
}

/// Gives a sink the profile of a whole run. `profiles` are by branch.
pub(crate) fn deliver_own(
    sink: Option<Box<dyn Sink>>,
    branches: &Branches,
    profiles: &[stackmill_aggregator::Profile],
) -> Result<(), Error> {
    match sink.zip(branches.own) {
        Some((mut sink, own)) => deliver(&mut *sink, &profiles[own], &branches.plans[own].naming, None),
        None => Ok(()),
    }
}

pub(crate) fn deliver(
    sink: &mut dyn Sink,
    profile: &stackmill_aggregator::Profile,
    naming: &Naming,
    window: Option<WindowId>,
) -> Result<(), Error> {
    sink.profile(&Profile { profile, naming, window })
        .map_err(|cause| Error::new(ErrorKind::of_write(&cause), cause))
}
