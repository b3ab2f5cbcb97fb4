//! `collapse`: the same pipeline, with a decoder that imitates another tool.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use stackmill_decoder::Inliner;
pub use stackmill_decoder::{Collapse as Flags, Dialect, GhcColumn};
use stackmill_model::text::base_name;
use stackmill_model::{CodeSite, FileOffset, Frame, Module, ModuleKind, Site};
use stackmill_symbolizer::{ModuleRegistry, Options, Symbolizer};
use stackmill_sys::threads::lock;

use crate::commands::Pipeline;
use crate::config::{By, Config};
use crate::error::Error;
pub use crate::input::open::Imitation;
use crate::plan::Plan;

/// A pipeline whose `fold` writes what the other tool would.
pub fn pipeline(path: PathBuf, jobs: Option<NonZeroUsize>, imitation: Imitation) -> Result<Pipeline, Error> {
    let mut config = Config::new([path]);
    config.shape.by = vec![By::None];
    config.names.no_demangle = true;
    config.jobs = jobs;
    Ok(Pipeline { sink: None, plan: Arc::new(Plan { collapse: Some(imitation), ..Plan::new(config)? }) })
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
