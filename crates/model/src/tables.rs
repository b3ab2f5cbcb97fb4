//! Figures that are no stacks, such as collections, marks and counters.

use std::ops::Range;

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
    Record(Record),
    Rows(Vec<Record>),
}

/// Figures under their JSON keys, in the order in which they are shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(pub Vec<(&'static str, Cell)>);

impl Cell {
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::Text(String::from_utf8_lossy(bytes.as_ref()).into_owned())
    }

    pub fn record(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Record(Record::from_iter(fields))
    }

    pub fn rows<R: IntoIterator<Item = (&'static str, Self)>>(rows: impl IntoIterator<Item = R>) -> Self {
        Self::Rows(rows.into_iter().map(Record::from_iter).collect())
    }

    /// Rows, with the largest figure under `key` first. Equals keep their order.
    pub fn ranked_by(mut self, key: &str) -> Self {
        if let Self::Rows(rows) = &mut self {
            rows.sort_by_key(|row| match row.get(key) {
                Some(&(Self::Count(size) | Self::Nanoseconds(size) | Self::Bytes(size))) => !size,
                _ => 0,
            });
        }
        self
    }
}

impl Record {
    pub fn get(&self, key: &str) -> Option<&Cell> {
        self.0.iter().find(|(own, _)| *own == key).map(|(_, figure)| figure)
    }
}

impl FromIterator<(&'static str, Cell)> for Record {
    fn from_iter<I: IntoIterator<Item = (&'static str, Cell)>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, figure)| (key, figure)))
    }
}

/// Whom an event belongs to. What the input lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<crate::Text>,
}

/// The filters, for a decoder that counts events itself.
pub trait Scope {
    /// On the trace's clock.
    fn window(&self) -> Range<u64>;

    /// An event that has no thread passes the filter on threads.
    fn includes(&mut self, owner: &Owner) -> bool;

    fn goes_by_name(&self) -> bool;
}

/// How much of `start..end` lies in a window.
#[inline]
pub fn overlap(window: &Range<u64>, start: u64, end: u64) -> u64 {
    end.min(window.end).saturating_sub(start.max(window.start))
}
