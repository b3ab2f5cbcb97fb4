//! A difference as a page.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use stackmill_aggregator::{Naming, timeline_of_sides};
use stackmill_model::Diagnostic;
use stackmill_model::names::display_names;
use stackmill_model::text::printable;
use stackmill_sink::Caption;
use stackmill_viewer::{Command, Compared};

use super::answer::{Basis, Diff};
use super::query::DiffQuery;
use super::side::ReadSide;
use super::tables::Table;
use crate::config::Branch;
use crate::output::about::about_offline;
use crate::output::sources::hottest_sources;
use crate::plan::Plan;

impl Diff {
    /// Returns what is to be said of the sources that the page holds, and of the detail that it had to drop.
    pub(super) fn write_page(
        &self,
        plan: &Plan,
        query: &DiffQuery,
        [before, after]: &[ReadSide; 2],
        naming: &Naming,
        caption: &Caption,
        out: &mut dyn Write,
    ) -> io::Result<(Vec<Diagnostic>, Option<Diagnostic>)> {
        let timeline = timeline_of_sides([&before.sum, &after.sum], naming).map_err(io::Error::other)?;
        let mut about = about_offline(&plan.config, &Branch::default(), caption);
        add_options(&mut about.command, query);
        about.compared = Some(self.compared(before.sum.value_type().unit == after.sum.value_type().unit));
        let mut diagnostics = Vec::new();
        if plan.config.sources.embed_sources {
            let (sources, found) = hottest_sources(plan, &after.sum, &timeline);
            about.sources = Some(sources);
            diagnostics = found;
        }
        Ok((diagnostics, stackmill_viewer::write_offline(timeline, about, out)?))
    }

    fn compared(&self, has_one_unit: bool) -> Compared {
        let has_runs = self.layout.has_runs;
        let mut lines = Vec::from_iter(self.layout.caveat.iter().map(|caveat| format!("Caution: {caveat}.")));
        if has_runs {
            lines.extend(self.explanation());
        }
        let mut causes = Vec::new();
        // Without runs, the page's own table has all that these would.
        for Table { headings, rows, .. } in self.tables().into_iter().filter(|_| has_runs) {
            causes.push(headings.map(|heading| heading.trim().to_owned()));
            for ((cells, _), name) in rows.iter().zip(display_names(rows.iter().map(|(_, frame)| *frame))) {
                let [before, after, change, part] = cells.each_ref().map(|cell| cell.trim().to_owned());
                causes.push([before, after, change, part, name]);
            }
        }
        lines.extend(self.footnote());
        let significant = self.functions.iter().filter(|function| function.significant);
        Compared {
            headline: has_runs.then(|| self.headline()),
            lines,
            causes,
            significant: significant
                .map(|function| {
                    (printable(&function.frame.text), [function.self_significant, function.total_significant])
                })
                .collect(),
            can_repeat_test: has_one_unit && self.before.runs == 1 && self.after.runs == 1,
            is_absolute: self.basis == Basis::Absolute,
            runs: [self.before.runs, self.after.runs],
        }
    }
}

fn add_options(command: &mut Command, query: &DiffQuery) {
    let file_name = |path: &PathBuf| {
        printable(path.file_name().map_or(path.as_path(), Path::new).as_os_str().as_encoded_bytes())
    };
    let mut add = |name: String, value: String| command.options.push((name, Some(value)));
    for (word, side) in [("before", &query.before), ("after", &query.after)] {
        side.runs.iter().for_each(|path| add(word.to_owned(), file_name(path)));
        side.r#where.iter().for_each(|condition| add(format!("{word}-where"), condition.clone()));
        let time = side.time.map(|time| time.to_string());
        for (name, value) in [("since", &side.since), ("until", &side.until), ("time", &time)] {
            value.iter().for_each(|value| add(format!("{word}-{name}"), value.clone()));
        }
    }
    query.function.iter().for_each(|pattern| add("function".to_owned(), pattern.clone()));
    query.fail_slower.iter().for_each(|percent| add("fail-slower".to_owned(), percent.to_string()));
    if query.basis == Basis::Absolute {
        command.options.push(("absolute".to_owned(), None));
    }
    if !query.before.runs.is_empty() {
        command.traces.clear();
    }
}
