//! `annotate`: a function's source and instructions, each line with its weight.

pub(crate) mod answer;
mod instructions;
mod lines;
mod sources;
mod text;
mod weights;

use std::sync::Arc;

use stackmill_model::names::short_name;
use stackmill_model::{Diagnostic, Frame, LocationTree};

use self::answer::{AnnotatedFunction, Annotation};
use self::sources::Sources;
use self::weights::FunctionWeights;
use crate::amount::Amount;
use crate::branches::Branches;
use crate::error::Error;
use crate::input::folders_beside;
use crate::output::Outputs;
use crate::plan::{Plan, patterns};
use crate::query_input::QueryInput;
use crate::report::answer::row_limit;
use crate::summary::Summary;

/// What [`Pipeline::annotate`](crate::Pipeline::annotate) is to show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnnotateQuery {
    /// A regular expression for the functions' short names, or if none matches, for their whole ones.
    pub function: String,
    /// Show instructions too. They are shown in any case for a function whose source is not found.
    pub asm: bool,
    /// Show only this many functions, the heaviest; 0 or `None` is all.
    pub top: Option<usize>,
}

pub(crate) fn run(plan: &Arc<Plan>, query: &AnnotateQuery) -> Result<(Annotation, Summary), Error> {
    let pattern = patterns("annotate", std::slice::from_ref(&query.function))?;
    if plan.config.shape.reverse || plan.config.shape.modules {
        return Err(Error::usage("annotate has no use for --reverse and --modules"));
    }
    let outputs = Outputs::for_stats(&plan.config)?;
    let mut branches = Branches::for_groups(plan, &[])?;
    branches.requirements.addresses = true;
    let mut merged = QueryInput::new(plan, &plan.config.traces)?.read(plan, &branches, &mut |_| Ok(()))?;
    let stacks = merged.profiles[0].joined_location_tree();
    // A whole name also holds the names in its template arguments, so short ones are tried first.
    let by_short_name =
        |frame: &Frame| pattern.is_match(&short_name(&frame.function, frame.linkage_name.as_deref()));
    let mut weighed = weights::of_functions(&stacks, &by_short_name);
    if weighed.is_empty() {
        weighed = weights::of_functions(&stacks, &|frame| pattern.is_match(&frame.function));
    }
    let (annotation, diagnostics) = describe(plan, &stacks, weighed, query);
    merged.log.diagnostics.extend(diagnostics);
    if annotation.functions.is_empty() {
        merged.log.diagnostics.insert(0, Diagnostic::NoMatch);
    }
    merged.log.diagnostics.extend(plan.take_download_diagnostics());
    Ok((annotation, outputs.finish(&plan.config, merged.log)?))
}

/// `profile` has to tell addresses apart. `matches` takes the place of the query's pattern.
#[cfg(feature = "viewer")]
pub(crate) fn annotate(
    plan: &Plan,
    profile: &stackmill_aggregator::Profile,
    matches: &dyn Fn(&Frame) -> bool,
    query: &AnnotateQuery,
) -> (Annotation, Vec<Diagnostic>) {
    let stacks = profile.joined_location_tree();
    describe(plan, &stacks, weights::of_functions(&stacks, matches), query)
}

fn describe(
    plan: &Plan,
    stacks: &LocationTree,
    mut weighed: Vec<FunctionWeights>,
    query: &AnnotateQuery,
) -> (Annotation, Vec<Diagnostic>) {
    let amount = |weight| Amount::of(stacks.value_type.decimal(weight));
    let omitted = weighed.len().saturating_sub(row_limit(query.top));
    weighed.truncate(row_limit(query.top));

    let registry = plan.registry(folders_beside(plan.config.traces.iter().cloned()), None, true);
    let mut sources = Sources::new(&plan.config, stacks.header.dates.map(|dates| dates.end));
    let (mut functions, mut without_code) = (Vec::new(), Vec::new());
    for function in &weighed {
        let lines = lines::of(&function.lines, &mut sources, &registry, &amount);
        let mut instructions = Vec::new();
        if query.asm || lines.iter().all(|line| line.text.is_none()) {
            instructions = instructions::of(function, &registry, &amount);
        }
        if query.asm
            && instructions.is_empty()
            && let Some(module) = function.name.module_name()
        {
            let diagnostic = Diagnostic::NoCode { module: lossy(module) };
            if !without_code.contains(&diagnostic) {
                without_code.push(diagnostic);
            }
        }
        functions.push(AnnotatedFunction {
            name: lossy(&function.name.text),
            module: function.name.module_name().map(lossy),
            own: amount(function.weights.own),
            total: amount(function.weights.total),
            lines,
            instructions,
            frame: function.name.clone(),
        });
    }
    let annotation = Annotation {
        event: stacks.value_type.event.clone(),
        unit: stacks.value_type.unit.name().to_owned(),
        total: amount(stacks.tree.total()),
        functions,
        sources: sources.paths_read(),
        omitted,
    };
    (annotation, [sources.into_diagnostics(), without_code].concat())
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}
