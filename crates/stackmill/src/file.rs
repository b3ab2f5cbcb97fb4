//! Pipeline files: TOML whose keys are the command line's options.

mod values;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use self::values::{Glob, InputFormat, Many, OutputFormat, Pattern, Span};
use crate::{Batch, Branch, By, Config, Error, Filters, Follow, Names, Shape, TimeRange, Weight};

/// Parsing takes many times a file's size.
const MAX_MEBIBYTES: u64 = 4;

/// A table with a branch's keys and those given. Serde's `flatten` would lose the lines.
macro_rules! table {
    ($name:ident { $($key:ident: $type:ty,)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
        struct $name {
            $($key: $type,)*
            time: Option<TimeRange>,
            time_abs: Option<TimeRange>,
            pid: Many<i64>,
            tid: Many<i64>,
            cpu: Many<u32>,
            comm: Many<Glob>,
            event: Many<String>,
            by: Many<By>,
            weight: Weight,
            annotate: bool,
            focus: Many<Pattern>,
            ignore: Many<Pattern>,
            hide: Many<Pattern>,
            root_at: Many<Pattern>,
            collapse_recursion: bool,
            reverse: bool,
            output: Many<PathBuf>,
            format: Option<OutputFormat>,
        }

        impl $name {
            fn take_branch(&mut self) -> Branch {
                use std::mem::take;
                let Self { time, time_abs, weight, annotate, collapse_recursion, reverse, .. } = *self;
                let (pid, tid, cpu, event) = (take(&mut self.pid).0, take(&mut self.tid).0, take(&mut self.cpu).0, take(&mut self.event).0);
                let [focus, ignore, hide, root_at] =
                    [&mut self.focus, &mut self.ignore, &mut self.hide, &mut self.root_at].map(|patterns| take(patterns).unwrapped());
                let by = take(&mut self.by).0;
                Branch {
                    filters: Filters { time, time_abs, pid, tid, cpu, event, comm: take(&mut self.comm).unwrapped() },
                    shape: Shape { by, weight, annotate, focus, ignore, hide, root_at, collapse_recursion, reverse, off_cpu: false },
                    output: take(&mut self.output).0,
                    format: self.format.take().map(String::from),
                }
            }
        }
    };
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Command {
    #[default]
    Fold,
    Tail,
    Batch,
}

table!(BranchTable {});
table!(Document {
    command: Command,
    input: Many<PathBuf>,
    input_format: Option<InputFormat>,
    window: Option<Spanned<Span>>,
    checkpoint: Option<Spanned<PathBuf>>,
    idle_exit: Option<Spanned<Span>>,
    files_from: Option<Spanned<PathBuf>>,
    each: Option<Spanned<PathBuf>>,
    each_format: Option<Spanned<OutputFormat>>,
    state: Option<Spanned<PathBuf>>,
    manifest: Option<Spanned<PathBuf>>,
    off_cpu: bool,
    no_inline: bool,
    no_demangle: bool,
    lines: bool,
    addrs: bool,
    debug_dir: Many<PathBuf>,
    sysroot: Option<PathBuf>,
    kallsyms: Option<PathBuf>,
    vmlinux: Option<PathBuf>,
    stats: Option<PathBuf>,
    jobs: Option<NonZeroUsize>,
    branch: Vec<Spanned<BranchTable>>,
});

impl Config {
    /// Reads a pipeline file. Paths in it count from the current folder, as on the command line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes =
            stackmill_reader::read_text(path, MAX_MEBIBYTES).map_err(|cause| Error::input(path, cause))?;
        let line_of = |offset: usize| 1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count();
        let at = |offset: usize, cause: &str| {
            Error::usage(format_args!("{}: line {}: {cause}", path.display(), line_of(offset)))
        };
        let text =
            str::from_utf8(&bytes).map_err(|cause| at(cause.valid_up_to(), "the text is not UTF-8"))?;
        let mut document: Document = toml::from_str(text).map_err(|cause| {
            let offset = cause.span().map_or(0, |span| span.start);
            let line = text.split('\n').nth(line_of(offset) - 1).unwrap_or_default();
            let hint = if line.contains('\u{a0}') { "; the line holds a no-break space" } else { "" };
            at(offset, &format!("{}{hint}", cause.message()))
        })?;
        fn start<T>(key: &Option<Spanned<T>>) -> Option<usize> {
            key.as_ref().map(|value| value.span().start)
        }
        let Document {
            window, checkpoint, idle_exit, files_from, each, each_format, state, manifest, ..
        } = &document;
        let of_tail = start(window).or(start(checkpoint)).or(start(idle_exit));
        let of_batch = [files_from, each, state, manifest].into_iter().find_map(start).or(start(each_format));
        for (command, name, key) in [(Command::Tail, "tail", of_tail), (Command::Batch, "batch", of_batch)] {
            if let Some(key) = key.filter(|_| document.command != command) {
                return Err(at(key, &format!("this key needs `command = \"{name}\"`")));
            }
        }
        if let Some(idle) = document.branch.iter().find(|branch| branch.get_ref().output.0.is_empty()) {
            return Err(at(idle.span().start, "the branch has no output"));
        }
        let Branch { filters, shape, output, format } = document.take_branch();
        let Document {
            no_inline,
            no_demangle,
            lines,
            addrs,
            sysroot,
            kallsyms,
            vmlinux,
            stats,
            jobs,
            off_cpu,
            ..
        } = document;
        let follow = Follow {
            window: document.window.map_or(Follow::default().window, |window| window.into_inner().0),
            checkpoint: document.checkpoint.map(Spanned::into_inner),
            idle_exit: document.idle_exit.map(|idle| idle.into_inner().0),
        };
        let [files_from, each, state, manifest] =
            [document.files_from, document.each, document.state, document.manifest]
                .map(|path| path.map(Spanned::into_inner));
        let each_format = document.each_format.map(|name| name.into_inner().0);
        Ok(Self {
            batch: (document.command == Command::Batch).then_some(Batch {
                files_from,
                each,
                each_format,
                state,
                manifest,
            }),
            traces: document.input.0,
            input_format: document.input_format.map(String::from),
            filters,
            shape: Shape { off_cpu, ..shape },
            names: Names {
                no_inline,
                no_demangle,
                lines,
                addrs,
                debug_dir: document.debug_dir.0,
                sysroot,
                kallsyms,
                vmlinux,
            },
            branches: document.branch.into_iter().map(|branch| branch.into_inner().take_branch()).collect(),
            follow: (document.command == Command::Tail).then_some(follow),
            output,
            format,
            stats,
            jobs,
        })
    }
}
