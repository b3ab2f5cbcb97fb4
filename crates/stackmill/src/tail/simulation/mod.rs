//! A seeded simulation. Several logs are written, rotated and compressed on a real file system, between any two steps
//! of a `tail` that stalls, stops, is killed and finds its disk full. Time is simulated.
//!
//! Every sample has a stack of its own. None may be in the windows twice. One may be missing only if its file was
//! removed, and either a gap in its log was reported after that, or a second writer added it to a rotated file.

mod log;

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stackmill_decoder::{DecodeError, Findings};
use stackmill_engine::{LiveInput, LiveStep};
use stackmill_model::{Event, Severity};
use stackmill_testkit::{Folder, Random, parse_stacks};

use self::log::{Log, Policy};
use super::follower::Follower;
use crate::plan::Plan;
use crate::{Config, ErrorKind, Progress};

const SERVICES: [&str; 4] = ["api", "db", "mail", "web"];
const KILLED: &str = "killed";

struct World {
    folder: Folder,
    random: Random,
    logs: Vec<Log>,
    steps_left: u64,
    time_ms: u64,
    samples: u64,
    /// For each log, the samples that have been removed, and those of them that a gap was reported after.
    removed: Vec<Vec<u64>>,
    excused: Vec<u64>,
    gaps: u64,
    /// The paths that have been made unwritable.
    blocked: Vec<&'static str>,
}

/// What happens to the run, and not to the files.
enum Trouble {
    Stall,
    Stop,
    Kill,
    FullDisk,
}

impl World {
    fn new(seed: u64, steps: u64, prunes: bool) -> Self {
        let (folder, mut random) = (Folder::empty(), Random::new(seed));
        let new_log = |service| {
            Log::new(folder.path(format!("logs/{service}.log")), Policy::random(&mut random, prunes))
        };
        let logs = Vec::from(SERVICES.map(new_log));
        let removed = vec![Vec::new(); logs.len()];
        let (excused, blocked) = Default::default();
        Self {
            folder,
            random,
            logs,
            steps_left: steps,
            time_ms: 1_000_000,
            samples: 0,
            removed,
            excused,
            gaps: 0,
            blocked,
        }
    }

    fn write(&mut self, index: usize) {
        self.time_ms += self.random.below(150);
        let time_ms = match self.random.below(200) {
            0 => self.time_ms * 50,
            1..10 => self.time_ms - self.random.below(3000),
            _ => self.time_ms,
        };
        self.logs[index].write(self.samples, time_ms, &mut self.random);
        self.samples += 1;
    }

    fn step(&mut self) -> Option<Trouble> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let index = self.random.index(self.logs.len());
        match self.random.below(200) {
            0..3 => return Some(Trouble::Stall),
            3 => return Some(Trouble::Stop),
            4..7 => return Some(Trouble::Kill),
            7 => return Some(Trouble::FullDisk),
            // A reboot.
            8 if self.random.below(4) == 0 => self.time_ms = 1_000_000,
            _ if self.logs[index].is_rotating() => {
                for _ in 0..=self.random.below(6) {
                    self.logs[index].go_on_rotating();
                }
            }
            9..40 => self.logs[index].begin_rotation(),
            40 => (0..500).for_each(|_| self.write(index)),
            _ => (0..=self.random.below(4)).for_each(|_| self.write(index)),
        }
        self.removed[index].append(&mut self.logs[index].removed);
        self.excused.append(&mut self.logs[index].removed_late);
        None
    }

    /// Goes on for a while without `tail`.
    fn run_unobserved(&mut self) {
        let limit = [3, 20, 200][self.random.index(3)];
        for _ in 0..self.random.below(limit) {
            self.step();
        }
    }

    fn finish_writing(&mut self) {
        for log in &mut self.logs {
            log.finish_record();
            while log.is_rotating() {
                log.go_on_rotating();
            }
        }
    }

    /// Makes either the checkpoint or the next window of a new folder fail.
    fn fill_disk(&mut self) {
        if self.blocked.is_empty() {
            let path = [".state.stackmill-tmp", "out/windows"][self.random.index(2)];
            self.blocked.push(path);
            if path.starts_with('.') {
                fs::create_dir(self.folder.path(path)).unwrap();
            } else {
                self.put_windows_away();
                self.folder.append(path, "");
            }
        }
    }

    fn free_disk(&mut self) {
        for path in self.blocked.drain(..).map(|path| self.folder.path(path)) {
            fs::remove_dir(&path).or_else(|_| fs::remove_file(&path)).unwrap();
        }
    }

    fn put_windows_away(&mut self) {
        fs::create_dir_all(self.folder.path("out/windows")).unwrap();
        let taken = self.folder.path(format!("out/taken{}", self.steps_left));
        fs::rename(self.folder.path("out/windows"), taken).unwrap();
    }

    fn note_gap(&mut self, message: &str) {
        let index = SERVICES.iter().position(|service| message.contains(&format!("/{service}.log")));
        self.excused.append(&mut self.removed[index.expect(message)]);
        self.gaps += 1;
    }

    /// How often each sample is in the windows.
    fn counts(&self) -> BTreeMap<u64, u64> {
        let mut counts = BTreeMap::new();
        for entry in walkdir::WalkDir::new(self.folder.path("out")).into_iter().flatten() {
            assert!(!entry.file_name().to_str().unwrap().starts_with('.'), "{entry:?} is left");
            let text = if entry.file_type().is_file() {
                fs::read_to_string(entry.path()).unwrap()
            } else {
                continue;
            };
            for (stack, weight) in parse_stacks(&text) {
                assert!(stack.starts_with("app;main;"), "{stack}");
                *counts.entry(stack.rsplit_once(";s").unwrap().1.parse().unwrap()).or_default() += weight;
            }
        }
        counts
    }
}

/// Lets the world act between the follower's steps.
struct Interleaved {
    follower: Follower,
    world: Arc<Mutex<World>>,
    progress: Progress,
    now: Instant,
}

impl LiveInput for Interleaved {
    fn step(&mut self) -> Result<LiveStep, DecodeError> {
        loop {
            let mut world = self.world.lock().unwrap();
            let acts = world.random.below(12) == 0;
            match if acts { world.step() } else { None } {
                None => {}
                Some(Trouble::Stall) => {
                    world.run_unobserved();
                    self.now += Duration::from_millis(world.random.below(100_000));
                }
                Some(Trouble::Stop) => self.progress.stop(),
                Some(Trouble::Kill) => return Err(DecodeError::Unreadable(KILLED.to_owned())),
                Some(Trouble::FullDisk) => world.fill_disk(),
            }
            if world.steps_left == 0 {
                world.finish_writing();
            }
            self.now += Duration::from_millis(world.random.below(10));
            let pause = Duration::from_millis(25 + world.random.below(400));
            drop(world);
            match self.follower.advance(self.now)? {
                Some(LiveStep::Idle) => self.now += pause,
                Some(step) => return Ok(step),
                None => {}
            }
        }
    }

    fn finish(self: Box<Self>) -> (Findings, Arc<[Arc<Event>]>) {
        Box::new(self.follower).finish()
    }
}

fn config_of(world: &World, seed: u64) -> Config {
    let inputs = match seed % 4 {
        0 => vec!["logs".to_owned()],
        1 => vec!["logs/*.log".to_owned()],
        2 => vec!["logs/*.log*".to_owned()],
        _ => Vec::from(SERVICES.map(|service| format!("logs/{service}.log"))),
    };
    let mut config = Config::new(inputs.iter().map(|input| world.folder.path(input)));
    config.output.push(world.folder.path("out/windows/{event}-{start}.folded"));
    let follow = config.follow.get_or_insert_default();
    follow.window = Duration::from_secs(5);
    follow.checkpoint = Some(world.folder.path("state"));
    follow.idle_exit = Some(Duration::from_secs(10));
    config
}

/// Returns whether the run has ended by itself.
fn run_once(world: &Arc<Mutex<World>>, config: &Config) -> bool {
    let plan = Arc::new(Plan::new(config.clone()).unwrap());
    let (progress, listening) = (plan.progress.clone(), world.clone());
    progress.set_listener(move |notice| {
        assert!(
            notice.severity != Severity::Damage || notice.message.contains("a gap"),
            "{}",
            notice.message
        );
        if notice.severity == Severity::Damage {
            listening.lock().unwrap().note_gap(&notice.message);
        }
    });
    let own = world.clone();
    let wrap =
        move |follower| Box::new(Interleaved { follower, world: own, progress, now: Instant::now() }) as _;
    let result = super::run_with(&plan, None, true, wrap);
    match &result {
        Ok(summary) => assert_eq!(summary.samples.rejected, 0, "{summary:?}"),
        Err(error) if error.kind() == ErrorKind::Output => {
            assert!(!world.lock().unwrap().blocked.is_empty(), "{error}")
        }
        Err(error) => assert!(error.to_string().ends_with(KILLED), "{error}"),
    }
    result.is_ok() && !plan.progress.is_stop_requested()
}

/// Returns how many gaps were reported.
fn simulate(seed: u64, steps: u64, prunes: bool) -> u64 {
    let mut start = World::new(seed, 0, prunes);
    (0..SERVICES.len()).for_each(|index| start.write(index));
    let config = config_of(&start, seed);
    let world = Arc::new(Mutex::new(start));
    assert!(run_once(&world, &config));

    world.lock().unwrap().steps_left = steps;
    let mut runs = 1;
    loop {
        let is_last = world.lock().unwrap().steps_left == 0;
        let has_ended = run_once(&world, &config);
        runs += 1;
        let mut world = world.lock().unwrap();
        if is_last && has_ended {
            break;
        }
        world.free_disk();
        world.run_unobserved();
    }

    let world = world.lock().unwrap();
    let policies = Vec::from_iter(world.logs.iter().map(|log| log.policy));
    let counts = world.counts();
    let doubled =
        Vec::from_iter(counts.iter().filter(|(_, count)| **count > 1).map(|(number, _)| number).take(20));
    assert!(doubled.is_empty(), "seed {seed}: {doubled:?} are doubled; {policies:?}");
    let excused = std::collections::BTreeSet::from_iter(&world.excused);
    let missing = Vec::from_iter((0..world.samples).filter(|number| !counts.contains_key(number)));
    let silent = Vec::from_iter(missing.iter().filter(|number| !excused.contains(number)).take(20));
    assert!(silent.is_empty(), "seed {seed}: {silent:?} are missing without a gap; {policies:?}");
    assert!(
        prunes || world.gaps == 0,
        "seed {seed}: a gap was reported though nothing was removed; {policies:?}"
    );
    let (samples, gaps) = (world.samples, world.gaps);
    println!(
        "seed {seed}: {steps} steps, {runs} runs, {samples} samples, {} of them in {gaps} gaps",
        missing.len()
    );
    gaps
}

#[test]
fn the_windows_add_up_to_what_was_written() {
    for seed in 0..8 {
        simulate(seed, 400, false);
    }
}

#[test]
fn what_is_removed_unread_is_reported_as_a_gap() {
    let gaps: u64 = (8..16).map(|seed| simulate(seed, 500, true)).sum();
    assert!(gaps > 0, "no seed has lost an unread file");
}

#[test]
fn a_truncation_just_after_a_restart_doubles_nothing() {
    simulate(301, 500, false);
}

#[test]
fn a_copy_of_a_log_that_is_known_by_a_few_bytes_is_read() {
    simulate(567, 500, false);
}

#[test]
fn a_half_compressed_file_hides_no_gap() {
    simulate(346, 500, true);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_steps() {
    simulate(100, 100_000, true);
}

#[test]
#[ignore = "takes minutes"]
fn many_seeds() {
    for seed in 200..400 {
        simulate(seed, 500, seed % 8 < 4);
    }
}
