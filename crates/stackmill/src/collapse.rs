//! `collapse`: the same pipeline, with a decoder that imitates another tool.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use stackmill_decoder::Inliner;
pub use stackmill_decoder::{Collapse as Flags, Dialect, GhcColumn};
use stackmill_model::text::base_name;
use stackmill_model::{CodeSite, FileOffset, Frame, Module, ModuleKind, Site};
use stackmill_reader::Input;
use stackmill_symbolizer::{ModuleRegistry, Options, Symbolizer};

use crate::open::{Opened, recognise};
use crate::plan::Plan;
use crate::threads::lock;
use crate::{By, Config, Error, Pipeline};

/// How to stand in for another tool.
#[derive(Clone, Default)]
pub struct Imitation {
    /// Its flags, and which tool it is.
    pub flags: Flags,
    /// Let the content choose the dialect.
    pub guesses: bool,
}

/// A pipeline whose `fold` writes what the other tool would.
pub fn pipeline(path: PathBuf, jobs: Option<NonZeroUsize>, imitation: Imitation) -> Result<Pipeline, Error> {
    let mut config = Config::new([path]);
    (config.shape.by, config.names.no_demangle, config.jobs) = (vec![By::None], true, jobs);
    Ok(Pipeline { sink: None, plan: Arc::new(Plan { collapse: Some(imitation), ..Plan::new(config)? }) })
}

pub(crate) fn open(path: &Path, mut input: Input, imitation: &Imitation) -> Result<Opened, Error> {
    let (mut flags, mut lines_before) = (imitation.flags.clone(), 0);
    if input.head().starts_with(b"PERFILE2") {
        return Err(Error::input(
            path,
            "it is a perf.data file, not text; `stackmill fold` reads it directly",
        ));
    }
    if imitation.guesses && !input.head().is_empty() {
        let format;
        (format, lines_before) = recognise(&mut input, None).map_err(|cause| Error::input(path, cause))?;
        let unknown = || {
            Error::input(
                path,
                format_args!("inferno has no collapser for {}; `stackmill fold` reads it", format.name),
            )
        };
        flags.dialect = format.dialect.ok_or_else(unknown)?;
    }
    Ok(Opened {
        format: "collapse",
        decoder: flags.open(input.into_source()),
        notices: Vec::new(),
        lines_before,
    })
}

/// Does for `--inline` what the script runs `addr2line` for. Like it, this trusts the files in place.
pub fn inliner(with_lines: bool) -> Inliner {
    let options = Options { lines: with_lines, sysroot: Some("/".into()), ..Options::default() };
    let state = Mutex::new((
        Symbolizer::new(Arc::new(ModuleRegistry::new(options, Arc::default()))),
        HashMap::<Vec<u8>, Arc<Module>>::default(),
    ));
    Arc::new(move |path, offset| {
        let (symbolizer, modules) = &mut *lock(&state);
        let module = modules.entry(path.to_vec()).or_insert_with(|| {
            Arc::new(Module {
                span: (offset, 1),
                ..Module::new(path.into(), ModuleKind::File { inode: None }, Arc::default())
            })
        });
        let location = symbolizer.name(&Site::Code(CodeSite {
            module: module.clone(),
            offset: FileOffset(offset),
            is_return: false,
            generation: 0,
        }));
        let text = |frame: &Frame| match &frame.file {
            Some(file) => {
                [&frame.function, &b":"[..], base_name(file), format!(":{}", frame.line).as_bytes()].concat()
            }
            None => frame.function.to_vec(),
        };
        (!location.is_unnamed).then(|| location.frames.iter().rev().map(text).collect())
    })
}
