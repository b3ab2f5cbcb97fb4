//! Adds the events of each buffer to the call tree, under their threads' stacks.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Frame, Location, Origin, Site};

use super::abi::monitor::CONTENTION;
use super::container::Buffer;
use super::event::{EventLists, LogEvent, MetadataAction, MetadataItem};
use super::metadata::LogMetadata;
use super::names::Names;
use super::reader::EventReader;
use super::thread::{MAX_DEPTH, ThreadState};
use crate::call_tree::{CallTree, TreeSample};

/// Indexes of the events, in the order in which they are the default.
pub const CALLS: u8 = 0;
pub const SAMPLES: u8 = 1;
pub const ALLOCATIONS: u8 = 2;
pub const MONITORS: u8 = 3;
pub const EXCEPTIONS: u8 = 4;
pub const EVENTS: usize = 5;

/// The key of a sample's leaf outside managed code. The low bits hold the address, if it has a symbol.
const NATIVE: u64 = 1 << 63;

pub struct StackBuilder {
    /// The roots are thread ids.
    pub tree: CallTree<u64>,
    threads: HashMap<u64, ThreadState>,
    /// By thread and the time of its last start or renaming, the root of its samples.
    sampled: HashMap<(u64, u64), u32>,
    lists: EventLists,
    pub too_deep: u64,
}

impl StackBuilder {
    pub fn new(tree: CallTree<u64>) -> Self {
        Self {
            tree,
            threads: HashMap::default(),
            sampled: HashMap::default(),
            lists: EventLists::default(),
            too_deep: 0,
        }
    }

    pub fn take(&mut self) -> CallTree<u64> {
        for thread in self.threads.values_mut() {
            thread.detach(&self.tree);
        }
        self.sampled.clear();
        self.tree.take()
    }

    /// Returns the time of the last event.
    pub fn read(&mut self, buffer: &Buffer, version: u8, metadata: &mut LogMetadata) -> u64 {
        let mut reader = EventReader::new(buffer, version);
        let id = buffer.thread;
        let mut thread = self.threads.remove(&id).unwrap_or_default();
        thread.attach(id, buffer.time_base, &mut self.tree);
        let mut last = 0;
        let mut has_ended = false;
        loop {
            self.too_deep += thread.follow_calls(&mut reader, &mut self.tree);
            let Some((tag, offset)) = reader.peek() else { break };
            let Some(event) = reader.event(&mut self.lists) else {
                let cause = if tag == 0 {
                    "NUL bytes or a damaged allocation stand here".to_owned()
                } else {
                    format!("an event with the tag {tag:#04x} is unknown or cut off")
                };
                self.tree.reject(offset, format!("{cause}; the rest of its buffer is skipped"));
                break;
            };
            let time = reader.time;
            last = last.max(time);
            metadata.observe(&event, time, &self.lists);
            match event {
                LogEvent::Metadata { action, id: named, what: MetadataItem::Thread(_) } if named == id => {
                    thread.catch_up(if action == MetadataAction::Load { 0 } else { time }, &mut self.tree);
                    has_ended = action == MetadataAction::Unload;
                    match action {
                        MetadataAction::Name => thread.detach(&self.tree),
                        _ => thread = ThreadState::default(),
                    }
                    thread.attach(id, time, &mut self.tree);
                }
                _ => self.add_event(&event, time, &mut thread, &metadata.names),
            }
        }
        last = last.max(thread.time());
        thread.catch_up(last, &mut self.tree);
        if !has_ended || thread.is_busy() {
            self.threads.insert(id, thread);
        }
        last
    }

    #[inline]
    fn add_event(&mut self, event: &LogEvent<'_>, time: u64, thread: &mut ThreadState, names: &Names) {
        let tree = &mut self.tree;
        let trace = &self.lists.numbers;
        let mut point = |event, has_trace: bool, weight| {
            let node = thread.node_of(has_trace.then_some(trace), tree);
            tree.add(TreeSample::point(event, node, time, weight));
        };
        match *event {
            LogEvent::Allocation { size, has_trace, .. } => point(ALLOCATIONS, has_trace, size),
            LogEvent::Throw { has_trace } => point(EXCEPTIONS, has_trace, 1),
            LogEvent::Monitor { what, has_trace, .. } => {
                thread.end_wait(time, tree);
                if what == CONTENTION {
                    thread.begin_wait(time, has_trace.then_some(trace), tree);
                }
            }
            LogEvent::Sample { thread: id, ip } => {
                let epoch = names.threads.get(&id).and_then(|history| history.range(..=time).next_back());
                let root = *self
                    .sampled
                    .entry((id, epoch.map_or(0, |(&since, _)| since)))
                    .or_insert_with(|| tree.add_root(id, time));
                let caller =
                    trace.iter().take(MAX_DEPTH).rev().fold(root, |node, &method| tree.child(node, method));
                let leaf = ip.and_then(|ip| leaf_key(ip, trace.first().copied(), names));
                let node = leaf.map_or(caller, |leaf| tree.child(caller, leaf));
                tree.add(TreeSample::point(SAMPLES, node, time, 1));
            }
            _ => {}
        }
    }
}

/// The key of the frame at a sample's `ip`, unless that lies in `top`, the innermost method of its trace.
fn leaf_key(ip: u64, top: Option<u64>, names: &Names) -> Option<u64> {
    match names.method_at(ip) {
        // Two methods can share their code.
        Some(method) if top.is_some_and(|top| names.is_same_code(top, method)) => None,
        Some(method) => Some(method),
        None if names.symbol_at(ip).is_some() => Some(NATIVE | ip),
        None => Some(NATIVE),
    }
}

pub fn location(key: u64, names: &Names) -> Location {
    let named = |name: &stackmill_model::Text, origin| Location {
        frames: vec![Frame::named(name.clone())],
        origin,
        ..Location::default()
    };
    match names.method(key) {
        Some(name) => named(name, Origin::Jit),
        None if key & NATIVE == 0 => {
            Location { address: Some(key), origin: Origin::Jit, ..Location::default() }.into_unnamed(false)
        }
        None => names
            .symbol_at(key & !NATIVE)
            .map_or_else(|| Location::named(&b"[unmanaged]"[..]), |name| named(name, Origin::User)),
    }
}

/// A frame's identity, which is equal only for equal frames, and its site.
pub fn site(key: u64, names: &Names) -> (Vec<u8>, Site) {
    let location = location(key, names);
    let identity = [
        &location.address.unwrap_or(0).to_le_bytes()[..],
        &[location.origin as u8],
        &location.frames[0].function,
    ]
    .concat();
    (identity, Site::Named(Arc::new(location)))
}
