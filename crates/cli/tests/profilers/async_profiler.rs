//! Chunks as async-profiler writes them, put together here: metadata first, pools last, and a clock of 2 GHz.

use stackmill_testkit::{Folder, stackmill};

use crate::stacks;

const START: u64 = 1_700_000_000_000_000_000;
const START_TICKS: u64 = 5000;
/// Each type's id is its place here plus 2. A field is `NAME TYPE`, with `*` for a key and `[` for an array.
const TYPES: [(&str, &[&str]); 15] = [
    ("boolean", &[]),
    ("long", &[]),
    ("java.lang.String", &[]),
    ("jdk.types.Symbol", &["string java.lang.String"]),
    ("jdk.types.FrameType", &["description java.lang.String"]),
    ("jdk.types.ThreadState", &["name java.lang.String"]),
    ("java.lang.Class", &["name *jdk.types.Symbol"]),
    ("java.lang.Thread", &["osName java.lang.String", "osThreadId long", "javaName java.lang.String"]),
    ("jdk.types.Method", &["type *java.lang.Class", "name *jdk.types.Symbol"]),
    ("jdk.types.StackFrame", &["method *jdk.types.Method", "lineNumber long", "type *jdk.types.FrameType"]),
    ("jdk.types.StackTrace", &["truncated boolean", "frames [jdk.types.StackFrame"]),
    ("jdk.ActiveSetting", &["startTime long", "id long", "name java.lang.String", "value java.lang.String"]),
    (
        "jdk.ExecutionSample",
        &[
            "startTime long",
            "sampledThread *java.lang.Thread",
            "stackTrace *jdk.types.StackTrace",
            "state *jdk.types.ThreadState",
        ],
    ),
    ("profiler.WallClockSample", &["startTime long", "stackTrace *jdk.types.StackTrace", "samples long"]),
    ("jdk.JavaMonitorEnter", &["startTime long", "duration long", "stackTrace *jdk.types.StackTrace"]),
];
const JAVA: &str = "shop.Till.pay";
const NATIVE: &str = "shop.Till.pay;read;do_syscall_64";

fn id(name: &str) -> u64 {
    TYPES.iter().position(|(own, _)| *own == name).unwrap() as u64 + 2
}

/// For values below 2 to the power of 56.
fn integers(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(mut value) in values {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [&integers(&[3, text.len() as u64]), text.as_bytes()].concat()
}

/// Its size is padded to five bytes.
fn event(type_id: u64, fields: &[u8]) -> Vec<u8> {
    let size = 6 + fields.len() as u64;
    let padded = (0..5).map(|index| (size >> (7 * index)) as u8 & 0x7f | if index < 4 { 0x80 } else { 0 });
    [&Vec::from_iter(padded), &[type_id as u8][..], fields].concat()
}

fn metadata() -> Vec<u8> {
    let (mut strings, mut elements) = (Vec::new(), Vec::new());
    let mut element = |name: &str, attributes: &[(&str, &str)], children: usize| {
        let mut number = |text: &str| {
            strings.push(string(text));
            strings.len() as u64 - 1
        };
        elements.extend([number(name), attributes.len() as u64]);
        elements.extend(attributes.iter().flat_map(|(key, value)| [number(key), number(value)]));
        elements.push(children as u64);
    };
    element("root", &[], 1);
    element("metadata", &[], TYPES.len());
    for (name, fields) in TYPES {
        element("class", &[("name", name), ("id", &id(name).to_string())], fields.len());
        for (name, class) in fields.iter().map(|field| field.split_once(' ').unwrap()) {
            let class_id = id(class.trim_start_matches(['*', '['])).to_string();
            let mut attributes = vec![("name", name), ("class", &class_id)];
            attributes.extend(class.starts_with('*').then_some(("constantPool", "true")));
            attributes.extend(class.starts_with('[').then_some(("dimension", "1")));
            element("field", &attributes, 0);
        }
    }
    event(0, &[integers(&[0, 0, 1, strings.len() as u64]), strings.concat(), integers(&elements)].concat())
}

/// Keys count from 0. Stack 1 is [`JAVA`], and stack 2 is [`NATIVE`].
fn checkpoint() -> Vec<u8> {
    let texts = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| string(text)));
    let numbers = |values: &[&[u64]]| Vec::from_iter(values.iter().map(|value| integers(value)));
    let pools = [
        ("jdk.types.FrameType", texts(&["JIT compiled", "Native", "Kernel"])),
        ("jdk.types.ThreadState", texts(&["STATE_DEFAULT", "STATE_SLEEPING"])),
        ("java.lang.Thread", vec![[string("C2 Compiler"), vec![77, 0]].concat()]),
        ("jdk.types.StackTrace", numbers(&[&[0, 0], &[0, 1, 0, 9, 0], &[0, 3, 2, 0, 2, 1, 0, 1, 0, 9, 0]])),
        ("jdk.types.Method", numbers(&[&[0, 3], &[1, 4], &[2, 5]])),
        ("java.lang.Class", numbers(&[&[0], &[1], &[2]])),
        ("jdk.types.Symbol", texts(&["shop/Till", "libc.so.6", "", "pay", "read", "do_syscall_64"])),
    ];
    let mut fields = integers(&[0, 0, 0, 1, pools.len() as u64]);
    for (name, values) in pools {
        fields.extend(integers(&[id(name), values.len() as u64]));
        for (key, value) in (0..).zip(values) {
            fields.extend([vec![key], value].concat());
        }
    }
    event(1, &fields)
}

fn header(size: usize, checkpoint: usize) -> Vec<u8> {
    let words = [size as u64, checkpoint as u64, 68, START, 0, START_TICKS, 2_000_000_000];
    [b"FLR\0\0\x02\0\0", words.map(u64::to_be_bytes).as_flattened(), b"\0\0\0\x01"].concat()
}

/// The settings come after the events, as they may.
fn chunk(settings: &str, events: &[Vec<u8>]) -> Vec<u8> {
    let setting =
        |(name, value)| event(id("jdk.ActiveSetting"), &[vec![0, 0], string(name), string(value)].concat());
    let settings =
        Vec::from_iter(settings.split_whitespace().map(|pair| setting(pair.split_once('=').unwrap())));
    let before = [metadata(), events.concat(), settings.concat()].concat();
    [header(68 + before.len() + checkpoint().len(), 68 + before.len()), before, checkpoint()].concat()
}

/// Two samples of [`JAVA`] without a state, and one of [`NATIVE`] that sleeps.
fn execution_samples() -> Vec<Vec<u8>> {
    let sample = |stack, state| event(id("jdk.ExecutionSample"), &integers(&[START_TICKS, 0, stack, state]));
    vec![sample(1, 0), sample(1, 0), sample(2, 1)]
}

#[test]
fn the_settings_tell_what_an_execution_sample_is_and_weighs() {
    type Stacks<'a> = &'a [(&'a str, u64)];
    let cases: [(&str, &str, Stacks<'_>); 7] = [
        ("event=cpu interval=0", "cpu", &[(JAVA, 20_000_000), (NATIVE, 10_000_000)]),
        ("event=wall interval=0", "wall", &[(JAVA, 100_000_000), (NATIVE, 50_000_000)]),
        ("event=itimer interval=7 wall=100", "cpu", &[(JAVA, 14)]),
        ("event=itimer interval=7 wall=100", "wall", &[(NATIVE, 100)]),
        ("event= wall=100", "wall", &[(JAVA, 200), (NATIVE, 100)]),
        ("event=cache-misses interval=1000", "cache-misses", &[(JAVA, 2000), (NATIVE, 1000)]),
        ("", "cpu", &[(JAVA, 2), (NATIVE, 1)]),
    ];
    for (settings, event, expected) in cases {
        // Only the first chunk has the settings.
        let bytes = [chunk(settings, &[]), chunk("", &execution_samples())].concat();
        let outcome = stackmill(&format!("fold - --by none --event {event}")).input(bytes).ok();
        assert_eq!(outcome.stacks(), stacks(expected), "{settings}");
    }
}

#[test]
fn native_frames_have_their_library_and_a_thread_its_systems_name() {
    let bytes = chunk("event=wall", &execution_samples());
    let sample = stackmill("fold - --format jsonl --where state=SLEEPING").input(&bytes[..]).ok().json();
    assert_eq!((&sample["comm"], &sample["tid"]), (&"C2 Compiler".into(), &77.into()));
    assert_eq!(sample["frames"][1]["module"], "libc.so.6");
    let annotated = stackmill("fold - --by none --annotate --lines --where state=SLEEPING").input(bytes).ok();
    assert_eq!(annotated.text(), "shop.Till.pay (Till.java:9)_[j];read;do_syscall_64_[k] 1\n");
}

#[test]
fn ticks_become_nanoseconds_and_a_batch_of_samples_counts_in_full() {
    let events = [
        event(id("jdk.JavaMonitorEnter"), &integers(&[START_TICKS + 4_000_000_000, 6_000_000_000, 1])),
        event(id("profiler.WallClockSample"), &integers(&[START_TICKS, 2, 40])),
        event(id("profiler.WallClockSample"), &integers(&[START_TICKS, 99, 1])),
    ];
    let fold = |words: &str| {
        stackmill(&format!("fold - {words}")).input(chunk("event=wall interval=5", &events)).ok()
    };
    assert_eq!(fold("").stacks(), stacks(&[(NATIVE, 200), ("[unknown]", 5)]));
    assert_eq!(fold("--weight samples").stacks(), stacks(&[(NATIVE, 40), ("[unknown]", 1)]));
    assert_eq!(fold("--event lock --format jsonl").json()["unix_ns"], START + 2_000_000_000);
    assert_eq!(fold("--event lock --time ..3").stacks(), stacks(&[(JAVA, 1_000_000_000)]));
}

#[test]
fn an_open_chunk_is_reported_and_those_before_it_are_kept() {
    let (closed, mut open) = (chunk("", &execution_samples()), chunk("", &execution_samples()));
    open[8..32].copy_from_slice([1 << 30, 0, 0].map(u64::to_be_bytes).as_flattened());
    let outcome = stackmill("fold - --by none").input([closed, open].concat()).exits(3).says("unfinished");
    assert_eq!(outcome.stacks(), stacks(&[(JAVA, 2), (NATIVE, 1)]));
}

#[test]
fn an_event_over_the_limits_is_refused_without_being_read() {
    let first = chunk("", &execution_samples());
    let huge =
        |size: u64| [first.clone(), header(1 << 40, 68), integers(&[size, 1]), vec![1; 2 << 20]].concat();
    stackmill("fold -").input(huge(300 << 20)).exits(3).says("limit of 256 MiB");
    Folder::empty().with("file", huge(3 << 30)).stackmill("fold file").exits(3).says("limit of 2 GiB");
}
