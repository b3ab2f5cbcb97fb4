//! What the page says about a run: its figures, and the command that would repeat it.

use std::path::Path;

use serde_json::Value;
use stackmill_model::text::printable;
use stackmill_sink::Caption;
use stackmill_viewer::{About, Command};

use crate::config::option::{OptionOf, Section};
use crate::config::value::{Arity, ValueKind};
use crate::config::{Branch, Config, branch_options, pipeline_options};

const SHOWN_SECTIONS: [Section; 5] =
    [Section::Input, Section::Files, Section::Filters, Section::Shaping, Section::NameSources];

pub(crate) fn about(config: &Config, is_batch: bool, caption: &Caption) -> About {
    let Caption { title, summary_lines, notices, .. } = caption.clone();
    let command = Command {
        is_batch,
        traces: config.traces.iter().map(|trace| printable(trace.as_os_str().as_encoded_bytes())).collect(),
        options: given(pipeline_options(), config),
        time: config.filters.time.map_or((0, None), |time| (time.from, time.to)),
    };
    About { title: printable(title.as_bytes()), summary_lines, notices, command, retention: None }
}

/// For a page that gets passed around, without this machine's folders.
pub(crate) fn about_offline(config: &Config, branch: &Branch, caption: &Caption) -> About {
    let traces =
        config.traces.iter().map(|trace| trace.file_name().map_or(trace.as_path(), Path::new).to_owned());
    let mut about =
        about(&Config { traces: traces.collect(), ..config.clone() }, config.batch.is_some(), caption);
    let command = &mut about.command;
    let of_branch = given(branch_options(), branch);
    for option in pipeline_options() {
        let (name, declaration) = (option.declaration.name(), &option.declaration);
        // A branch's transforms come on top of the pipeline's, and its other options narrow or replace those.
        let is_added =
            declaration.arity == Arity::Many && declaration.value_name.starts_with("RE") || name == "where";
        let is_replaced = !is_added && of_branch.iter().any(|(own, _)| *own == name);
        if is_replaced || declaration.kind == ValueKind::Path {
            command.options.retain(|(own, _)| *own != name);
        }
    }
    command.options.extend(of_branch);
    if let Some(time) = branch.filters.time {
        command.time = (time.from.max(command.time.0), time.to.into_iter().chain(command.time.1).min());
    }
    about
}

/// Each value of the options that are not at their default. The page adds `--time` itself.
fn given<T: Default + 'static>(options: Vec<OptionOf<T>>, source: &T) -> Vec<(String, Option<String>)> {
    let mut given = Vec::new();
    for option in options {
        let (name, all) = (option.declaration.name(), option.to_json(source));
        if !SHOWN_SECTIONS.contains(&option.declaration.section)
            || name == "time"
            || all == option.to_json(&T::default())
        {
            continue;
        }
        for value in all.as_array().map_or(std::slice::from_ref(&all), Vec::as_slice) {
            let text = match value {
                Value::Bool(_) => None,
                Value::String(text) => Some(text.clone()),
                number => Some(number.to_string()),
            };
            given.push((name.clone(), text));
        }
    }
    given
}
