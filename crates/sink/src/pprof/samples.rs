//! Encodes a tree's stacks as pprof samples. Neighbours share most locations, which are encoded once.

use std::io::{self, Write};

use prost::encoding::{WireType, encode_varint, encoded_len_varint};
use stackmill_model::{LocationTree, NodeKey};

use super::columns::ValueColumns;

const WRITE_BYTES: usize = 256 << 10;
/// The numbers of the fields `Profile::samples`, `Sample::locations` and `Sample::values`.
const SAMPLES_FIELD: u8 = 2;
const LOCATIONS_FIELD: u8 = 1;
const VALUES_FIELD: u8 = 2;

/// What a tree's samples refer to in the profile's tables.
pub(super) struct SampleIds {
    /// By key, the id of its location; 0 for a root.
    pub locations: Vec<u32>,
    /// The encoded labels of each root, in the tree's order.
    pub labels: Vec<Vec<u8>>,
}

/// A varint at the end of a word, which is quicker to copy than its own bytes.
#[derive(Clone, Copy)]
struct EncodedId {
    word: [u8; 8],
    len: u8,
}

impl EncodedId {
    fn of(id: u32) -> Self {
        let mut word = [0; 8];
        let len = encoded_len_varint(id.into());
        encode_varint(id.into(), &mut &mut word[8 - len..]);
        Self { word, len: len as u8 }
    }
}

/// The ids of a stack's locations. A sample lists its leaf first, so they grow from the end of a buffer.
#[derive(Default)]
struct EncodedStack {
    buffer: Vec<u8>,
    len: usize,
}

impl EncodedStack {
    #[inline]
    fn push(&mut self, id: EncodedId) {
        if self.buffer.len() - self.len < id.word.len() {
            self.buffer.splice(..0, std::iter::repeat_n(0, self.buffer.len() + id.word.len()));
        }
        let start = self.buffer.len() - self.len;
        self.buffer[start - id.word.len()..start].copy_from_slice(&id.word);
        self.len += usize::from(id.len);
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.buffer.len() - self.len..]
    }
}

pub(super) fn write(
    profile: &LocationTree,
    ids: &SampleIds,
    columns: &ValueColumns,
    out: &mut dyn Write,
) -> io::Result<()> {
    let LocationTree { tree, keys, .. } = profile;
    let encoded_ids = Vec::from_iter(ids.locations.iter().copied().map(EncodedId::of));
    let mut stack = EncodedStack::default();
    let (mut values, mut samples) = (Vec::new(), Vec::new());
    for (root, labels) in tree.children(0).zip(&ids.labels) {
        let NodeKey::Root { event, .. } = keys[tree.nodes[root].key_id as usize] else { continue };
        // For each open node, the index after its subtree and the length of its stack.
        let mut open: Vec<(usize, usize)> = Vec::new();
        for index in root..tree.end(root) {
            while open.pop_if(|(end, _)| *end == index).is_some() {}
            let node = &tree.nodes[index];
            stack.len = open.last().map_or(0, |&(_, len)| len);
            if index != root {
                stack.push(encoded_ids[node.key_id as usize]);
            }
            if node.size > 1 {
                open.push((tree.end(index), stack.len));
            }
            if node.own.is_empty() {
                continue;
            }
            columns.fill(event, node.own, &mut values);
            push_sample(stack.bytes(), &values, labels, &mut samples);
            if samples.len() >= WRITE_BYTES {
                out.write_all(&samples)?;
                samples.clear();
            }
        }
    }
    out.write_all(&samples)
}

#[inline]
fn push_sample(locations: &[u8], values: &[i64], labels: &[u8], out: &mut Vec<u8>) {
    let values_len = values.iter().map(|&value| encoded_len_varint(value as u64)).sum();
    let field_len = |len: usize| 1 + encoded_len_varint(len as u64) + len;
    start_field(SAMPLES_FIELD, field_len(locations.len()) + field_len(values_len) + labels.len(), out);
    start_field(LOCATIONS_FIELD, locations.len(), out);
    out.extend_from_slice(locations);
    start_field(VALUES_FIELD, values_len, out);
    for &value in values {
        push_varint(value as u64, out);
    }
    out.extend_from_slice(labels);
}

#[inline]
fn start_field(field: u8, len: usize, out: &mut Vec<u8>) {
    out.push(field << 3 | WireType::LengthDelimited as u8);
    push_varint(len as u64, out);
}

/// prost's encoder copies each byte as a slice, and is not inlined.
#[inline]
fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
