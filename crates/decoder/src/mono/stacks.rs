//! Follows each thread's calls and waits, and enters what happens in them into the grove.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Frame, Location, Origin, Site};

use super::container::Buffer;
use super::event::{Event, Lists, Metadata, Reader, Step};
use super::names::Names;
use crate::grove::{Grove, Hit};

/// Indexes of the events, in the order in which they are the default.
pub const CALLS: u8 = 0;
pub const SAMPLES: u8 = 1;
pub const ALLOCATIONS: u8 = 2;
pub const MONITORS: u8 = 3;
pub const EXCEPTIONS: u8 = 4;
pub const EVENTS: usize = 5;

pub const CONTENTION: u8 = 1;

/// Deeper calls count as time of the frame at this depth.
pub const MAX_DEPTH: usize = 100_000;
/// How far down the stack a leave's method is sought, where enters and leaves do not pair up.
const MAX_MISSED_LEAVES: usize = 256;
/// The key of a sample's leaf outside managed code. With the address of a symbol, that of the symbol.
const NATIVE: u64 = 1 << 63;

/// A stretch of time that has not been entered yet.
#[derive(Clone, Copy, Debug, Default)]
struct Open {
    since: u64,
    /// Whether it is the first piece of its call or wait.
    is_new: bool,
}

#[derive(Default)]
struct Thread {
    methods: Vec<u64>,
    /// The root, and then a node for each method. They belong to the grove of this generation.
    nodes: Vec<u32>,
    generation: u64,
    too_deep: u64,
    running: Open,
    wait: Option<(Open, Vec<u64>)>,
}

pub struct Stacks {
    /// Its roots are thread ids.
    pub grove: Grove<u64>,
    generation: u64,
    threads: HashMap<u64, Thread>,
    /// By thread and the time of its last start or renaming, the root of its samples.
    sampled: HashMap<(u64, u64), u32>,
    lists: Lists,
    pub too_deep: u64,
}

impl Stacks {
    pub fn new(grove: Grove<u64>) -> Self {
        let (threads, sampled, lists) = Default::default();
        Self { grove, generation: 1, threads, sampled, lists, too_deep: 0 }
    }

    pub fn take(&mut self) -> Grove<u64> {
        self.generation += 1;
        self.sampled.clear();
        self.grove.take()
    }

    /// Returns the time of the last event.
    pub fn read(&mut self, buffer: &Buffer, version: u8, observer: &mut impl Observer) -> u64 {
        let (mut reader, id) = (Reader::new(buffer, version), buffer.thread);
        let mut thread = self.threads.remove(&id).unwrap_or_default();
        if thread.generation != self.generation {
            thread.generation = self.generation;
            thread.replant(id, buffer.time_base, &mut self.grove);
        }
        let (mut last, mut has_ended) = (0, false);
        loop {
            self.too_deep += thread.follow_calls(&mut reader, &mut self.grove);
            let Some((tag, offset)) = reader.peek() else { break };
            let Some(event) = reader.event(&mut self.lists) else {
                let cause = format!(
                    "an event with the tag {tag:#04x} is unknown or cut off; the rest of its buffer is skipped"
                );
                self.grove.reject(offset, cause);
                break;
            };
            let time = reader.time;
            last = last.max(time);
            match event {
                Event::Metadata { step, id: named, what: Metadata::Thread(_) } if named == id => {
                    observer.observe(&event, time, &self.lists);
                    thread.catch_up(if step == Step::Load { 0 } else { time }, &mut self.grove);
                    has_ended = step == Step::Unload;
                    if step != Step::Name {
                        thread = Thread { generation: self.generation, ..Thread::default() };
                    }
                    thread.replant(id, time, &mut self.grove);
                }
                _ => {
                    observer.observe(&event, time, &self.lists);
                    self.other(&event, time, &mut thread, observer.names());
                }
            }
        }
        last = last.max(thread.running.since);
        thread.catch_up(last, &mut self.grove);
        if !has_ended || !thread.methods.is_empty() {
            self.threads.insert(id, thread);
        }
        last
    }

    #[inline]
    fn other(&mut self, event: &Event<'_>, time: u64, thread: &mut Thread, names: &Names) {
        let (grove, trace) = (&mut self.grove, &self.lists.numbers);
        let mut point = |event, has_trace, weight| {
            let node = if has_trace { descend(grove, thread.nodes[0], trace) } else { thread.top() };
            grove.add(Hit::point(event, node, time, weight));
        };
        match *event {
            Event::Allocation { size, has_trace, .. } => point(ALLOCATIONS, has_trace, size),
            Event::Throw { has_trace } => point(EXCEPTIONS, has_trace, 1),
            Event::Monitor { what, has_trace, .. } => {
                thread.wait_until(time, grove);
                let stack = || if has_trace { trace } else { &thread.methods }.clone();
                thread.wait = (what == CONTENTION).then(|| (Open { since: time, is_new: true }, stack()));
            }
            Event::Sample { thread: id, ip } => {
                let epoch = names.threads.get(&id).and_then(|history| history.range(..=time).next_back());
                let root = *self
                    .sampled
                    .entry((id, epoch.map_or(0, |(&since, _)| since)))
                    .or_insert_with(|| grove.root(id, time));
                let caller =
                    trace.iter().take(MAX_DEPTH).rev().fold(root, |node, &method| grove.child(node, method));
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
                let node = leaf.map_or(caller, |leaf| grove.child(caller, leaf));
                grove.add(Hit::point(SAMPLES, node, time, 1));
            }
            _ => {}
        }
    }
}

/// Sees every event but enters and leaves.
pub trait Observer {
    fn observe(&mut self, event: &Event<'_>, time: u64, lists: &Lists);

    fn names(&self) -> &Names;
}

fn descend(grove: &mut Grove<u64>, root: u32, methods: &[u64]) -> u32 {
    methods.iter().take(MAX_DEPTH).fold(root, |node, &method| grove.child(node, method))
}

impl Open {
    #[inline(always)]
    fn close(&mut self, event: u8, node: u32, time: u64, grove: &mut Grove<u64>) {
        let weight = time.saturating_sub(self.since);
        if weight > 0 || self.is_new {
            grove.add(Hit {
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

impl Thread {
    #[inline]
    fn top(&self) -> u32 {
        self.nodes[self.methods.len()]
    }

    /// Puts the open calls under a new root.
    fn replant(&mut self, id: u64, time: u64, grove: &mut Grove<u64>) {
        self.nodes = vec![grove.root(id, time)];
        for (depth, &method) in self.methods.iter().enumerate() {
            self.nodes.push(grove.child(self.nodes[depth], method));
        }
    }

    #[inline]
    fn run_until(&mut self, time: u64, grove: &mut Grove<u64>) {
        if self.methods.is_empty() {
            self.running.since = time;
        } else {
            let top = self.top();
            self.running.close(CALLS, top, time, grove);
        }
    }

    fn wait_until(&mut self, time: u64, grove: &mut Grove<u64>) {
        if let Some((wait, methods)) = &mut self.wait {
            let node = descend(grove, self.nodes[0], methods);
            wait.close(MONITORS, node, time, grove);
        }
    }

    /// So a call or a wait that never ends lasts until its thread's last event.
    fn catch_up(&mut self, time: u64, grove: &mut Grove<u64>) {
        self.run_until(time, grove);
        self.wait_until(time, grove);
    }

    /// Takes a run of enters and leaves. Returns how many calls were too deep.
    #[inline(never)]
    fn follow_calls(&mut self, reader: &mut Reader<'_>, grove: &mut Grove<u64>) -> u64 {
        let (mut own, mut running, mut top, mut too_deep) = (reader.clone(), self.running, self.top(), 0);
        while let Some((is_enter, method)) = own.call() {
            match self.methods.len() {
                0 => running.since = own.time,
                _ => running.close(CALLS, top, own.time, grove),
            }
            match is_enter {
                true if self.methods.len() == MAX_DEPTH => {
                    (self.too_deep, too_deep) = (self.too_deep + 1, too_deep + 1)
                }
                true => {
                    (running.is_new, top) = (true, grove.child(top, method));
                    self.nodes.push(top);
                    self.methods.push(method);
                }
                false if self.too_deep > 0 => self.too_deep -= 1,
                false => {
                    let is_it = |&open: &u64| open == method;
                    let missed = if self.methods.last().is_some_and(is_it) {
                        Some(0)
                    } else {
                        self.methods.iter().rev().take(MAX_MISSED_LEAVES).position(is_it)
                    };
                    self.methods.truncate(self.methods.len() - missed.map_or(0, |missed| missed + 1));
                    self.nodes.truncate(self.methods.len() + 1);
                    top = self.top();
                }
            }
        }
        (*reader, self.running) = (own, running);
        too_deep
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
