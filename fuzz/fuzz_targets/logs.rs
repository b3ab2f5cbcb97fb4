//! The other text logs. The first byte picks one from the table of formats.

#![no_main]

use std::sync::LazyLock;

use stackmill_decoder::Format;

const WITH_OWN_TARGET: [&str; 18] = [
    "perf-data",
    "mono",
    "sysprof",
    "pprof",
    "perf-script",
    "log",
    "jfr",
    "heaptrack",
    "pprof-cpu",
    "pprof-text",
    "cpuprofile",
    "heapprofile",
    "trace-event",
    "speedscope",
    "firefox",
    "stackprof",
    "jsonl",
    "parquet",
];

static FORMATS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let list = Format::list();
    let logs = list.split(", ").filter(|name| !WITH_OWN_TARGET.contains(name));
    logs.chain(["differential"]).map(str::to_owned).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((&format, rest)) = data.split_first() {
        stackmill_fuzz::read_as(&FORMATS[usize::from(format) % FORMATS.len()], rest);
    }
});
