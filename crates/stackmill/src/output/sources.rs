//! The source and the instructions that a page shows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stackmill_aggregator::{Profile, functions};
use stackmill_model::text::printable;
use stackmill_model::{Diagnostic, Timeline};

use crate::annotate::{AnnotateQuery, annotate};
use crate::plan::Plan;

/// A file holds this many of the hottest functions by self, and as many by total.
const EMBEDDED_FUNCTIONS: usize = 30;
/// Of JSON, which compresses to about a tenth.
const EMBEDDED_BYTES: usize = 16 << 20;

/// The source of the function with this whole name, and what there is to say about its files.
pub(crate) fn source_of(plan: &Plan, profile: &Profile, function: &[u8]) -> Value {
    let query = AnnotateQuery { asm: true, ..AnnotateQuery::default() };
    let (annotation, diagnostics) = annotate(plan, profile, &|frame| *frame.function == *function, &query);
    // An interpreted function has source, and no instructions to miss.
    let has_text = annotation.functions.iter().flat_map(|found| &found.lines).any(|line| line.text.is_some());
    let worth_saying = diagnostics.iter().filter(|found| match found {
        Diagnostic::SourcesRead { .. } => false,
        Diagnostic::NoCode { .. } => !has_text,
        _ => true,
    });
    json!({ "function": annotation.functions.first(), "notices": Vec::from_iter(worth_saying.map(Diagnostic::notice)) })
}

/// The same for the hottest functions, by whole name. The diagnostics name the files that were read.
pub(crate) fn hottest_sources(
    plan: &Plan,
    profile: &Profile,
    timeline: &Timeline,
) -> (BTreeMap<String, Value>, Vec<Diagnostic>) {
    let names = &timeline.stacks.names;
    let mut ranked = Vec::from_iter(functions(&timeline.stacks).into_iter().enumerate());
    ranked.retain(|(name, totals)| names[*name].origin.is_some() && totals.total.weight > 0);
    let mut hottest = BTreeSet::new();
    for is_by_total in [false, true] {
        ranked.sort_by_key(|(_, totals)| Reverse(if is_by_total { totals.total } else { totals.own }.weight));
        hottest.extend(
            ranked.iter().take(EMBEDDED_FUNCTIONS).map(|&(name, _)| &timeline.source_info[name].function),
        );
    }
    let query = AnnotateQuery { asm: true, ..AnnotateQuery::default() };
    let (annotation, mut diagnostics) =
        annotate(plan, profile, &|frame| hottest.contains(&frame.function), &query);
    let notices = Vec::from_iter(
        diagnostics
            .iter()
            .filter(|found| matches!(found, Diagnostic::SourceChanged { .. }))
            .map(|found| found.without_folders().notice()),
    );
    let (mut sources, mut room) = (BTreeMap::new(), EMBEDDED_BYTES);
    for function in annotation.functions.iter().filter(|own| own.lines.len() + own.instructions.len() > 0) {
        let source = json!({ "function": function, "notices": notices });
        if let Some(left) = room.checked_sub(source.to_string().len()) {
            sources.insert(printable(function.name.as_bytes()), source);
            room = left;
        }
    }
    // Nobody has asked for the instructions of any one module.
    diagnostics.retain(|found| !matches!(found, Diagnostic::NoCode { .. }));
    (sources, diagnostics)
}
