//! speedscope's format: a profile for each thread, its samples in order and laid end to end.

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;
use stackmill_model::{Interner, Location, Unit};

use crate::sample_table::{SampleTable, SampleTableWriter, ThreadKey, ThreadSamples, function_key, lossy};
use crate::writer::RowWriter;

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(SampleTableWriter { table: SampleTable::default(), write })
}

fn write(table: &SampleTable, out: &mut dyn Write) -> io::Result<()> {
    let mut functions = Interner::default();
    let frames_of = |location: &Arc<Location>| {
        location.frames.iter().map(|frame| functions.intern(function_key(frame))).collect()
    };
    let frames: Vec<Vec<u32>> = table.locations.values.iter().map(frames_of).collect();
    // The schema allows no null.
    let shared = functions.values.iter().map(|(name, file)| match file {
        Some(file) => json!({"name": lossy(name), "file": lossy(file)}),
        None => json!({"name": lossy(name)}),
    });
    out.write_all(br#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"stackmill","name":"stackmill","shared":"#)?;
    serde_json::to_writer(&mut *out, &json!({"frames": shared.collect::<Vec<_>>()}))?;
    out.write_all(br#","profiles":["#)?;
    if table.threads.is_empty() {
        write_profile("no samples", &ThreadKey::default(), &ThreadSamples::default(), |_| Vec::new(), out)?;
    }
    // The first profile is the one that opens, so the busiest thread goes first.
    let mut threads: Vec<_> = table.threads.iter().collect();
    threads.sort_by_key(|(_, thread_samples)| std::cmp::Reverse(thread_samples.samples.len()));
    for (index, (key, thread_samples)) in threads.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        let name = table.title(key, thread_samples)
            + &key.tid.or(key.pid).map(|id| format!(" {id}")).unwrap_or_default();
        let leaf_first = |stack| {
            table.locations_of(stack).flat_map(|location| &frames[location as usize]).copied().collect()
        };
        write_profile(&name, key, thread_samples, leaf_first, out)?;
    }
    out.write_all(b"]}\n")
}

fn write_profile(
    name: &str,
    key: &ThreadKey,
    thread_samples: &ThreadSamples,
    leaf_first: impl Fn(u32) -> Vec<u32>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let unit = match key.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Samples | Unit::Events => "none",
    };
    let total = thread_samples.samples.iter().fold(0.0, |total, sample| total + sample.weight.to_f64());
    write!(
        out,
        r#"{{"type":"sampled","name":{},"stackmill":{},"unit":"{unit}","startValue":0,"endValue":{total},"samples":["#,
        json!(name),
        json!(thread_samples.stored(key))
    )?;
    for (index, sample) in thread_samples.samples.iter().enumerate() {
        let mut stack = leaf_first(sample.stack);
        stack.reverse();
        if index > 0 {
            out.write_all(b",")?;
        }
        out.write_all(&serde_json::to_vec(&stack)?)?;
    }
    out.write_all(br#"],"weights":["#)?;
    for (index, sample) in thread_samples.samples.iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write!(out, "{}", sample.weight)?;
    }
    out.write_all(b"]}")
}
