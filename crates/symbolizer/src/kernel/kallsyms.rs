//! The kernel's symbols as `/proc/kallsyms` lists them: `address type name [module]`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bstr::ByteSlice;
use stackmill_debuginfo::{Refusal, is_local_label};

/// Symbols have no sizes. Past this distance, an address is not taken to be in the one before.
const MAX_FUNCTION: u64 = 1 << 20;
const MIN_ADDRESS_DIGITS: usize = 8;
const MAX_PADDING: usize = 8;
/// Real files are tens of megabytes at most.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
struct KallsymsLine {
    address: u64,
    /// Where the type letter is in the text.
    at: u32,
}

#[derive(Debug)]
pub(crate) struct Kallsyms {
    pub source: String,
    text: Vec<u8>,
    entries: Vec<KallsymsLine>,
}

pub(crate) struct KernelSymbol<'a> {
    kind: u8,
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
}

impl Kallsyms {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let mut text = Vec::with_capacity(16 << 20);
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
        if read? as u64 > MAX_BYTES {
            return Err(Refusal::TooLarge { limit: MAX_BYTES });
        }
        Self::parse(text, path.display().to_string())
    }

    pub fn parse(text: Vec<u8>, source: String) -> Result<Self, Refusal> {
        // Symbols have no sizes, so the one before a gap would name all that the gap held. A trace may pad its copy.
        if memchr::memchr(0, &text).is_some_and(|nul| text.len() - nul > MAX_PADDING) {
            return Err(Refusal::NulBytes);
        }
        let mut entries = Vec::new();
        let mut is_hidden = false;
        let mut line_start = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        for line_end in memchr::memchr_iter(b'\n', &text).chain([text.len()]) {
            let line = &text[line_start.min(line_end)..line_end];
            let (address, len) = leading_hex(line);
            if len >= MIN_ADDRESS_DIGITS
                && let [b' ', _, b' ', name @ ..] = &line[len..]
                && !name.is_empty()
            {
                if address == 0 {
                    is_hidden = true;
                } else if !is_local_label(name) {
                    entries.push(KallsymsLine { address, at: (line_start + len + 1) as u32 });
                }
            }
            line_start = line_end + 1;
        }
        entries.sort_by_key(|entry| entry.address);
        match (entries.is_empty(), is_hidden) {
            (false, _) => Ok(Self { source, text, entries }),
            (true, true) => Err(Refusal::HiddenAddresses),
            (true, false) => Err(Refusal::NoSymbols),
        }
    }

    fn symbol(&self, entry: &KallsymsLine) -> KernelSymbol<'_> {
        let line = self.text[entry.at as usize..].lines().next().unwrap_or_default();
        let mut words = line[2..].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let name = words.next().unwrap_or_default();
        let module = words.next().and_then(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        KernelSymbol { kind: line[0], name, module }
    }

    /// The function at an address.
    pub fn find(&self, address: u64) -> Option<KernelSymbol<'_>> {
        let below = &self.entries[..self.entries.partition_point(|entry| entry.address <= address)];
        let start = below.last().filter(|last| address - last.address < MAX_FUNCTION)?.address;
        let aliases =
            below.iter().rev().take_while(|entry| entry.address == start).map(|entry| self.symbol(entry));
        let is_boundary =
            |name: &[u8]| matches!(name, b"_etext" | b"_einittext") || name.ends_with(b"_text_end");
        let code = aliases.filter(|symbol| b"tTwW".contains(&symbol.kind) && !is_boundary(symbol.name));
        // Of several names for one address, perf shows the last listed.
        code.min_by_key(|symbol| symbol.name.ends_with(b"_text_start"))
    }

    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.entries.iter().find(|entry| self.symbol(entry).name == name).map(|entry| entry.address)
    }

    /// Whether it lists the function at an address as one of this module.
    pub fn has_module_at(&self, address: u64, module: &[u8]) -> bool {
        self.find(address).is_some_and(|symbol| symbol.module == Some(module))
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.entries.binary_search_by_key(&address, |entry| entry.address).is_ok()
    }
}

/// The value of up to 16 digits, and their number. Digits and letters come at random, so neither is a branch.
fn leading_hex(text: &[u8]) -> (u64, usize) {
    let is_digit = |byte: &&u8| byte.is_ascii_hexdigit();
    let append =
        |(sum, len): (u64, usize), byte: &u8| (sum << 4 | u64::from((byte & 15) + 9 * (byte >> 6)), len + 1);
    text.iter().take(16).take_while(is_digit).fold((0, 0), append)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_at_the_next_symbol() {
        let text = "ffffffffc0001000 t probe\t[virtio]\r\nffffffff81000000 T start\nffffffff81000100 T _etext\n\
                    ffffffff81000200 D jiffies";
        let table = Kallsyms::parse(text.into(), String::new()).unwrap();
        let find = |address| {
            table.find(address).map(|symbol| (symbol.name.as_bstr(), symbol.module.map(<[u8]>::as_bstr)))
        };
        assert_eq!(find(0xffff_ffff_8100_00ff), Some(("start".into(), None)));
        assert_eq!(find(0xffff_ffff_c000_1010), Some(("probe".into(), Some("virtio".into()))));
        assert_eq!(
            [find(0xffff_ffff_80ff_ffff), find(0xffff_ffff_8100_0100), find(0xffff_ffff_8100_0200)],
            [None; 3]
        );
    }

    #[test]
    fn hidden_addresses_get_advice() {
        let error = Kallsyms::parse(b"0000000000000000 T start\n".into(), String::new()).unwrap_err();
        assert!(error.to_string().contains("kptr_restrict"), "{error}");
    }
}
