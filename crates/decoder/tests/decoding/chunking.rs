//! What a log gives does not depend on where reads cut it, on its envelopes, or on a restart.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackmill_decoder::{Decoder, Format, Step, Trace};
use stackmill_model::{Fill, Place, Sample, Site, SiteTable, Source, Stack, Visitor};

use stackmill_testkit::Random;

use crate::support::fixture;

/// A log of which only so many bytes have been written. More than its length means that it has ended.
struct Growing {
    bytes: Bytes,
    position: usize,
    written: Arc<AtomicUsize>,
}

impl Source for Growing {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        let (start, written) = (self.position - unread.len(), self.written.load(Relaxed));
        if self.position >= written.min(self.bytes.len()) {
            return Ok(if written > self.bytes.len() { Fill::End } else { Fill::Waiting });
        }
        self.position = written.min(self.bytes.len());
        Ok(Fill::More(self.bytes.slice(start..self.position)))
    }
}

/// Each sample and each rejection as text.
#[derive(Default)]
struct Listing {
    entries: Vec<String>,
    /// Without what envelopes add.
    stacks: Vec<String>,
    lines: u64,
    sites: SiteTable,
}

impl Visitor for Listing {
    fn admit(&mut self, _: &mut Sample<'_>) -> bool {
        true
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        let Stack::Sites(sites) = stack else { panic!("a log has names") };
        let names = sites.iter().map(|&site| match self.sites.get(site) {
            Site::Named(location) => {
                format!(
                    "{}:{}",
                    String::from_utf8_lossy(&location.frames[0].function),
                    location.frames[0].line
                )
            }
            _ => panic!("a log has names"),
        });
        let stack = format!("{:?} {} {:?}", sample.event.kind, sample.weight, Vec::from_iter(names));
        let labels = Vec::from_iter(sample.labels.iter().map(|label| label.value.text()));
        self.entries
            .push(format!("{stack} {labels:?} {:?}", (sample.unix_ns, sample.pid, sample.tid, sample.comm)));
        self.stacks.push(stack);
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.entries.push(format!("{}: {cause}", place.after_lines(self.lines)));
    }

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }

    fn count_lines(&mut self, all: u64, _: u64) {
        self.lines += all;
    }
}

struct Reading {
    decoder: Box<dyn Decoder>,
    written: Arc<AtomicUsize>,
    listing: Listing,
}

impl Reading {
    fn new(format: &Format, bytes: &[u8], is_live: bool) -> Self {
        let written = Arc::new(AtomicUsize::new(0));
        let source =
            Box::new(Growing { bytes: Bytes::copy_from_slice(bytes), position: 0, written: written.clone() });
        let trace = Trace { source, parts: Vec::new(), perf: Default::default(), is_live, inherited: None };
        Self { decoder: (format.open)(trace).unwrap(), written, listing: Listing::default() }
    }

    fn read_to(&mut self, written: usize) {
        self.written.store(written, Relaxed);
        while let Step::Batch(batch) = self.decoder.step().unwrap() {
            batch.decode(&mut self.listing);
        }
    }

    fn finish(mut self) -> Listing {
        self.read_to(usize::MAX);
        self.listing.entries.sort();
        self.listing.stacks.sort();
        self.listing
    }
}

fn whole(text: &[u8]) -> Listing {
    Reading::new(Format::of(text).unwrap(), text, false).finish()
}

/// Every text log among the fixtures whose records stand alone.
fn logs() -> Vec<(String, Vec<u8>)> {
    let root = stackmill_testkit::testdata("");
    let services = std::fs::read_dir(root.join("service-logs/recorded")).unwrap();
    let mut names = Vec::from_iter(
        services.map(|file| format!("service-logs/recorded/{}", file.unwrap().file_name().display())),
    );
    names.extend(
        ["eu-stack", "faulthandler", "gdb", "go", "go-profile", "jstack", "traceback"]
            .map(|name| format!("logs/recorded/{name}.txt")),
    );
    names.extend(
        ["bcc", "bpftrace", "bpftrace-json", "dtrace", "systemtap"]
            .map(|name| format!("logs/written/{name}.txt")),
    );
    names.sort();
    let with_last_newline = |name: String| {
        let text = [fixture(&name).trim_ascii_end(), b"\n"].concat();
        (name, text)
    };
    names.into_iter().map(with_last_newline).collect()
}

/// Enough copies for the decoder to parse only the end of a chunk.
fn repeated(text: &[u8]) -> Vec<u8> {
    text.repeat(2 + 50_000 / text.len())
}

fn lines(text: &[u8]) -> impl Iterator<Item = String> {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| String::from_utf8_lossy(line).into_owned())
}

/// Puts a line of one of two writers into an envelope.
type Wrap<'a> = &'a dyn Fn(&str, usize) -> String;

fn in_docker(line: &str, stream: &str) -> String {
    let text = serde_json::to_string(line).unwrap();
    format!("{{\"log\":{text},\"stream\":\"{stream}\",\"time\":\"2026-01-05T10:00:00.123456789Z\"}}\n")
}

proptest! {
    #![proptest_config(Config {
        cases: 2,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn reads_of_any_size_give_the_same(sizes in prop::collection::vec(prop_oneof![1..300usize, 17_000..30_000usize], 40)) {
        for (name, once) in logs() {
            let text = repeated(&once);
            let mut reading = Reading::new(Format::of(&text).unwrap(), &text, true);
            // A decoder is opened once the format has shown.
            let mut written = once.len();
            for size in &sizes {
                reading.read_to(written.min(text.len()));
                written += size;
            }
            prop_assert_eq!(reading.finish().entries, whole(&text).entries, "{}", name);
        }
    }

    #[test]
    fn a_restart_at_the_replay_offset_loses_and_doubles_nothing(place: prop::sample::Index) {
        let mut restarts = 0;
        for (name, once) in logs() {
            let text = repeated(&once);
            let format = Format::of(&text).unwrap();
            let stop = once.len() + place.index(text.len() - once.len());
            let mut first = Reading::new(format, &text, true);
            first.read_to(once.len());
            first.read_to(stop);
            let Some(offset) = first.decoder.replay_offset().map(|offset| offset as usize) else { continue };
            let mut second = Reading::new(format, &text[offset..], true);
            second.read_to(stop - offset);
            second.listing = first.listing;
            prop_assert_eq!(second.finish().stacks, whole(&text).stacks, "{} at {}", name, stop);
            restarts += 1;
        }
        prop_assert!(restarts > 20);
    }

    #[test]
    fn envelopes_change_no_stack(turns in prop::collection::vec(any::<bool>(), 1..20), part_len in 10..200usize) {
        let is_bare = |name: &str| !["syslog", "journal", "cri"].iter().any(|word| name.contains(word));
        for (name, text) in logs().into_iter().filter(|(name, _)| is_bare(name)) {
            let expected = whole(&text.repeat(2)).stacks;
            let wrappers: [Wrap<'_>; 4] = [
                &|line, writer| {
                    let parts = Vec::from_iter(line.chars());
                    parts.chunks(part_len).map(|part| in_docker(&String::from_iter(part), ["stdout", "stderr"][writer])).collect()
                },
                &|line, writer| format!("web-{writer}  | 2026-01-05T10:00:00.123456789Z {line}"),
                &|line, writer| format!("[pod/web-{writer}/app] {line}"),
                &|line, writer| format!("2026-01-05T10:00:00Z {} F {line}", ["stdout", "stderr"][writer]),
            ];
            for wrap in wrappers {
                let mut writers = [lines(&text), lines(&text)];
                let mut mixed = String::new();
                for &turn in turns.iter().chain(&[false, true]).cycle().take(30 * lines(&text).count()) {
                    let writer = usize::from(turn);
                    mixed.extend(writers[writer].next().map(|line| wrap(&line, writer)));
                }
                prop_assert_eq!(&whole(mixed.as_bytes()).stacks, &expected, "{}: {}", name, mixed.lines().next().unwrap());
            }
        }
    }
}

/// A few runs of lines from any of the logs, of which some are cut or have a byte changed.
fn spliced(logs: &[Vec<&[u8]>], random: &mut Random) -> Vec<u8> {
    let mut text = Vec::new();
    for _ in 0..=random.index(4) {
        let log = &logs[random.index(logs.len())];
        for line in log.iter().skip(random.index(log.len())).take(1 + random.index(12)) {
            let (mut line, at) = (line.to_vec(), random.index(line.len()));
            match random.index(16) {
                0 => line.truncate(at),
                1 => drop(line.drain(..at)),
                2 => drop(line.drain(at..line.len() - 1)),
                3 => line[at] = b"\0\n\t :()[]{}\"\\#|0\xff"[random.index(17)],
                _ => {}
            }
            text.extend(line);
        }
    }
    text
}

#[test]
fn spliced_logs_cause_no_panic_and_keep_their_count_of_lines() {
    let logs = logs();
    let lines = Vec::from_iter(
        logs.iter().map(|(_, text)| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'))),
    );
    let cases = std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let mut random = Random::new(seed);
        let text = [&b"start\n"[..], &spliced(&lines, &mut random)].concat();
        Format::of(&text);
        let mut reading = Reading::new(Format::named("log").unwrap(), &text, true);
        reading.read_to(random.index(text.len()));
        reading.decoder.flush();
        reading.read_to(text.len());
        let counted = reading.finish().lines as usize;
        if !text.contains(&0) {
            assert_eq!(
                counted,
                text.split_inclusive(|&byte| byte == b'\n').count(),
                "{}",
                String::from_utf8_lossy(&text)
            );
        }
    }
}
