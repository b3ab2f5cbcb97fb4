//! What the page says about a run: its figures, and the command that would repeat it.

use std::path::Path;

use serde_json::Value;
use stackmill_aggregator::Profile;
use stackmill_model::text::printable;
use stackmill_model::{NO_TIME, Timeline};
use stackmill_sink::Caption;
use stackmill_viewer::{About, Command};

use super::paths::Target;
use super::window_name::WindowName;
use crate::config::option::{OptionOf, Section};
use crate::config::value::ValueKind;
use crate::config::{Branch, Config, branch_options, pipeline_options};
use crate::date::rfc_3339;

const SHOWN_SECTIONS: [Section; 5] =
    [Section::Input, Section::Files, Section::Filters, Section::Shaping, Section::NameSources];

const TRANSFORMS: [&str; 11] = [
    "focus",
    "ignore",
    "hide",
    "root-at",
    "collapse-recursion",
    "collapse-cycles",
    "hide-std",
    "short-names",
    "rename",
    "modules",
    "reverse",
];

fn file_name(path: &Path) -> &Path {
    path.file_name().map_or(path, Path::new)
}

pub(crate) fn about(config: &Config, is_batch: bool, caption: &Caption) -> About {
    let Caption { title, summary_lines, notices, .. } = caption.clone();
    let command = Command {
        // Only `batch` takes the options that choose files.
        is_batch: is_batch || !config.include.is_empty() || !config.exclude.is_empty(),
        later_options: Vec::new(),
        traces: config.traces.iter().map(|trace| printable(trace.as_os_str().as_encoded_bytes())).collect(),
        options: given(pipeline_options(), config),
        time: config.filters.time.map_or((0, None), |time| (time.from, time.to)),
    };
    About { title: printable(title.as_bytes()), summary_lines, notices, command, ..About::default() }
}

/// For a page that gets passed around, without this machine's folders.
pub(crate) fn about_offline(config: &Config, branch: &Branch, caption: &Caption) -> About {
    let traces = config.traces.iter().map(|trace| file_name(trace).to_owned());
    let is_batch =
        config.batch.is_some() || config.follow.is_some() && config.traces.iter().any(|path| path.is_dir());
    let mut about = about(&Config { traces: traces.collect(), ..config.clone() }, is_batch, caption);
    let command = &mut about.command;
    let (later, of_branch): (Vec<_>, Vec<_>) =
        given(branch_options(), branch).into_iter().partition(|(name, _)| TRANSFORMS.contains(&&**name));
    for option in pipeline_options() {
        let name = option.declaration.name();
        // A branch's conditions come on top of the pipeline's, and its other options narrow or replace those.
        let is_replaced = name != "where" && of_branch.iter().any(|(own, _)| *own == name);
        if is_replaced || option.declaration.kind == ValueKind::Path {
            command.options.retain(|(own, _)| *own != name);
        }
    }
    command.options.extend(of_branch);
    command.later_options = later;
    if let Some(list) =
        config.batch.as_ref().and_then(|batch| batch.files_from.as_ref()).filter(|_| config.traces.is_empty())
    {
        command
            .options
            .push(("files-from".to_owned(), Some(printable(file_name(list).as_os_str().as_encoded_bytes()))));
    }
    if let Some(time) = branch.filters.time {
        command.time = (time.from.max(command.time.0), time.to.into_iter().chain(command.time.1).min());
    }
    about
}

/// In milliseconds since 1970, if it was recorded. It holds only where all samples have one clock.
pub(crate) fn date_of_zero(profile: &Profile, timeline: &Timeline) -> Option<f64> {
    let dates = profile.header.dates.filter(|dates| !dates.is_estimated)?;
    Some((dates.start as f64 - timeline.span.as_ref()?.start as f64) / 1e6)
}

/// Narrows the command of a followed input to one window, and to the labels in the names of its `outputs`.
pub(crate) fn narrow_to_window(
    command: &mut Command,
    outputs: &[Target],
    profile: &Profile,
    timeline: &Timeline,
) {
    let timed = timeline.timed_samples.iter().filter(|timed| timed.time != NO_TIME);
    let times = timed.map(|timed| (timed.time, timed.end())).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    // Several traces have no time in common, but only dates.
    let is_one_trace =
        matches!(&command.traces[..], [only] if !command.is_batch && !only.contains(['*', '?', '[']));
    if let Some((start, end)) = times.filter(|_| is_one_trace) {
        command.time = (start, Some(end));
    } else if let Some(dates) = profile.header.dates {
        command.options.retain(|(name, _)| name != "since" && name != "until");
        for (name, date) in [("since", dates.start), ("until", dates.end)] {
            command.options.push((name.to_owned(), Some(rfc_3339(date))));
        }
    }
    for name in outputs.iter().filter_map(|target| WindowName::new(&target.path).ok()) {
        for key in name.keys() {
            if let [Some(value)] = &Vec::from_iter(profile.weights_by(key).into_keys())[..] {
                let condition = format!("{key}={}", globset::escape(&printable(value)));
                command.options.push(("where".to_owned(), Some(condition)));
            }
        }
    }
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
