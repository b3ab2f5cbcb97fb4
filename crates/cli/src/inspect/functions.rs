//! `functions`: a line for each real function and inline instance.

use std::ops::ControlFlow;

use stackmill::{Error, Pipeline, Summary};
use stackmill_debuginfo::{FunctionCopy, FunctionQuery, Kinds, Pattern};

use super::lines::Lines;
use super::usage_error;

/// Prints the functions that match `GLOB[@FILE[:LINE]]`.
pub fn functions(pipeline: Pipeline, pattern: &str, kinds: Kinds, as_json: bool) -> Result<Summary, Error> {
    let pattern =
        Pattern::parse(pattern).map_err(|cause| usage_error(format_args!("`{pattern}`: {cause}")))?;
    let write = if as_json { write_json } else { write_columns };
    let format = |copies: Vec<FunctionCopy>| {
        let mut lines = Lines::default();
        for copy in &copies {
            write(copy, &mut lines);
        }
        lines.bytes
    };
    super::run(pipeline, |query| {
        let mut printed = Ok(());
        let mut is_empty = true;
        query.list(&pattern, kinds, format, |text| {
            if !text.is_empty() {
                is_empty = false;
                printed = super::print(&text);
            }
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if is_empty {
            return Err(super::unanswered(query.binary, &explain(query, &pattern, kinds)));
        }
        printed.map(|()| Summary::default())
    })
}

/// Why no function of these kinds matches.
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

fn write_columns(copy: &FunctionCopy, lines: &mut Lines) {
    let kind = if copy.is_inlined() {
        "\tinline\t"
    } else if copy.is_split_part() {
        "\tpart\t"
    } else {
        "\tcall\t"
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

fn write_json(copy: &FunctionCopy, lines: &mut Lines) {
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
