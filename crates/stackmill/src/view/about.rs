//! What the page says about a run: its accounts, and the command that would repeat it.

use std::path::Path;

use serde_json::Value;
use stackmill_model::text::printable;
use stackmill_sink::Caption;
use stackmill_viewer::{About, Command};

use crate::{Config, Filters, Names, Weight};

pub(crate) fn about(config: &Config, caption: &Caption) -> About {
    let Caption { title, accounts, notices, .. } = caption.clone();
    About { title: printable(title.as_bytes()), accounts, notices, command: command(config), retention: None }
}

/// For a page that gets passed around, without this machine's folders.
pub(crate) fn about_offline(config: &Config, caption: &Caption) -> About {
    let traces = config
        .traces
        .iter()
        .map(|trace| trace.file_name().map_or(trace.as_path(), Path::new).to_owned())
        .collect();
    let names =
        Names { debug_dir: Vec::new(), sysroot: None, kallsyms: None, vmlinux: None, ..config.names.clone() };
    about(&Config { traces, names, ..config.clone() }, caption)
}

fn command(config: &Config) -> Command {
    let filters = Filters { time: None, ..config.filters.clone() };
    let groups = [
        serde_json::json!({ "input-format": config.input_format }),
        filters.to_json(),
        config.shape.to_json(),
        config.names.to_json(),
    ];
    let mut options = Vec::new();
    for (name, value) in groups.iter().filter_map(Value::as_object).flatten() {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Null | Value::Bool(false) => {}
                _ if name == "weight" && config.shape.weight == Weight::Event => {}
                Value::Bool(true) => options.push((name.clone(), None)),
                Value::String(text) => options.push((name.clone(), Some(text.clone()))),
                number => options.push((name.clone(), Some(number.to_string()))),
            }
        }
    }
    let traces = config.traces.iter().map(|trace| printable(trace.as_os_str().as_encoded_bytes())).collect();
    Command { traces, options, time: config.filters.time.map_or((0, None), |time| (time.from, time.to)) }
}
