//! What the formats share that print a call tree as a table, one node a row.

use std::marker::PhantomData;

use bstr::ByteSlice;

use super::builder::{FrameRef, SampleBuilder};

/// The columns of a CSV table. A spreadsheet may have saved it with another separator.
#[derive(Clone, Debug)]
pub struct Columns {
    pub separator: u8,
    names: Vec<Vec<u8>>,
}

impl Columns {
    /// Reads a header line whose first column is called `first`, in any letter case.
    pub fn of(line: &[u8], first: &str) -> Option<Self> {
        let unquoted = line.strip_prefix(b"\"").unwrap_or(line);
        let (_, rest) = unquoted
            .split_at_checked(first.len())
            .filter(|(name, _)| name.eq_ignore_ascii_case(first.as_bytes()))?;
        let separator =
            *rest.iter().find(|&&byte| byte != b'"' && byte != b' ').filter(|byte| b",;\t".contains(byte))?;
        let mut columns = Self { separator, names: Vec::new() };
        columns.names =
            columns.fields(line).iter().map(|name| name.trim_ascii().to_ascii_lowercase()).collect();
        Some(columns)
    }

    /// The first column whose name holds these words.
    pub fn position(&self, words: &str) -> Option<usize> {
        self.names.iter().position(|name| name.contains_str(words))
    }

    /// Whether a row has all columns, up to the last that has a name.
    pub fn is_whole(&self, fields: &csv::ByteRecord) -> bool {
        // An empty last cell after a tab was trimmed with the line's end.
        self.names.iter().skip(fields.len() + usize::from(self.separator == b'\t')).all(Vec::is_empty)
    }

    pub fn fields(&self, line: &[u8]) -> csv::ByteRecord {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(self.separator)
            .buffer_capacity(line.len() + 1)
            .from_reader(line);
        reader.into_byte_records().next().and_then(Result::ok).unwrap_or_default()
    }
}

/// A row of one tool's CSV table.
pub trait CsvRow: Sized {
    const FIRST_COLUMN: &str;

    /// `None` for a line that is blank.
    fn parse(line: &[u8], columns: &Columns) -> Option<Self>;
}

/// Reads the header, and then rows.
pub struct CsvRows<R>(Option<Columns>, PhantomData<R>);

impl<R> Default for CsvRows<R> {
    fn default() -> Self {
        Self(None, PhantomData)
    }
}

impl<R: CsvRow> CsvRows<R> {
    pub fn has_begun(&self) -> bool {
        self.0.is_some()
    }

    pub fn read(&mut self, line: &[u8]) -> Option<R> {
        if let Some(columns) = Columns::of(line, R::FIRST_COLUMN) {
            self.0 = Some(columns);
            return None;
        }
        R::parse(line, self.0.as_ref()?)
    }
}

/// The frames from the root to the current row.
#[derive(Debug, Default)]
pub struct TreePath(Vec<FrameRef>);

impl TreePath {
    /// Moves to a row, and returns its stack. A row whose parent is missing is rejected.
    pub fn enter(
        &mut self,
        depth: usize,
        frame: FrameRef,
        builder: &mut SampleBuilder,
    ) -> Option<&[FrameRef]> {
        if depth > self.0.len() {
            builder.reject("the row lies deeper than its caller allows");
            return None;
        }
        self.0.truncate(depth);
        self.0.push(frame);
        Some(&self.0)
    }

    /// Forgets the callers, so that rows are rejected until the next root.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Rejects a row. Those under it then have no parent, and are rejected too.
    pub fn reject(&mut self, depth: usize, cause: &'static str, builder: &mut SampleBuilder) {
        self.0.truncate(depth);
        builder.reject(cause);
    }
}
