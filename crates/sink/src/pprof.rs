//! pprof: how a named profile is stored, moved and merged.
//!
//! Tables come before samples, so that a file that is cut off keeps the samples before the cut.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;
use stackmill_model::pprof::{self, MADE_UP_SIZE, MADE_UP_START, SampleType};
use stackmill_model::{
    Context, Interner, Location, LocationTree, ModuleName, NodeKey, Origin, Text, Unit, ValueType,
};

const SAMPLES_PER_WRITE: usize = 1024;

#[derive(Default)]
struct Tables {
    strings: Interner<Text>,
    functions: Interner<pprof::Function>,
    /// A module and its start, where it has a real one.
    mappings: Interner<(Arc<ModuleName>, Option<u64>)>,
    locations: Vec<pprof::Location>,
    /// By label, the id of a location that stands alone; 0 if it has none yet.
    single: Vec<u64>,
    /// A log gives inlined frames apart from their host, but pprof wants them in one location.
    joined: HashMap<Vec<u32>, u64>,
    /// By [`Origin`], the ids of the locations for which a reader would guess another.
    origins: [Vec<String>; 3],
    contexts: HashMap<u32, Vec<pprof::Label>>,
}

pub(crate) fn write(profile: &LocationTree, out: &mut dyn Write) -> io::Result<()> {
    let too_large = |_| io::Error::other("pprof cannot hold a weight of 2^63 or more");
    i64::try_from(profile.tree.total()).map_err(too_large)?;
    let mut tables = Tables { single: vec![0; profile.labels.len()], ..Tables::default() };
    tables.string(b"");
    let mut sample = pprof::Sample::default();
    profile.tree.try_for_each_stack(|path, _| {
        tables.describe(path, &profile.labels, &mut sample);
        io::Result::Ok(())
    })?;
    out.write_all(&tables.header(&profile.value_type).encode_to_vec())?;

    // Protobuf messages that follow each other read as one.
    let mut run = pprof::Profile::default();
    profile.tree.try_for_each_stack(|path, tally| {
        tables.describe(path, &profile.labels, &mut sample);
        sample.values.clear();
        sample.values.extend((profile.value_type.unit != Unit::Samples).then_some(tally.samples as i64));
        sample.values.push(tally.weight as i64);
        run.samples.push(sample.encode_to_vec().into());
        if run.samples.len() < SAMPLES_PER_WRITE {
            Ok(())
        } else {
            out.write_all(&std::mem::take(&mut run).encode_to_vec())
        }
    })?;
    out.write_all(&run.encode_to_vec())
}

impl Tables {
    fn string(&mut self, text: &[u8]) -> u64 {
        self.strings.number(text.into()).into()
    }

    /// Sets a sample's labels and locations, adding to the tables what they lack.
    fn describe(&mut self, path: &[u32], labels: &[NodeKey], sample: &mut pprof::Sample) {
        let Some((&root, stack)) = path.split_first() else { return };
        if let (NodeKey::Context(context), false) =
            (&labels[root as usize], self.contexts.contains_key(&root))
        {
            let described = self.labels(context);
            self.contexts.insert(root, described);
        }
        sample.labels.clone_from(self.contexts.entry(root).or_default());
        let location = |label: &u32| labels[*label as usize].location();
        let lacks_host = |label: &u32| {
            location(label).and_then(|location| location.frames.last()).is_some_and(|frame| frame.inlined)
        };
        sample.locations.clear();
        for run in stack.chunk_by(|_, callee| lacks_host(callee)) {
            let known = if let [only] = run {
                self.single[*only as usize]
            } else {
                self.joined.get(run).copied().unwrap_or(0)
            };
            let id = if known == 0 {
                self.add_location(&run.iter().filter_map(location).collect::<Vec<_>>())
            } else {
                known
            };
            match run {
                [only] => self.single[*only as usize] = id,
                _ if known == 0 => _ = self.joined.insert(run.to_vec(), id),
                _ => {}
            }
            sample.locations.push(id);
        }
        sample.locations.reverse();
    }

    /// Ids are text, since a numeric label of 0 would vanish.
    fn labels(&mut self, context: &Context) -> Vec<pprof::Label> {
        let digits = |number: Option<i64>| Some(Text::from(number?.to_string().as_bytes()));
        let Context { comm, pid, tid, cpu, event, file } = context.clone();
        let fields = [
            ("comm", comm),
            ("pid", digits(pid)),
            ("tid", digits(tid)),
            ("cpu", digits(cpu.map(i64::from))),
            ("event", event),
            ("file", file),
        ];
        let label = |(key, text): (&str, Option<Text>)| {
            Some(pprof::Label { text: self.string(&text?), key: self.string(key.as_bytes()), number: 0 })
        };
        fields.into_iter().filter_map(label).collect()
    }

    /// `run` is a location, and those inlined into it, outermost first.
    fn add_location(&mut self, run: &[&Location]) -> u64 {
        let mut stored =
            pprof::Location { id: self.locations.len() as u64 + 1, ..pprof::Location::default() };
        if let Some(&Location { ref module, offset, address, origin, .. }) = run.first().copied() {
            if origin != Origin::of(module.as_ref().map_or(b"", |module| &module.path), address) {
                self.origins[origin as usize].push(stored.id.to_string());
            }
            stored.address = address.unwrap_or(0);
            if let Some(module) = module {
                let start = address
                    .or(offset.is_none().then_some(0))
                    .map(|address| offset.map_or(0, |offset| address.wrapping_sub(offset)));
                let number = u64::from(self.mappings.number((module.clone(), start)));
                stored.mapping = number + 1;
                stored.address =
                    address.or(offset.map(|offset| made_up_start(number).wrapping_add(offset))).unwrap_or(0);
            }
        }
        for frame in run.iter().rev().flat_map(|location| &location.frames) {
            let [name, system_name, file] =
                [Some(&frame.function), frame.linkage_name.as_ref(), frame.file.as_ref()]
                    .map(|text| text.map_or(0, |text| self.strings.number(text.clone()).into()));
            let function = self.functions.number(pprof::Function { id: 0, name, system_name, file });
            stored.lines.push(pprof::Line { function: u64::from(function) + 1, line: frame.line.into() });
        }
        self.locations.push(stored);
        self.locations.len() as u64
    }

    fn header(&mut self, value_type: &ValueType) -> pprof::Profile {
        let mut sample_type = |name: &str, unit: &str| SampleType {
            name: self.string(name.as_bytes()),
            unit: self.string(unit.as_bytes()),
        };
        let is_cpu_time =
            matches!(value_type.event.split(':').next(), Some("cpu-clock" | "task-clock" | "cpu-time"));
        let scaled = format!("1e-{}", value_type.decimals);
        let count = if value_type.decimals == 0 { "count" } else { &scaled };
        let sample_types = match value_type.unit {
            Unit::Samples => vec![sample_type("samples", count)],
            Unit::Events => vec![
                sample_type("samples", "count"),
                sample_type(if value_type.event == "samples" { "events" } else { &value_type.event }, count),
            ],
            Unit::Nanoseconds => vec![
                sample_type("samples", "count"),
                sample_type(if is_cpu_time { "cpu" } else { &value_type.event }, "nanoseconds"),
            ],
            Unit::Bytes => vec![sample_type("samples", "count"), sample_type(&value_type.event, "bytes")],
        };
        let mut comments = vec![format!("{}{}", pprof::VERSION_COMMENT, pprof::VERSION)];
        comments.extend(
            (!value_type.event.is_empty()).then(|| format!("{}{}", pprof::EVENT_COMMENT, value_type.event)),
        );
        comments.extend(
            (value_type.decimals > 0).then(|| format!("{}{}", pprof::DECIMALS_COMMENT, value_type.decimals)),
        );
        for (origin, prefix) in pprof::ORIGIN_COMMENTS {
            let ids = &self.origins[origin as usize];
            comments.extend((!ids.is_empty()).then(|| format!("{prefix}{}", ids.join(" "))));
        }
        let mapping = |(number, (module, start)): (u64, (Arc<ModuleName>, Option<u64>))| pprof::Mapping {
            id: number + 1,
            start: start.unwrap_or(made_up_start(number)),
            limit: if start == Some(0) {
                u64::MAX
            } else {
                start.unwrap_or(made_up_start(number)).saturating_add(MADE_UP_SIZE)
            },
            file_offset: 0,
            path: self.strings.number(module.path.clone()).into(),
            build_id: module
                .build_id
                .as_ref()
                .map_or(0, |id| self.strings.number(id.to_string().as_bytes().into()).into()),
            // Otherwise pprof looks for the binary.
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inline_frames: true,
        };
        pprof::Profile {
            mappings: (0..).zip(self.mappings.values.clone()).map(mapping).collect(),
            comments: comments.iter().map(|comment| self.string(comment.as_bytes())).collect(),
            period_type: sample_types.last().copied(),
            sample_types,
            locations: std::mem::take(&mut self.locations),
            functions: (1..)
                .zip(&self.functions.values)
                .map(|(id, function)| pprof::Function { id, ..*function })
                .collect(),
            strings: self.strings.values.iter().map(|text| pprof::encode_text(text)).collect(),
            ..pprof::Profile::default()
        }
    }
}

fn made_up_start(number: u64) -> u64 {
    MADE_UP_START + number * MADE_UP_SIZE
}
