//! A service's log, its writers, and a logrotate that works in small steps.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use stackmill_testkit::Random;
use stackmill_testkit::packing::{bzip2, gzip};

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub is_copied: bool,
    /// Without `O_APPEND`, a writer leaves a hole after each truncation.
    pub appends: bool,
    pub has_dates: bool,
    pub has_old_folder: bool,
    /// How many rotated files stay uncompressed.
    pub plain: usize,
    pub kept: usize,
    pub uses_bzip2: bool,
    /// Folded text has no times, and `perf script` has.
    pub is_folded: bool,
}

impl Policy {
    pub fn random(random: &mut Random, prunes: bool) -> Self {
        let mut toss = |one_in| random.below(one_in) == 0;
        let (is_copied, appends, has_dates, has_old_folder) = (toss(2), !toss(3), toss(2), toss(4));
        let (uses_bzip2, is_folded) = (toss(5), toss(4));
        let plain = [0, 1, usize::MAX][random.index(3)];
        let kept = if prunes { 1 + random.index(3) } else { usize::MAX };
        Self { is_copied, appends, has_dates, has_old_folder, plain, kept, uses_bzip2, is_folded }
    }
}

/// What a rotation has yet to do.
enum Operation {
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    /// Makes the rotated file hold this many of the bytes that the log has.
    Copy(PathBuf, Share),
    Truncate,
    Reopen,
    Compress(PathBuf, PathBuf, Share),
}

#[derive(Clone, Copy)]
enum Share {
    Half,
    All,
}

struct Rotated {
    stamp: usize,
    is_compressed: bool,
    samples: Vec<u64>,
    /// The samples that a second writer added after the rotation.
    late_samples: Vec<u64>,
}

pub struct Log {
    pub path: PathBuf,
    pub policy: Policy,
    writer: File,
    /// A process that has not reopened the log since the last rotation.
    second_writer: Option<File>,
    /// The rest of a record that is half written.
    unwritten: Vec<u8>,
    samples: Vec<u64>,
    /// The newest first.
    rotated: VecDeque<Rotated>,
    rotations: usize,
    operations: VecDeque<Operation>,
    /// The samples of the files that have been removed, until the caller takes them.
    pub removed: Vec<u64>,
    /// The late samples of those files. Nothing shows that a file which had long been silent was written to again.
    pub removed_late: Vec<u64>,
}

impl Log {
    pub fn new(path: PathBuf, policy: Policy) -> Self {
        fs::create_dir_all(path.with_file_name("old")).unwrap();
        let (unwritten, samples, rotated, operations, removed) = Default::default();
        let writer = create(&path, policy);
        Self {
            path,
            policy,
            writer,
            second_writer: None,
            unwritten,
            samples,
            rotated,
            rotations: 0,
            operations,
            removed,
            removed_late: Vec::new(),
        }
    }

    pub fn is_rotating(&self) -> bool {
        !self.operations.is_empty()
    }

    /// Writes the sample of this number, or only a part of it for now.
    pub fn write(&mut self, number: u64, time_ms: u64, random: &mut Random) {
        self.finish_record();
        let record = if self.policy.is_folded {
            format!("app;main;a_function_with_a_long_name;s{number} 1\n")
        } else {
            let (seconds, rest) = (time_ms / 1000, time_ms % 1000);
            format!("app 7 {seconds}.{rest:03}000: 1 cycles:\n\t20 s{number} (/app)\n\t10 main (/app)\n\n")
        };
        if let Some(second) = self.second_writer.as_mut().filter(|_| random.below(3) == 0) {
            second.write_all(record.as_bytes()).unwrap();
            self.rotated[0].late_samples.push(number);
            return;
        }
        let len = if random.below(4) == 0 { random.index(record.len()) } else { record.len() };
        self.writer.write_all(&record.as_bytes()[..len]).unwrap();
        self.unwritten = record.as_bytes()[len..].to_vec();
        self.samples.push(number);
    }

    pub fn finish_record(&mut self) {
        self.writer.write_all(&std::mem::take(&mut self.unwritten)).unwrap();
    }

    /// `index` counts from the newest.
    fn path_of(&self, index: usize, stamp: usize, is_compressed: bool) -> PathBuf {
        let name = self.path.file_name().unwrap().to_str().unwrap();
        let folder = if self.policy.has_old_folder { "old/" } else { "" };
        let stamp = if self.policy.has_dates {
            format!("-{}", 2_026_000_000 + stamp)
        } else {
            format!(".{}", index + 1)
        };
        let ending = if self.policy.uses_bzip2 { ".bz2" } else { ".gz" };
        self.path.with_file_name(format!("{folder}{name}{stamp}{}", if is_compressed { ending } else { "" }))
    }

    pub fn begin_rotation(&mut self) {
        if self.samples.is_empty() {
            return;
        }
        self.finish_record();
        self.second_writer = None;
        self.rotations += 1;
        let mut operations = VecDeque::new();
        for (index, old) in self.rotated.iter().enumerate().rev().filter(|_| !self.policy.has_dates) {
            let [from, to] =
                [index, index + 1].map(|index| self.path_of(index, old.stamp, old.is_compressed));
            operations.push_back(Operation::Rename(from, to));
        }
        let samples = std::mem::take(&mut self.samples);
        self.rotated.push_front(Rotated {
            stamp: self.rotations,
            is_compressed: false,
            samples,
            late_samples: Vec::new(),
        });
        let newest = self.path_of(0, self.rotations, false);
        if self.policy.is_copied {
            operations.extend([Share::Half, Share::All].map(|share| Operation::Copy(newest.clone(), share)));
            operations.push_back(Operation::Truncate);
        } else {
            operations.extend([Operation::Rename(self.path.clone(), newest), Operation::Reopen]);
        }
        if let Some(old) = self.rotated.get(self.policy.plain) {
            let [plain, packed] =
                [false, true].map(|is_packed| self.path_of(self.policy.plain, old.stamp, is_packed));
            operations.extend(
                [Share::Half, Share::All]
                    .map(|share| Operation::Compress(plain.clone(), packed.clone(), share)),
            );
            operations.push_back(Operation::Remove(plain));
            self.rotated[self.policy.plain].is_compressed = true;
        }
        if self.rotated.len() > self.policy.kept {
            let oldest = self.rotated.pop_back().unwrap();
            operations.push_back(Operation::Remove(self.path_of(
                self.policy.kept,
                oldest.stamp,
                oldest.is_compressed,
            )));
            self.removed.extend(oldest.samples);
            self.removed_late.extend(oldest.late_samples);
        }
        self.operations = operations;
    }

    pub fn go_on_rotating(&mut self) {
        match self.operations.pop_front() {
            None => {}
            Some(Operation::Remove(path)) => fs::remove_file(path).unwrap(),
            Some(Operation::Rename(from, to)) => fs::rename(from, to).unwrap(),
            Some(Operation::Copy(to, share)) => grow_to(&to, &fs::read(&self.path).unwrap(), share),
            Some(Operation::Truncate) => self.writer.set_len(0).unwrap(),
            Some(Operation::Reopen) => {
                let old = std::mem::replace(&mut self.writer, create(&self.path, self.policy));
                self.second_writer = Some(old).filter(|_| self.policy.plain > 0);
            }
            Some(Operation::Compress(from, to, share)) => {
                let pack = if self.policy.uses_bzip2 { bzip2 } else { gzip };
                grow_to(&to, &pack(&fs::read(from).unwrap()), share);
            }
        }
    }
}

fn create(path: &Path, policy: Policy) -> File {
    File::options().create_new(true).write(true).append(policy.appends).open(path).unwrap()
}

fn grow_to(path: &Path, bytes: &[u8], share: Share) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    let end = if matches!(share, Share::Half) { bytes.len() / 2 } else { bytes.len() };
    file.write_all(&bytes[file.metadata().unwrap().len() as usize..end]).unwrap();
}
