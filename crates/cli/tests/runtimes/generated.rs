//! Random traces, each with a plain list of what happens in it.

use stackmill_testkit::mono::Event::{self, *};
use stackmill_testkit::mono::{ACQUIRED, CONTENTION, FAILED, Log, code_of};
use stackmill_testkit::{Random, Stacks};

use crate::syscap::{Capture, symbols};

pub const THREADS: [u64; 3] = [11, 12, 13];

struct Fact {
    event: &'static str,
    thread: u64,
    /// Outermost first.
    stack: Vec<i64>,
    time: u64,
    weight: u64,
}

#[derive(Default)]
pub struct Generated {
    pub bytes: Vec<u8>,
    facts: Vec<Fact>,
}

impl Generated {
    /// A time at which something happens, so that windows have events on their edges.
    pub fn moment(&self, random: &mut Random) -> u64 {
        self.facts[random.below(self.facts.len() as u64) as usize].time
    }

    pub fn stacks(&self, event: &str, (from, to): (u64, u64), threads: &[u64]) -> Stacks {
        let mut stacks = Stacks::new();
        for fact in self.facts.iter().filter(|fact| fact.event == event && threads.contains(&fact.thread)) {
            let weight = match event {
                "calls" | "monitors" => (fact.time + fact.weight).min(to).saturating_sub(fact.time.max(from)),
                _ => fact.weight * u64::from((from..to).contains(&fact.time)),
            };
            if weight > 0 {
                let names = Vec::from_iter(fact.stack.iter().map(|method| format!("M{method}")));
                *stacks.entry(names.join(";")).or_default() += weight;
            }
        }
        stacks
    }

    /// The last thread has few of the buffers, and all names come at the end.
    pub fn log(random: &mut Random, buffers: u64, methods: u64) -> Self {
        let (mut log, mut generated) = (Log::new(13 + random.below(5) as u8), Self::default());
        log.buffer(1, &[(0, Counters)]);
        let mut threads = THREADS.map(|id| Thread { id, time: 0, stack: Vec::new() });
        for buffer in 0..buffers {
            let thread = &mut threads[if buffer % 40 == 1 { 2 } else { random.below(2) as usize }];
            let mut events = vec![(thread.time as i64, SyncPoint)];
            (0..60).for_each(|_| thread.step(random, methods, &mut events, &mut generated.facts));
            log.buffer(thread.id as i64, &events);
        }
        let names = (0..methods as i64).map(Jit).chain((0..3).map(Class));
        log.buffer(
            THREADS[0] as i64,
            &Vec::from_iter(names.map(|name| (random.below(threads[0].time) as i64, name))),
        );
        Self { bytes: log.bytes, ..generated }
    }

    pub fn capture(random: &mut Random, frames: u64) -> Self {
        let (mut capture, mut facts) = (Capture::new(), Vec::new());
        for frame in 0..frames {
            let (time, thread) =
                (random.below(frames), THREADS[if frame % 40 == 1 { 2 } else { random.below(2) as usize }]);
            let stack = Vec::from_iter((0..=random.below(3)).map(|_| random.below(4) as i64));
            let addresses = Vec::from_iter(stack.iter().rev().map(|&method| code_of(method) as u64));
            let size = random.below(3) * 100;
            let (event, weight, _) = match random.below(8) {
                0 => (
                    "marks",
                    1,
                    capture.mark(time, 1, random.below(frames / 4), ["a", "b"][size as usize / 200]),
                ),
                1..3 => ("allocations", size, capture.allocation(time, 1, thread as u32, size, &addresses)),
                _ => ("samples", 1, capture.sample(time, 1, thread as u32, &addresses)),
            };
            facts.push(Fact { event, thread, stack, time, weight });
        }
        let names = [0, 1, 2, 3].map(|method| (code_of(method) as u64, format!("M{method}")));
        capture.file(
            "__symbols__",
            &symbols(&names.each_ref().map(|(code, name)| (1, *code, *code, &name[..]))),
        );
        Self { bytes: capture.bytes, facts }
    }
}

struct Thread {
    id: u64,
    time: u64,
    stack: Vec<i64>,
}

impl Thread {
    fn step(
        &mut self,
        random: &mut Random,
        methods: u64,
        events: &mut Vec<(i64, Event)>,
        facts: &mut Vec<Fact>,
    ) {
        // Pauses of every length that a time can have in the file, and none.
        let mut pause = || random.below(1 << 22) >> random.below(24);
        let (thread, stack, before) = (self.id, self.stack.clone(), self.time);
        let (time, length) = (before + pause(), pause());
        let (method, small) = (random.below(methods) as i64, random.below(3) as i64);
        let mut note = |event, stack: &[i64], weight| {
            facts.push(Fact { event, thread, stack: stack.to_vec(), time, weight })
        };
        let (first, second) = match if stack.is_empty() { 0 } else { random.below(24) } {
            0..12 if stack.len() < 6 => {
                self.stack.push(method);
                (Enter(method), None)
            }
            0..18 => (Leave(self.stack.pop().unwrap()), None),
            18 => {
                let trace = (small == 0).then(|| vec![method, 0]);
                note("allocations", trace.as_ref().unwrap_or(&stack), 24 + length % 100);
                (Allocate(small, 24 + length as i64 % 100, trace), None)
            }
            19 => {
                note("exceptions", &stack, 1);
                (Throw(None), Some(Clause(small as u8, method)))
            }
            20 => {
                note("monitors", &stack, length);
                (
                    Monitor(CONTENTION, small, None),
                    Some(Monitor(if small == 0 { FAILED } else { ACQUIRED }, small, None)),
                )
            }
            21 => {
                note("samples", &[&stack[..], &[method]].concat(), 1);
                let trace = [method].into_iter().chain(stack.iter().rev().copied()).collect();
                (Sample(thread as i64, code_of(method), trace), Some(Helper(None)))
            }
            22 if small == 0 => (Phase(6, 0), Some(Phase(9, 0))),
            22 => (Phase(0, small as u8 - 1), Some(Phase(5, small as u8 - 1))),
            _ => {
                let others = [
                    Move(20, 21),
                    Resize(method),
                    Handle(small, method % 2 == 0, None),
                    HeapShot(vec![(small, 24)]),
                ];
                (others[random.below(4) as usize].clone(), Some(Finalizer))
            }
        };
        self.time = time + second.as_ref().map_or(0, |_| length);
        events
            .extend([(time as i64, first)].into_iter().chain(second.map(|event| (self.time as i64, event))));
        if !stack.is_empty() {
            facts.push(Fact { event: "calls", thread, stack, time: before, weight: self.time - before });
        }
    }
}
