//! Tables that a trace holds besides its stacks, such as garbage collections, marks and counters.

use std::cmp::Reverse;

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Count(u64),
    Signed(i64),
    /// A number that is no amount.
    Id(i64),
    Real(f64),
    Nanoseconds(u64),
    Bytes(u64),
    Change(i64),
    BytesChange(i64),
    Text(String),
    Row(TableRow),
    Rows(Vec<TableRow>),
}

/// Cells under their JSON keys, in the order in which they are shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableRow(pub Vec<(&'static str, Cell)>);

impl Cell {
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::Text(String::from_utf8_lossy(bytes.as_ref()).into_owned())
    }

    pub fn row(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Row(TableRow::from_iter(fields))
    }

    pub fn rows<R: IntoIterator<Item = (&'static str, Self)>>(rows: impl IntoIterator<Item = R>) -> Self {
        Self::Rows(rows.into_iter().map(TableRow::from_iter).collect())
    }

    /// Sorts rows by the amount under `key`, largest first. Equal rows keep their order.
    pub fn sorted_by(mut self, key: &str) -> Self {
        if let Self::Rows(rows) = &mut self {
            rows.sort_by_key(|row| match row.get(key) {
                Some(&(Self::Count(size) | Self::Nanoseconds(size) | Self::Bytes(size))) => Reverse(size),
                _ => Reverse(u64::MAX),
            });
        }
        self
    }
}

impl TableRow {
    pub fn get(&self, key: &str) -> Option<&Cell> {
        self.0.iter().find(|(own, _)| *own == key).map(|(_, cell)| cell)
    }
}

impl FromIterator<(&'static str, Cell)> for TableRow {
    fn from_iter<I: IntoIterator<Item = (&'static str, Cell)>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

impl Serialize for TableRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, cell)| (key, cell)))
    }
}
