//! `perf-PID.map`: lines of `START SIZE name`. It has no times, so where code was put over other
//! code, the later line wins.
//!
//! Node appends to its map, while the JVM writes the whole file anew for each `jcmd Compiler.perfmap`.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use stackmill_model::Text;

/// How much of each end of the text that was read has to be unchanged for a longer file to count as appended to.
const SENTINEL_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct PerfMap {
    pub path: PathBuf,
    /// Whether NULs have taken the place of some lines.
    pub is_damaged: bool,
    file: File,
    /// 1 at first, and one more each time that the file is written anew.
    generation: u32,
    /// The state of the file when it was last read.
    version: Option<FileVersion>,
    /// The end of the last whole line that was read.
    offset: u64,
    /// The first and the last bytes before `offset`.
    head: Vec<u8>,
    tail: Vec<u8>,
    /// The end and the name of each function, by its start. They are disjoint.
    functions: BTreeMap<u64, (u64, Text)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    len: u64,
    modified: Option<SystemTime>,
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), len: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl PerfMap {
    pub fn open(path: &Path) -> Option<Self> {
        Some(Self {
            path: path.to_owned(),
            file: stackmill_sys::open_regular(path).ok()?,
            is_damaged: false,
            generation: 1,
            version: None,
            offset: 0,
            head: Vec::new(),
            tail: Vec::new(),
            functions: BTreeMap::new(),
        })
    }

    pub fn generation(&mut self) -> u32 {
        self.catch_up();
        self.generation
    }

    pub fn name(&mut self, address: u64) -> Option<Text> {
        self.catch_up();
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then(|| name.clone())
    }

    fn catch_up(&mut self) {
        // A map that was deleted, or whose process has gone, can still be read through the open file.
        let Ok(metadata) = self.path.metadata().or_else(|_| self.file.metadata()) else { return };
        let version = FileVersion::of(&metadata);
        if self.version == Some(version) {
            return;
        }
        if self.version.is_some_and(|old| !self.was_appended_to(old, version)) {
            match Self::open(&self.path) {
                Some(reopened) => *self = Self { generation: self.generation.wrapping_add(1), ..reopened },
                None => return,
            }
        }
        self.version = Some(version);
        let text = super::read_from(&self.file, self.offset);
        for line in text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).lines() {
            if line.contains(&0) {
                self.is_damaged = true;
            } else {
                self.add(line);
            }
        }
        // A last line without its newline has been read, and is read again once it is whole.
        let whole = &text[..text.rfind_byte(b'\n').map_or(0, |newline| newline + 1)];
        self.offset += whole.len() as u64;
        self.head.extend(whole.iter().take(SENTINEL_BYTES - self.head.len()));
        self.tail.extend(&whole[whole.len().saturating_sub(SENTINEL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(SENTINEL_BYTES));
    }

    fn was_appended_to(&self, old: FileVersion, new: FileVersion) -> bool {
        let holds = |offset: u64, sentinel: &[u8]| {
            let mut found = vec![0; sentinel.len()];
            self.file.read_exact_at(&mut found, offset).is_ok() && found == sentinel
        };
        new.inode == old.inode
            && new.len > old.len
            && holds(0, &self.head)
            && holds(self.offset - self.tail.len() as u64, &self.tail)
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (start, rest) = leading_number(line.trim_ascii())?;
        let (size, name) = leading_number(rest)?;
        let end = start.checked_add(size).filter(|&end| end > start)?;
        while let Some((&old_start, (old_end, old_name))) = self.functions.range(..end).next_back()
            && *old_end > start
        {
            let old_end = *old_end;
            let old_name = old_name.clone();
            self.functions.remove(&old_start);
            if old_end > end {
                self.functions.insert(end, (old_end, old_name.clone()));
            }
            if old_start < start {
                self.functions.insert(old_start, (start, old_name));
            }
        }
        self.functions.insert(start, (end, name.into()));
        Some(())
    }
}

/// A hexadecimal number, and the text after the space that follows it.
fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (word, rest) = text.split_at(text.find_byteset(b" \t")?);
    let digits = word.to_str().ok()?.trim_start_matches("0x").trim_start_matches("0X");
    Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_ascii_start()))
}
