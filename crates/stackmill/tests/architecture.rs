//! The crates depend on each other only as `docs/architecture.md` says.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use toml::Table;

/// Each crate, and those that it may know.
const ALLOWED: [(&str, &str); 19] = [
    ("model", "sys"),
    ("sys", ""),
    ("http", "sys"),
    ("cache", "sys"),
    ("debuginfo", "model sys http cache"),
    ("reader", "model sys"),
    ("recorder", "model sys"),
    ("columns", "model"),
    ("store", "model sys columns"),
    ("decoder", "model sys columns"),
    ("filter", "model sys"),
    ("symbolizer", "model sys cache debuginfo"),
    ("aggregator", "model sys"),
    ("sink", "model sys columns"),
    ("viewer", "model sys aggregator http"),
    ("engine", "model sys decoder filter symbolizer aggregator"),
    (
        "stackmill",
        "model sys http debuginfo reader recorder decoder filter symbolizer aggregator engine sink store viewer",
    ),
    ("cli", "model sys debuginfo stackmill"),
    ("testkit", ""),
];

/// By the name of the crate's folder.
fn manifests() -> BTreeMap<String, Table> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").read_dir().unwrap().map(Result::unwrap);
    let read = |folder: &Path| fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
    folders.map(|folder| (folder.file_name().into_string().unwrap(), read(&folder.path()))).collect()
}

/// The crates of ours in each of a manifest's lists of dependencies, those for one platform included. Any crate's
/// tests may use the testkit, so it counts only outside `dev-dependencies`.
fn dependencies(table: &Table) -> Vec<&str> {
    let mut found = Vec::new();
    for (key, inner) in table.iter().filter_map(|(key, value)| Some((key, value.as_table()?))) {
        if key.ends_with("dependencies") {
            for name in inner.keys() {
                if name == "stackmill-testkit" && key == "dev-dependencies" {
                    continue;
                }
                if name.starts_with("stackmill") {
                    found.push(name.trim_start_matches("stackmill-"));
                }
            }
        } else {
            found.extend(dependencies(inner));
        }
    }
    found
}

#[test]
fn no_stage_knows_another() {
    let (allowed, manifests) = (BTreeMap::from(ALLOWED), manifests());
    assert_eq!(Vec::from_iter(manifests.keys()), Vec::from_iter(allowed.keys()));
    assert_eq!(dependencies(&manifests["symbolizer"]), ["cache", "debuginfo", "model", "sys"]);
    for (name, manifest) in &manifests {
        for other in dependencies(manifest) {
            assert!(allowed[&**name].split(' ').any(|known| known == other), "{name} depends on {other}");
        }
    }
}

#[test]
fn every_crate_takes_the_lints_that_deny_unsafe_code() {
    for (name, manifest) in manifests() {
        assert_eq!(manifest["lints"]["workspace"].as_bool(), Some(true), "{name}");
    }
}
