//! The part of a report that is no stacks: the tables of Mono and Sysprof.

use std::fmt;

use serde::{Serialize, Serializer};
use stackmill_model::Record;

use super::figures::{cut, is_blank, title, write};
use super::{Query, Sort};
use crate::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extras {
    reports: Record,
    top: usize,
    /// Whether they were asked for by name, and so are shown even if they are empty.
    are_named: bool,
}

impl Extras {
    pub fn choose(mut reports: Record, query: &Query) -> Result<Self, Error> {
        let known = Vec::from_iter(reports.0.iter().map(|&(name, _)| name));
        match query.reports.iter().find(|name| !known.iter().any(|known| name.eq_ignore_ascii_case(known))) {
            Some(_) if known.is_empty() => {
                return Err(Error::usage("--reports needs one Mono log or Sysprof capture"));
            }
            Some(name) => {
                return Err(Error::usage(format_args!(
                    "there is no report `{name}`; this trace has {}",
                    known.join(", ")
                )));
            }
            None => {}
        }
        let are_named = !query.reports.is_empty();
        reports.0.retain(|(name, _)| {
            !are_named || query.reports.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
        });
        for (_, calls) in
            reports.0.iter_mut().filter(|(name, _)| *name == "call" && query.sort == Some(Sort::Own))
        {
            *calls = calls.clone().ranked_by("self_ns");
        }
        Ok(Self { reports, top: query.top.filter(|&top| top > 0).unwrap_or(usize::MAX), are_named })
    }

    /// Whether the table of functions would add nothing that was asked for.
    pub fn replace_functions(&self, event: &str) -> bool {
        self.are_named || self.reports.get("call").is_some() && matches!(event, "calls" | "")
    }
}

impl Serialize for Extras {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut reports = self.reports.clone();
        reports.0.iter_mut().for_each(|(_, figure)| cut(figure, self.top));
        reports.serialize(serializer)
    }
}

impl fmt::Display for Extras {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.reports.0.iter().filter(|(_, figure)| self.are_named || !is_blank(figure));
        shown.try_for_each(|(name, figure)| {
            writeln!(f, "\n{}", title(name)).and_then(|()| write(f, figure, self.top))
        })
    }
}
