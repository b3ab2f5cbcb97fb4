//! Sparse members of pax archives, which the tar library does not expand.
//!
//! Such a member stores only its regions of data. GNU tar's formats 0.0 and 0.1 list them in the member's
//! attributes. Format 1.0, which bsdtar writes unasked, lists them in lines of text before the data.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use tar::Entry;

use crate::tar_header::BLOCK;

const MAX_REGIONS: u64 = 1 << 20;

/// The `GNU.sparse.*` attributes of a member.
#[derive(Default)]
pub(super) struct SparseMember {
    /// The header has a made-up name, so that other tools do not unpack the member under this one.
    pub name: Option<Vec<u8>>,
    size: Option<u64>,
    major_version: Option<u64>,
    /// The offset and the length of each region in turn.
    map: Vec<u64>,
    is_malformed: bool,
}

impl SparseMember {
    /// `None` if the member is not sparse.
    pub fn of(entry: &mut Entry<'_, impl Read>) -> Option<Self> {
        let mut member = None;
        for attribute in entry.pax_extensions().ok()??.flatten() {
            if let Some(key) = attribute.key_bytes().strip_prefix(b"GNU.sparse.") {
                member.get_or_insert_with(Self::default).set(key, attribute.value_bytes());
            }
        }
        member
    }

    fn set(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"name" => self.name = Some(value.to_vec()),
            b"size" | b"realsize" => self.size = number(value),
            b"major" => self.major_version = number(value),
            b"offset" | b"numbytes" | b"map" => {
                for text in value.split(|&byte| byte == b',') {
                    match number(text) {
                        Some(number) if (self.map.len() as u64) < 2 * MAX_REGIONS => self.map.push(number),
                        _ => self.is_malformed = true,
                    }
                }
            }
            _ => {}
        }
    }

    /// `stored` is the member as the archive holds it.
    pub fn open<R: Read>(mut self, mut stored: R, mut stored_len: u64) -> io::Result<SparseReader<R>> {
        match self.major_version {
            None | Some(0) => {}
            Some(1) => stored_len -= read_map(&mut stored, &mut self.map)?,
            Some(version) => {
                return Err(io::Error::other(format!("it is sparse in the unknown format {version}")));
            }
        }
        let (pairs, odd) = self.map.as_chunks();
        let size = self.size.filter(|_| !self.is_malformed && odd.is_empty()).ok_or_else(bad_map)?;
        let mut regions = VecDeque::new();
        let mut end = 0;
        let mut total = 0;
        for &[offset, len] in pairs {
            if offset < end || offset > size || len > size - offset {
                return Err(bad_map());
            }
            end = offset + len;
            total += len;
            regions.push_back(offset..end);
        }
        if total != stored_len {
            return Err(bad_map());
        }
        Ok(SparseReader { stored, regions, position: 0, size })
    }
}

/// Reads format 1.0's map: the number of regions and then two numbers for each, padded to whole blocks.
/// Returns the map's length in bytes.
fn read_map(stored: &mut impl Read, map: &mut Vec<u64>) -> io::Result<u64> {
    const MAX_DIGITS: usize = 20;
    let mut block = [0; BLOCK as usize];
    let mut digits = Vec::new();
    let mut regions = None;
    let mut len = 0;
    loop {
        stored.read_exact(&mut block)?;
        len += BLOCK;
        for &byte in &block {
            if byte != b'\n' && digits.len() < MAX_DIGITS {
                digits.push(byte);
                continue;
            }
            let value = number(&digits).filter(|_| byte == b'\n').ok_or_else(bad_map)?;
            digits.clear();
            match regions {
                None if value > MAX_REGIONS => return Err(bad_map()),
                None => regions = Some(value),
                Some(_) => map.push(value),
            }
            if regions.is_some_and(|regions| map.len() as u64 >= 2 * regions) {
                return Ok(len);
            }
        }
    }
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn bad_map() -> io::Error {
    io::Error::other("its sparse map is damaged, or longer than the limit of 1,048,576 regions")
}

/// A sparse member's content, with zeros in its holes.
pub(super) struct SparseReader<R> {
    stored: R,
    /// The regions of data that have yet to be read.
    regions: VecDeque<Range<u64>>,
    position: u64,
    pub size: u64,
}

impl<R: Read> Read for SparseReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.regions.front().is_some_and(|region| region.end <= self.position || region.is_empty()) {
            self.regions.pop_front();
        }
        let next = self.regions.front().cloned().unwrap_or(self.size..self.size);
        let read = if next.contains(&self.position) {
            self.stored.by_ref().take(next.end - self.position).read(buffer)?
        } else {
            io::repeat(0).take(next.start - self.position).read(buffer)?
        };
        self.position += read as u64;
        Ok(read)
    }
}
