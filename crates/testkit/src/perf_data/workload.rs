//! A made-up run of three threads on two CPUs, with the stacks that it has to fold to.

use super::*;
use crate::random::Random;
use crate::stacks::Stacks;

pub const START: u64 = 5_000_000_000;
pub const INTERVAL: u64 = 1_000_000;
const THREADS: [(Thread, &str, &str); 3] =
    [((10, 10), "app", "app"), ((10, 11), "worker", "app"), ((20, 20), "db", "db")];
const SAMPLES_PER_ROUND: usize = 50;

pub struct Workload {
    /// In time order, one each `INTERVAL` from `START`.
    pub samples: Vec<Sample>,
}

impl Workload {
    pub fn new(count: u64) -> Self {
        let mut random = Random::new(0x5eed);
        let sample = |index| {
            let frames: Vec<_> = (0..=random.below(4)).map(|_| 0x1100 + 0x100 * random.below(3)).collect();
            let sample = at(START + index * INTERVAL, &frames).by(THREADS[random.index(THREADS.len())].0);
            Sample { cpu: random.below(2) as u32, period: 1 + random.below(1000), ..sample }
        };
        Self { samples: (0..count).map(sample).collect() }
    }

    /// The names and mappings, without samples.
    pub fn preamble(platform: Platform, event: Event) -> Writer {
        let mut writer = Writer::on(platform, &[event]);
        for (thread, comm, _) in THREADS {
            writer.comm(0, thread, comm);
        }
        writer.map(0, 10, 0x1000..0x9000, 0, "/demo/app").map(0, 20, 0x1000..0x9000, 0, "/demo/db");
        writer
    }

    /// Each round holds CPU 1's samples, then CPU 0's, which are a round late.
    pub fn recorded_as(&self, platform: Platform, event: Event) -> Writer {
        let mut writer = Self::preamble(platform, event);
        let mut previous: &[Sample] = &[];
        for round in self.samples.chunks(SAMPLES_PER_ROUND).chain([&[][..]]) {
            let on_time = round.iter().filter(|sample| sample.cpu == 1);
            for sample in on_time.chain(previous.iter().filter(|sample| sample.cpu == 0)) {
                writer.sample(sample.clone());
            }
            writer.finish_round();
            previous = round;
        }
        writer
    }

    pub fn recorded(&self) -> Writer {
        self.recorded_as(X86_64, CYCLES)
    }

    /// The records of each CPU, for a folder.
    pub fn parts(&self) -> [Writer; 2] {
        let mut parts = [Writer::new(&[CYCLES]), Writer::new(&[CYCLES])];
        for sample in &self.samples {
            parts[sample.cpu as usize].sample(sample.clone());
        }
        parts
    }

    /// What `fold --addrs` has to print for the samples that pass.
    pub fn stacks_where(&self, passes: impl Fn(&Sample) -> bool) -> Stacks {
        let mut stacks = Stacks::new();
        for sample in self.samples.iter().filter(|sample| passes(sample)) {
            let (_, comm, module) = THREADS.iter().find(|known| known.0 == sample.thread).unwrap();
            let frames =
                sample.chain[1..].iter().rev().map(|address| format!(";{module}+{:#x}", address - 0x1000));
            *stacks.entry(format!("{comm}{}", frames.collect::<String>())).or_default() += sample.period;
        }
        stacks
    }

    pub fn stacks(&self) -> Stacks {
        self.stacks_where(|_| true)
    }

    pub fn times(&self) -> Vec<u64> {
        self.samples.iter().map(|sample| sample.time).collect()
    }
}
