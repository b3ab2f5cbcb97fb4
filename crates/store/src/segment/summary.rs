//! What a segment holds, as its footer tells. A query passes over the segments that cannot matter to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackmill_model::pprof::{StoredDiagnostic, decode_text, encode_text};
use stackmill_model::{Diagnostic, Event, LabelKey};

use crate::sample_table::SampleTable;

/// A label with more or longer values than this has none of them listed.
const MAX_VALUES: usize = 256;
const MAX_VALUE_BYTES: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The first is the default of its traces. Rows refer to them by their indexes.
    pub events: Vec<Arc<Event>>,
    pub first_date: i64,
    pub last_date: i64,
    pub rows: u64,
    /// The locations of all its stacks.
    pub(crate) cells: u64,
    pub samples: u64,
    /// About how many traces, or windows of `tail`, it has samples of.
    pub traces: u64,
    /// Whether its stacks have the sums of its rows, which they lack if there are fractions.
    pub(crate) has_sums: bool,
    labels: BTreeMap<String, LabelSummary>,
    warnings: Vec<StoredDiagnostic<serde_json::Value>>,
}

#[derive(Serialize, Deserialize)]
struct LabelSummary {
    /// `None` if there are too many.
    values: Option<BTreeSet<String>>,
    is_on_all: bool,
}

impl std::fmt::Debug for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows from {}", self.rows, self.first_date)
    }
}

fn stored(text: &[u8]) -> String {
    String::from_utf8_lossy(&encode_text(text)).into_owned()
}

impl Summary {
    pub(super) fn of(table: &SampleTable) -> Self {
        let mut by_key = BTreeMap::<&LabelKey, (BTreeSet<_>, usize)>::new();
        for (key, value) in table.series.values.iter().flat_map(|series| series.labels.first_values()) {
            let (values, count) = by_key.entry(key).or_default();
            if values.len() <= MAX_VALUES {
                values.insert(value.text());
            }
            *count += 1;
        }
        let mut labels = BTreeMap::new();
        for (key, (values, count)) in by_key {
            let is_listed =
                values.len() <= MAX_VALUES && values.iter().all(|value| value.len() <= MAX_VALUE_BYTES);
            let values = is_listed.then(|| values.iter().map(|value| stored(value)).collect());
            labels.insert(
                stored(key.name()),
                LabelSummary { values, is_on_all: count == table.series.values.len() },
            );
        }
        let warning = |diagnostic: &Diagnostic| StoredDiagnostic {
            message: diagnostic.to_string(),
            diagnostic: serde_json::to_value(diagnostic).unwrap_or_default(),
        };
        let weight = table.rows.iter().try_fold(0u64, |sum, row| sum.checked_add(row.counts.weight));
        Self {
            events: table.events.clone(),
            first_date: table.rows.first().map_or(0, |row| row.unix_ns),
            last_date: table.rows.last().map_or(0, |row| row.unix_ns),
            rows: table.rows.len() as u64,
            cells: table.stacks.cell_count() as u64,
            samples: table.rows.iter().map(|row| row.counts.samples).fold(0, u64::saturating_add),
            traces: table.traces.unwrap_or(1),
            has_sums: weight.is_some() && table.series.values.iter().all(|series| series.decimals == 0),
            labels,
            warnings: table.warnings.iter().map(warning).collect(),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = LabelKey> {
        self.labels.keys().map(|key| LabelKey::named(&decode_text(key.as_bytes())))
    }

    /// The values that its rows have for a key, with `None` if some lack it. There is no list if they are many.
    pub fn values_of(&self, key: &LabelKey) -> Option<Vec<Option<Vec<u8>>>> {
        let Some(label) = self.labels.get(&stored(key.name())) else { return Some(vec![None]) };
        let mut values =
            Vec::from_iter(label.values.as_ref()?.iter().map(|value| Some(decode_text(value.as_bytes()))));
        if !label.is_on_all {
            values.push(None);
        }
        Some(values)
    }

    /// What was missing from its traces.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let inherited = |stored: &StoredDiagnostic<serde_json::Value>| {
            StoredDiagnostic { message: stored.message.clone(), diagnostic: stored.diagnostic.clone() }
                .inherited()
        };
        self.warnings.iter().map(inherited).collect()
    }
}
