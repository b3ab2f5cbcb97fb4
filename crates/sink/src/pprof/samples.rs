//! Encodes a tree's stacks as pprof samples. Neighbours share most locations, which are encoded once.

use std::io::{self, Write};

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use stackmill_model::{LocationTree, NodeKey, WalkStep, pprof};

use super::columns::ValueColumns;

const WRITE_BYTES: usize = 256 << 10;
/// The numbers of the fields `Profile::samples` and `Sample::locations`.
const SAMPLES_FIELD: u32 = 2;
const LOCATIONS_FIELD: u32 = 1;

/// What a tree's samples refer to in the profile's tables.
pub(super) struct SampleIds {
    /// By key, whether it is an inlined frame that a log gave apart from its host. It shares its caller's location.
    pub lacks_host: Vec<bool>,
    /// By node, the id of the location that ends with it; 0 at a root, and where no stack has such a location.
    pub locations: Vec<u32>,
    /// The encoded labels of each root, in the tree's order.
    pub labels: Vec<Vec<u8>>,
}

pub(super) fn write(
    profile: &LocationTree,
    ids: &SampleIds,
    columns: &ValueColumns,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut roots, mut event, mut labels) = (ids.labels.iter(), 0, &[][..]);
    // A sample lists its leaf first, so the path is kept with its bytes reversed.
    let mut path = Vec::new();
    // Each open node, with the length of the path before its own location.
    let mut open: Vec<(usize, usize)> = Vec::new();
    let (mut values, mut sample, mut samples) = (pprof::Sample::default(), Vec::new(), Vec::new());
    for step in profile.tree.walk() {
        let WalkStep::Enter(index) = step else {
            open.pop();
            continue;
        };
        let node = &profile.tree.nodes[index];
        let (caller, before_caller) = open.last().copied().unwrap_or_default();
        path.truncate(before_caller);
        if open.is_empty()
            && let NodeKey::Root { event: own, .. } = profile.keys[node.key_id as usize]
        {
            event = own;
            labels = roots.next().map_or(&[], Vec::as_slice);
        } else if !ids.lacks_host[node.key_id as usize] {
            push_reversed(ids.locations[caller], &mut path);
        }
        open.push((index, path.len()));
        if node.own.is_empty() {
            continue;
        }
        push_reversed(ids.locations[index], &mut path);
        sample.clear();
        if !path.is_empty() {
            start_field(LOCATIONS_FIELD, path.len(), &mut sample);
            let start = sample.len();
            sample.extend_from_slice(&path);
            sample[start..].reverse();
        }
        // Protobuf messages that follow each other read as one.
        columns.fill(event, node.own, &mut values.values);
        values.encode(&mut sample)?;
        sample.extend_from_slice(labels);
        start_field(SAMPLES_FIELD, sample.len(), &mut samples);
        samples.extend_from_slice(&sample);
        if samples.len() >= WRITE_BYTES {
            out.write_all(&samples)?;
            samples.clear();
        }
    }
    out.write_all(&samples)
}

#[inline]
fn push_reversed(id: u32, path: &mut Vec<u8>) {
    if id != 0 {
        let start = path.len();
        encode_varint(id.into(), path);
        path[start..].reverse();
    }
}

#[inline]
fn start_field(field: u32, len: usize, out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(len as u64, out);
}
