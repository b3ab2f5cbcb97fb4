//! `fold`, `batch`, a branch and the sum of `tail`'s windows give what plain arithmetic does.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackmill_testkit::{Folder, Stacks, add_stacks};

use crate::inputs::script_sample;

/// In nanoseconds, in cycles and in faults.
const EVENTS: [&str; 3] = ["cpu-clock", "cycles", "page-faults"];
const COMMS: [&str; 2] = ["app", "worker"];
const STACKS: [&str; 4] = ["main", "main;parse", "main;parse;read", "main;draw"];
const SERVICES: [&str; 3] = ["api", "db", "web"];

#[derive(Clone, Debug)]
struct Sample {
    millis: u64,
    comm: usize,
    event: usize,
    period: u64,
    stack: usize,
}

#[derive(Clone, Debug)]
struct Options {
    /// `None` takes all, each under a root of its own.
    event: Option<usize>,
    counts_samples: bool,
    by_service: bool,
    without_service: Option<usize>,
    only_comm: Option<usize>,
    has_focus: bool,
    from_millis: u64,
}

impl Options {
    /// Each is a flag's name and its value, and so also a key and a value of a pipeline file.
    fn pairs(&self) -> Vec<(&'static str, String)> {
        let mut pairs = Vec::new();
        match self.event {
            Some(event) => pairs.push(("event", EVENTS[event].to_owned())),
            None => {
                pairs.extend(EVENTS.map(|event| ("event", event.to_owned())));
                pairs.push(("by", "event".to_owned()));
            }
        }
        pairs.extend(self.by_service.then(|| ("by", "service".to_owned())));
        pairs.push(("by", "comm".to_owned()));
        pairs.extend(self.counts_samples.then(|| ("weight", "samples".to_owned())));
        pairs
            .extend(self.without_service.map(|service| ("where", format!("service!={}", SERVICES[service]))));
        pairs.extend(self.only_comm.map(|comm| ("where", format!("comm={}", COMMS[comm]))));
        pairs.extend(self.has_focus.then(|| ("focus", "parse".to_owned())));
        pairs.push(("time-abs", format!("{}ms..", self.from_millis)));
        pairs
    }

    fn flags(&self) -> String {
        self.pairs().iter().map(|(name, value)| format!("--{name} {value} ")).collect()
    }

    fn keys(&self) -> String {
        let pairs = self.pairs();
        let mut names = Vec::from_iter(pairs.iter().map(|&(name, _)| name));
        names.sort_unstable();
        names.dedup();
        let line = |name: &str| {
            let values = pairs.iter().filter(|(own, _)| *own == name).map(|(_, value)| value);
            match Vec::from_iter(values)[..] {
                [only] => format!("{name} = {only:?}\n"),
                ref several => format!("{name} = {several:?}\n"),
            }
        };
        names.into_iter().map(line).collect()
    }

    fn expected(&self, traces: &[Vec<Sample>]) -> Stacks {
        let mut stacks = Stacks::new();
        for (service, trace) in traces.iter().enumerate() {
            for sample in trace {
                let is_kept = self.event.is_none_or(|event| event == sample.event)
                    && self.without_service != Some(service)
                    && self.only_comm.is_none_or(|comm| comm == sample.comm)
                    && (!self.has_focus || STACKS[sample.stack].contains("parse"))
                    && sample.millis >= self.from_millis;
                if is_kept {
                    let event = self.event.is_none().then_some(EVENTS[sample.event]);
                    let roots =
                        [event, self.by_service.then_some(SERVICES[service]), Some(COMMS[sample.comm])];
                    let frames = Vec::from_iter(roots.into_iter().flatten().chain([STACKS[sample.stack]]));
                    *stacks.entry(frames.join(";")).or_default() +=
                        if self.counts_samples { 1 } else { sample.period };
                }
            }
        }
        stacks
    }
}

fn trace() -> impl Strategy<Value = Vec<Sample>> {
    // Times are in no order, so that some samples come after their window has closed.
    let sample = (1000..9000u64, 0..COMMS.len(), 0..EVENTS.len(), 1..1000u64, 0..STACKS.len())
        .prop_map(|(millis, comm, event, period, stack)| Sample { millis, comm, event, period, stack });
    (prop::collection::vec(sample, 3..60), 0..EVENTS.len()).prop_map(|(mut samples, first)| {
        // Each trace has every event, and any of them may be its default.
        for (index, sample) in samples.iter_mut().take(EVENTS.len()).enumerate() {
            sample.event = (first + index) % EVENTS.len();
        }
        samples
    })
}

prop_compose! {
    fn options()(
        event in prop::option::weighted(0.7, 0..EVENTS.len()),
        [counts_samples, by_service, has_focus] in any::<[bool; 3]>(),
        without_service in prop::option::of(0..SERVICES.len()),
        only_comm in prop::option::of(0..COMMS.len()),
        from_millis in 0..4000u64,
    ) -> Options {
        Options { event, counts_samples, by_service, without_service, only_comm, has_focus, from_millis }
    }
}

/// The sum of several outputs, such as windows, that follow each other.
fn stacks_of(text: &str) -> Stacks {
    let mut stacks = Stacks::new();
    for (stack, weight) in text.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *stacks.entry(stack.to_owned()).or_default() += weight.parse::<u64>().unwrap();
    }
    stacks
}

proptest! {
    #![proptest_config(Config {
        cases: 12,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_command_gives_the_same_sums(traces in prop::collection::vec(trace(), 1..=SERVICES.len()), options in options()) {
        let (folder, expected) = (Folder::empty(), options.expected(&traces));
        let paths = Vec::from_iter(SERVICES[..traces.len()].iter().map(|service| format!("in/{service}/trace.txt")));
        for (path, trace) in paths.iter().zip(&traces) {
            let text = |each: &Sample| {
                script_sample(COMMS[each.comm], each.millis, &each.period.to_string(), EVENTS[each.event], STACKS[each.stack])
            };
            folder.write(path, trace.iter().map(text).collect::<String>());
        }
        let flags = format!("--path-labels {{service}}/* {}", options.flags());
        let output = |command: &str| stacks_of(&folder.stackmill(&format!("{command} {flags}")).ok().text());
        assert_eq!(output(&format!("fold {}", paths.join(" "))), expected, "fold");
        for reading in ["batch", "batch from its state"] {
            assert_eq!(output("batch in --state state"), expected, "{reading}");
        }

        let run = |command: &str, input: &str, name: &str| {
            let branches = format!("[[branch]]\noutput = '{name}'\n{}[[branch]]\noutput = '/dev/null'\n", options.keys());
            folder.write("p.toml", format!("command = '{command}'\ninput = '{input}'\npath-labels = '{{service}}/*'\n{branches}"));
            folder.stackmill("run p.toml").ok()
        };
        assert_eq!(stacks_of(&run("fold", "in/*/trace.txt", "-").text()), expected, "a branch");
        assert_eq!(stacks_of(&run("batch", "in", "-").text()), expected, "a branch of a batch");

        let mut windows = Stacks::new();
        for (path, service) in paths.iter().zip(SERVICES) {
            let tail = folder.stackmill(&format!("tail - --window 700ms --label service={service} {}", options.flags()));
            add_stacks(&mut windows, stacks_of(&tail.input(folder.read(path)).ok().text()));
        }
        assert_eq!(windows, expected, "tail");
    }
}
