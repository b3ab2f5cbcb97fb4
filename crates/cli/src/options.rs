//! Turns the library's declarations of options into flags, and the flags that were given into a configuration.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use stackmill::Config;
use stackmill::internal::{Arity, OptionOf, Section, ValueKind, pipeline_options};

use crate::console::Console;

const fn set_of(section: Section) -> u32 {
    1 << section as u32
}

/// For every command that reads a trace or a binary.
pub const RUNNING: u32 = set_of(Section::Running);
/// For every command that reads a trace.
pub const READING: u32 =
    RUNNING | set_of(Section::Input) | set_of(Section::Filters) | set_of(Section::NameSources);
/// For those that make a profile of it.
pub const PROFILING: u32 = READING | set_of(Section::Shaping);
pub const SOURCES: u32 = set_of(Section::Sources);
/// For those that can write a page.
pub const PAGES: u32 = SOURCES | set_of(Section::Embedding);
pub const RECORD: u32 = set_of(Section::Record);
pub const OUTPUT: u32 = set_of(Section::Output);
pub const FILES: u32 = set_of(Section::Files);
pub const STORE: u32 = set_of(Section::Store);
pub const TAIL: u32 = set_of(Section::Tail);
pub const BATCH: u32 = set_of(Section::Batch);

/// The order in which the help shows them, each with its heading.
const SECTIONS: [(Section, Option<&str>); 13] = [
    (Section::Record, None),
    (Section::Output, None),
    (Section::Store, None),
    (Section::Tail, None),
    (Section::Batch, None),
    (Section::Running, None),
    (Section::Input, Some("Reading inputs")),
    (Section::Files, Some("Reading inputs")),
    (Section::Filters, Some("Choosing samples")),
    (Section::NameSources, Some("Finding names")),
    (Section::Sources, Some("Finding sources")),
    (Section::Embedding, Some("Finding sources")),
    (Section::Shaping, Some("Shaping stacks")),
];

/// The options of a set of sections, and `--quiet`.
pub struct Options<const SET: u32> {
    pub config: Config,
    pub console: Console,
    /// The fields of those that were given.
    pub given: Vec<&'static str>,
}

impl<const SET: u32> Options<SET> {
    fn declared() -> Vec<(OptionOf<Config>, Option<&'static str>)> {
        let (all, mut declared) = (pipeline_options(), Vec::new());
        for (section, heading) in SECTIONS.into_iter().filter(|&(section, _)| SET & set_of(section) != 0) {
            let options = all.iter().filter(|option| option.declaration.section == section);
            declared.extend(options.map(|option| (option.clone(), heading)));
        }
        declared
    }

    pub fn with_traces(self, traces: Vec<PathBuf>) -> (Config, Console) {
        let mut config = self.config;
        config.traces = traces;
        (config, self.console)
    }
}

fn set(option: &OptionOf<Config>, config: &mut Config, text: &OsStr) -> Result<(), String> {
    option.declaration.commas.split(text).into_iter().try_for_each(|value| option.set(config, value))
}

fn argument(option: OptionOf<Config>) -> Arg {
    let declaration = option.declaration.clone();
    let flag = Arg::new(declaration.field)
        .long(declaration.name())
        .short(declaration.short)
        .help(declaration.help());
    let action = match declaration.arity {
        Arity::Flag => return flag.action(ArgAction::SetTrue),
        Arity::One => ArgAction::Set,
        Arity::Many => ArgAction::Append,
    };
    // The value is tried here, so that clap's error names the option, and is kept as text.
    let parser = OsStringValueParser::new()
        .try_map(move |text| set(&option, &mut Config::default(), &text).map(|()| text));
    flag.action(action)
        .value_name(declaration.value_name)
        .value_parser(parser)
        .allow_negative_numbers(declaration.kind == ValueKind::Number)
        .value_hint(if declaration.kind == ValueKind::Path { ValueHint::AnyPath } else { ValueHint::Unknown })
}

impl<const SET: u32> Args for Options<SET> {
    fn augment_args(mut command: Command) -> Command {
        for (option, heading) in Self::declared() {
            command = command.arg(argument(option).help_heading(heading));
        }
        command.arg(
            Arg::new("quiet").long("quiet").short('q').action(ArgAction::SetTrue).help("Print only errors"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SET: u32> FromArgMatches for Options<SET> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (mut config, mut given) = (Config::default(), Vec::new());
        for (option, _) in Self::declared() {
            let field = option.declaration.field;
            let values: Vec<OsString> = match option.declaration.arity {
                Arity::Flag if matches.get_flag(field) => vec![OsString::new()],
                Arity::Flag => Vec::new(),
                _ => matches.get_many(field).into_iter().flatten().cloned().collect(),
            };
            for text in &values {
                set(&option, &mut config, text)
                    .map_err(|cause| clap::Error::raw(ErrorKind::InvalidValue, cause))?;
                given.push(field);
            }
        }
        Ok(Self {
            config,
            console: Console { is_quiet: matches.get_flag("quiet"), hides_summary: false },
            given,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
