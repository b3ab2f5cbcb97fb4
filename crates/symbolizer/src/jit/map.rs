//! `perf-PID.map`: lines of `START SIZE name`. It has no times, so where code was put over other
//! code, the later line wins.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use bstr::ByteSlice;
use stackmill_model::Text;

#[derive(Debug)]
pub(super) struct PerfMap {
    pub source: String,
    file: File,
    /// The end of the last whole line read, and the file's size at that time.
    read: (u64, u64),
    /// By start: the end and the name. Disjoint.
    functions: BTreeMap<u64, (u64, Text)>,
}

impl PerfMap {
    pub fn new(file: File, path: &Path) -> Self {
        Self { source: path.display().to_string(), file, read: (0, 0), functions: BTreeMap::new() }
    }

    pub fn name(&mut self, address: u64) -> Option<Text> {
        self.catch_up();
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then(|| name.clone())
    }

    fn catch_up(&mut self) {
        if self.file.metadata().is_ok_and(|metadata| metadata.len() == self.read.1) {
            return;
        }
        let text = super::read_from(&self.file, self.read.0);
        // A last line without its newline is read now, and again once it is whole.
        let whole = text.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        self.read = (self.read.0 + whole as u64, self.read.0 + text.len() as u64);
        for line in text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).lines() {
            self.add(line);
        }
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let mut rest = line.trim_ascii();
        let mut number = || {
            let (digits, after) = rest.split_at(rest.find_byteset(b" \t")?);
            rest = after.trim_ascii_start();
            u64::from_str_radix(digits.to_str().ok()?.trim_start_matches("0x").trim_start_matches("0X"), 16)
                .ok()
        };
        let start = number()?;
        let end = start.checked_add(number()?).filter(|&end| end > start)?;
        while let Some((&old_start, (old_end, old_name))) = self.functions.range(..end).next_back()
            && *old_end > start
        {
            let (old_end, old_name) = (*old_end, old_name.clone());
            self.functions.remove(&old_start);
            self.functions.extend((old_end > end).then(|| (end, (old_end, old_name.clone()))));
            self.functions.extend((old_start < start).then_some((old_start, (start, old_name))));
        }
        self.functions.insert(start, (end, rest.into()));
        Some(())
    }
}
