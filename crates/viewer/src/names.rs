//! A timeline's names as the page knows them: short ones to show, and keys for its address.

use foldhash::HashMap;
use regex::RegexBuilder;
use serde::Serialize;
use sha2::{Digest, Sha256};
use stackmill_model::names::display_names;
use stackmill_model::text::printable;
use stackmill_model::{Origin, Timeline};

/// JavaScript's numbers have room for this many bits above a CRC-32.
const EXTRA_BITS: u32 = 21;

/// By the name's index.
pub(crate) struct PageNames {
    /// A key is the CRC-32 of the name; where names share that, each has a second hash above it. Unlike
    /// indexes, keys stay the same as a trace grows.
    keys: Vec<u64>,
    short: Vec<String>,
}

/// A name as the page is told it.
#[derive(Serialize)]
pub(crate) struct Description<'a> {
    key: u64,
    text: String,
    short: Option<&'a str>,
    function: Option<String>,
    kind: &'static str,
    inlined: bool,
    standard: bool,
    module: Option<String>,
    source: Option<String>,
}

impl PageNames {
    pub fn of(timeline: &Timeline) -> Self {
        let names = &timeline.stacks.names;
        let short_keys =
            names.iter().map(|name| crc32fast::hash(&name.text) ^ u32::from(name.origin.is_none()));
        let mut keys = Vec::from_iter(short_keys.map(u64::from));
        let mut counts = HashMap::<u64, u32>::default();
        for &key in &keys {
            *counts.entry(key).or_default() += 1;
        }
        for (key, name) in keys.iter_mut().zip(names).filter(|(key, _)| counts[&**key] > 1) {
            let digest = Sha256::digest(&name.text);
            let extra = u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) >> (32 - EXTRA_BITS);
            *key |= u64::from(extra.max(1)) << 32;
        }
        Self { keys, short: display_names(names) }
    }

    /// A plain CRC-32 matches all names that have it, so an address outlives the coming of a second one.
    pub fn has_key(&self, name: usize, wanted: u64) -> bool {
        self.keys[name] == wanted || self.keys[name] & u64::from(u32::MAX) == wanted
    }

    /// The name that has a key, which is in base 36.
    pub fn find(&self, key: &str) -> Option<usize> {
        let wanted = u64::from_str_radix(key, 36).ok()?;
        (0..self.keys.len()).find(|&name| self.has_key(name, wanted))
    }

    /// For each name, whether it is a function whose whole or short name holds the text, in any case.
    pub fn containing(&self, timeline: &Timeline, text: &str) -> Result<Vec<bool>, String> {
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        let pattern = pattern.map_err(|_| "search: the text is too long")?;
        let names = timeline.stacks.names.iter().zip(&self.short);
        Ok(Vec::from_iter(names.map(|(name, short)| {
            name.origin.is_some() && (pattern.is_match(short) || pattern.is_match(&printable(&name.text)))
        })))
    }

    pub fn describe(&self, timeline: &Timeline, index: usize) -> Description<'_> {
        let name = &timeline.stacks.names[index];
        let source = &timeline.source_info[index];
        let kind = match name.origin {
            None => "root",
            _ if name.is_unnamed => "unnamed",
            Some(Origin::Kernel) => "kernel",
            Some(Origin::Jit) => "jit",
            Some(Origin::User) => "user",
        };
        let position = source.file.as_deref().map(|file| match source.line {
            0 => printable(file),
            line => format!("{}:{line}", printable(file)),
        });
        let text = printable(&name.text);
        Description {
            key: self.keys[index],
            short: Some(&*self.short[index]).filter(|&short| short != text),
            text,
            function: (source.function != name.text).then(|| printable(&source.function)),
            kind,
            inlined: name.is_always_inlined,
            standard: name.is_standard,
            module: source.module.as_deref().map(printable),
            source: position,
        }
    }
}
