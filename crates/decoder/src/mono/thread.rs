//! One thread's open calls and its wait for a lock. Its stack is a node of the call tree.

use super::reader::{Call, EventReader};
use super::stacks::{CALLS, MONITORS};
use crate::call_tree::{CallTree, CallTreeView, NodeTotals, TreeSample};

/// Deeper calls count as time of the frame at this depth.
pub const MAX_DEPTH: usize = 100_000;
/// How far down the stack a leave's method is sought, where enters and leaves do not pair up.
const MAX_MISSED_LEAVES: usize = 256;

/// Time that has not been added to the tree yet.
#[derive(Clone, Copy, Debug, Default)]
struct OpenInterval {
    since: u64,
    /// Whether this is the first interval of its call or wait.
    is_new: bool,
}

#[derive(Default)]
pub struct ThreadState {
    /// Whether the thread has nodes in the tree. If not, its open calls are in `detached_stack`.
    is_attached: bool,
    detached_stack: Vec<u64>,
    root: u32,
    top: u32,
    too_deep: u64,
    running: OpenInterval,
    wait: Option<(OpenInterval, Vec<u64>)>,
}

impl OpenInterval {
    #[inline(always)]
    fn close(&mut self, event: u8, node: u32, time: u64, tree: &mut CallTree<u64>) {
        let weight = time.saturating_sub(self.since);
        if weight > 0 || self.is_new {
            tree.add(TreeSample {
                event,
                node,
                time: self.since,
                weight,
                is_counted: self.is_new,
                is_interval: true,
            });
        }
        *self = Self { since: self.since + weight, is_new: false };
    }
}

fn descend(tree: &mut CallTree<u64>, root: u32, methods: &[u64]) -> u32 {
    methods.iter().take(MAX_DEPTH).fold(root, |node, &method| tree.child(node, method))
}

impl ThreadState {
    /// Releases the thread's nodes, before the tree is taken or the thread gets another name.
    pub fn detach(&mut self, tree: &CallTree<u64>) {
        if self.is_attached {
            self.is_attached = false;
            self.detached_stack = tree.path(self.top);
        }
    }

    /// Puts the open calls under a new root, unless they have one.
    pub fn attach(&mut self, id: u64, time: u64, tree: &mut CallTree<u64>) {
        if !self.is_attached {
            self.is_attached = true;
            self.root = tree.add_root(id, time);
            self.top = descend(tree, self.root, &self.detached_stack);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.top != self.root || self.wait.is_some()
    }

    /// The time of the thread's last enter or leave.
    pub fn time(&self) -> u64 {
        self.running.since
    }

    /// An event's stack is its own backtrace, or else the open calls.
    #[inline]
    pub fn node_of(&self, trace: Option<&[u64]>, tree: &mut CallTree<u64>) -> u32 {
        trace.map_or(self.top, |methods| descend(tree, self.root, methods))
    }

    pub fn begin_wait(&mut self, time: u64, trace: Option<&[u64]>, tree: &CallTree<u64>) {
        let methods = trace.map_or_else(|| tree.path(self.top), <[u64]>::to_vec);
        self.wait = Some((OpenInterval { since: time, is_new: true }, methods));
    }

    pub fn end_wait(&mut self, time: u64, tree: &mut CallTree<u64>) {
        self.wait_until(time, tree);
        self.wait = None;
    }

    /// Adds the time of the open call and wait. One that never ends so lasts until its thread's last event.
    pub fn catch_up(&mut self, time: u64, tree: &mut CallTree<u64>) {
        self.run_until(time, tree);
        self.wait_until(time, tree);
    }

    #[inline(always)]
    fn run_until(&mut self, time: u64, tree: &mut CallTree<u64>) {
        if self.top == self.root {
            self.running.since = time;
        } else {
            self.running.close(CALLS, self.top, time, tree);
        }
    }

    fn wait_until(&mut self, time: u64, tree: &mut CallTree<u64>) {
        if let Some((wait, methods)) = &mut self.wait {
            let node = descend(tree, self.root, methods);
            wait.close(MONITORS, node, time, tree);
        }
    }

    /// Takes a run of enters and leaves. Returns how many calls were too deep.
    #[inline(never)]
    pub fn follow_calls(&mut self, reader: &mut EventReader<'_>, tree: &mut CallTree<u64>) -> u64 {
        let mut too_deep = 0;
        while let Some(Call { is_enter, method }) = self.next_slow_call(reader, tree) {
            self.run_until(reader.time, tree);
            if is_enter && tree.nodes[self.top as usize].depth as usize == MAX_DEPTH {
                self.too_deep += 1;
                too_deep += 1;
            } else if is_enter {
                self.running.is_new = true;
                self.top = tree.child(self.top, method);
            } else if self.too_deep > 0 {
                self.too_deep -= 1;
            } else if let Some(left) =
                tree.ancestry(self.top).take(MAX_MISSED_LEAVES).find(|open| open.key == method)
            {
                self.top = left.parent;
            }
        }
        too_deep
    }

    /// The next call for the general path. Where only sums are wanted, a tighter loop takes the others.
    #[inline(always)]
    fn next_slow_call(&mut self, reader: &mut EventReader<'_>, tree: &mut CallTree<u64>) -> Option<Call> {
        if self.top == self.root || self.too_deep > 0 {
            return reader.call();
        }
        let Some((view, sums, window)) = tree.sum_view(CALLS) else {
            return reader.call();
        };
        let is_inside = window.contains(&self.running.since);
        if std::mem::take(&mut self.running.is_new) {
            sums[self.top as usize].count(is_inside);
        }
        if is_inside {
            self.sum_calls::<true>(reader, view, sums, window.end)
        } else if self.running.since < window.start {
            self.sum_calls::<false>(reader, view, sums, window.start)
        } else {
            self.sum_calls::<false>(reader, view, sums, u64::MAX)
        }
    }

    /// Goes on for as long as each enter has its node, each leave fits, and the time stays before `edge`.
    #[inline(always)]
    fn sum_calls<const IS_INSIDE: bool>(
        &mut self,
        reader: &mut EventReader<'_>,
        view: CallTreeView<'_>,
        sums: &mut [NodeTotals],
        edge: u64,
    ) -> Option<Call> {
        // Copies, which can stay in registers.
        let mut top = self.top;
        let mut since = self.running.since;
        let mut own = reader.clone();
        let slow_call = loop {
            let Some(call) = own.call() else { break None };
            let node = &view.nodes[top as usize];
            if !(since..edge).contains(&own.time) {
                break Some(call);
            }
            let next = if call.is_enter {
                let Some(child) = view.child(top, call.method) else { break Some(call) };
                sums[child as usize].count(IS_INSIDE);
                child
            } else if node.key == call.method && node.depth > 1 {
                node.parent
            } else {
                break Some(call);
            };
            if IS_INSIDE {
                let weight = &mut sums[top as usize].weight;
                *weight = weight.saturating_add(own.time - since);
            }
            top = next;
            since = own.time;
        };
        self.top = top;
        self.running.since = since;
        *reader = own;
        slow_call
    }
}
