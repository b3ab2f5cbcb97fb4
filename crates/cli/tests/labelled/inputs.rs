//! Small traces whose samples are known.

use stackmill_testkit::Folder;

/// One sample as `perf script` prints it. `stack` is root first, and `period` may be empty.
pub fn script_sample(comm: &str, millis: u64, period: &str, event: &str, stack: &str) -> String {
    let frames: String = stack.rsplit(';').map(|name| format!("\t10 {name} (/app)\n")).collect();
    format!("{comm} 7 {}.{:03}000: {period} {event}:\n{frames}\n", millis / 1000, millis % 1000)
}

pub fn cpu_sample(period: u64, stack: &str) -> String {
    script_sample("app", 1000, &period.to_string(), "cpu-clock", stack)
}

/// Three traces under `fleet/SERVICE/HOST/DATE/`.
pub fn fleet() -> Folder {
    Folder::empty()
        .with("fleet/api/h1/2026-12-24/cpu.txt", cpu_sample(1, "main;gzip") + &cpu_sample(2, "main;parse"))
        .with("fleet/api/h2/2026-12-25/cpu.txt", cpu_sample(10, "main;gzip"))
        .with("fleet/db/h1/2026-12-26/cpu.txt", cpu_sample(100, "main;scan"))
}

pub const FLEET_LABELS: &str = "--path-labels {service}/{host}/{date}/*";

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A protobuf message of numbers, by field.
fn numbers(fields: &[(u64, u64)]) -> Vec<u8> {
    let mut out = Vec::new();
    for &(field, value) in fields {
        varint(field << 3, &mut out);
        varint(value, &mut out);
    }
    out
}

fn nested(field: u64, content: &[u8], out: &mut Vec<u8>) {
    varint(field << 3 | 2, out);
    varint(content.len() as u64, out);
    out.extend_from_slice(content);
}

/// 2026-12-25T14:05:00Z, from `date -u -d 2026-12-25T14:05:00Z +%s`.
pub const PPROF_DATE: u64 = 1_798_207_500 * 1_000_000_000;

/// A CPU profile as Go writes it, 30 s long. Each sample is of the function `work`, with a weight and its labels.
pub fn go_profile(samples: &[(u64, &[(&str, &str)])]) -> Vec<u8> {
    let mut strings = vec!["", "cpu", "nanoseconds", "work"];
    let mut out = Vec::new();
    nested(1, &numbers(&[(1, 1), (2, 2)]), &mut out);
    for &(weight, labels) in samples {
        let mut sample = numbers(&[(1, 1), (2, weight)]);
        for &(key, value) in labels {
            let index = strings.len() as u64;
            strings.extend([key, value]);
            nested(3, &numbers(&[(1, index), (2, index + 1)]), &mut sample);
        }
        nested(2, &sample, &mut out);
    }
    let mut location = numbers(&[(1, 1)]);
    nested(4, &numbers(&[(1, 1)]), &mut location);
    nested(4, &location, &mut out);
    nested(5, &numbers(&[(1, 1), (2, 3)]), &mut out);
    for string in strings {
        nested(6, string.as_bytes(), &mut out);
    }
    out.extend(numbers(&[(9, PPROF_DATE), (10, 30_000_000_000)]));
    out
}
