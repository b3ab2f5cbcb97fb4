//! The outputs of `--each`. They lie side by side in one folder, so no member's name can lead out of it.

use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use stackmill_model::folder_of;
use stackmill_sink::{Format, Writer};

use super::contents::Entry;
use crate::outputs::{Outputs, format_named};
use crate::plan::{Plan, check_events};
use crate::{Config, Error};

/// Leaves room in a file name's 255 bytes for a number, an ending and the marks of an unfinished file.
const MAX_STEM: usize = 180;

pub(super) struct Each {
    /// Holds the format.
    config: Config,
    /// By entry; empty for what cannot be a trace.
    paths: Vec<PathBuf>,
}

impl Each {
    pub fn check(plan: &Plan) -> Result<(), Error> {
        let is_tree = !matches!(Self::format(&plan.config)?.writer, Writer::Samples(_));
        let is_wanted = plan.config.batch.as_ref().is_some_and(|options| options.each.is_some());
        check_events(plan, (is_wanted && is_tree).then_some(&plan.naming.roots))
    }

    fn format(config: &Config) -> Result<&'static Format, Error> {
        let own = config.batch.as_ref().and_then(|options| options.each_format.as_deref());
        format_named(own.or(config.format.as_deref()).unwrap_or("folded"))
    }

    pub fn new(plan: &Plan, entries: &[Entry<'_>]) -> Result<Option<Self>, Error> {
        let Some(folder) = plan.config.batch.as_ref().and_then(|options| options.each.as_ref()) else {
            return Ok(None);
        };
        std::fs::create_dir_all(folder).map_err(|cause| Error::output(folder, cause))?;
        let format = Self::format(&plan.config)?;
        let ending = if format.name == "pprof" { ".pb.gz" } else { format.endings[0] };
        // Some file systems do not tell letter cases apart.
        let mut uses = HashMap::<String, u64>::default();
        let path = |entry: &Entry<'_>| {
            if !entry.is_candidate() {
                return PathBuf::new();
            }
            let stem = stem(entry);
            match *uses.entry(stem.to_lowercase()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => folder.join(format!("{stem}{ending}")),
                number => folder.join(format!("{stem}~{number}{ending}")),
            }
        };
        let config = Config { format: Some(format.name.to_owned()), ..Config::default() };
        let each = Self { config, paths: entries.iter().map(path).collect() };
        each.check_overwrites(plan, folder, entries).map(|()| Some(each))
    }

    /// Inputs and other outputs may lie in the same folder.
    fn check_overwrites(&self, plan: &Plan, folder: &Path, entries: &[Entry<'_>]) -> Result<(), Error> {
        let folder = folder.canonicalize().map_err(|cause| Error::output(folder, cause))?;
        let names: HashSet<_> = self.paths.iter().filter_map(|path| path.file_name()).collect();
        let is_taken = |path: &Path| {
            path.file_name().is_some_and(|name| names.contains(name))
                && folder_of(path).canonicalize().is_ok_and(|own| own == folder)
        };
        let manifest = plan.config.batch.iter().flat_map(|options| &options.manifest);
        let outputs = plan.config.output.iter().chain(&plan.config.stats).chain(manifest);
        let mut others = entries.iter().map(|entry| &entry.file.path).chain(outputs);
        match others.find(|path| {
            is_taken(path) || path.is_symlink() && path.canonicalize().is_ok_and(|target| is_taken(&target))
        }) {
            Some(path) => Err(Error::usage(format_args!(
                "--each would overwrite {}; give it a folder of its own",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn path(&self, index: usize) -> &Path {
        &self.paths[index]
    }

    pub fn open(&self, index: usize) -> Result<Outputs, Error> {
        let path = &self.paths[index];
        // Writing would follow a link, and this folder's names come from the input.
        if path.is_symlink() {
            std::fs::remove_file(path).map_err(|cause| Error::output(path, cause))?;
        }
        Outputs::open_as(&self.config, std::slice::from_ref(path), true)
    }
}

/// The path from its argument on, in characters that are safe in a shell. It never holds `~`.
fn stem(entry: &Entry<'_>) -> String {
    let outer = entry.file.name.components().skip(entry.file.outer_components);
    let parts = outer.chain(entry.item.names.iter().flat_map(|name| Path::new(name).components()));
    let names = parts.filter_map(|part| {
        if let Component::Normal(name) = part { Some(name.to_string_lossy()) } else { None }
    });
    let is_safe = |character: char| character.is_alphanumeric() || "._-+=,@".contains(character);
    let stem = names.collect::<Vec<_>>().join("_").replace(|character| !is_safe(character), "_");
    match stem[stem.ceil_char_boundary(stem.len().saturating_sub(MAX_STEM))..].trim_start_matches(['.', '-'])
    {
        "" => "trace".to_owned(),
        stem => stem.to_owned(),
    }
}
