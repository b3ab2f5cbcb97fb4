//! A log of every format, with the stacks that its program or its author put into it.

use std::collections::BTreeMap;
use std::fs;

use stackmill_testkit::{Run, stackmill, testdata};

pub struct Fixture {
    pub file: &'static str,
    pub format: &'static str,
    pub filter: &'static str,
    /// In the log's order: text on the line that completes the record, its stack, and its weight.
    pub records: &'static [(&'static str, &'static str, u64)],
}

pub fn log(file: &str) -> String {
    fs::read_to_string(testdata("logs").join(file)).unwrap()
}

impl Fixture {
    pub fn fold(&self) -> Run {
        stackmill(&format!("fold - --annotate {}", self.filter))
    }

    /// The stacks of the records that are whole in the log's first `len` bytes.
    pub fn stacks_within(&self, len: usize) -> BTreeMap<String, u64> {
        let (text, mut end, mut stacks) = (log(self.file), 0, BTreeMap::new());
        for &(last_line, stack, weight) in self.records {
            end += text[end..].find(last_line).unwrap() + last_line.len();
            if end + text[end..].find('\n').unwrap() < len {
                *stacks.entry(stack.to_owned()).or_default() += weight;
            }
        }
        stacks
    }

    pub fn stacks(&self) -> BTreeMap<String, u64> {
        self.stacks_within(usize::MAX)
    }
}

const fn fixture(
    file: &'static str,
    format: &'static str,
    filter: &'static str,
    records: &'static [(&'static str, &'static str, u64)],
) -> Fixture {
    Fixture { file, format, filter, records }
}

#[rustfmt::skip]
pub const FIXTURES: &[Fixture] = &[
    fixture("recorded/perf-script.txt", "perf-script", "", &[
        ("start_thread", "pool 1 io;start_thread;worker;spin", 20_000_000),
        ("__libc_start", "work;__libc_start_call_main;main;spin", 20_000_000),
    ]),
    fixture("written/perf-script.txt", "perf-script", "", &[
        ("main+", "my app;main;spin;mix_[i]", 1000),
        ("perf-20.map", "java;Lapp/Main:::run_[j];[libc.so.6];vfs_read_[k]", 300),
    ]),
    fixture("recorded/valgrind.txt", "valgrind", "", &[("main (", "main;overrun", 1)]),
    fixture("recorded/valgrind.txt", "valgrind", "--event leaks", &[
        ("main (work.c:39)\n==00:00:00:03", "main;small;grab_[i];malloc", 1000),
        ("work.c:41", "main;large;grab_[i];malloc", 40_000),
    ]),
    fixture("recorded/massif.txt", "massif", "", &[
        ("work.c:41)\n n1: 1000 0x109222: grab (work.c:20)\n  n1: 1000 0x109222: small (work.c:21)\n", "main;large;grab_[i]", 40_000),
        ("work.c:39", "main;small;grab_[i]", 1000),
    ]),
    fixture("recorded/gdb.txt", "gdb", "", &[
        ("clone3", "pool 1 io;clone3;start_thread;worker;park;rest_[i];__libc_pause", 1),
        ("in main", "work;main;ready", 1),
    ]),
    fixture("recorded/eu-stack.txt", "eu-stack", "", &[
        (" _start", "_start;__libc_start_main_impl;__libc_start_call_main;main;park;rest_[i];__libc_pause", 1),
        ("__clone3", "__clone3;start_thread;worker;park;rest_[i];__libc_pause", 1),
    ]),
    fixture("recorded/jstack.txt", "jstack", "--comm holder*,Signal*", &[
        ("Dump.main", "holder \"one\": x;Dump.main;Dump.hold;java.lang.Thread.sleep", 1),
        ("Signal Dispatcher", "Signal Dispatcher;[unknown]", 1),
    ]),
    fixture("recorded/go.txt", "go", "", &[
        ("dump.go:23", "main.main;runtime/pprof.(*Profile).WriteTo;runtime/pprof.writeGoroutine;runtime/pprof.writeGoroutineStacks", 1),
        ("dump.go:20", "main.(*Pool).Wait;main.(*Pool).take_[i]", 1),
        ("dump.go:20", "main.(*Pool).Wait;main.(*Pool).take_[i]", 1),
    ]),
    fixture("recorded/go-profile.txt", "go", "--hide pprof", &[
        ("dump.go:15", "main.(*Pool).Wait;main.(*Pool).take", 2),
        ("proc.go", "runtime.main;main.main", 1),
    ]),
    fixture("recorded/faulthandler.txt", "python", "", &[("line 24", "<module>;dump", 1), ("line 25", "<module>", 1)]),
    fixture("recorded/traceback.txt", "python", "", &[
        ("ZeroDivisionError", "<module>;total;descend;descend;descend;descend;descend;descend", 1),
    ]),
    fixture("written/bpftrace.txt", "bpftrace", "", &[
        ("]: 30", "my app;main;Pair::operator[](int);read;vfs_read", 30),
        ("]: 5", "my app;main;spin;mix_[i]", 5),
        ("]: 2", "idle", 2),
    ]),
    fixture("written/bpftrace.txt", "bpftrace", "--event @bytes", &[("]: 4096", "write", 4096)]),
    fixture("written/bpftrace-json.txt", "bpftrace-json", "", &[(": 30", "app;main;read", 30), (": 5", "app;main;spin", 5)]),
    fixture("written/bcc.txt", "bcc", "", &[(" 57", "app (v2);main;read;vfs_read", 57), (" 3", "other;main;spin", 3)]),
    fixture("written/systemtap.txt", "systemtap", "", &[("\t2404", "main;vfs_read_[k]", 2404), ("\t17", "main;spin", 17)]),
    fixture("written/dtrace.txt", "dtrace", "", &[(" 19", "main;Pool::take(int);read_[k]", 19), (" 250", "main;spin", 250)]),
    fixture("written/sample.txt", "sample", "", &[
        ("6 spin", "render;main;spin(int)", 6),
        ("3 read", "render;main;read", 3),
        ("Thread_7002", "render;main", 1),
        ("4 worker", "Thread_7002;worker", 4),
    ]),
    fixture("written/vtune.csv", "vtune", "", &[
        ("main", "main", 10_000_000),
        ("swap", "main;pair<int, int>::swap", 1_250_000_000),
        ("read", "main;read", 200_000),
    ]),
    fixture("written/vsprof.csv", "vsprof", "", &[
        ("Main", "App.exe;App.Main(string[])", 1),
        ("Parse", "App.exe;App.Main(string[]);App.Parse(int, int)", 1200),
        ("Print", "App.exe;App.Main(string[]);App.Print()", 7),
    ]),
    fixture("written/ghcprof.txt", "ghcprof", "", &[
        ("1900", "MAIN.MAIN;Main.main", 25),
        ("8000", "MAIN.MAIN;Main.main;Main.größe", 175),
    ]),
    fixture("written/xctrace.xml", "xctrace", "", &[
        ("</row>", "Main Thread;main;Pool<int>::take()", 1_000_000),
        ("</row>", "Main Thread;main;spin", 1_000_000),
        ("</row>", "Main Thread;main;Pool<int>::take()", 1_000_000),
    ]),
    fixture("written/folded.txt", "folded", "", &[
        (" 12", "main;walk;walk;visit", 12),
        (" 7", "main;parse (fast)", 7),
        (" 3", "main;walk;walk;visit", 3),
    ]),
];

/// Each format of `collapse`, with a log for it.
pub const COLLAPSIBLE: &[(&str, &str)] = &[
    ("perf", "recorded/perf-script.txt"),
    ("perf", "written/perf-script.txt"),
    ("dtrace", "written/dtrace.txt"),
    ("sample", "written/sample.txt"),
    ("vtune", "written/vtune.csv"),
    ("vsprof", "written/vsprof.csv"),
    ("xctrace", "written/xctrace.xml"),
    ("ghcprof", "written/ghcprof.txt"),
    ("recursive", "written/folded.txt"),
];
