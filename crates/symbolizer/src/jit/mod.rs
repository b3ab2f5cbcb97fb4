//! Names for code that a JIT compiled, from the files that its runtime writes for perf.

mod dump;
mod fields;
mod lines;
mod map;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, RwLock};

use stackmill_debuginfo::{Attempt, Finder, Refusal, SearchPlace};
use stackmill_model::text::base_name;
use stackmill_model::{Frame, JitDump};
use stackmill_sys::threads::{lock, read_lock, write_lock};

use self::dump::DumpReader;
use self::map::PerfMap;
use crate::mapped_file::path_of;
use crate::symbol_source::{Status, SymbolStatus};

#[derive(Debug)]
pub(crate) struct Jit {
    dump: Option<RwLock<DumpReader>>,
    map_paths: Vec<PathBuf>,
    /// A runtime may write its map only as it exits, so it is sought again until it is found.
    map: Mutex<Option<PerfMap>>,
    tried: Vec<Attempt>,
    wants_lines: bool,
}

impl Jit {
    pub fn find(pid: i32, announced: Option<&JitDump>, finder: &Finder, wants_lines: bool) -> Self {
        let in_root = |path: &Path| {
            PathBuf::from(format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
        };
        let places = |path: &Path| -> Vec<PathBuf> {
            let in_folders =
                finder.folders.iter().map(|folder| folder.join(path.file_name().unwrap_or_default()));
            in_folders.chain(finder.rooted(path)).collect()
        };
        let mut tried = Vec::new();
        let mut dump = None;
        if let Some(announced) = announced {
            let recorded = path_of(&announced.path);
            for path in places(recorded).into_iter().chain([in_root(recorded)]) {
                let Ok(file) = stackmill_sys::open_regular(&path) else {
                    tried.push(Attempt::not_found(path.as_path()));
                    continue;
                };
                match DumpReader::new(file, &path, announced) {
                    Ok(reader) => {
                        dump = Some(RwLock::new(reader));
                        break;
                    }
                    Err(refusal) => tried.push(Attempt::refused(path.as_path(), refusal)),
                }
            }
        }
        let map_path = |pid: i32| PathBuf::from(format!("/tmp/perf-{pid}.map"));
        let mut map_paths = places(&map_path(pid));
        // In a container, both the folder and the pid are the container's.
        let inner_pid = pid_in_namespace(pid).or_else(|| pid_of_dump(&announced?.path));
        if let Some(inner) = inner_pid {
            map_paths.push(in_root(&map_path(inner)));
        }
        let map = Mutex::new(open_map(&map_paths));
        Self { dump, map_paths, map, tried, wants_lines }
    }

    /// Whether an address can mean different functions at different times.
    pub fn has_history(&self) -> bool {
        self.dump.is_some()
    }

    /// Which function lay at an address at some time: a number from 1, or 0 for none.
    pub fn generation(&self, address: u64, time: Option<u64>) -> u32 {
        let Some(dump) = &self.dump else { return 0 };
        if read_lock(dump).is_behind(time) {
            write_lock(dump).catch_up(time);
        }
        read_lock(dump).generation(address, time)
    }

    pub fn frame(&self, address: u64, generation: u32) -> Option<Frame> {
        if let Some(dump) = self.dump.as_ref().filter(|_| generation != 0) {
            return read_lock(dump).frame(address, generation, self.wants_lines);
        }
        self.lock_map().as_mut()?.name(address).map(Frame::named)
    }

    /// A number that changes when the map appears or is written anew.
    pub fn map_generation(&self) -> u32 {
        self.lock_map().as_mut().map_or(0, PerfMap::generation)
    }

    fn lock_map(&self) -> MutexGuard<'_, Option<PerfMap>> {
        let mut map = lock(&self.map);
        if map.is_none() {
            *map = open_map(&self.map_paths);
        }
        map
    }

    pub fn symbol_status(&self) -> SymbolStatus {
        if let Some(dump) = &self.dump {
            let dump = read_lock(dump);
            let mut status = SymbolStatus::from(Status::Jitdump, &dump.path.display().to_string());
            status.is_unverified = dump.may_confuse_functions();
            status.is_damaged = dump.is_damaged;
            if dump.has_unknown_lines && self.wants_lines {
                status.tried.push(Attempt::refused(
                    SearchPlace::JitdumpLines(dump.path.clone()),
                    Refusal::UnknownLayout,
                ));
            }
            return status;
        }
        let unfound = self.map_paths.iter().map(|path| Attempt::not_found(path.as_path()));
        match &*lock(&self.map) {
            Some(map) => SymbolStatus {
                is_damaged: map.is_damaged,
                ..SymbolStatus::from(Status::PerfMap, &map.path.display().to_string())
            },
            None => {
                SymbolStatus::without_names(&self.tried.iter().cloned().chain(unfound).collect::<Vec<_>>())
            }
        }
    }
}

fn open_map(paths: &[PathBuf]) -> Option<PerfMap> {
    paths.iter().find_map(|path| PerfMap::open(path))
}

fn pid_in_namespace(pid: i32) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

fn pid_of_dump(path: &[u8]) -> Option<i32> {
    str::from_utf8(base_name(path).strip_prefix(b"jit-")?.strip_suffix(b".dump")?).ok()?.parse().ok()
}

/// The bytes of a growing file from `offset` on.
fn read_from(file: &File, offset: u64) -> bytes::Bytes {
    let len = file.metadata().map_or(0, |metadata| metadata.len().saturating_sub(offset));
    stackmill_sys::map_or_read(file, offset, len as usize).unwrap_or_default()
}
