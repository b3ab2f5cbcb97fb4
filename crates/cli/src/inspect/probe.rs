//! `probe`: a line for each probe point.

use foldhash::HashSet;
use stackmill::{Error, Pipeline, Summary};
use stackmill_debuginfo::{ProbePoint, ProbeSpec, Prober};
use stackmill_model::Diagnostic;

use super::lines::Lines;
use super::{input_error, usage_error};

/// Prints the points of all specs, or nothing if one has none: the lines may go straight to the kernel.
pub fn probe(pipeline: Pipeline, specs: &[String], as_json: bool) -> Result<Summary, Error> {
    let parse = |text: &String| {
        ProbeSpec::parse(text).map_err(|cause| usage_error(format_args!("`{text}`: {cause}")))
    };
    let specs = specs.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    super::run(pipeline, |query| {
        let prober =
            Prober::new(query).map_err(|cause| input_error(query.binary.elf.path.display(), cause))?;
        let mut lines = Lines::default();
        let mut summary = Summary::default();
        let mut seen = HashSet::default();
        for spec in &specs {
            let fail = |cause: String| super::unanswered(query.binary, &format!("`{}`: {cause}", spec.text));
            let resolution = prober.resolve(spec).map_err(fail)?;
            for caveat in resolution.warnings {
                summary.notices.push(Diagnostic::ProbeCaveat { spec: spec.text.clone(), caveat }.notice());
            }
            for point in resolution.points {
                if as_json {
                    write_json(spec, &point, &mut lines);
                    continue;
                }
                // The kernel refuses a line that it has already.
                let definition = point.definition.map_err(fail)?;
                if seen.insert(definition.clone()) {
                    lines.text(definition.as_bytes()).raw("\n");
                }
            }
        }
        super::print(&lines.bytes).map(|()| summary)
    })
}

fn write_json(spec: &ProbeSpec, point: &ProbePoint, lines: &mut Lines) {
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
