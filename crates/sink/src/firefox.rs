//! The Firefox Profiler's processed format, pinned to version 55, which the viewer upgrades.
//! In that version every thread has tables of its own.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};
use stackmill_model::text::base_name;
use stackmill_model::{Interner, ModuleName, Origin, Text, Unit};

use crate::sample_table::{SampleTable, SampleTableWriter, ThreadKey, ThreadSamples, function_key, lossy};
use crate::writer::RowWriter;

const NS_PER_MS: f64 = 1e6;
const LIBRARY_RESOURCE: u8 = 1;

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(SampleTableWriter { table: SampleTable::default(), write })
}

fn write(table: &SampleTable, out: &mut dyn Write) -> io::Result<()> {
    let time_zero = table
        .threads
        .values()
        .flat_map(|thread_samples| &thread_samples.samples)
        .filter_map(|sample| sample.time)
        .min();
    let mut libraries = Interner::default();
    // A grey category has to be there, as the default.
    let categories = [("User", "yellow"), ("Kernel", "orange"), ("JIT", "green"), ("Other", "grey")]
        .map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    let meta = json!({
        "preprocessedProfileVersion": 55, "version": 24, "product": "stackmill", "interval": interval(table), "startTime": 0,
        "processType": 0, "stackwalk": 1, "symbolicated": true, "markerSchema": [], "categories": categories,
    });
    write!(out, r#"{{"meta":{meta},"threads":["#)?;
    // The profiler needs at least one thread.
    let empty_key = ThreadKey::default();
    let empty_samples = ThreadSamples::default();
    let mut threads = Vec::from_iter(&table.threads);
    if threads.is_empty() {
        threads.push((&empty_key, &empty_samples));
    }
    for (index, (key, thread_samples)) in threads.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        serde_json::to_writer(
            &mut *out,
            &thread(table, index, key, thread_samples, time_zero.unwrap_or(0), &mut libraries),
        )?;
    }
    let library = |module: &Arc<ModuleName>| {
        let name = lossy(base_name(&module.path));
        let path = lossy(&module.path);
        let id = module.build_id.as_ref().map(ToString::to_string);
        json!({"name": name, "path": path, "debugName": name, "debugPath": path, "breakpadId": "", "codeId": id, "arch": null})
    };
    writeln!(out, r#"],"libs":{}}}"#, Value::from_iter(libraries.values.iter().map(library)))
}

/// The usual time between two samples of a thread, in milliseconds.
fn interval(table: &SampleTable) -> f64 {
    let pairs =
        table.threads.values().flat_map(|thread_samples| thread_samples.samples.windows(2).take(1000));
    let mut gaps: Vec<_> =
        pairs.filter_map(|pair| pair[1].time?.checked_sub(pair[0].time?)).filter(|&gap| gap > 0).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).map_or(1.0, |&gap| gap as f64 / NS_PER_MS)
}

/// One thread's tables.
#[derive(Default)]
struct ThreadTables {
    /// Each frame is a location, and the index of one of its frames.
    frames: Interner<(u32, usize)>,
    /// Each stack is a prefix and a frame.
    stacks: Interner<(Option<u32>, u32)>,
    /// For each stack of the [`SampleTable`] that has been met, its index in `stacks`.
    known: HashMap<u32, Option<u32>>,
}

impl ThreadTables {
    fn stack(&mut self, table: &SampleTable, leaf: u32) -> Option<u32> {
        let link = |stack: u32| table.stacks.values[stack as usize];
        let unknown = std::iter::successors(Some(leaf), |&stack| link(stack).0)
            .take_while(|stack| !self.known.contains_key(stack));
        for stack in unknown.collect::<Vec<_>>().into_iter().rev() {
            let (parent, location) = link(stack);
            let frames = (0..table.locations.values[location as usize].frames.len()).rev();
            let mut prefix = parent.and_then(|parent| self.known[&parent]);
            for frame in frames {
                let frame = self.frames.intern((location, frame));
                prefix = Some(self.stacks.intern((prefix, frame)));
            }
            self.known.insert(stack, prefix);
        }
        self.known[&leaf]
    }
}

fn thread(
    table: &SampleTable,
    index: usize,
    key: &ThreadKey,
    thread_samples: &ThreadSamples,
    time_zero: u64,
    libraries: &mut Interner<Arc<ModuleName>>,
) -> Value {
    let mut samples: Vec<_> = thread_samples.samples.iter().collect();
    samples.sort_by_key(|sample| sample.time);
    let mut tables = ThreadTables::default();
    let (weight_type, per_unit) = match key.unit {
        Unit::Nanoseconds => ("tracing-ms", NS_PER_MS),
        Unit::Bytes => ("bytes", 1.0),
        Unit::Samples | Unit::Events => ("samples", 1.0),
    };
    let time = |(position, time): (usize, Option<u64>)| {
        time.map_or(position as f64, |time| (time - time_zero) as f64 / NS_PER_MS)
    };
    let samples = json!({
        "length": samples.len(), "weightType": weight_type,
        "stack": Value::from_iter(samples.iter().map(|sample| tables.stack(table, sample.stack))),
        "time": Value::from_iter(samples.iter().map(|sample| sample.time).enumerate().map(time)),
        "weight": Value::from_iter(samples.iter().map(|sample| sample.weight.to_f64() / per_unit)),
    });

    let mut strings = Interner::<Text>::default();
    let mut functions = Interner::default();
    let mut resources = Interner::default();
    let mut function = Vec::new();
    let mut address = Vec::new();
    let mut depth = Vec::new();
    let mut line = Vec::new();
    let mut category = Vec::new();
    for &(location, position) in &tables.frames.values {
        let location = &table.locations.values[location as usize];
        let frame = &location.frames[position];
        let resource = location.module.clone().map_or(-1, |module| i64::from(resources.intern(module)));
        function.push(functions.intern((function_key(frame), resource)));
        address.push(location.offset.and_then(|offset| i32::try_from(offset).ok()).unwrap_or(-1));
        depth.push(location.frames.len() - 1 - position);
        line.push((frame.line != 0).then_some(frame.line));
        category.push(
            [Origin::User, Origin::Kernel, Origin::Jit].iter().position(|&origin| origin == location.origin),
        );
    }
    let frames = function.len();
    let functions = functions.values;
    let resources = resources.values;
    let all = |value: Value, count: usize| Value::from(vec![value; count]);
    let name = table.title(key, thread_samples);
    json!({
        "stackmill": thread_samples.stored(key), "name": name, "processName": name, "pid": key.pid.or(key.tid).unwrap_or(0).to_string(), "tid": key.tid.unwrap_or(index as i64),
        "isMainThread": key.pid == key.tid, "processType": "default", "processStartupTime": 0, "processShutdownTime": null,
        "registerTime": 0, "unregisterTime": null, "pausedRanges": [], "samples": samples,
        "stackTable": {
            "length": tables.stacks.values.len(),
            "prefix": Value::from_iter(tables.stacks.values.iter().map(|&(prefix, _)| prefix)),
            "frame": Value::from_iter(tables.stacks.values.iter().map(|&(_, frame)| frame)),
        },
        "frameTable": {
            "length": frames, "func": function, "address": address, "inlineDepth": depth, "line": line, "category": category,
            "column": all(Value::Null, frames), "subcategory": all(0.into(), frames), "nativeSymbol": all(Value::Null, frames),
            "innerWindowID": all(0.into(), frames),
        },
        "funcTable": {
            "length": functions.len(),
            "name": Value::from_iter(functions.iter().map(|((name, _), _)| strings.intern(name.clone()))),
            "fileName": Value::from_iter(functions.iter().map(|((_, file), _)| file.clone().map(|file| strings.intern(file)))),
            "resource": Value::from_iter(functions.iter().map(|&(_, resource)| resource)),
            "lineNumber": all(Value::Null, functions.len()), "columnNumber": all(Value::Null, functions.len()),
            "isJS": all(false.into(), functions.len()), "relevantForJS": all(false.into(), functions.len()),
        },
        "resourceTable": {
            "length": resources.len(), "host": all(Value::Null, resources.len()), "type": all(LIBRARY_RESOURCE.into(), resources.len()),
            "lib": Value::from_iter(resources.iter().map(|module| libraries.intern(module.clone()))),
            "name": Value::from_iter(resources.iter().map(|module| strings.intern(base_name(&module.path).into()))),
        },
        "nativeSymbols": {"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []},
        "markers": {"length": 0, "name": [], "startTime": [], "endTime": [], "phase": [], "category": [], "data": []},
        "stringArray": Value::from_iter(strings.values.iter().map(|text| lossy(text))),
    })
}
