//! The outputs of `--each`. They lie side by side in one folder, so no member's name can lead out of it.

use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use stackmill_model::folder_of;
use stackmill_sink::{FORMATS, Format};

use super::entry::Entry;
use crate::branches::Branches;
use crate::config::{Config, syntax};
use crate::error::Error;
use crate::output::Outputs;
use crate::output::paths::Target;
use crate::plan::Plan;

/// Leaves room in a file name's 255 bytes for a number, an ending and the marks of an unfinished file.
const MAX_STEM: usize = 180;

/// The branches as each trace is read for the sums: with what `--each` needs, and without the merged outputs' rows.
pub(super) fn branches_of_trace(plan: &Plan, branches: &Branches) -> Result<Branches, Error> {
    let mut of_trace = branches.clone();
    for index in 0..branches.plans.len() {
        let is_stored = branches.store == Some(index);
        of_trace.requirements.branches[index].rows = is_stored;
        // What the transforms drop is counted in a tree.
        if !is_stored {
            of_trace.require_tree(index, &[]);
        }
    }
    let format = format_of(&plan.config)?;
    if let Some(own) =
        branches.own.filter(|_| plan.config.batch.as_ref().is_some_and(|options| options.each.is_some()))
    {
        of_trace.require_format(own, format)?;
    }
    Ok(of_trace)
}

fn format_of(config: &Config) -> Result<&'static Format, Error> {
    let own = config.batch.as_ref().and_then(|options| options.each_format.as_deref());
    own.or(config.format.as_deref()).map_or(Ok(&FORMATS[0]), syntax::output_format).map_err(Error::usage)
}

pub(super) struct Each {
    /// The options with which `fold` would give the same for one trace.
    pub config: Config,
    branch: usize,
    format: &'static Format,
    /// By entry; empty for what cannot be a trace.
    paths: Vec<PathBuf>,
}

impl Each {
    pub fn new(plan: &Plan, branches: &Branches, entries: &[Entry<'_>]) -> Result<Option<Self>, Error> {
        let folder = plan.config.batch.as_ref().and_then(|options| options.each.as_ref());
        let Some((folder, branch)) = folder.zip(branches.own) else { return Ok(None) };
        std::fs::create_dir_all(folder).map_err(|cause| Error::output(folder, cause))?;
        let format = format_of(&plan.config)?;
        let ending = format.endings[0];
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
        let config = Config { traces: Vec::new(), batch: None, ..plan.config.clone() };
        let each = Self { config, branch, format, paths: entries.iter().map(path).collect() };
        each.check_overwrites(plan, branches, folder, entries)?;
        Ok(Some(each))
    }

    /// Inputs and other outputs may lie in the same folder.
    fn check_overwrites(
        &self,
        plan: &Plan,
        branches: &Branches,
        folder: &Path,
        entries: &[Entry<'_>],
    ) -> Result<(), Error> {
        let folder = folder.canonicalize().map_err(|cause| Error::output(folder, cause))?;
        let names: HashSet<_> = self.paths.iter().filter_map(|path| path.file_name()).collect();
        let is_taken = |path: &Path| {
            path.file_name().is_some_and(|name| names.contains(name))
                && folder_of(path).canonicalize().is_ok_and(|own| own == folder)
        };
        let manifest = plan.config.batch.iter().flat_map(|options| &options.manifest);
        let outputs = branches.targets().map(|target| &target.path).chain(&plan.config.stats).chain(manifest);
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
        let mut outputs = Outputs::staged();
        outputs.add(self.branch, Target::of_format(path.clone(), self.format))?;
        Ok(outputs)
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
