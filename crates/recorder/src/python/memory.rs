//! Reads CPython's objects from its process.

use stackmill_sys::process::read_memory;

use super::layout::{BYTES_DATA, Layout, OBJECT_LENGTH, STRING_STATE};

/// The neighbours of a frame or of a field are mostly wanted next, so memory is read in blocks.
const BLOCK: u64 = 1024;
const MAX_STRING_CHARACTERS: u64 = 4096;
const MAX_BYTES: u64 = 4 << 20;

/// One process's memory, for one sample.
pub(super) struct Memory {
    tid: i32,
    /// The last few that were read, each with its address.
    blocks: Vec<(u64, [u8; BLOCK as usize])>,
}

impl Memory {
    pub fn new(tid: i32) -> Self {
        Self { tid, blocks: Vec::new() }
    }

    /// The value has to be aligned.
    fn value<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let start = address / BLOCK * BLOCK;
        let known = self.blocks.iter().rev().take(8).position(|(own, _)| *own == start);
        if known.is_none() {
            let mut block = [0; BLOCK as usize];
            read_memory(self.tid, start, &mut block).ok()?;
            self.blocks.push((start, block));
        }
        let (_, block) = &self.blocks[self.blocks.len() - 1 - known.unwrap_or(0)];
        block[(address - start) as usize..].first_chunk().copied()
    }

    pub fn word(&mut self, object: u64, offset: u64) -> Option<u64> {
        self.value(object.checked_add(offset)?).map(u64::from_ne_bytes)
    }

    pub fn int(&mut self, object: u64, offset: u64) -> Option<u32> {
        self.value(object.checked_add(offset)?).map(u32::from_ne_bytes)
    }

    pub fn byte(&mut self, object: u64, offset: u64) -> Option<u8> {
        self.value(object.checked_add(offset)?).map(u8::from_ne_bytes)
    }

    fn data(&self, object: u64, offset: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        if len > 0 && read_memory(self.tid, object.checked_add(offset)?, &mut bytes).ok()? != bytes.len() {
            return None;
        }
        Some(bytes)
    }

    pub fn bytes(&mut self, object: u64) -> Option<Vec<u8>> {
        let len = self.word(object, OBJECT_LENGTH).filter(|&len| len <= MAX_BYTES)?;
        self.data(object, BYTES_DATA, len)
    }

    /// `None` unless it is a compact string, as all names are.
    pub fn string(&mut self, object: u64, layout: &Layout) -> Option<String> {
        let len = self.word(object, OBJECT_LENGTH).filter(|&len| len <= MAX_STRING_CHARACTERS)?;
        let state = self.byte(object, STRING_STATE)?;
        let width = state >> 2 & 7;
        let is_compact = state & 0x20 != 0;
        let is_ascii = state & 0x40 != 0;
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let start = if is_ascii { layout.string_ascii } else { layout.string_other };
        let character = |bytes: &[u8]| {
            let code = bytes.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte));
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(self.data(object, start, len * u64::from(width))?.chunks(width.into()).map(character).collect())
    }
}
