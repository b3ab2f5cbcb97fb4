//! Where a trace's names were sought. Its stored result holds only while the same files lie there.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_model::text::base_name;
use stackmill_symbolizer::{ModuleRegistry, Status};

use super::depot::Depot;
use super::state::digest;
use crate::gather::Gathered;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sought {
    build_ids: BTreeSet<String>,
    file_names: BTreeSet<String>,
    paths: BTreeSet<String>,
}

impl Sought {
    pub fn of(gathered: &Gathered, depot: &Depot) -> Self {
        let mut sought = Self::default();
        let file_name = |path: &[u8]| String::from_utf8_lossy(base_name(path)).into_owned();
        for (module, used) in &gathered.modules {
            let symbol_status = &used.symbol_status;
            if symbol_status.status == Status::Trace {
                continue;
            }
            sought.build_ids.extend(module.build_id.as_ref().map(ToString::to_string));
            sought.file_names.insert(file_name(&module.path));
            let tried = symbol_status.tried.iter().filter_map(|attempt| attempt.path()?.to_str());
            for path in tried
                .chain(symbol_status.source.iter().chain(&symbol_status.missing_parts).map(String::as_str))
            {
                sought.file_names.insert(file_name(path.as_bytes()));
                // These two are new in every run.
                if !Path::new(path).starts_with(depot.root()) && !path.starts_with("/proc/") {
                    sought.paths.insert(path.to_owned());
                }
            }
        }
        sought
    }

    /// A digest of what is there now: among the inputs, and in the other places that `registry` searches.
    pub fn found(&self, trace: &str, depot: &Depot, registry: &ModuleRegistry) -> String {
        let by_id = self.build_ids.iter().flat_map(|id| registry.places_of_build(id));
        let in_folder =
            |folder: &PathBuf| Vec::from_iter(self.file_names.iter().map(|name| folder.join(name)));
        let by_name = registry.folders().iter().flat_map(in_folder);
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok().filter(|found| found.is_file())?;
            Some(format!("{} {} {}.{}\n", path.display(), file.size(), file.mtime(), file.mtime_nsec()))
        };
        let on_disk = self.paths.iter().map(PathBuf::from).chain(by_id).chain(by_name).filter_map(stamp);
        let among_inputs = depot.offers(trace, &self.build_ids, &self.file_names);
        digest(among_inputs.chain(on_disk).collect::<String>().as_bytes())
    }
}
