//! The files that a capture embeds for its names: `__symbols__` and kallsyms.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use stackmill_model::Text;

use crate::fields::{Endian, until_nul};

/// Before and after decompression. Real ones are tens of megabytes.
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
    /// The pid, the start and the end of a range, and where its name is.
    ranges: Vec<(u32, u64, u64, u32)>,
}

impl EmbeddedFiles {
    pub fn add(&mut self, path: &[u8], data: &[u8], is_last: bool) {
        let plain_path = path.strip_suffix(b".gz").unwrap_or(path);
        if !matches!(plain_path, b"__symbols__" | b"/proc/kallsyms") {
            return;
        }
        let file = self.unfinished.entry(path.to_vec()).or_default();
        file.extend_from_slice(&data[..data.len().min(MAX_FILE - file.len())]);
        let Some(mut bytes) = is_last.then(|| self.unfinished.remove(path)).flatten() else { return };
        let (is_packed, mut failure) = (plain_path != path, None);
        if is_packed {
            let packed = std::mem::take(&mut bytes);
            failure = MultiGzDecoder::new(&packed[..])
                .take(MAX_FILE as u64)
                .read_to_end(&mut bytes)
                .err()
                .map(|cause| cause.to_string());
        }
        match failure.or((bytes.len() == MAX_FILE)
            .then(|| format!("it is larger than the limit of {} MiB", MAX_FILE >> 20)))
        {
            Some(cause) => {
                self.damage =
                    Some(format!("the embedded {} cannot be read: {cause}", String::from_utf8_lossy(path)))
            }
            // Old versions do not compress it, and their ranges include their end.
            None if plain_path == b"__symbols__" => self.symbols = Some(Symbols::new(bytes, !is_packed)),
            None => self.kallsyms = Some(bytes.into()),
        }
    }

    pub fn is_cut_off(&self) -> bool {
        !self.unfinished.is_empty()
    }
}

impl Symbols {
    fn new(bytes: Vec<u8>, includes_end: bool) -> Self {
        let range = |record: &[u8; RECORD]| {
            let (long, short) = (|at| Endian::Little.u64(record, at), |at| Endian::Little.u32(record, at));
            Some((short(16)?, long(0)?, long(8)?.saturating_add(includes_end.into()), short(20)?))
        };
        let mut ranges = Vec::from_iter(
            bytes.as_chunks().0.iter().take_while(|record| record[..24] != [0; 24]).filter_map(range),
        );
        ranges.sort_by_key(|&(pid, start, ..)| (pid, start));
        Self { bytes, ranges }
    }

    /// By the address as it was recorded, also for a caller.
    pub fn name(&self, pid: i32, address: u64) -> Option<&[u8]> {
        let pid = pid.cast_unsigned();
        let below =
            &self.ranges[..self.ranges.partition_point(|&(own, start, ..)| (own, start) <= (pid, address))];
        let &(.., name) =
            below.last().filter(|&&(own, _, end, name)| own == pid && address < end && name != 0)?;
        // Sysprof's stand-in for no name.
        let is_placeholder =
            |name: &[u8]| name.get(..8).is_some_and(|start| start.eq_ignore_ascii_case(b"In file "));
        Some(until_nul(self.bytes.get(name as usize..)?))
            .filter(|name| !name.is_empty() && !is_placeholder(name))
    }
}
