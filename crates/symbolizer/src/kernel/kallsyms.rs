//! The kernel's symbols as `/proc/kallsyms` lists them: `address type name [module]`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_debuginfo::{Refusal, is_local_label};

/// Symbols have no sizes. Past this distance, an address is not taken to be in the one before.
const MAX_FUNCTION: u64 = 1 << 20;
const MIN_ADDRESS_DIGITS: usize = 8;
const MAX_PADDING: usize = 8;
/// Real files are tens of megabytes at most.
const MAX_BYTES: u64 = 256 << 20;

/// A symbol's address, and where its type letter is in the text, both little-endian.
type KallsymsLine = [u8; 12];

#[derive(Debug)]
pub struct Kallsyms {
    pub source: String,
    text: Bytes,
    /// The lines, by address.
    lines: Bytes,
    /// Set for a copy from the cache on disk. BPF programs and trampolines come and go without a sign, so the copy
    /// answers only for the code of the kernel and its modules, and this file is read for any other address.
    original: Option<(PathBuf, OnceLock<Option<Box<Self>>>)>,
}

pub struct KernelSymbol<'a> {
    kind: u8,
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
}

impl KernelSymbol<'_> {
    fn is_code(&self) -> bool {
        b"tTwW".contains(&self.kind)
    }

    /// Whether it stays for as long as the same modules are loaded.
    fn is_lasting(&self) -> bool {
        self.module.is_none_or(|module| module != b"bpf" && !module.starts_with(b"__builtin__"))
    }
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
        let mut lines = Vec::new();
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
                    lines.push(line_of(address, (line_start + len + 1) as u32));
                }
            }
            line_start = line_end + 1;
        }
        lines.sort_by_key(address_in);
        match (lines.is_empty(), is_hidden) {
            (false, _) => {
                Ok(Self { source, text: text.into(), lines: lines.into_flattened().into(), original: None })
            }
            (true, true) => Err(Refusal::HiddenAddresses),
            (true, false) => Err(Refusal::NoSymbols),
        }
    }

    /// The length of the lines, the lines and the text.
    pub fn to_cache_entry(&self) -> Vec<Bytes> {
        let len = (self.lines.len() as u64).to_le_bytes();
        vec![Bytes::copy_from_slice(&len), self.lines.clone(), self.text.clone()]
    }

    pub fn from_cache_entry(entry: Bytes, original: &Path) -> Option<Self> {
        let (len, rest) = entry.split_first_chunk()?;
        let (lines, text) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        Some(Self {
            source: original.display().to_string(),
            text: entry.slice_ref(text),
            lines: entry.slice_ref(lines),
            original: Some((original.to_owned(), OnceLock::new())),
        })
    }

    fn lines(&self) -> &[KallsymsLine] {
        self.lines.as_chunks().0
    }

    /// The lines up to an address, and those after it.
    fn split_at(&self, address: u64) -> (&[KallsymsLine], &[KallsymsLine]) {
        self.lines().split_at(self.lines().partition_point(|line| address_in(line) <= address))
    }

    fn symbol(&self, &[.., a, b, c, d]: &KallsymsLine) -> KernelSymbol<'_> {
        let rest = self.text.get(u32::from_le_bytes([a, b, c, d]) as usize..).unwrap_or_default();
        let (&kind, line) = rest.lines().next().and_then(<[u8]>::split_first).unwrap_or((&0, &[]));
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let name = words.next().unwrap_or_default();
        let module = words.next().and_then(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        KernelSymbol { kind, name, module }
    }

    /// The symbols as they are now: this table, or the original of a copy.
    fn current(&self) -> Option<&Self> {
        let Some((path, table)) = &self.original else { return Some(self) };
        table.get_or_init(|| Self::read(path).ok().map(Box::new)).as_deref()
    }

    /// A copy serves between two functions of the kernel itself, or of the module that the address is known to be in.
    fn table_for(&self, address: u64, module: Option<&[u8]>) -> Option<&Self> {
        let is_inside = || {
            let (below, above) = self.split_at(address);
            [below.last(), above.first()].into_iter().all(|line| {
                line.map(|line| self.symbol(line))
                    .is_some_and(|symbol| symbol.is_code() && symbol.is_lasting() && symbol.module == module)
            })
        };
        if self.original.is_some() && is_inside() { Some(self) } else { self.current() }
    }

    /// The function at an address.
    pub fn find(&self, address: u64) -> Option<KernelSymbol<'_>> {
        self.table_for(address, None)?.function_at(address)
    }

    /// The function at an address, if it is one of this module.
    pub fn find_in(&self, module: &[u8], address: u64) -> Option<KernelSymbol<'_>> {
        self.table_for(address, Some(module))?
            .function_at(address)
            .filter(|symbol| symbol.module == Some(module))
    }

    fn function_at(&self, address: u64) -> Option<KernelSymbol<'_>> {
        let (below, _) = self.split_at(address);
        let start =
            below.last().map(address_in).filter(|&start| address.wrapping_sub(start) < MAX_FUNCTION)?;
        let aliases =
            below.iter().rev().take_while(|line| address_in(line) == start).map(|line| self.symbol(line));
        let is_boundary =
            |name: &[u8]| matches!(name, b"_etext" | b"_einittext") || name.ends_with(b"_text_end");
        let code = aliases.filter(|symbol| symbol.is_code() && !is_boundary(symbol.name));
        // Of several names for one address, perf shows the last listed.
        code.min_by_key(|symbol| symbol.name.ends_with(b"_text_start"))
    }

    /// It is for the kernel's own symbols, which any copy has.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.lines().iter().find(|line| self.symbol(line).name == name).map(address_in)
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        let table = self.table_for(address, None);
        table.is_some_and(|table| table.lines().binary_search_by_key(&address, address_in).is_ok())
    }
}

fn line_of(address: u64, at: u32) -> KallsymsLine {
    let mut line = KallsymsLine::default();
    line[..8].copy_from_slice(&address.to_le_bytes());
    line[8..].copy_from_slice(&at.to_le_bytes());
    line
}

fn address_in(&[address @ .., _, _, _, _]: &KallsymsLine) -> u64 {
    u64::from_le_bytes(address)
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
