//! `probe`: a line for each probe point.

use foldhash::HashSet;
use stackmill_debuginfo::{ProbePoint, ProbeSpec, Prober};
use stackmill_model::Notice;

use super::line::Lines;
use crate::{Error, Pipeline, Summary};

/// Prints the points of all specs, or nothing if one has none: the lines may go straight to the kernel.
pub fn probe(pipeline: Pipeline, specs: &[String], as_json: bool) -> Result<Summary, Error> {
    let parse = |text: &String| {
        ProbeSpec::parse(text).map_err(|cause| Error::usage(format_args!("`{text}`: {cause}")))
    };
    let specs = specs.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    super::run(&pipeline.plan, |query| {
        let prober = Prober::new(query).map_err(|cause| Error::input(&query.binary.elf.path, cause))?;
        let (mut lines, mut summary, mut seen) = (Lines::default(), Summary::default(), HashSet::default());
        for spec in &specs {
            let fail = |cause: String| super::unanswered(query.binary, &format!("`{}`: {cause}", spec.text));
            let resolution = prober.resolve(spec).map_err(fail)?;
            let warnings = resolution.warnings.iter();
            summary
                .notices
                .extend(warnings.map(|warning| Notice::warning(format!("`{}`: {warning}", spec.text))));
            for point in resolution.points {
                if as_json {
                    json(spec, &point, &mut lines);
                    continue;
                }
                // The kernel refuses a line that it has already.
                let definition = point.definition.map_err(fail)?;
                if seen.insert(definition.clone()) {
                    lines.text(definition.as_bytes()).raw("\n");
                }
            }
        }
        super::print(&lines.0).map(|()| summary)
    })
}

fn json(spec: &ProbeSpec, point: &ProbePoint, lines: &mut Lines) {
    let offset = point.offset.map(|offset| format!("{offset:#x}"));
    lines.raw("{\"spec\":").string(Some(spec.text.as_bytes()));
    lines.raw(",\"function\":").string(Some(&point.copy.function.name));
    lines.raw(",\"inlined\":").flag(point.copy.is_inlined());
    lines.raw(",\"address\":\"").hex(point.copy.address.0);
    lines
        .raw("\",\"offset\":")
        .string(offset.as_deref().map(str::as_bytes))
        .source_at("", point.position.as_ref());
    lines.raw(",\"definition\":").string(point.definition.as_deref().ok().map(str::as_bytes)).raw("}\n");
}
