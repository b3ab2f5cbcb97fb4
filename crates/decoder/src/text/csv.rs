//! Call trees that a tool exports as CSV, one node a row.

use bstr::ByteSlice;

use super::builder::SampleBuilder;
use super::lines::Parser;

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

/// Turns the rows of a table into stacks.
pub trait CsvTree {
    type Row: CsvRow;

    fn add(&mut self, row: Self::Row, builder: &mut SampleBuilder);

    /// Forgets the callers of the last row, since text is missing after it.
    fn interrupt(&mut self);

    /// Follows the last row.
    fn end(&mut self, _builder: &mut SampleBuilder) {}
}

/// Reads the header, and then hands each row to a tree.
#[derive(Default)]
pub struct CsvParser<T> {
    tree: T,
    columns: Option<Columns>,
    /// The lines so far of a row that has a line break in a cell.
    open_lines: Vec<Vec<u8>>,
}

impl<T: CsvTree> Parser for CsvParser<T> {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let has_lost_quote = self.open_lines.len() == MAX_LINES_OF_ROW
            || !self.open_lines.is_empty() && self.stands_alone(line);
        if has_lost_quote {
            self.abandon_open_row(builder);
        }
        if let Some(row) = self.append(line) {
            self.tree.add(row, builder);
        }
        self.columns.is_some()
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.open_lines.clear();
        self.tree.interrupt();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.abandon_open_row(builder);
        self.tree.end(builder);
    }
}

impl<T: CsvTree> CsvParser<T> {
    pub fn new(tree: T) -> Self {
        Self { tree, columns: None, open_lines: Vec::new() }
    }

    /// Hands on the row whose closing quote never came, without a weight.
    fn abandon_open_row(&mut self, builder: &mut SampleBuilder) {
        if let (Some(first), Some(columns)) = (self.open_lines.first(), &self.columns) {
            let (cells, _) = split_row(first, columns.separator);
            self.tree.add(T::Row::parse(&cells, false, columns), builder);
        }
        self.open_lines.clear();
    }

    /// Whether a line is a good row by itself, and so not the rest of a cell.
    fn stands_alone(&self, line: &[u8]) -> bool {
        let Some(columns) = &self.columns else { return false };
        let (cells, _) = split_row(line, columns.separator);
        line.find_iter("\"").count().is_multiple_of(2)
            && T::Row::parse(&cells, columns.are_all_in(&cells), columns).has_weight()
    }

    fn append(&mut self, line: &[u8]) -> Option<T::Row> {
        let mut lines = std::mem::take(&mut self.open_lines);
        lines.push(line.to_vec());
        // A frame's name has no room for a line break.
        let text = lines.join(&b' ');
        let header = Columns::of(&text, T::Row::KEY_COLUMN);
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
        Some(T::Row::parse(&cells, columns.are_all_in(&cells), columns))
    }
}
