//! Enters the events of each buffer into the grove, under their threads' stacks.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Frame, Location, Origin, Site};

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

pub const CONTENTION: u8 = 1;

/// The key of a sample's leaf outside managed code. With the address of a symbol, that of the symbol.
const NATIVE: u64 = 1 << 63;

pub struct StackBuilder {
    /// Its roots are thread ids.
    pub tree: CallTree<u64>,
    threads: HashMap<u64, ThreadState>,
    /// By thread and the time of its last start or renaming, the root of its samples.
    sampled: HashMap<(u64, u64), u32>,
    lists: EventLists,
    pub too_deep: u64,
}

impl StackBuilder {
    pub fn new(tree: CallTree<u64>) -> Self {
        let (threads, sampled, lists) = Default::default();
        Self { tree, threads, sampled, lists, too_deep: 0 }
    }

    pub fn take(&mut self) -> CallTree<u64> {
        self.threads.values_mut().for_each(|thread| thread.detach(&self.tree));
        self.sampled.clear();
        self.tree.take()
    }

    /// Returns the time of the last event.
    pub fn read(&mut self, buffer: &Buffer, version: u8, metadata: &mut LogMetadata) -> u64 {
        let (mut reader, id) = (EventReader::new(buffer, version), buffer.thread);
        let mut thread = self.threads.remove(&id).unwrap_or_default();
        thread.attach(id, buffer.time_base, &mut self.tree);
        let (mut last, mut has_ended) = (0, false);
        loop {
            self.too_deep += thread.follow_calls(&mut reader, &mut self.tree);
            let Some((tag, offset)) = reader.peek() else { break };
            let Some(event) = reader.event(&mut self.lists) else {
                let cause = format!(
                    "an event with the tag {tag:#04x} is unknown or cut off; the rest of its buffer is skipped"
                );
                self.tree.reject(offset, cause);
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
                _ => self.other(&event, time, &mut thread, &metadata.names),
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
    fn other(&mut self, event: &LogEvent<'_>, time: u64, thread: &mut ThreadState, names: &Names) {
        let (tree, trace) = (&mut self.tree, &self.lists.numbers);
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
                let leaf = match ip.map(|ip| (ip, names.method_at(ip))) {
                    // Two methods can share their code.
                    Some((_, Some(method)))
                        if trace.first().is_some_and(|&top| names.is_same_code(top, method)) =>
                    {
                        None
                    }
                    Some((_, Some(method))) => Some(method),
                    Some((ip, None)) => Some(NATIVE | names.symbol_at(ip).map_or(0, |_| ip)),
                    None => None,
                };
                let node = leaf.map_or(caller, |leaf| tree.child(caller, leaf));
                tree.add(TreeSample::point(SAMPLES, node, time, 1));
            }
            _ => {}
        }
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

/// A frame, with a text that is equal only for equal frames.
pub fn site(key: u64, names: &Names) -> (Vec<u8>, Site) {
    let location = location(key, names);
    let identity = [
        &location.address.unwrap_or(0).to_le_bytes()[..],
        &[location.origin as u8],
        &location.frames[0].function,
    ]
    .concat();
    (identity, Site::Described(Arc::new(location)))
}
