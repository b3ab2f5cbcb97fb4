//! Pipeline files: TOML whose keys are the command line's options.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::config::option::{OptionOf, Section};
use crate::config::value::{Arity, ValueKind};
use crate::config::{Branch, Config, branch_options, pipeline_options};
use crate::error::Error;

/// Parsing takes many times a file's size.
const MAX_MEBIBYTES: u64 = 4;
/// The keys that are no options.
const OWN_KEYS: [&str; 3] = ["command", "input", "branch"];

/// What is wrong, and at which byte.
type Fault = (usize, String);

impl Config {
    /// Reads a pipeline file. Paths in it count from the current folder, as on the command line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes =
            stackmill_reader::read_text(path, MAX_MEBIBYTES).map_err(|cause| Error::input(path, cause))?;
        read(&bytes).map_err(|(offset, cause)| {
            let line = 1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count();
            Error::usage(format_args!("{}: line {line}: {cause}", path.display()))
        })
    }
}

fn read(bytes: &[u8]) -> Result<Config, Fault> {
    let text =
        str::from_utf8(bytes).map_err(|cause| (cause.valid_up_to(), "the text is not UTF-8".to_owned()))?;
    let document = DeTable::parse(text).map_err(|cause| syntax_fault(text, &cause))?.into_inner();
    let mut config = Config::default();

    if let Some(command) = document.get("command") {
        match command.get_ref().as_str() {
            Some("fold") => {}
            Some("tail") => config.follow = Some(Default::default()),
            Some("batch") => config.batch = Some(Default::default()),
            Some("record") => config.record = Some(Default::default()),
            _ => return Err(at(command, "the command has to be one of `fold`, `tail`, `batch`, `record`")),
        }
    }

    let options = pipeline_options();
    for (key, value) in in_order(&document) {
        match key.get_ref().as_ref() {
            "command" => {}
            "input" => {
                for path in values_of(value, Arity::Many)? {
                    let text = text_of(path, ValueKind::Path)?;
                    match &mut config.record {
                        Some(record) => record.command.push(text.into()),
                        None => config.traces.push(text.into()),
                    }
                }
            }
            "branch" => {
                let tables = value
                    .get_ref()
                    .as_array()
                    .ok_or_else(|| at(value, "write each branch under [[branch]]"))?;
                config.branches = tables.iter().map(read_branch).collect::<Result<_, _>>()?;
            }
            name => {
                let option = find(&options, name, &OWN_KEYS).map_err(|cause| at(key, cause))?;
                if let Some(command) = missing_command(option.declaration.section, &config) {
                    return Err(at(key, format!("this key needs `command = \"{command}\"`")));
                }
                set(option, &mut config, value)?;
            }
        }
    }
    Ok(config)
}

/// The command that a section's keys need, unless the file has it.
fn missing_command(section: Section, config: &Config) -> Option<&'static str> {
    match section {
        // A recording has windows too.
        Section::Tail if config.follow.is_none() && config.record.is_none() => Some("tail"),
        Section::Batch if config.batch.is_none() => Some("batch"),
        Section::Record if config.record.is_none() => Some("record"),
        _ => None,
    }
}

fn read_branch(table: &Spanned<DeValue<'_>>) -> Result<Branch, Fault> {
    let entries =
        table.get_ref().as_table().ok_or_else(|| at(table, "write each branch under [[branch]]"))?;
    let (options, mut branch) = (branch_options(), Branch::default());
    for (key, value) in in_order(entries) {
        let option = find(&options, key.get_ref(), &[]).map_err(|cause| at(key, cause))?;
        set(option, &mut branch, value)?;
        if let Some(option) = branch.shape.option_for_waits() {
            return Err(at(key, format!("{option} holds for the whole pipeline, not for one branch")));
        }
    }
    if branch.output.is_empty() {
        return Err(at(table, "the branch has no output"));
    }
    Ok(branch)
}

fn at<T>(item: &Spanned<T>, cause: impl Into<String>) -> Fault {
    (item.span().start, cause.into())
}

fn syntax_fault(text: &str, cause: &toml::de::Error) -> Fault {
    let offset = cause.span().map_or(0, |span| span.start);
    let line_start =
        text.bytes().take(offset).rposition(|byte| byte == b'\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let hint = if line.contains('\u{a0}') { "; the line holds a no-break space" } else { "" };
    (offset, format!("{}{hint}", cause.message()))
}

/// So that the first fault in the file is the one that is told.
fn in_order<'t, 'i>(
    table: &'t DeTable<'i>,
) -> Vec<(&'t Spanned<toml::de::DeString<'i>>, &'t Spanned<DeValue<'i>>)> {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

fn find<'o, T>(options: &'o [OptionOf<T>], name: &str, own_keys: &[&str]) -> Result<&'o OptionOf<T>, String> {
    options.iter().find(|option| option.declaration.name() == name).ok_or_else(|| {
        let mut keys = Vec::from_iter(own_keys.iter().map(|&key| key.to_owned()));
        keys.extend(options.iter().map(|option| option.declaration.name()));
        format!("unknown field `{name}`, expected one of `{}`", keys.join("`, `"))
    })
}

fn set<T: 'static>(option: &OptionOf<T>, target: &mut T, value: &Spanned<DeValue<'_>>) -> Result<(), Fault> {
    let declaration = &option.declaration;
    if declaration.arity == Arity::Flag {
        let is_set = value.get_ref().as_bool().ok_or_else(|| at(value, "expected true or false"))?;
        return if is_set {
            option.set(target, "".as_ref()).map_err(|cause| at(value, cause))
        } else {
            Ok(())
        };
    }
    for value in values_of(value, declaration.arity)? {
        let text = text_of(value, declaration.kind)?;
        (declaration.check)(&text).map_err(|cause| at(value, cause))?;
        option.set(target, text.as_ref()).map_err(|cause| at(value, cause))?;
    }
    Ok(())
}

/// A list of one may be written without its brackets.
fn values_of<'v, 'i>(
    value: &'v Spanned<DeValue<'i>>,
    arity: Arity,
) -> Result<Vec<&'v Spanned<DeValue<'i>>>, Fault> {
    match value.get_ref().as_array() {
        Some(list) if arity == Arity::Many => Ok(list.iter().collect()),
        Some(_) => Err(at(value, "expected one value, and not a list")),
        None => Ok(vec![value]),
    }
}

fn text_of(value: &Spanned<DeValue<'_>>, kind: ValueKind) -> Result<String, Fault> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Datetime(date) if kind == ValueKind::Text => Ok(date.to_string()),
        DeValue::Integer(number) if kind == ValueKind::Number => {
            let number = i128::from_str_radix(number.as_str(), number.radix());
            number.map(|number| number.to_string()).map_err(|cause| at(value, cause.to_string()))
        }
        DeValue::Float(number) if kind == ValueKind::Number => {
            let number = number.as_str().parse::<f64>();
            number.map(|number| number.to_string()).map_err(|cause| at(value, cause.to_string()))
        }
        _ if kind == ValueKind::Number => Err(at(value, "expected a number, or a text in quotes")),
        _ => Err(at(value, "expected a text in quotes")),
    }
}
