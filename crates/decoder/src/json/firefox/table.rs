//! A table of numbers. The processed format stores it by column, and Gecko by row, with a schema.

use stackmill_model::Text;

use crate::json::number::Number;
use crate::json::parser::{Parsed, Parser};

/// The columns that are read, of whichever table.
const COLUMNS: [&str; 22] = [
    "stack",
    "time",
    "timeDeltas",
    "weight",
    "threadCPUDelta",
    "frame",
    "prefix",
    "prefixOffset",
    "func",
    "address",
    "inlineDepth",
    "line",
    "category",
    "flags",
    "lib",
    "location",
    "name",
    "resource",
    "fileName",
    "source",
    "filename",
    "lineNumber",
];
/// No schema of Gecko is wider.
const MAX_WIDTH: usize = 16;

/// A column's values. Null is NaN.
#[derive(Clone, Copy, Default)]
pub struct Cells<'a>(pub &'a [f64]);

impl Cells<'_> {
    pub fn number(self, row: usize) -> Option<f64> {
        self.0.get(row).copied().filter(|value| value.is_finite())
    }

    /// Null and -1 both stand for none.
    pub fn index(self, row: usize) -> Option<usize> {
        self.number(row).filter(|&value| value >= 0.0).map(|value| value as usize)
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Default)]
pub struct Table {
    /// The name of a column, and its place in `columns`.
    schema: Vec<(&'static str, usize)>,
    columns: Vec<Vec<f64>>,
    pub weight_type: Option<Text>,
    /// Whether no column can be missing through a cut.
    pub is_whole: bool,
    pub is_by_row: bool,
}

fn cell(number: Option<Number>) -> f64 {
    number.map_or(f64::NAN, Number::to_f64)
}

fn known_column(key: &[u8]) -> Option<&'static str> {
    COLUMNS.into_iter().find(|name| name.as_bytes() == key)
}

impl Table {
    pub fn read(&mut self, parser: &mut Parser) -> Parsed {
        *self = Self::default();
        parser.object(|parser, key| match (key, known_column(key)) {
            (b"schema", _) => parser.object(|parser, key| self.read_position(parser, key)),
            (b"data", _) => self.read_rows(parser),
            (b"weightType", _) => parser.shared_text().map(|text| self.weight_type = text),
            (_, Some(name)) if !self.is_by_row && !self.has(name) => {
                let mut column = Vec::new();
                let outcome = parser.numbers(&mut column, cell);
                self.schema.push((name, self.columns.len()));
                self.columns.push(column);
                outcome
            }
            _ => parser.skip(),
        })?;
        self.is_whole = true;
        Ok(())
    }

    fn read_position(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        let name = known_column(key).filter(|name| !self.has(name));
        self.schema.extend(name.zip(parser.integer()?));
        Ok(())
    }

    /// A row may end early. A column begins with its first value, and is then filled up with nulls.
    fn read_rows(&mut self, parser: &mut Parser) -> Parsed {
        self.is_by_row = true;
        self.columns = vec![Vec::new(); MAX_WIDTH];
        parser.budget.hold(size_of_val(&self.columns[..]));
        let (mut row, mut rows) = (Vec::new(), 0);
        parser.array(|parser| {
            row.clear();
            parser.array(|parser| {
                let value = cell(parser.number()?);
                if row.len() < MAX_WIDTH {
                    row.push(value);
                }
                Ok(())
            })?;
            for (position, column) in self.columns.iter_mut().enumerate() {
                let value = row.get(position).copied().filter(|value| !value.is_nan());
                if value.is_some() || position == 0 || !column.is_empty() {
                    parser.budget.hold((rows + 1 - column.len()) * size_of::<f64>());
                    column.resize(rows, f64::NAN);
                    column.push(value.unwrap_or(f64::NAN));
                }
            }
            rows += 1;
            Ok(())
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.schema.iter().any(|(own, _)| *own == name)
    }

    pub fn column(&self, name: &str) -> Cells<'_> {
        let place = self.schema.iter().find(|(own, _)| *own == name);
        place.and_then(|&(_, place)| self.columns.get(place)).map_or(Cells::default(), |column| Cells(column))
    }

    /// The number of rows that have this column.
    pub fn rows_with(&self, name: &str) -> usize {
        match self.columns.first() {
            Some(first) if self.is_by_row && self.has(name) => first.len(),
            _ => self.column(name).len(),
        }
    }
}
