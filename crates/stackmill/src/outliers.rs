//! `outliers`: the values of a label whose profile is unlike the others'.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use stackmill_aggregator::{Breakdown, Grouping};
use stackmill_model::text::{counted, printable};
use stackmill_model::{FrameName, LabelKey};
use stackmill_sink::table::{columns, fit, function_column};
use unicode_width::UnicodeWidthStr;

use crate::branches::Branches;
use crate::config::syntax;
use crate::error::Error;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::query_input::QueryInput;
use crate::summary::Summary;

/// The values of a label that stand out. It displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outliers {
    /// The event that is weighed.
    pub event: String,
    /// The label's key.
    pub group: String,
    /// How many of its values have samples.
    pub values: u64,
    /// The groups that neither sampling noise nor ordinary variation explains, the most unusual first.
    pub outliers: Vec<Outlier>,
}

/// One value of the label, and the function that sets it apart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outlier {
    /// The value, or `[no KEY]` for the samples that lack the label.
    pub value: String,
    /// The function's name, without what differs from run to run.
    pub name: String,
    /// The share of the stacks that hold it, in percent.
    pub share: f64,
    /// The median of that share under the other values.
    pub usual: f64,
    #[serde(skip)]
    pub(crate) frame: FrameName,
}

pub(crate) fn run(plan: &Arc<Plan>, group: &str) -> Result<(Outliers, Summary), Error> {
    let key = syntax::key(group).map_err(Error::in_option("--group"))?;
    let outputs = Outputs::for_stats(&plan.config)?;
    let mut branches = Branches::for_groups(plan, std::slice::from_ref(&key))?;
    branches.ask_for_key(&key);
    branches.grouping = Some(Grouping { key: key.clone(), naming: plan.naming_across_runs() });
    let merged = QueryInput::new(plan, &plan.config.traces)?.read(plan, &branches, &mut |_| Ok(()))?;
    let breakdown = merged.groups.finish(&merged.profiles[0].header);
    Ok((Outliers::of(breakdown, &key), outputs.finish(&plan.config, merged.log)?))
}

impl Outliers {
    pub(crate) fn of(mut breakdown: Breakdown, key: &LabelKey) -> Self {
        breakdown.groups.retain(|group| group.weight > 0);
        let outlier = |found: stackmill_aggregator::Outlier| {
            let value = breakdown.groups[found.group].value.clone().unwrap_or_else(|| key.placeholder());
            let frame = breakdown.stacks.names[found.name].clone();
            Outlier {
                value: String::from_utf8_lossy(&value).into_owned(),
                name: String::from_utf8_lossy(&frame.text).into_owned(),
                share: 100.0 * found.share,
                usual: 100.0 * found.usual,
                frame,
            }
        };
        Self {
            event: breakdown.stacks.value_type.event.clone(),
            group: key.to_string(),
            values: breakdown.groups.len() as u64,
            outliers: stackmill_aggregator::outliers(&breakdown).into_iter().map(outlier).collect(),
        }
    }
}

impl fmt::Display for Outliers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (printable(self.group.as_bytes()), counted(self.values, "value"));
        if self.values < 3 {
            return writeln!(f, "`{key}` has {values}, and it takes three to tell what is usual.");
        }
        if self.outliers.is_empty() {
            return writeln!(
                f,
                "Nothing stands out among {values} of `{key}`: sampling noise and ordinary variation explain every difference."
            );
        }
        writeln!(f, "Unlike the others, among {values} of `{key}`:")?;
        let mut cells = vec![fit(&key, columns(f) / 3)];
        cells.extend(self.outliers.iter().map(|outlier| fit(&outlier.value, columns(f) / 3)));
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        let padded = |cell: &String| format!("{cell}{}", " ".repeat(width - cell.width()));
        let rows = Vec::from_iter(self.outliers.iter().map(|outlier| (&outlier.frame, String::new())));
        let names = function_column("Function", &rows, columns(f).saturating_sub(width + 18));
        writeln!(f, "\n{} {:>7} {:>7}  {}", padded(&cells[0]), "Share", "Usual", names[0])?;
        for ((outlier, cell), name) in self.outliers.iter().zip(&cells[1..]).zip(&names[1..]) {
            writeln!(f, "{} {:>6.2}% {:>6.2}%  {name}", padded(cell), outlier.share, outlier.usual)?;
        }
        Ok(())
    }
}
