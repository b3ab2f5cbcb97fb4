//! All of a profile but its samples: strings, locations, events and comments.

use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::HashMap;
use stackmill_model::text::MAX_DECIMALS;
use stackmill_model::{
    BuildId, Clock, Diagnostic, Event, EventKind, Frame, Location, ModuleName, Origin, Text, Unit, pprof,
};

use crate::TraceHeader;

/// The names that Go and the tools that follow it give their types of value.
const KINDS: [(&str, EventKind); 10] = [
    ("cpu", EventKind::Cpu),
    ("wall", EventKind::Wall),
    ("alloc_objects", EventKind::Alloc),
    ("alloc_space", EventKind::Alloc),
    ("inuse_objects", EventKind::Heap),
    ("inuse_space", EventKind::Heap),
    ("contentions", EventKind::Lock),
    ("delay", EventKind::Lock),
    ("goroutine", EventKind::Threads),
    ("goroutines", EventKind::Threads),
];

/// One type of value.
pub(super) struct Column {
    pub event: Arc<Event>,
    /// The column's place among a sample's values.
    pub index: usize,
}

pub(super) struct ProfileTables {
    /// The whole profile.
    pub bytes: Bytes,
    /// Most are parts of `bytes`, so a label that nobody asks for is never copied.
    strings: Vec<Bytes>,
    /// The copies of them that frames and modules share.
    shared: Vec<OnceLock<Text>>,
    pub locations: HashMap<u64, Arc<Location>>,
    pub columns: Vec<Column>,
    /// The index of the value that counts samples.
    pub count: Option<usize>,
    pub decimals: u8,
    is_ours: bool,
    /// Whether it is of our version 1, which tells events apart by the label `event`.
    pub has_labelled_events: bool,
    /// Whether each sample has a value in only one event's column, as in ours.
    pub has_one_event_per_sample: bool,
    pub header: TraceHeader,
    /// What was missing when it was made.
    pub diagnostics: Vec<Diagnostic>,
}

impl ProfileTables {
    pub fn new(mut profile: pprof::Profile, bytes: Bytes) -> Result<Self, String> {
        let comments = profile.comments.iter().filter_map(|&index| profile.strings.get(index as usize));
        let comments = Vec::from_iter(comments.map(|comment| comment.to_str_lossy().into_owned()));
        let version = starting_with(&comments, pprof::VERSION_COMMENT).next();
        if let Some(newer) =
            version.filter(|version| !version.parse().is_ok_and(|version: u32| version <= pprof::VERSION))
        {
            return Err(format!(
                "it is a stackmill profile of version {newer}, which needs a newer stackmill"
            ));
        }
        let is_ours = version.is_some();
        let comments = if is_ours { &comments[..] } else { &[] };
        let mut strings = std::mem::take(&mut profile.strings);
        for text in strings.iter_mut().filter(|text| is_ours && !text.is_ascii()) {
            *text = pprof::decode_text(text).into();
        }
        let shared = vec![OnceLock::new(); strings.len()];
        let decimals =
            starting_with(comments, pprof::DECIMALS_COMMENT).find_map(|decimals| decimals.parse().ok());
        let mut tables = Self {
            bytes,
            strings,
            shared,
            locations: HashMap::default(),
            columns: Vec::new(),
            count: None,
            decimals: decimals.filter(|&decimals| decimals <= MAX_DECIMALS).unwrap_or(0),
            is_ours,
            has_labelled_events: version == Some("1"),
            has_one_event_per_sample: false,
            header: TraceHeader::default(),
            diagnostics: starting_with(comments, pprof::DIAGNOSTIC_COMMENT).filter_map(inherited).collect(),
        };
        tables.read_columns(&profile, comments).ok_or("it names no type of value")?;
        tables.read_dates(&profile, comments);
        let mappings =
            profile.mappings.iter().map(|mapping| (mapping.id, (mapping, tables.module(mapping)))).collect();
        let functions = profile.functions.iter().map(|function| (function.id, function)).collect();
        tables.locations.reserve(profile.locations.len());
        for stored in &profile.locations {
            if let Some(location) = tables.location(stored, &mappings, &functions) {
                tables.locations.insert(stored.id, Arc::new(location));
            }
        }
        for (origin, prefix) in pprof::ORIGIN_COMMENTS {
            let ids = starting_with(comments, prefix).flat_map(|ids| ids.split(' '));
            for id in ids.filter_map(|id| id.parse().ok()) {
                tables.locations.entry(id).and_modify(|location| Arc::make_mut(location).origin = origin);
            }
        }
        Ok(tables)
    }

    /// `None` for the empty string, which stands for none.
    #[inline]
    pub fn text(&self, index: u64) -> Option<&[u8]> {
        self.strings.get(usize::try_from(index).ok()?).map(|text| &**text).filter(|text| !text.is_empty())
    }

    fn shared_text(&self, index: u64) -> Option<&Text> {
        let text = self.text(index)?;
        Some(self.shared.get(index as usize)?.get_or_init(|| text.into()))
    }

    fn read_columns(&mut self, profile: &pprof::Profile, comments: &[String]) -> Option<()> {
        let types = &profile.sample_types;
        let count =
            types.iter().position(|stored| matches!(self.text(stored.name), Some(b"samples" | b"sample")));
        let chosen =
            types.iter().position(|stored| stored.name == profile.default_sample_type && stored.name != 0);
        let default = chosen.unwrap_or(types.len().checked_sub(1)?);
        let indexes =
            Vec::from_iter((0..types.len()).filter(|&index| Some(index) != count || index == default));
        let described = starting_with(comments, pprof::SAMPLE_TYPE_COMMENT)
            .filter_map(|json| serde_json::from_str(json).ok());
        let mut described: Vec<Event> = described.collect();
        // Another tool has changed the columns since we wrote them.
        if described.len() != indexes.len() {
            described.clear();
        }
        self.has_one_event_per_sample = described.len() > 1;
        let own_name = starting_with(comments, pprof::EVENT_COMMENT).next();
        for (number, &index) in indexes.iter().enumerate() {
            let mut event = match described.get(number) {
                Some(event) => event.clone(),
                None => self.event_of(types[index], own_name, index, count)?,
            };
            event.rank = if index == default { 0 } else { index as u32 + 1 };
            self.columns.push(Column { event: Arc::new(event), index });
        }
        // The samples of version 1 may be of other events than its one column.
        if !self.has_labelled_events || !described.is_empty() {
            self.header.events = self.columns.iter().map(|column| column.event.clone()).collect();
        }
        // Fractions are no count of samples.
        self.count = count.filter(|_| self.decimals == 0 || types.len() > 1);
        Some(())
    }

    /// The event of the column at `index`, from pprof's own words for it.
    fn event_of(
        &self,
        stored: pprof::SampleType,
        own_name: Option<&str>,
        index: usize,
        count: Option<usize>,
    ) -> Option<Event> {
        let name = own_name.map_or(self.text(stored.name)?.to_str_lossy(), Into::into);
        let (unit, foreign_unit) = match self.text(stored.unit) {
            _ if Some(index) == count => (Unit::Samples, None),
            Some(b"nanoseconds") => (Unit::Nanoseconds, None),
            Some(b"bytes") => (Unit::Bytes, None),
            Some(unit) if unit != b"count" && !self.is_ours => {
                (Unit::Events, Some(unit.to_str_lossy().into_owned()))
            }
            _ => (Unit::Events, None),
        };
        let mut event = Event::new(&*name, unit);
        event.kind = event.kind.or(KINDS.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind));
        event.foreign_unit = foreign_unit;
        event.is_named = name != "samples";
        event.is_sampled = count.is_some();
        Some(event)
    }

    fn read_dates(&mut self, profile: &pprof::Profile, comments: &[String]) {
        if profile.time_nanos != 0 {
            let is_estimated = comments.iter().any(|comment| comment == pprof::ESTIMATED_TIME_COMMENT);
            self.header.clock = Some(Clock { time: 0, unix_ns: profile.time_nanos, is_estimated });
        }
        self.header.duration = u64::try_from(profile.duration_nanos).ok().filter(|&duration| duration > 0);
    }

    fn module(&self, mapping: &pprof::Mapping) -> Option<Arc<ModuleName>> {
        let build_id = self.text(mapping.build_id).and_then(BuildId::from_hex);
        Some(Arc::new(ModuleName { path: self.shared_text(mapping.path)?.clone(), build_id }))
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
            location.address.take_if(|_| self.is_ours && mapping.start >> 56 == pprof::SYNTHETIC_START >> 56);
        }
        location.origin =
            Origin::of(location.module.as_ref().map_or(b"", |module| &module.path), location.address);
        location.frames.reserve_exact(stored.lines.len());
        for (depth, line) in stored.lines.iter().enumerate().filter(|(_, line)| line.function != 0) {
            let function = functions.get(&line.function)?;
            let (name, system_name) =
                (self.shared_text(function.name), self.shared_text(function.system_name));
            location.frames.push(Frame {
                function: name.or(system_name).cloned().unwrap_or_default(),
                linkage_name: system_name
                    .filter(|&mangled| name.is_some_and(|name| name != mangled))
                    .cloned(),
                file: self.shared_text(function.file).cloned(),
                line: line.line.try_into().unwrap_or(0),
                inlined: depth + 1 < stored.lines.len(),
            });
        }
        if location.frames.is_empty() {
            return Some(location.into_unnamed(false));
        }
        Some(if self.is_ours { location.recognising_stand_in() } else { location })
    }
}

/// The rest of each comment that has a prefix.
fn starting_with<'a>(comments: &'a [String], prefix: &'a str) -> impl Iterator<Item = &'a str> {
    comments.iter().filter_map(move |comment| comment.strip_prefix(prefix))
}

fn inherited(json: &str) -> Option<Diagnostic> {
    serde_json::from_str(json).ok().map(pprof::StoredDiagnostic::inherited)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_is_still_unnamed_in_a_profile_of_ours() {
        let cases = [("[app]", true), ("[app+0x1a20]", true), ("[other+0x1a20]", false), ("main", false)];
        for (function, is_unnamed) in cases {
            let strings = ["", "cpu", "stackmill profile version 2", "/bin/app", function];
            let lines = vec![pprof::Line { function: 1, line: 0 }];
            let profile = pprof::Profile {
                strings: strings.map(Bytes::from).into(),
                sample_types: vec![pprof::SampleType { name: 1, unit: 0 }],
                comments: vec![2],
                mappings: vec![pprof::Mapping { id: 1, path: 3, ..Default::default() }],
                functions: vec![pprof::Function { id: 1, name: 4, ..Default::default() }],
                locations: vec![pprof::Location { id: 1, mapping: 1, address: 0, lines }],
                ..Default::default()
            };
            let location = &ProfileTables::new(profile, Bytes::new()).unwrap().locations[&1];
            assert_eq!(location.frames, [Frame::named(function.as_bytes())]);
            assert_eq!(location.is_unnamed, is_unnamed, "{function}");
        }
    }
}
