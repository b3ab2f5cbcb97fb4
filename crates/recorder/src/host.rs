//! This machine: its clocks, its CPUs and its kernel.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use rustix::time::{ClockId, clock_gettime};
use stackmill_model::{BuildId, Clock, Host};

/// The kernel's first symbol is among the first lines, after those of the CPUs' own data.
const MAX_LINES_BEFORE_ANCHOR: usize = 4096;

fn read_clock(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The time on the clock of the records, in nanoseconds.
pub fn now() -> u64 {
    read_clock(ClockId::Monotonic).cast_unsigned()
}

pub(crate) fn clock() -> Clock {
    Clock { time: now(), unix_ns: read_clock(ClockId::Realtime), is_estimated: false }
}

pub(crate) fn online_cpus() -> io::Result<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in fs::read_to_string("/sys/devices/system/cpu/online")?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last] = [first, last].map(|number| number.parse::<usize>().map_err(io::Error::other));
        cpus.extend(first?..=last?);
    }
    Ok(cpus)
}

/// The machine, and its name.
pub(crate) fn describe(has_kernel: bool) -> (Host, Vec<u8>) {
    let names = rustix::system::uname();
    let text_address = if has_kernel { text_address() } else { None };
    let host = Host {
        machine: Some(std::env::consts::ARCH.to_owned()),
        release: Some(names.release().to_string_lossy().into_owned()),
        kernel_build_id: stackmill_sys::kernel_build_id().map(|id| BuildId(id.into())),
        kernel_anchor: text_address.map(|address| (b"_stext"[..].into(), address)),
        ..Host::default()
    };
    (host, names.nodename().to_bytes().to_vec())
}

fn text_address() -> Option<u64> {
    let lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let line = lines.take(MAX_LINES_BEFORE_ANCHOR).find(|line| line.ends_with(" _stext"))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
}
