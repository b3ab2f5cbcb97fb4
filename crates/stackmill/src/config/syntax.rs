//! Turns the texts of options into what the stages take. An error holds the cause, and its caller says where it is.

use std::path::Path;
use std::time::SystemTime;

use regex::bytes::{Regex, RegexSet};
use stackmill_filter::{LabelFilter, parse_date_or_age, parse_key};
use stackmill_model::{LabelKey, LabelValue, Text};

use crate::date::unix_ns;

/// Words that already mean something where the keys of labels are written.
const RESERVED_KEYS: [&str; 4] = ["event", "date", "start", "none"];

pub(crate) fn patterns(patterns: &[String]) -> Result<RegexSet, String> {
    RegexSet::new(patterns).map_err(|cause| {
        // The error's last line has the cause, and the others draw where it lies.
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{}` is not a regular expression: {cause}", patterns.join("`, `"))
    })
}

/// `RE=TEXT`. The first `=` without a backslash before it divides them.
pub(crate) fn rename(rule: &str) -> Result<(Regex, String), String> {
    let divider =
        rule.match_indices('=').map(|(index, _)| index).find(|&index| !rule[..index].ends_with('\\'));
    let (pattern, text) = divider
        .map(|index| (&rule[..index], &rule[index + 1..]))
        .ok_or(format!("`{rule}` is not RE=TEXT"))?;
    patterns(&[pattern.to_owned()])?;
    // Without braces, `$1_old` would be a group of that name.
    let numbered = regex::Regex::new(r"\$(?:\$|(\d+))").map_err(|cause| cause.to_string())?;
    let text = numbered.replace_all(text, |found: &regex::Captures<'_>| {
        found.get(1).map_or("$$".to_owned(), |number| format!("${{{}}}", number.as_str()))
    });
    Ok((Regex::new(pattern).map_err(|cause| cause.to_string())?, text.into_owned()))
}

pub(crate) fn comms(globs: &[String]) -> Result<Option<LabelFilter>, String> {
    LabelFilter::of_comms(globs).map_err(|cause| cause.to_string())
}

pub(crate) fn conditions(conditions: &[String]) -> Result<Vec<LabelFilter>, String> {
    LabelFilter::parse_all(conditions).map_err(|cause| cause.to_string())
}

pub(crate) fn key(text: &str) -> Result<LabelKey, String> {
    parse_key(text).map_err(|cause| cause.to_string())
}

/// The key of a label that the user gives.
pub(crate) fn new_key(text: &str) -> Result<LabelKey, String> {
    if RESERVED_KEYS.iter().any(|reserved| text.trim().eq_ignore_ascii_case(reserved)) {
        return Err(format!(
            "`{text}` has a meaning of its own, and cannot be the key of a label that you give"
        ));
    }
    key(text)
}

pub(crate) fn label(text: &str) -> Result<(LabelKey, LabelValue<Text>), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(_, value)| !value.is_empty())
        .ok_or_else(|| format!("`{text}` is not KEY=VALUE"))?;
    labelled(new_key(key)?, value.as_bytes())
        .ok_or_else(|| format!("`{key}` takes a number, and `{value}` is none"))
}

/// `None` if the key takes numbers, and the value is none.
pub(crate) fn labelled(key: LabelKey, value: &[u8]) -> Option<(LabelKey, LabelValue<Text>)> {
    let text = LabelValue::Text(value);
    let value = if key.is_numeric() { LabelValue::of_number(text.number()?) } else { text.to_shared() };
    Some((key, value))
}

/// A host and a port. Without a host it is loopback, so that nothing is exposed by accident.
pub(crate) fn listening_address(text: &str) -> Result<String, String> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port: u16 = port.parse().map_err(|_| format!("`{text}` is not PORT or HOST:PORT"))?;
    Ok(format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host }))
}

/// A date, or an age that counts back from `now`.
pub(crate) fn date(text: &str, now: SystemTime) -> Result<i64, String> {
    parse_date_or_age(text, unix_ns(now)).map_err(|cause| cause.to_string())
}

pub(crate) fn input_format(name: &str) -> Result<&'static stackmill_decoder::Format, String> {
    let unknown = || {
        format!("there is no input format `{name}`; the formats are {}", stackmill_decoder::Format::list())
    };
    stackmill_decoder::Format::named(name).ok_or_else(unknown)
}

pub(crate) fn output_format(name: &str) -> Result<&'static stackmill_sink::Format, String> {
    let unknown =
        || format!("there is no output format `{name}`; the formats are {}", stackmill_sink::Format::list());
    stackmill_sink::Format::named(name).ok_or_else(unknown)
}

/// `OLD=NEW`.
pub(crate) fn source_map(rule: &str) -> Result<(&Path, &Path), String> {
    let (old, new) = rule.split_once('=').ok_or_else(|| format!("`{rule}` is not OLD=NEW"))?;
    Ok((Path::new(old), Path::new(new)))
}
