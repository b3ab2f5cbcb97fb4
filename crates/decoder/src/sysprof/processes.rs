//! The processes of a capture over time: their names, parents and mappings.
//!
//! Frames are not in the order of time, and those of a process that was already running are stamped
//! when the recorder read them. So what holds at a time is the last before it, or else the first after.

use std::collections::BTreeMap;

use foldhash::HashMap;
use stackmill_model::{BuildId, Text};

use super::frame::MapFrame;

/// How many ancestors are searched for a name or a mapping that a process lacks.
const MAX_ANCESTORS: usize = 32;
/// How many mappings that start below an address are tried.
const MAX_OVERLAPS: usize = 64;

#[derive(Clone, Debug)]
pub struct ProcessMapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub inode: u64,
    pub path: Text,
    pub build_id: Option<BuildId>,
}

#[derive(Default)]
struct Process {
    names: BTreeMap<u64, Text>,
    /// The mappings, by start and time.
    maps: BTreeMap<(u64, u64), ProcessMapping>,
    parent: Option<(i32, u64)>,
}

#[derive(Default)]
pub struct Processes(HashMap<i32, Process>);

impl Processes {
    pub fn name(&mut self, pid: i32, time: u64, name: &[u8]) {
        self.0.entry(pid).or_default().names.insert(time, name.into());
    }

    pub fn fork(&mut self, parent: i32, time: u64, child: i32) {
        self.0.entry(child).or_default().parent = Some((parent, time));
    }

    pub fn map(&mut self, pid: i32, time: u64, map: &MapFrame<'_>) {
        let MapFrame { start, end, offset, inode, .. } = *map;
        let mapped = ProcessMapping {
            start,
            end,
            offset,
            inode,
            path: map.path.into(),
            build_id: map.build_id.clone(),
        };
        self.0.entry(pid).or_default().maps.insert((start, time), mapped);
    }

    /// A process, and then its ancestors, each with the time that counts in it.
    fn ancestry(&self, pid: i32, time: u64) -> impl Iterator<Item = (&Process, u64)> {
        let own = self.0.get(&pid).map(|process| (process, time));
        let parent = |(child, _): &(&Process, u64)| {
            child.parent.and_then(|(pid, forked)| Some((self.0.get(&pid)?, forked)))
        };
        std::iter::successors(own, parent).take(MAX_ANCESTORS)
    }

    pub fn name_at(&self, pid: i32, time: u64) -> Option<&Text> {
        let before =
            self.ancestry(pid, time).find_map(|(process, time)| process.names.range(..=time).next_back());
        before
            .or_else(|| self.ancestry(pid, time).find_map(|(process, _)| process.names.first_key_value()))
            .map(|(_, name)| name)
    }

    /// The mapping at an address, and whether it is the same at any time.
    pub fn mapping_at(&self, pid: i32, time: u64, address: u64) -> (Option<&ProcessMapping>, bool) {
        let mut candidates =
            self.ancestry(pid, time).enumerate().flat_map(|(generation, (process, time))| {
                let below = process.maps.range(..=(address, u64::MAX)).rev().take(MAX_OVERLAPS);
                let covering = below.filter(move |(_, mapped)| address < mapped.end);
                covering.map(move |(&(_, since), mapped)| {
                    ((since > time, generation, since.abs_diff(time)), mapped)
                })
            });
        let Some((mut least_distance, first)) = candidates.next() else { return (None, true) };
        let base = |mapped: &ProcessMapping| mapped.start.wrapping_sub(mapped.offset);
        let mut best = first;
        let mut is_constant = true;
        for (distance, mapped) in candidates {
            is_constant &= mapped.path == first.path && base(mapped) == base(first);
            if distance < least_distance {
                least_distance = distance;
                best = mapped;
            }
        }
        (Some(best), is_constant)
    }
}
