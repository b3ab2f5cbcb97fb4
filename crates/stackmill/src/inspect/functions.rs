//! `functions`: a line for each real function and inline instance.

use std::ops::ControlFlow;

use stackmill_debuginfo::{FunctionCopy, FunctionQuery, Kinds, Pattern};

use super::line::Lines;
use crate::{Error, Pipeline, Summary};

/// Prints the functions that match `GLOB[@FILE[:LINE]]`.
pub fn functions(pipeline: Pipeline, pattern: &str, kinds: Kinds, as_json: bool) -> Result<Summary, Error> {
    let pattern =
        Pattern::parse(pattern).map_err(|cause| Error::usage(format_args!("`{pattern}`: {cause}")))?;
    let format = |copies: Vec<FunctionCopy>| {
        let mut lines = Lines::default();
        copies
            .iter()
            .for_each(|copy| if as_json { json(copy, &mut lines) } else { columns(copy, &mut lines) });
        lines.0
    };
    super::run(&pipeline.plan, |query| {
        let (mut printed, mut is_empty) = (Ok(()), true);
        query.list(&pattern, kinds, format, |text| {
            if !text.is_empty() {
                (printed, is_empty) = (super::print(&text), false);
            }
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if is_empty {
            return Err(super::unanswered(query.binary, &explain(query, &pattern, kinds)));
        }
        printed.map(|()| Summary::default())
    })
}

fn explain(query: FunctionQuery<'_>, pattern: &Pattern, kinds: Kinds) -> String {
    let mut has_other_kind = false;
    if kinds != Kinds::All {
        query.list(
            pattern,
            Kinds::All,
            |copies| !copies.is_empty(),
            |has_any| {
                has_other_kind = has_any;
                if has_any { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
    }
    match kinds {
        Kinds::Real if has_other_kind => "what matches is only inlined".to_owned(),
        Kinds::Inlined if has_other_kind => "what matches has no inline instance".to_owned(),
        _ => query.explain_absence(pattern),
    }
}

fn columns(copy: &FunctionCopy, lines: &mut Lines) {
    let kind = match copy.is_inlined() {
        true => "\tinline\t",
        false if copy.is_split_part() => "\tpart\t",
        false => "\tcall\t",
    };
    lines
        .hex(copy.address.0)
        .raw(kind)
        .text(&copy.function.name)
        .raw("\t")
        .position(copy.function.declared.as_ref());
    if let Some(host) = &copy.host {
        lines.raw("\t").text(&host.name).raw("\t").position(copy.called.as_ref());
    } else if let Some(symbol) = &copy.symbol {
        lines.raw("\t").text(symbol);
    }
    lines.raw("\n");
}

fn json(copy: &FunctionCopy, lines: &mut Lines) {
    let function = &copy.function;
    lines.raw("{\"name\":").string(Some(&function.name));
    lines.raw(",\"plain_name\":").string(Some(&function.plain_name));
    lines.raw(",\"linkage_name\":").string(function.linkage_name.as_deref());
    lines.raw(",\"inlined\":").flag(copy.is_inlined());
    lines.raw(",\"address\":\"").hex(copy.address.0).raw("\"").source_at("", function.declared.as_ref());
    if let Some(host) = &copy.host {
        lines.raw(",\"inlined_in\":").string(Some(&host.name)).source_at("call_", copy.called.as_ref());
    } else if let Some(symbol) = &copy.symbol {
        lines.raw(",\"symbol\":").string(Some(symbol));
    }
    lines.raw("}\n");
}
