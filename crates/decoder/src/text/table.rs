//! What the formats share that print a call tree as a table, one node a row.

use std::marker::PhantomData;

use bstr::ByteSlice;

use super::builder::{FrameRef, SampleBuilder};

/// A cell that is still open after this many lines has lost its closing quote.
const MAX_LINES_OF_ROW: usize = 100;

/// The cells of a row, and whether the last one's quotes are still open. VTune indents outside the quotes, which no
/// CSV library reads, and a spreadsheet moves the spaces inside: the cell keeps them either way.
fn split_row(row: &[u8], separator: u8) -> (Vec<Vec<u8>>, bool) {
    let (mut cells, mut cell) = (Vec::new(), Vec::new());
    let (mut is_quoted, mut is_blank) = (false, true);
    let mut bytes = row.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' if is_quoted && bytes.next_if_eq(&b'"').is_some() => cell.push(b'"'),
            b'"' if is_quoted || is_blank => is_quoted = !is_quoted,
            _ if byte == separator && !is_quoted => {
                cells.push(std::mem::take(&mut cell));
                is_blank = true;
                continue;
            }
            _ => cell.push(byte),
        }
        is_blank &= byte == b' ';
    }
    cells.push(cell);
    (cells, is_quoted)
}

/// The columns of a CSV table. A spreadsheet may have saved it with another separator, and in another order.
#[derive(Clone, Debug)]
pub struct Columns {
    pub separator: u8,
    /// In lower case, and without spaces.
    names: Vec<Vec<u8>>,
}

fn plain_name(name: &[u8]) -> Vec<u8> {
    name.iter().filter(|&&byte| byte != b' ').map(u8::to_ascii_lowercase).collect()
}

impl Columns {
    /// Reads a header, which has a column called `key`, in any letter case, and at least one more.
    fn of(line: &[u8], key: &str) -> Option<Self> {
        let key = plain_name(key.as_bytes());
        plain_name(line).find(&key)?;
        let with_separator = |&separator: &u8| {
            let names = Vec::from_iter(split_row(line, separator).0.iter().map(|name| plain_name(name)));
            (names.len() > 1 && names.contains(&key)).then_some(Self { separator, names })
        };
        b",;\t".iter().find_map(with_separator)
    }

    /// The column of this name, or else the first whose name holds it.
    pub fn position(&self, name: &str) -> Option<usize> {
        let name = plain_name(name.as_bytes());
        let exact = self.names.iter().position(|other| *other == name);
        exact.or_else(|| self.names.iter().position(|other| other.contains_str(&name)))
    }

    /// The first column whose name holds none of these words, which are in lower case.
    pub fn first_without(&self, words: &[&str]) -> Option<usize> {
        self.names.iter().position(|name| !words.iter().any(|word| name.contains_str(word)))
    }

    /// Whether a row has all columns, up to the last that has a name.
    fn are_all_in(&self, cells: &[Vec<u8>]) -> bool {
        // An empty last cell after a tab was trimmed with the line's end.
        self.names.iter().skip(cells.len() + usize::from(self.separator == b'\t')).all(Vec::is_empty)
    }
}

/// A row of one tool's CSV table.
pub trait CsvRow: Sized {
    /// A column by which the header is known.
    const KEY_COLUMN: &str;

    /// A row that is not whole has no weight.
    fn parse(cells: &[Vec<u8>], is_whole: bool, columns: &Columns) -> Self;

    fn has_weight(&self) -> bool;
}

/// Reads the header, and then rows.
pub struct CsvRows<R> {
    columns: Option<Columns>,
    /// The lines so far of a row that has a line break in a cell.
    open_lines: Vec<Vec<u8>>,
    row: PhantomData<R>,
}

impl<R> Default for CsvRows<R> {
    fn default() -> Self {
        Self { columns: None, open_lines: Vec::new(), row: PhantomData }
    }
}

impl<R: CsvRow> CsvRows<R> {
    pub fn has_begun(&self) -> bool {
        self.columns.is_some()
    }

    /// The rows that a line ends: its own, and before that one whose closing quote never came.
    pub fn read(&mut self, line: &[u8]) -> impl Iterator<Item = R> + use<R> {
        let has_lost_quote = self.open_lines.len() == MAX_LINES_OF_ROW
            || !self.open_lines.is_empty() && self.stands_alone(line);
        let unclosed = if has_lost_quote { self.finish() } else { None };
        [unclosed, self.append(line)].into_iter().flatten()
    }

    /// Gives up on the row that is open, and returns it without a weight.
    pub fn finish(&mut self) -> Option<R> {
        let (lines, columns) = (std::mem::take(&mut self.open_lines), self.columns.as_ref()?);
        Some(R::parse(&split_row(lines.first()?, columns.separator).0, false, columns))
    }

    /// Whether a line is a good row by itself, and so not the rest of a cell.
    fn stands_alone(&self, line: &[u8]) -> bool {
        let Some(columns) = &self.columns else { return false };
        let cells = split_row(line, columns.separator).0;
        line.find_iter("\"").count().is_multiple_of(2)
            && R::parse(&cells, columns.are_all_in(&cells), columns).has_weight()
    }

    fn append(&mut self, line: &[u8]) -> Option<R> {
        let mut lines = std::mem::take(&mut self.open_lines);
        lines.push(line.to_vec());
        // A frame's name has no room for a line break.
        let text = lines.join(&b' ');
        let header = Columns::of(&text, R::KEY_COLUMN);
        let is_header = header.is_some();
        self.columns = header.or(self.columns.take());
        let columns = self.columns.as_ref()?;
        let (cells, is_open) = split_row(&text, columns.separator);
        if is_open {
            self.open_lines = lines;
        }
        if is_open || is_header || cells.iter().all(|cell| cell.trim_ascii().is_empty()) {
            return None;
        }
        Some(R::parse(&cells, columns.are_all_in(&cells), columns))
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
