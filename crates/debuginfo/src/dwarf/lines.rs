//! A unit's line table and source files.

use gimli::{DebugLine, IncompleteLineProgram};

use super::Slice;
use super::unit::UnitRef;
use crate::query::pattern::FilePattern;
use crate::range_map::RangeMap;

pub(super) type FileTable<'a> = IncompleteLineProgram<Slice<'a>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct LineRow {
    pub address: u64,
    pub file: u32,
    pub line: u32,
}

pub(super) struct LineTable {
    pub rows: Vec<LineRow>,
    /// For each row, whether a statement starts there.
    pub is_statement: Vec<bool>,
    /// Where each run of rising addresses starts in `rows`, and finally where the last ends.
    sequences: Vec<usize>,
    by_address: RangeMap,
}

impl<'s, 'a> UnitRef<'s, 'a> {
    fn file_table(self) -> Option<&'s FileTable<'a>> {
        let read = || {
            let unit = &self.root.unit;
            let elf = self.units.elf;
            let section = DebugLine::new(elf.data(".debug_line"), elf.endian);
            section
                .program(self.root.line_offset?, unit.address_size(), unit.comp_dir, unit.name)
                .ok()
                .map(Box::new)
        };
        self.lazy_unit.files.get_or_init(read).as_deref()
    }

    pub fn lines(self) -> Option<&'s LineTable> {
        self.lazy_unit.lines.get_or_init(|| Some(LineTable::of(self.file_table()?.clone(), self))).as_ref()
    }

    /// Whether any row of the line table is in a matching file.
    pub fn has_code_from(self, pattern: &FilePattern) -> bool {
        let Some(header) = self.file_table().map(FileTable::header) else { return false };
        let is_match = |index| {
            let name = header.file(index).and_then(|file| self.text(file.path_name()));
            name.is_some_and(|name| pattern.may_end_with(name))
                && self.file_path(index).is_some_and(|path| pattern.matches(&path))
        };
        let chosen: Vec<_> = (0..=header.file_names().len() as u64).map(is_match).collect();
        let is_chosen = |row: &LineRow| chosen.get(row.file as usize) == Some(&true);
        chosen.contains(&true) && self.lines().is_some_and(|lines| lines.rows.iter().any(is_chosen))
    }

    pub fn checksum_of(self, path: &[u8]) -> Option<[u8; 16]> {
        let header = self.file_table().map(FileTable::header).filter(|header| header.file_has_md5())?;
        let index = (0..header.file_names().len() as u64)
            .find(|&index| self.file_path(index).as_deref() == Some(path))?;
        Some(*header.file(index)?.md5()).filter(|checksum| *checksum != [0; 16])
    }

    /// The path of one of the unit's source files, from the folder that it was compiled in.
    pub fn file_path(self, index: u64) -> Option<Vec<u8>> {
        let header = self.file_table()?.header();
        let file = header.file(index).filter(|_| index != 0 || header.version() >= 5)?;
        // Folder 0 is that of the compilation.
        let folder = file
            .directory(header)
            .filter(|_| file.directory_index() != 0)
            .and_then(|folder| self.text(folder));
        let parts = [
            self.root.unit.comp_dir.map(|folder| folder.slice()),
            folder,
            Some(self.text(file.path_name())?),
        ];
        let mut path = Vec::new();
        for part in parts.into_iter().flatten() {
            if part.starts_with(b"/") {
                path.clear();
            } else if !path.is_empty() && !path.ends_with(b"/") {
                path.push(b'/');
            }
            path.extend_from_slice(part);
        }
        Some(path)
    }
}

impl LineTable {
    fn of(program: FileTable<'_>, unit_ref: UnitRef<'_, '_>) -> Self {
        let mut rows: Vec<LineRow> = Vec::new();
        let mut is_statement = Vec::new();
        let mut sequences = vec![0];
        let mut ranges = Vec::new();
        let mut program = program.rows();
        while let Ok(Some((_, row))) = program.next_row() {
            if !row.end_sequence() {
                let line = row.line().map_or(0, |line| line.get() as u32);
                rows.push(LineRow { address: row.address(), file: row.file_index() as u32, line });
                is_statement.push(row.is_stmt());
                continue;
            }
            let start = sequences[sequences.len() - 1];
            match rows.get(start).filter(|first| unit_ref.units.elf.is_code(first.address)) {
                Some(first) => {
                    ranges.push((first.address..row.address(), sequences.len() as u32 - 1));
                    sequences.push(rows.len());
                }
                None => rows.truncate(start),
            }
            is_statement.truncate(rows.len());
        }
        Self { rows, is_statement, sequences, by_address: RangeMap::new(ranges) }
    }

    /// The file index and line of an address.
    pub fn position(&self, address: u64) -> Option<(u64, u32)> {
        let sequence = self.by_address.get(address)? as usize;
        let rows = &self.rows[self.sequences[sequence]..self.sequences[sequence + 1]];
        let row = rows[..rows.partition_point(|row| row.address <= address)].last()?;
        Some((row.file.into(), row.line))
    }
}
