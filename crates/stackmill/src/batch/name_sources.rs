//! Where a trace's names were sought. Its stored result holds only while the same files lie there.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_engine::TraceResult;
use stackmill_model::text::base_name;
use stackmill_symbolizer::{ModuleRegistry, Status};

use super::companions::Companions;

/// Rises with each change that gives some frame a better name, so that stored results are not kept without it.
const NAMING_REVISION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NameSources {
    build_ids: BTreeSet<String>,
    file_names: BTreeSet<String>,
    paths: BTreeSet<String>,
}

impl NameSources {
    pub fn of(result: &TraceResult, companions: &Companions) -> Self {
        let mut sought = Self::default();
        let file_name = |path: &[u8]| String::from_utf8_lossy(base_name(path)).into_owned();
        for (module, used) in &result.modules {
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
                // The scratch folder and the paths under /proc are new in every run.
                if !Path::new(path).starts_with(companions.root()) && !path.starts_with("/proc/") {
                    sought.paths.insert(path.to_owned());
                }
            }
        }
        sought
    }

    pub fn is_empty(&self) -> bool {
        self.file_names.is_empty()
    }

    /// What is there now: among the inputs, and in the other places that `registry` searches.
    pub fn describe(&self, trace: &str, companions: &Companions, registry: &ModuleRegistry) -> String {
        let by_id = self.build_ids.iter().flat_map(|id| registry.places_of_build(id));
        let in_folder =
            |folder: &PathBuf| Vec::from_iter(self.file_names.iter().map(|name| folder.join(name)));
        let by_name = registry.folders().iter().flat_map(in_folder);
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok().filter(|found| found.is_file())?;
            Some(format!("{} {} {}.{}\n", path.display(), file.size(), file.mtime(), file.mtime_nsec()))
        };
        let on_disk = self.paths.iter().map(PathBuf::from).chain(by_id).chain(by_name).filter_map(stamp);
        let among_inputs = companions.offers(trace, &self.build_ids, &self.file_names);
        let mut text: String = among_inputs.chain(on_disk).collect();
        let servers = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        text += &format!("{} {NAMING_REVISION} {servers}\n", env!("CARGO_PKG_VERSION"));
        text
    }
}
