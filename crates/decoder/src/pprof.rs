//! pprof profiles: ours, Go's and any other. Each type of value is an event.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use prost::encoding::decode_varint;
use stackmill_model::{
    Batch, BuildId, Diagnostic, Event, Frame, Location, ModuleName, Origin, Place, Sample, Stack, Text, Unit,
    Visitor, pprof,
};

use crate::cursor::{Cursor, Supply};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, WINDOW};

/// Protobuf's own limit.
const MAX_BYTES: usize = 2 << 30;
/// Strings, functions, locations and mappings together. Each takes many times its size in memory.
const MAX_ENTRIES: usize = 1 << 24;
/// Enough for the deepest stack.
const MAX_SAMPLE: usize = 8 << 20;
const SAMPLE_FIELD: u64 = 2;
const SAMPLES_PER_BATCH: usize = 8192;

pub const FORMAT: Format = Format {
    // A large one is mapped, and so its size is known before it takes any memory.
    needs_seeking: |head| head.len() >= WINDOW,
    max_bytes: MAX_BYTES as u64,
    can_grow: false,
    ..Format::new("pprof", recognises, open)
};

fn recognises(head: &[u8]) -> bool {
    let mut whole = Fields::new(head, 0);
    let (fields, len, is_cut) = (whole.by_ref().count(), whole.at, whole.is_cut);
    (len == head.len() && fields >= 2 || is_cut && fields >= 3)
        && head[..len].iter().any(|&byte| byte < b'\t')
}

/// The fields of a profile, as far as they are whole.
struct Fields<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Whether they end in a sound one that is cut.
    is_cut: bool,
}

struct Field<'a> {
    /// With its key.
    place: Range<usize>,
    /// The content, if it is a sample.
    sample: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, is_cut: false }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let mut rest = &self.bytes[self.at..];
        let key = decode_varint(&mut rest).ok()?;
        let content = match (key >> 3, key & 7) {
            (7..=10 | 12..=31, 0) => decode_varint(&mut rest).ok().map(|_| &[][..]),
            (1..=6 | 11 | 13 | 16..=31, 2) => {
                decode_varint(&mut rest).ok().and_then(|size| rest.split_off(..size.try_into().ok()?))
            }
            _ => return None,
        };
        self.is_cut = content.is_none();
        let sample = Some(content?).filter(|_| key >> 3 == SAMPLE_FIELD);
        let start = std::mem::replace(&mut self.at, self.bytes.len() - rest.len());
        Some(Field { place: start..self.at, sample })
    }
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut cursor = Cursor::new(trace.source);
    if cursor.source().size().is_some_and(|size| size >= MAX_BYTES as u64)
        || cursor.need(MAX_BYTES) == Supply::Ready
    {
        return Err(DecodeError::Unreadable(
            "it is larger than 2 GiB, the limit of a pprof profile".to_owned(),
        ));
    }
    let bytes = cursor.place().0.bytes.clone();
    let mut fields = Fields::new(&bytes, 0);
    if fields.by_ref().filter(|field| field.sample.is_none()).nth(MAX_ENTRIES).is_some() {
        return Err(DecodeError::Unreadable(
            "it has more strings, functions and locations than the limit of 16,777,216".to_owned(),
        ));
    }
    let len = fields.at;
    let cut = (len < bytes.len())
        .then(|| Diagnostic::damage_at(Place::Byte(len as u64), "the profile is cut off or damaged here"));
    let damage = cursor.failure().map(Diagnostic::damage).or(cut);
    let unreadable =
        |cause: String| DecodeError::Unreadable(damage.as_ref().map_or(cause, Diagnostic::to_string));
    // The samples stay where they are, so that their number costs no memory.
    let mut profile = pprof::Profile::default();
    for field in Fields::new(&bytes, 0).filter(|field| field.sample.is_none()) {
        profile.merge(bytes.slice(field.place)).map_err(|cause| unreadable(cause.to_string()))?;
    }
    let tables = Tables::new(profile, bytes).map_err(unreadable)?;
    Ok(Box::new(Pprof { tables: Arc::new(tables), next: 0, diagnostics: damage.into_iter().collect() }))
}

struct Tables {
    /// The whole profile.
    bytes: Bytes,
    strings: Vec<Text>,
    locations: HashMap<u64, Location>,
    /// Each with the index of its value.
    events: Vec<(Arc<Event>, usize)>,
    /// The index of the value that counts samples.
    count: Option<usize>,
    decimals: u8,
    is_ours: bool,
}

impl Tables {
    fn new(profile: pprof::Profile, bytes: Bytes) -> Result<Self, String> {
        let comment = |prefix: &str| {
            profile
                .comments
                .iter()
                .find_map(|&index| profile.strings.get(index as usize)?.to_str().ok()?.strip_prefix(prefix))
        };
        let version = comment(pprof::VERSION_COMMENT);
        if let Some(newer) =
            version.filter(|version| !version.parse().is_ok_and(|version: u32| version <= pprof::VERSION))
        {
            return Err(format!(
                "it is a stackmill profile of version {newer}, which needs a newer stackmill"
            ));
        }
        let own = |prefix| comment(prefix).filter(|_| version.is_some());
        let text = |text: &Bytes| {
            if version.is_some() { pprof::decode_text(text).into() } else { Text::from(&**text) }
        };
        let mut tables = Self {
            strings: profile.strings.iter().map(text).collect(),
            decimals: own(pprof::DECIMALS_COMMENT)
                .and_then(|decimals| decimals.parse().ok())
                .filter(|&decimals| decimals <= 9)
                .unwrap_or(0),
            is_ours: version.is_some(),
            bytes,
            locations: HashMap::default(),
            events: Vec::new(),
            count: None,
        };
        tables.read_events(&profile, own(pprof::EVENT_COMMENT)).ok_or("it names no type of value")?;
        let mappings =
            profile.mappings.iter().map(|mapping| (mapping.id, (mapping, tables.module(mapping)))).collect();
        let functions = profile.functions.iter().map(|function| (function.id, function)).collect();
        let locations = profile
            .locations
            .iter()
            .filter_map(|location| Some((location.id, tables.location(location, &mappings, &functions)?)));
        tables.locations = locations.collect();
        for (origin, prefix) in pprof::ORIGIN_COMMENTS {
            for id in own(prefix).unwrap_or_default().split(' ').filter_map(|id| id.parse().ok()) {
                tables.locations.entry(id).and_modify(|location| location.origin = origin);
            }
        }
        Ok(tables)
    }

    fn text(&self, index: u64) -> Option<&Text> {
        self.strings.get(usize::try_from(index).ok()?).filter(|text| !text.is_empty())
    }

    fn read_events(&mut self, profile: &pprof::Profile, own_name: Option<&str>) -> Option<()> {
        let types = &profile.sample_types;
        let is_count = |kind: &pprof::SampleType| {
            self.text(kind.name).is_some_and(|name| matches!(&**name, b"samples" | b"sample"))
        };
        let count = types.iter().position(is_count);
        let chosen = types.iter().position(|kind| kind.name == profile.default_sample_type && kind.name != 0);
        let default = chosen.unwrap_or(types.len().checked_sub(1)?);
        for (index, kind) in
            types.iter().enumerate().filter(|&(index, _)| Some(index) != count || index == default)
        {
            let unit = match self.text(kind.unit).map(|unit| &**unit) {
                _ if Some(index) == count => Unit::Samples,
                Some(b"nanoseconds") => Unit::Nanoseconds,
                Some(b"bytes") => Unit::Bytes,
                _ => Unit::Events,
            };
            let name = own_name.map_or(self.text(kind.name)?.to_str_lossy(), Into::into);
            let event = Event {
                rank: if index == default { 0 } else { index as u32 + 1 },
                is_named: name != "samples",
                ..Event::new(name, unit)
            };
            self.events.push((Arc::new(event), index));
        }
        // Fractions are no count of samples.
        self.count = count.filter(|_| self.decimals == 0 || types.len() > 1);
        Some(())
    }

    fn module(&self, mapping: &pprof::Mapping) -> Option<Arc<ModuleName>> {
        let digits =
            |id: &Text| id.chunks(2).map(|pair| u8::from_str_radix(pair.to_str().ok()?, 16).ok()).collect();
        let build_id = self.text(mapping.build_id).and_then(digits).map(BuildId);
        Some(Arc::new(ModuleName { path: self.text(mapping.path)?.clone(), build_id }))
    }

    fn location(
        &self,
        stored: &pprof::Location,
        mappings: &HashMap<u64, (&pprof::Mapping, Option<Arc<ModuleName>>)>,
        functions: &HashMap<u64, &pprof::Function>,
    ) -> Option<Location> {
        let mut location =
            Location { address: Some(stored.address).filter(|&address| address != 0), ..Location::default() };
        if let Some((mapping, module)) = mappings.get(&stored.mapping) {
            location.module.clone_from(module);
            location.offset = location
                .address
                .filter(|_| mapping.start != 0)
                .and_then(|address| address.checked_sub(mapping.start)?.checked_add(mapping.file_offset));
            location.address.take_if(|_| self.is_ours && mapping.start >> 56 == pprof::MADE_UP_START >> 56);
        }
        location.origin =
            Origin::of(location.module.as_ref().map_or(b"", |module| &module.path), location.address);
        for (depth, line) in stored.lines.iter().enumerate().filter(|(_, line)| line.function != 0) {
            let function = functions.get(&line.function)?;
            let (name, system_name) = (self.text(function.name), self.text(function.system_name));
            location.frames.push(Frame {
                function: name.or(system_name).cloned().unwrap_or_default(),
                linkage_name: system_name
                    .filter(|&mangled| name.is_some_and(|name| name != mangled))
                    .cloned(),
                file: self.text(function.file).cloned(),
                line: line.line.try_into().unwrap_or(0),
                inlined: depth + 1 < stored.lines.len(),
            });
        }
        let stand_ins =
            || [false, true].map(|with_address| location.clone().into_unnamed(with_address).frames);
        let is_unnamed = location.frames.is_empty() || self.is_ours && stand_ins().contains(&location.frames);
        Some(if is_unnamed { location.into_unnamed(false) } else { location })
    }
}

struct Pprof {
    tables: Arc<Tables>,
    /// Where the next batch starts.
    next: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Decoder for Pprof {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let fields = Fields::new(&self.tables.bytes, self.next);
        let mut samples = fields.filter(|field| field.sample.is_some()).take(SAMPLES_PER_BATCH);
        let Some(first) = samples.next() else { return Ok(Step::End) };
        self.next = samples.last().map_or(first.place.end, |last| last.place.end);
        Ok(Step::Batch(Box::new(Samples(self.tables.clone(), first.place.start..self.next))))
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}

/// Those in a part of the profile.
struct Samples(Arc<Tables>, Range<usize>);

impl Batch for Samples {
    fn byte_size(&self) -> usize {
        self.1.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let (tables, mut stored, mut sites) = (&*self.0, pprof::Sample::default(), Vec::new());
        let mut labelled_events = HashMap::default();
        for field in Fields::new(&tables.bytes[..self.1.end], self.1.start) {
            let Some(bytes) = field.sample else { continue };
            let place = Place::Byte((field.place.end - bytes.len()) as u64);
            if bytes.len() > MAX_SAMPLE {
                visitor.reject(place, "the sample is longer than the limit of 8 MiB");
                continue;
            }
            stored.clear();
            if stored.merge(bytes).is_err()
                || tables.events.iter().any(|&(_, index)| index >= stored.values.len())
            {
                visitor.reject(place, "the sample is malformed");
                continue;
            }
            let label = |keys: &[&[u8]]| {
                stored
                    .labels
                    .iter()
                    .find(|label| tables.text(label.key).is_some_and(|key| keys.contains(&&**key)))
            };
            let number = |keys| {
                label(keys).and_then(|label| {
                    tables
                        .text(label.text)
                        .map_or(Some(label.number), |text| text.to_str().ok()?.parse().ok())
                })
            };
            let text = |keys| label(keys).map(|label| tables.text(label.text).map_or(&[][..], |text| text));
            let count = tables.count.and_then(|index| u64::try_from(*stored.values.get(index)?).ok());
            for (event, index) in &tables.events {
                let event = text(&[b"event"]).filter(|_| tables.is_ours).map_or(event, |name| {
                    labelled_events
                        .entry(name)
                        .or_insert_with(|| Arc::new(Event::new(name.to_str_lossy(), event.unit)))
                });
                let value = stored.values[*index];
                let mut sample = Sample {
                    comm: text(&[b"comm", b"thread_comm", b"thread_name"]),
                    pid: number(&[b"pid"]),
                    tid: number(&[b"tid", b"thread_id"]),
                    cpu: number(&[b"cpu"]).and_then(|cpu| cpu.try_into().ok()),
                    count: count.filter(|_| value >= 0).unwrap_or(1),
                    decimals: tables.decimals,
                    ..Sample::new(event, value.unsigned_abs())
                };
                if value == 0 && count.unwrap_or(0) == 0 || !visitor.admit(&mut sample) {
                    continue;
                }
                let table = visitor.sites();
                sites.clear();
                sites.extend(
                    stored.locations.iter().rev().map_while(|id| {
                        table.describe(&id.to_le_bytes(), || tables.locations.get(id).cloned())
                    }),
                );
                match () {
                    () if value < 0 => {
                        visitor.reject(place, "the value is negative, as in a difference of profiles")
                    }
                    () if sites.len() > MAX_FRAMES => visitor.reject(place, TOO_DEEP),
                    () if sites.len() < stored.locations.len() => {
                        visitor.reject(place, "the sample refers to a location that is missing")
                    }
                    () => visitor.keep(&sample, Stack::Sites(&sites)),
                }
            }
        }
    }
}
