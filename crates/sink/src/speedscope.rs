//! speedscope's format: a profile for each thread, its samples in order and laid end to end.

use std::io::{self, Write};

use serde_json::json;
use stackmill_model::{Interner, Unit};

use crate::RowWriter;
use crate::timelines::{Gatherer, SampleTable, ThreadSamples, identity, lossy};

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(Gatherer(SampleTable::default(), write))
}

fn write(timelines: &SampleTable, out: &mut dyn Write) -> io::Result<()> {
    let mut functions = Interner::default();
    let frames_of = |location: &std::sync::Arc<stackmill_model::Location>| {
        location.frames.iter().map(|frame| functions.number(identity(frame))).collect()
    };
    let frames: Vec<Vec<u32>> = timelines.locations.values.iter().map(frames_of).collect();
    // The schema allows no null.
    let shared = functions.values.iter().map(|(name, file)| match file {
        Some(file) => json!({"name": lossy(name), "file": lossy(file)}),
        None => json!({"name": lossy(name)}),
    });
    out.write_all(br#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"stackmill","name":"stackmill","shared":"#)?;
    serde_json::to_writer(&mut *out, &json!({"frames": shared.collect::<Vec<_>>()}))?;
    out.write_all(br#","profiles":["#)?;
    if timelines.threads.is_empty() {
        write_profile("no samples", &ThreadSamples::default(), |_| Vec::new(), out)?;
    }
    // The first profile is the one that opens, so the busiest thread goes first.
    let mut threads: Vec<_> = timelines.threads.iter().collect();
    threads.sort_by_key(|(_, timeline)| std::cmp::Reverse(timeline.samples.len()));
    for (index, (key, timeline)) in threads.into_iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        let name =
            timelines.title(key, timeline) + &key.1.or(key.0).map(|id| format!(" {id}")).unwrap_or_default();
        let leaf_first = |stack| {
            timelines.ancestry(stack).flat_map(|location| &frames[location as usize]).copied().collect()
        };
        write_profile(&name, timeline, leaf_first, out)?;
    }
    out.write_all(b"]}\n")
}

fn write_profile(
    name: &str,
    timeline: &ThreadSamples,
    leaf_first: impl Fn(u32) -> Vec<u32>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let unit = match timeline.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Samples | Unit::Events => "none",
    };
    let total = timeline.samples.iter().fold(0.0, |total, moment| total + moment.weight.to_f64());
    write!(
        out,
        r#"{{"type":"sampled","name":{},"unit":"{unit}","startValue":0,"endValue":{total},"samples":["#,
        json!(name)
    )?;
    for (index, moment) in timeline.samples.iter().enumerate() {
        let mut stack = leaf_first(moment.stack);
        stack.reverse();
        out.write_all(if index == 0 { b"" } else { b"," })?;
        out.write_all(&serde_json::to_vec(&stack)?)?;
    }
    out.write_all(br#"],"weights":["#)?;
    for (index, moment) in timeline.samples.iter().enumerate() {
        write!(out, "{}{}", if index == 0 { "" } else { "," }, moment.weight)?;
    }
    out.write_all(b"]}")
}
