//! The names of a store's own files. No other file is ever read, moved or removed.

use std::fmt;
use std::io;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Table {
    Frames,
    Stacks,
    Samples,
    Traces,
}

impl Table {
    /// In the order in which they are published, so that other programs find the stacks of all samples.
    pub const OF_SEGMENT: [Self; 3] = [Self::Frames, Self::Stacks, Self::Samples];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Frames => "frames",
            Self::Stacks => "stacks",
            Self::Samples => "samples",
            Self::Traces => "traces",
        }
    }
}

/// A file's path within its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FileName {
    pub(crate) table: Table,
    /// Days since 1970. The table of traces has no dates.
    pub day: Option<i64>,
    id: u128,
}

pub(crate) fn new_id() -> io::Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(u128::from_le_bytes(bytes))
}

/// The day of a folder such as `date=2026-12-25`.
pub(crate) fn day_of_folder(name: &str) -> Option<i64> {
    let date: Date = name.strip_prefix("date=")?.parse().ok()?;
    let day = TimeZone::UTC.to_timestamp(date.into()).ok()?.as_second().div_euclid(86_400);
    (folder_of_day(day) == name && day.checked_mul(DAY).is_some()).then_some(day)
}

pub(crate) fn folder_of_day(day: i64) -> String {
    let start = Timestamp::from_second(day.saturating_mul(86_400)).unwrap_or_default();
    format!("date={}", TimeZone::UTC.to_datetime(start).date())
}

impl FileName {
    pub(crate) fn new(table: Table, day: Option<i64>) -> io::Result<Self> {
        Ok(Self { table, day, id: new_id()? })
    }

    /// The file of the same segment in another table.
    pub(crate) fn in_table(self, table: Table) -> Self {
        Self { table, ..self }
    }

    pub(crate) fn parse(path: &str) -> Option<Self> {
        let (folder, rest) = path.split_once('/')?;
        let table =
            Table::OF_SEGMENT.into_iter().chain([Table::Traces]).find(|table| table.folder() == folder)?;
        let (day, file) = match table {
            Table::Traces => (None, rest),
            _ => {
                let (date, file) = rest.split_once('/')?;
                (Some(day_of_folder(date)?), file)
            }
        };
        let name = Self { table, day, id: u128::from_str_radix(file.strip_suffix(".parquet")?, 16).ok()? };
        (name.to_string() == path).then_some(name)
    }

    /// The file's name in the work folder before it is published.
    pub(crate) fn staged(self) -> String {
        format!("{:032x}.{}.new", self.id, self.table.folder())
    }

    /// The file's name there once it has been removed, while a reader may still need it.
    pub(crate) fn removed(self) -> String {
        format!("{:032x}.{}.old", self.id, self.table.folder())
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.table.folder())?;
        if let Some(day) = self.day {
            write!(f, "{}/", folder_of_day(day))?;
        }
        write!(f, "{:032x}.parquet", self.id)
    }
}

impl From<FileName> for String {
    fn from(name: FileName) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for FileName {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        Self::parse(&path).ok_or("it names a file that is not the store's")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_own_names_parse() {
        let id = "0123456789abcdef0123456789abcdef";
        let own = format!("samples/date=1970-01-03/{id}.parquet");
        assert_eq!(FileName::parse(&own).map(|name| name.day), Some(Some(2)));
        for foreign in [
            "samples/date=1970-01-03/mine.parquet".to_owned(),
            "samples/date=1970-01-03/abc.parquet".to_owned(),
            format!("samples/date=19700103/{id}.parquet"),
            format!("samples/../{id}.parquet"),
            format!("traces/../{id}.parquet"),
            format!("other/{id}.parquet"),
        ] {
            assert_eq!(FileName::parse(&foreign), None, "{foreign}");
        }
    }
}
