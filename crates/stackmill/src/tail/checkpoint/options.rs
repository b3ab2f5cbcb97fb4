//! The options that a checkpoint belongs to.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::option::is_unset;
use crate::config::{Branch, Config, Follow};

/// The options without those that change no window, and with paths that mean the same anywhere.
pub(super) fn stored_options(config: &Config, is_calendar: bool) -> Value {
    let Config {
        traces,
        input_format,
        label,
        path_labels,
        include: _,
        exclude: _,
        filters,
        shape,
        names,
        output,
        format,
        branches,
        follow,
        store,
        keep: _,
        batch: _,
        record: _,
        sources: _,
        stats: _,
        jobs: _,
        no_cache: _,
    } = config;
    let Follow { window, checkpoint: _, idle_exit: _, metrics: _, push: _, spool: _ } =
        follow.clone().unwrap_or_default();
    let texts = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| absolute(path).to_string_lossy().into_owned()))
    };
    let branch = |Branch { filters, shape, output, format }: &Branch| json!({ "filters": filters.to_json(), "shape": shape.to_json(), "output": texts(output), "format": format });
    json!({
        "traces": texts(traces),
        "input-format": input_format,
        "label": label,
        "path-labels": path_labels,
        "filters": filters.to_json(),
        "shape": shape.to_json(),
        "names": names.to_json(),
        "output": texts(output),
        "format": format,
        "store": texts(store.as_slice()),
        "branches": Vec::from_iter(branches.iter().map(branch)),
        "follow": { "window": window },
        "windows on the calendar": is_calendar,
    })
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    if path.as_os_str() == "-" {
        return path.to_owned();
    }
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// Describes the first option that differs. An option that a checkpoint lacks counts as not set, so that a
/// release can add options.
pub(super) fn difference(name: &str, then: &Value, now: &Value) -> Option<String> {
    if let (Ok(old), Ok(new)) = (Duration::deserialize(then), Duration::deserialize(now))
        && then.is_object()
    {
        return (old != new).then(|| format!("--{name} was {old:?}, and is {new:?}"));
    }
    match (then, now) {
        (Value::Object(old), Value::Object(new)) => {
            old.keys().chain(new.keys()).find_map(|key| difference(key, &then[key], &now[key]))
        }
        (Value::Array(old), Value::Array(new)) if name == "branches" && old.len() == new.len() => {
            old.iter().zip(new).find_map(|(then, now)| difference("a branch", then, now))
        }
        _ if then == now || is_unset(then) && is_unset(now) => None,
        _ => Some(format!("{name} was {then}, and is {now}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_one_side_lacks_differs_only_if_it_is_set() {
        let window = |millis| json!({ "window": Duration::from_millis(millis) });
        let of = |shape| json!({ "branches": [{ "shape": shape }] });
        let cases = [
            (json!({}), json!({ "a": false, "b": [], "c": null }), None),
            (json!({}), json!({ "a": true }), Some("a was null, and is true")),
            (json!({ "b": ["x"] }), json!({}), Some(r#"b was ["x"], and is null"#)),
            (window(1000), window(1000), None),
            (window(1000), window(500), Some("--window was 1s, and is 500ms")),
        ];
        for (then, now, expected) in cases {
            assert_eq!(difference("options", &of(then), &of(now)).as_deref(), expected);
        }
    }
}
