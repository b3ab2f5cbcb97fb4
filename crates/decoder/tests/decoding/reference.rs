//! The perf.data decoder beside the `linux-perf-data` crate, on real recordings and on written ones.
//!
//! That crate parses and orders records. The little state that joins them is kept here, in the plainest way.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, SampleRecord, SamplingPolicy,
};
use linux_perf_data::{PerfFile, PerfFileReader, PerfFileRecord};
use stackmill_model::{ModuleKind, Place, ProcessAddr, Sample, SiteTable, Stack, Visitor};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::{COMPRESSED, COMPRESSED2, CYCLES, I686, S390X, X86_64};

use crate::support::{fixture, visit};

const DWARF_RBP: u16 = 6;
const DWARF_RSP: u16 = 7;

/// What both readers can say about a sample.
#[derive(Debug, Default, PartialEq)]
struct Summary {
    event: String,
    time: Option<u64>,
    pid: Option<i64>,
    tid: Option<i64>,
    cpu: Option<u32>,
    comm: Vec<u8>,
    weight: u64,
    /// The call chain without its markers, leaf first.
    frames: Vec<Frame>,
    /// The instruction, stack and frame pointers.
    registers: [Option<u64>; 3],
    stack_copy: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq)]
struct Frame {
    address: u64,
    is_user: bool,
    /// `None` outside the process's mapped files.
    place: Option<FilePlace>,
}

#[derive(Clone, Debug, PartialEq)]
struct FilePlace {
    path: Vec<u8>,
    offset: u64,
    build_id: Option<Vec<u8>>,
}

#[derive(Default)]
struct Ours {
    samples: Vec<Summary>,
    sites: SiteTable,
}

impl Visitor for Ours {
    fn admit(&mut self, _: &mut Sample<'_>) -> bool {
        true
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        let Stack::Native(stack) = stack else { panic!("a recording's stacks are addresses") };
        let place_of = |address| {
            let mapping = stack.space.find(ProcessAddr(address))?;
            let module =
                Some(&mapping.module).filter(|module| matches!(module.kind, ModuleKind::File { .. }))?;
            Some(FilePlace {
                path: module.path.to_vec(),
                offset: mapping.file_offset(ProcessAddr(address)).0,
                build_id: module.build_id.as_ref().map(|id| id.0.to_vec()),
            })
        };
        let mut frames = Vec::new();
        for segment in stack.segments {
            for address in segment.addresses.iter().map(|&word| u64::from_le_bytes(word)) {
                frames.push(Frame {
                    address,
                    is_user: segment.mode == stackmill_model::CpuMode::User,
                    place: place_of(address),
                });
            }
        }
        let registers =
            stack.user.map(|user| [user.pc, user.registers.get(DWARF_RSP), user.registers.get(DWARF_RBP)]);
        self.samples.push(Summary {
            event: sample.event.name.clone(),
            time: sample.time,
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            comm: sample.comm.unwrap().to_vec(),
            weight: sample.weight,
            frames,
            registers: registers.unwrap_or_default(),
            stack_copy: stack.user.and_then(|user| user.memory).map(<[u8]>::to_vec),
        });
    }

    fn reject(&mut self, place: Place, cause: &str) {
        panic!("{place}: {cause}");
    }

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}

#[derive(Clone)]
struct Mapping {
    start: u64,
    len: u64,
    place: FilePlace,
}

#[derive(Default)]
struct Reference {
    comms: HashMap<i32, Vec<u8>>,
    /// The mappings of each process, oldest first.
    mappings: HashMap<i32, Vec<Mapping>>,
    samples: Vec<Summary>,
}

impl Reference {
    fn read(reader: PerfFileReader<impl Read>) -> Vec<Summary> {
        let PerfFileReader { mut perf_file, mut record_iter } = reader;
        let listed_ids: HashMap<_, _> =
            perf_file.build_ids().unwrap().into_values().map(|file| (file.path, file.build_id)).collect();
        let mut reference = Self::default();
        while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
            let PerfFileRecord::EventRecord { attr_index, record } = record else { continue };
            match record.parse().unwrap() {
                EventRecord::Sample(sample) => reference.add_sample(&sample, &perf_file, attr_index),
                EventRecord::Comm(comm) => {
                    reference.comms.insert(comm.tid, comm.name.as_slice().to_vec());
                }
                EventRecord::Fork(fork) => {
                    if let Some(comm) = reference.comms.get(&fork.ptid).cloned() {
                        reference.comms.insert(fork.tid, comm);
                    }
                    let inherited = reference.mappings.get(&fork.ppid).cloned().unwrap_or_default();
                    reference.mappings.insert(fork.pid, inherited);
                }
                EventRecord::Mmap2(map) if map.cpu_mode == CpuMode::User => {
                    let path = map.path.as_slice().to_vec();
                    let build_id = match map.file_id {
                        Mmap2FileId::BuildId(id) => Some(id),
                        Mmap2FileId::InodeAndVersion(_) => listed_ids.get(&path).cloned(),
                    };
                    let place = FilePlace { path, offset: map.page_offset, build_id };
                    let mapping = Mapping { start: map.address, len: map.length, place };
                    reference.mappings.entry(map.pid).or_default().push(mapping);
                }
                _ => {}
            }
        }
        reference.samples
    }

    fn place_of(&self, pid: i32, address: u64) -> Option<FilePlace> {
        let covers = |mapping: &&Mapping| (mapping.start..mapping.start + mapping.len).contains(&address);
        let Mapping { start, place, .. } = self.mappings.get(&pid)?.iter().rfind(covers)?;
        let is_file = place.path.starts_with(b"/") && place.path != b"//anon";
        is_file.then(|| FilePlace { offset: place.offset + address - start, ..place.clone() })
    }

    fn add_sample(&mut self, sample: &SampleRecord<'_>, file: &PerfFile, attr_index: usize) {
        let event = &file.event_attributes()[attr_index];
        let mut chain: Vec<u64> = sample
            .callchain
            .iter()
            .flat_map(|chain| (0..chain.len()).flat_map(|index| chain.get(index)))
            .collect();
        if sample.callchain.is_none() {
            chain.extend(sample.ip);
        }
        // A return address of zero ends a stack.
        while chain.last() == Some(&0) {
            chain.pop();
        }
        let mut is_user = sample.cpu_mode == CpuMode::User;
        let mut frames = Vec::new();
        for address in chain {
            if address >= PERF_CONTEXT_MAX {
                is_user = address == PERF_CONTEXT_USER;
            } else {
                frames.push(Frame { address, is_user, place: self.place_of(sample.pid.unwrap(), address) });
            }
        }
        let numbers = [PERF_REG_X86_IP, PERF_REG_X86_SP, PERF_REG_X86_BP];
        let fixed_period = match event.attr.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            _ => 1,
        };
        self.samples.push(Summary {
            event: event.name().unwrap().to_owned(),
            time: sample.timestamp,
            pid: sample.pid.map(i64::from),
            tid: sample.tid.map(i64::from),
            cpu: sample.cpu,
            comm: self.comms[&sample.tid.unwrap()].clone(),
            weight: sample.period.unwrap_or(fixed_period),
            frames,
            registers: numbers.map(|number| sample.user_regs.as_ref()?.get(number)),
            stack_copy: sample.user_stack.map(|(copy, len)| copy.as_slice()[..len as usize].to_vec()),
        });
    }
}

fn check(name: &str, bytes: &[u8]) {
    let is_pipe = bytes[8..16] == 16u64.to_le_bytes();
    let expected = if is_pipe {
        Reference::read(PerfFileReader::parse_pipe(bytes).unwrap())
    } else {
        Reference::read(PerfFileReader::parse_file(Cursor::new(bytes)).unwrap())
    };
    let mut ours = Ours::default();
    let (_, findings) = visit(bytes, &mut ours);
    let faults = findings
        .diagnostics
        .into_iter()
        .filter(|diagnostic| diagnostic.severity() != stackmill_model::Severity::Note);
    assert_eq!(Vec::from_iter(faults), [], "{name}");
    assert!(expected.len() >= 10, "{name} has {} samples", expected.len());
    assert_eq!(ours.samples.len(), expected.len(), "{name}");
    for (index, (found, expected)) in ours.samples.iter().zip(&expected).enumerate() {
        assert_eq!(found, expected, "sample {index} of {name}");
    }
}

#[test]
fn both_read_the_same_samples_from_real_recordings() {
    for name in ["dated", "two-events", "no-period", "compressed", "build-ids", "piped"] {
        check(name, &fixture(&format!("recordings/{name}.data")));
    }
    check("demo", &fixture("demo/perf.data"));
}

#[test]
fn both_read_the_same_samples_from_written_files() {
    let workload = Workload::new(500);
    for platform in [X86_64, I686, S390X] {
        check(platform.machine, &workload.recorded_as(platform, CYCLES).file());
    }
    for kind in [COMPRESSED, COMPRESSED2] {
        check(&format!("records of type {kind}"), &workload.recorded().compressed(kind, 1000).file());
    }
}
