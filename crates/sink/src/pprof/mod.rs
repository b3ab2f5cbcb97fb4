//! pprof: how a named profile is stored, moved and merged.
//!
//! Tables come before samples, so that a file that is cut off keeps the samples before the cut.

mod columns;
mod samples;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::Arc;

use prost::Message;
use stackmill_model::pprof::{self, SYNTHETIC_SIZE, SYNTHETIC_START};
use stackmill_model::text::base_name;
use stackmill_model::{
    Interner, LabelKey, LabelSet, LabelValue, Location, LocationTree, ModuleName, NodeKey, Origin, Text,
};

use self::columns::ValueColumns;
use self::samples::SampleIds;

#[derive(Default)]
struct PprofTables {
    strings: Interner<Text>,
    functions: Interner<pprof::Function>,
    /// A module and its start, where it has a real one.
    mappings: Interner<(Arc<ModuleName>, Option<u64>)>,
    locations: Vec<pprof::Location>,
    /// By [`Origin`], the ids of the locations for which a reader would guess another.
    origins: [Vec<String>; 3],
}

/// Each inlined frame of `profile` has to be in the location of its host.
pub(crate) fn write(profile: &LocationTree, out: &mut dyn Write) -> io::Result<()> {
    let too_large = |_| io::Error::other("pprof cannot hold a weight of 2^63 or more");
    i64::try_from(profile.tree.total()).map_err(too_large)?;
    let columns = ValueColumns::of(profile);
    let mut tables = PprofTables::default();
    tables.string(b"");
    let ids = tables.add_stacks(profile);
    out.write_all(&tables.header(profile, &columns)?.encode_to_vec())?;
    samples::write(profile, &ids, &columns, out)
}

impl PprofTables {
    fn string(&mut self, text: &[u8]) -> u64 {
        self.strings.intern(text.into()).into()
    }

    /// Adds the labels and the locations of all stacks to the tables.
    fn add_stacks(&mut self, profile: &LocationTree) -> SampleIds {
        let LocationTree { tree, keys, .. } = profile;
        let mut ids = SampleIds { locations: vec![0; keys.len()], labels: Vec::new() };
        for root in tree.children(0) {
            let labels = match &keys[tree.nodes[root].key_id as usize] {
                NodeKey::Root { labels, .. } => self.store_labels(labels),
                NodeKey::Location(_) => Vec::new(),
            };
            ids.labels.push(pprof::Sample { labels, ..pprof::Sample::default() }.encode_to_vec());
        }
        // The locations that most stacks pass through get the shortest ids.
        let mut nodes_below = vec![0u64; keys.len()];
        for node in &tree.nodes[1..] {
            nodes_below[node.key_id as usize] += u64::from(node.size);
        }
        let mut used = Vec::from_iter((0..keys.len()).filter(|&key| nodes_below[key] > 0));
        used.sort_by_key(|&key| Reverse(nodes_below[key].ilog2()));
        for key in used {
            if let Some(location) = keys[key].location() {
                ids.locations[key] = self.add_location(location);
            }
        }
        ids
    }

    fn store_labels(&mut self, labels: &LabelSet) -> Vec<pprof::Label> {
        let store = |(key, value): &(LabelKey, LabelValue<Text>)| {
            let mut label = pprof::Label::default();
            match value.borrowed() {
                // Ids are text, since a numeric label of 0 without a unit would vanish.
                LabelValue::Number { value, unit } if !key.is_numeric() && (value != 0 || unit.is_some()) => {
                    label.number = value;
                    label.unit = unit.map_or(0, |unit| self.string(unit));
                }
                other => label.text = self.string(&other.text()),
            }
            label.key = self.string(key.name());
            label
        };
        labels.iter().map(store).collect()
    }

    fn add_location(&mut self, location: &Location) -> u32 {
        let Location { ref module, offset, address, origin, .. } = *location;
        let id = self.locations.len() as u64 + 1;
        let mut stored = pprof::Location { id, address: address.unwrap_or(0), ..pprof::Location::default() };
        if origin != Origin::of(module.as_ref().map_or(b"", |module| &module.path), address) {
            self.origins[origin as usize].push(id.to_string());
        }
        if let Some(module) = module {
            let start = match (address, offset) {
                (Some(address), Some(offset)) => Some(address.wrapping_sub(offset)),
                (_, None) => Some(0),
                (None, Some(_)) => None,
            };
            let number = u64::from(self.mappings.intern((module.clone(), start)));
            stored.mapping = number + 1;
            stored.address =
                address.or(offset.map(|offset| synthetic_start(number).wrapping_add(offset))).unwrap_or(0);
        }
        for frame in &location.frames {
            let [name, system_name, file] =
                [Some(&frame.function), frame.linkage_name.as_ref(), frame.file.as_ref()]
                    .map(|text| text.map_or(0, |text| self.strings.intern(text.clone()).into()));
            let function = self.functions.intern(pprof::Function { id: 0, name, system_name, file });
            stored.lines.push(pprof::Line { function: u64::from(function) + 1, line: frame.line.into() });
        }
        self.locations.push(stored);
        self.locations.len() as u32
    }

    fn header(&mut self, profile: &LocationTree, columns: &ValueColumns) -> io::Result<pprof::Profile> {
        let sample_type = |(name, unit): &(String, String)| pprof::SampleType {
            name: self.string(name.as_bytes()),
            unit: self.string(unit.as_bytes()),
        };
        let sample_types = Vec::from_iter(columns.types.iter().map(sample_type));
        let default = sample_types.get(columns.first_event).copied();
        let mut comments = columns.comments(profile)?;
        for (origin, prefix) in pprof::ORIGIN_COMMENTS {
            let ids = &self.origins[origin as usize];
            if !ids.is_empty() {
                comments.push(format!("{prefix}{}", ids.join(" ")));
            }
        }
        let dates = profile.header.dates;
        if dates.is_some_and(|dates| dates.is_estimated) {
            comments.push(pprof::ESTIMATED_TIME_COMMENT.to_owned());
        }
        for diagnostic in &profile.header.diagnostics {
            let stored = pprof::StoredDiagnostic { message: diagnostic.notice().message, diagnostic };
            comments.push(format!("{}{}", pprof::WARNING_COMMENT, stored.message));
            comments.push(format!("{}{}", pprof::DIAGNOSTIC_COMMENT, serde_json::to_string(&stored)?));
        }
        let mapping = |(number, (module, start)): (u64, (Arc<ModuleName>, Option<u64>))| pprof::Mapping {
            id: number + 1,
            start: start.unwrap_or(synthetic_start(number)),
            limit: if start == Some(0) {
                u64::MAX
            } else {
                start.unwrap_or(synthetic_start(number)).saturating_add(SYNTHETIC_SIZE)
            },
            file_offset: 0,
            path: self.strings.intern(module.path.clone()).into(),
            build_id: module
                .build_id
                .as_ref()
                .map_or(0, |id| self.strings.intern(id.to_string().as_bytes().into()).into()),
            // Otherwise pprof looks for the binary.
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inline_frames: true,
        };
        let mut numbered = Vec::from_iter((0..).zip(self.mappings.values.clone()));
        let main = main_binary(profile);
        numbered.sort_by_key(|(_, (module, _))| Some(module) != main);
        Ok(pprof::Profile {
            mappings: numbered.into_iter().map(mapping).collect(),
            comments: comments.iter().map(|comment| self.string(comment.as_bytes())).collect(),
            period_type: default,
            // pprof's own default is the last.
            default_sample_type: default
                .filter(|_| profile.header.events.len() > 1)
                .map_or(0, |default| default.name),
            time_nanos: dates.map_or(0, |dates| dates.start),
            duration_nanos: dates.map_or(0, |dates| dates.end.saturating_sub(dates.start)),
            sample_types,
            locations: std::mem::take(&mut self.locations),
            functions: (1..)
                .zip(&self.functions.values)
                .map(|(id, function)| pprof::Function { id, ..*function })
                .collect(),
            strings: self.strings.values.iter().map(|text| pprof::encode_text(text)).collect(),
            ..pprof::Profile::default()
        })
    }
}

/// pprof takes the first mapping for the program. Of several programs, this is the one under the heaviest call.
fn main_binary(profile: &LocationTree) -> Option<&Arc<ModuleName>> {
    let is_program = |location: &&Location| {
        location.origin == Origin::User
            && location.module.as_ref().is_some_and(|module| !is_library(&module.path))
    };
    let programs = Vec::from_iter(profile.keys.iter().map(|key| key.location().filter(is_program)));
    let calls = profile
        .tree
        .nodes
        .iter()
        .skip(1)
        .filter_map(|node| Some((node.total, programs[node.key_id as usize]?)));
    calls.max_by_key(|&(total, _)| total)?.1.module.as_ref()
}

fn is_library(path: &[u8]) -> bool {
    let name = base_name(path);
    let mut extensions = name.split(|&byte| byte == b'.').skip(1);
    name.starts_with(b"[")
        || extensions.any(|extension| matches!(extension, b"so" | b"dylib" | b"dll" | b"node" | b"map"))
}

fn synthetic_start(number: u64) -> u64 {
    SYNTHETIC_START + number * SYNTHETIC_SIZE
}
