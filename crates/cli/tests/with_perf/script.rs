//! Reads what `perf script` prints, and compares our samples with it.

use std::collections::BTreeMap;

use serde_json::Value;
use stackmill_testkit::{Folder, output_of, stackmill};

const KERNEL: &str = "[kernel.kallsyms]";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Head {
    pub time: u64,
    pub pid: i64,
    pub tid: i64,
    pub event: String,
    pub weight: u64,
    pub comm: String,
}

#[derive(Debug)]
pub struct Frame {
    /// The address or, in some versions of perf, the offset in the module.
    pub place: u64,
    pub function: String,
    pub module: String,
}

/// The samples of the folder's `perf.data`, sorted. All its events need call chains.
pub fn perf_samples(folder: &Folder) -> Vec<(Head, Vec<Frame>)> {
    let script = "script -i perf.data --ns --no-inline -F comm,pid,tid,time,period,event,ip,sym,dso";
    let text = String::from_utf8(output_of(&mut folder.perf(script))).unwrap();
    let mut samples: Vec<(Head, Vec<Frame>)> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        match (line.starts_with('\t'), &line.split_whitespace().collect::<Vec<_>>()[..]) {
            (true, [place, function, .., module]) => samples.last_mut().unwrap().1.push(Frame {
                place: hexadecimal(place),
                function: function.to_string(),
                module: module.trim_matches(['(', ')']).to_owned(),
            }),
            (false, [comm, ids, time, weight, event]) => {
                let (pid, tid) = ids.split_once('/').unwrap();
                let head = Head {
                    time: time.replace(['.', ':'], "").parse().unwrap(),
                    pid: pid.parse().unwrap(),
                    tid: tid.parse().unwrap(),
                    event: event.trim_end_matches(':').to_owned(),
                    weight: weight.parse().unwrap(),
                    comm: comm.to_string(),
                };
                samples.push((head, Vec::new()));
            }
            _ => panic!("perf script printed `{line}`"),
        }
    }
    samples.sort_by(|a, b| a.0.cmp(&b.0));
    samples
}

fn hexadecimal(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn head_of(sample: &Value) -> Head {
    let text = |key: &str| sample[key].as_str().unwrap().to_owned();
    let [time, weight] = ["time_ns", "weight"].map(|key| sample[key].as_u64().unwrap());
    let [pid, tid] = ["pid", "tid"].map(|key| sample[key].as_i64().unwrap());
    Head { time, pid, tid, event: text("event"), weight, comm: text("comm") }
}

/// Checks each sample and frame of the folder's `perf.data`, and returns the number of samples.
#[track_caller]
pub fn assert_agreement(folder: &Folder) -> usize {
    let attributes = output_of(&mut folder.perf("evlist -v -i perf.data"));
    let is_deferred = String::from_utf8(attributes).unwrap().contains("defer_callchain: 1");
    let (theirs, trace) = (perf_samples(folder), folder.path("perf.data"));
    let mut totals = BTreeMap::<&str, (u64, u64)>::new();
    for (head, _) in &theirs {
        let total = totals.entry(&head.event).or_default();
        *total = (total.0 + 1, total.1 + head.weight);
    }
    let info = stackmill("info --json").arg(&trace).ok().json();
    let sampled = info["events"].as_array().unwrap().iter().filter(|event| event["samples"] != 0);
    let number = |value: &Value| value.as_u64().unwrap();
    let our_totals = sampled.map(|event| {
        (event["name"].as_str().unwrap(), (number(&event["samples"]), number(&event["weight"])))
    });
    assert_eq!(our_totals.collect::<BTreeMap<_, _>>(), totals);

    let events: String = totals.keys().map(|event| format!(" --event {event}")).collect();
    let mut ours =
        stackmill(&format!("fold --format jsonl --no-inline{events}")).arg(&trace).ok().json_lines();
    ours.sort_by_cached_key(head_of);
    assert_eq!(ours.len(), theirs.len());
    for (sample, (head, frames)) in ours.iter().zip(&theirs) {
        let mut our_head = head_of(sample);
        // perf gives such a sample the name that its thread has when the chain comes, which may be after an exec.
        if is_deferred && frames.first().is_some_and(|leaf| leaf.module == KERNEL) {
            our_head.comm.clone_from(&head.comm);
        }
        assert_eq!(our_head, *head);
        // perf shows the zeros that end a chain.
        let depth = frames.iter().rposition(|frame| frame.place != 0).map_or(0, |last| last + 1);
        let our_frames = sample["frames"].as_array().unwrap();
        let (frames, has_all) = match &frames[..depth] {
            [kernel @ .., last] if is_deferred && is_cookie(last, kernel) => {
                (kernel, our_frames.len() >= kernel.len())
            }
            all => (all, our_frames.len() == depth),
        };
        let agree = our_frames.iter().zip(frames).all(|(ours, theirs)| is_same_frame(folder, ours, theirs));
        assert!(agree && has_all, "{sample}\n{frames:x?}");
    }
    ours.len()
}

/// Where a deferred chain comes before its sample, or never, perf shows the cookie in its place.
fn is_cookie(last: &Frame, inner: &[Frame]) -> bool {
    last.module == "[unknown]" && inner.last().is_some_and(|frame| frame.module == KERNEL)
}

/// Names count only in our own program, since other code has aliases that perf picks otherwise. It also
/// takes a section's name, such as `.plt`, for code without one.
fn is_same_frame(folder: &Folder, ours: &Value, theirs: &Frame) -> bool {
    let is_at = |key: &str| ours[key].as_str().map(hexadecimal) == Some(theirs.place);
    let is_named = std::path::Path::new(&theirs.module).starts_with(folder.root())
        && !theirs.function.contains(['[', '@', '.']);
    (is_at("address") || is_at("offset")) && (!is_named || ours["function"] == *theirs.function)
}
