//! The files that a capture embeds for its names: `__symbols__` and kallsyms.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use stackmill_model::Text;

use crate::fields::{Endian, until_nul};

/// The limit on a file, before and after decompression. Real ones are tens of megabytes.
const MAX_FILE: usize = 256 << 20;
const RECORD: usize = 32;

#[derive(Default)]
pub struct EmbeddedFiles {
    /// The files whose last chunk has yet to come.
    unfinished: HashMap<Vec<u8>, Vec<u8>>,
    pub symbols: Option<Symbols>,
    pub kallsyms: Option<Text>,
    pub damage: Option<String>,
}

pub struct Symbols {
    bytes: Vec<u8>,
    ranges: Vec<SymbolRange>,
}

struct SymbolRange {
    pid: u32,
    start: u64,
    end: u64,
    /// Where the name lies in the file, or 0.
    name_offset: u32,
}

impl EmbeddedFiles {
    pub fn add(&mut self, path: &[u8], data: &[u8], is_last: bool) {
        let plain_path = path.strip_suffix(b".gz").unwrap_or(path);
        if !matches!(plain_path, b"__symbols__" | b"/proc/kallsyms") {
            return;
        }
        let file = self.unfinished.entry(path.to_vec()).or_default();
        file.extend_from_slice(&data[..data.len().min(MAX_FILE - file.len())]);
        if !is_last {
            return;
        }
        let Some(bytes) = self.unfinished.remove(path) else { return };
        let is_gzipped = plain_path != path;
        match content_of(bytes, is_gzipped) {
            Err(cause) => {
                self.damage =
                    Some(format!("the embedded {} cannot be read: {cause}", String::from_utf8_lossy(path)))
            }
            // Old versions do not compress the symbols, and their ranges include their end.
            Ok(bytes) if plain_path == b"__symbols__" => {
                self.symbols = Some(Symbols::new(bytes, !is_gzipped))
            }
            Ok(bytes) => self.kallsyms = Some(bytes.into()),
        }
    }

    pub fn is_cut_off(&self) -> bool {
        !self.unfinished.is_empty()
    }
}

fn content_of(mut bytes: Vec<u8>, is_gzipped: bool) -> Result<Vec<u8>, String> {
    if is_gzipped {
        let packed = std::mem::take(&mut bytes);
        let mut decoder = MultiGzDecoder::new(&packed[..]).take(MAX_FILE as u64);
        decoder.read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    }
    if bytes.len() == MAX_FILE {
        return Err(format!("it is larger than the limit of {} MiB", MAX_FILE >> 20));
    }
    Ok(bytes)
}

impl Symbols {
    fn new(bytes: Vec<u8>, includes_end: bool) -> Self {
        let range = |record: &[u8; RECORD]| {
            Some(SymbolRange {
                start: Endian::Little.u64(record, 0)?,
                end: Endian::Little.u64(record, 8)?.saturating_add(includes_end.into()),
                pid: Endian::Little.u32(record, 16)?,
                name_offset: Endian::Little.u32(record, 20)?,
            })
        };
        let mut ranges = Vec::from_iter(
            bytes.as_chunks().0.iter().take_while(|record| record[..24] != [0; 24]).filter_map(range),
        );
        ranges.sort_by_key(|range| (range.pid, range.start));
        Self { bytes, ranges }
    }

    /// The name at an address as it was recorded, also for a caller.
    pub fn name(&self, pid: i32, address: u64) -> Option<&[u8]> {
        let pid = pid.cast_unsigned();
        let below = self.ranges.partition_point(|range| (range.pid, range.start) <= (pid, address));
        let range = self.ranges[..below].last()?;
        if range.pid != pid || address >= range.end || range.name_offset == 0 {
            return None;
        }
        // Sysprof writes "In file …" where it has no name.
        let is_placeholder =
            |name: &[u8]| name.get(..8).is_some_and(|start| start.eq_ignore_ascii_case(b"In file "));
        Some(until_nul(self.bytes.get(range.name_offset as usize..)?))
            .filter(|name| !name.is_empty() && !is_placeholder(name))
    }
}
