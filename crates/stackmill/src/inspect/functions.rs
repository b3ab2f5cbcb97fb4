//! `functions`: a line for each real function and inline instance.

use std::ops::ControlFlow;

use stackmill_debuginfo::{Inquiry, Kinds, Pattern, Place};

use super::line::Lines;
use crate::{Error, Pipeline, Summary};

/// Prints the functions that match `GLOB[@FILE[:LINE]]`.
pub fn functions(pipeline: Pipeline, pattern: &str, kinds: Kinds, as_json: bool) -> Result<Summary, Error> {
    let pattern =
        Pattern::parse(pattern).map_err(|cause| Error::usage(format_args!("`{pattern}`: {cause}")))?;
    let format = |places: Vec<Place>| {
        let mut lines = Lines::default();
        places
            .iter()
            .for_each(|place| if as_json { json(place, &mut lines) } else { columns(place, &mut lines) });
        lines.0
    };
    super::run(&pipeline.plan, |inquiry| {
        let (mut printed, mut is_empty) = (Ok(()), true);
        inquiry.list(&pattern, kinds, format, |text| {
            if !text.is_empty() {
                (printed, is_empty) = (super::print(&text), false);
            }
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if is_empty {
            return Err(super::unanswered(inquiry.binary, &explain(inquiry, &pattern, kinds)));
        }
        printed.map(|()| Summary::default())
    })
}

fn explain(inquiry: Inquiry<'_>, pattern: &Pattern, kinds: Kinds) -> String {
    let mut has_other_kind = false;
    if kinds != Kinds::All {
        inquiry.list(
            pattern,
            Kinds::All,
            |places| !places.is_empty(),
            |has_any| {
                has_other_kind = has_any;
                if has_any { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
    }
    match kinds {
        Kinds::Real if has_other_kind => "what matches is only inlined".to_owned(),
        Kinds::Inlined if has_other_kind => "what matches has no inline instance".to_owned(),
        _ => inquiry.explain_absence(pattern),
    }
}

fn columns(place: &Place, lines: &mut Lines) {
    let kind = match place.is_inlined() {
        true => "\tinline\t",
        false if place.is_rest() => "\tpart\t",
        false => "\tcall\t",
    };
    lines
        .hex(place.address.0)
        .raw(kind)
        .text(&place.function.name)
        .raw("\t")
        .position(place.function.declared.as_ref());
    if let Some(host) = &place.host {
        lines.raw("\t").text(&host.name).raw("\t").position(place.called.as_ref());
    } else if let Some(symbol) = &place.symbol {
        lines.raw("\t").text(symbol);
    }
    lines.raw("\n");
}

fn json(place: &Place, lines: &mut Lines) {
    let function = &place.function;
    lines.raw("{\"name\":").string(Some(&function.name));
    lines.raw(",\"plain_name\":").string(Some(&function.plain_name));
    lines.raw(",\"linkage_name\":").string(function.linkage_name.as_deref());
    lines.raw(",\"inlined\":").flag(place.is_inlined());
    lines.raw(",\"address\":\"").hex(place.address.0).raw("\"").source_at("", function.declared.as_ref());
    if let Some(host) = &place.host {
        lines.raw(",\"inlined_in\":").string(Some(&host.name)).source_at("call_", place.called.as_ref());
    } else if let Some(symbol) = &place.symbol {
        lines.raw(",\"symbol\":").string(Some(symbol));
    }
    lines.raw("}\n");
}
