//! The forms that perf puts records in: files, pipes and folders, compressed or not.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use super::event::{id_of, tracing_data};
use super::{COMPRESSED2, Writer};

const HEADER_SIZE: usize = 104;
const TRACING_DATA: u8 = 1;

impl Writer {
    pub fn file(&self) -> Vec<u8> {
        let (data, features) = (self.records.concat(), self.all_features());
        let mut table = self.buffer();
        let mut offset = self.offset_of(self.records.len()) + 16 * features.len();
        for content in features.values() {
            table = table.u64(offset as u64).u64(content.len() as u64);
            offset += content.len();
        }
        [self.preamble(data.len()), data, table.bytes, features.into_values().flatten().collect()].concat()
    }

    /// What a killed perf leaves: no data size, and feature bits without their sections.
    pub fn unfinished_file(&self) -> Vec<u8> {
        [self.preamble(0), self.records.concat()].concat()
    }

    /// Where the record with this index starts in a file.
    pub fn offset_of(&self, record: usize) -> usize {
        let before: usize = self.records[..record].iter().map(Vec::len).sum();
        HEADER_SIZE + self.events.len() * (8 + self.platform.attr_size + 16) + before
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut pipe = self.buffer().u64(u64::from_le_bytes(*b"PERFILE2")).u64(16);
        for index in 0..self.events.len() {
            pipe = pipe.raw(self.framed(64, 0, &self.buffer().raw(self.attr(index)).u64(id_of(index)).bytes));
        }
        for (bit, content) in self.all_features() {
            pipe = match bit {
                TRACING_DATA => {
                    let size = self.buffer().u32(content.len() as u32).u32(0);
                    pipe.raw(self.framed(66, 0, &size.bytes)).raw(content)
                }
                _ => {
                    pipe.raw(self.framed(80, 0, &self.buffer().u64(bit.into()).raw(content).aligned().bytes))
                }
            };
        }
        pipe.raw(self.records.concat()).bytes
    }

    /// `perf record --threads`: these records go into `data`, and each of `parts` into a `data.N`.
    pub fn folder(&self, parts: &[Writer], path: &Path) {
        let mut main = self.clone();
        main.features.insert(24, self.buffer().u64(1).bytes);
        fs::write(path.join("data"), main.file()).unwrap();
        for (number, part) in parts.iter().enumerate() {
            fs::write(path.join(format!("data.{number}")), part.records.concat()).unwrap();
        }
    }

    /// `perf record -z`: one open zstd stream, flushed after each `stride` bytes wherever they end.
    pub fn compressed(&self, kind: u32, stride: usize) -> Self {
        let mut packed = Self { records: Vec::new(), ..self.clone() };
        packed.features.insert(27, self.buffer().u32(0).u32(1).u32(1).u32(1).u32(1 << 20).bytes);
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        let round = self.framed(68, 0, &[]);
        for run in self.records.split(|record| *record == round) {
            for piece in run.concat().chunks(stride) {
                encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap();
                let payload = std::mem::take(encoder.get_mut());
                let body = self.buffer();
                packed.record(
                    kind,
                    0,
                    if kind == COMPRESSED2 { body.blob(payload).aligned() } else { body.raw(payload) },
                );
            }
            packed.finish_round();
        }
        packed
    }

    fn attr(&self, index: usize) -> Vec<u8> {
        self.events[index].attr(self.platform.attr_size, self.buffer())
    }

    /// The header, the ids and the attr table.
    fn preamble(&self, data_size: usize) -> Vec<u8> {
        let (count, stride) = (self.events.len(), self.platform.attr_size + 16);
        let sizes = [
            HEADER_SIZE,
            stride,
            HEADER_SIZE + 8 * count,
            stride * count,
            self.offset_of(0),
            data_size,
            0,
            0,
        ];
        let mut file =
            self.buffer().u64(u64::from_le_bytes(*b"PERFILE2")).words(&sizes.map(|size| size as u64));
        // The bitmap is an array of the writer's `long`.
        let (width, bits) = (if self.platform.is_32_bit { 32 } else { 64 }, self.all_features());
        for word in 0..256 / width {
            let inside = bits.keys().map(|&bit| usize::from(bit)).filter(|bit| bit / width == word);
            let value: u64 = inside.map(|bit| 1 << (bit % width)).sum();
            file = if width == 32 { file.u32(value as u32) } else { file.u64(value) };
        }
        file = (0..count).fold(file, |file, index| file.u64(id_of(index)));
        (0..count)
            .fold(file, |file, index| file.raw(self.attr(index)).u64((HEADER_SIZE + 8 * index) as u64).u64(8))
            .bytes
    }

    fn all_features(&self) -> BTreeMap<u8, Vec<u8>> {
        let mut features = self.features.clone();
        features.insert(3, self.buffer().string("demo").bytes);
        features.insert(6, self.buffer().string(self.platform.machine).bytes);
        if self.events.iter().any(|event| event.kind == 2) {
            features.insert(TRACING_DATA, tracing_data(self.buffer()));
        }
        if self.events.iter().any(|event| !event.name.is_empty()) {
            let mut names = self.buffer().u32(self.events.len() as u32).u32(self.platform.attr_size as u32);
            for (index, event) in self.events.iter().enumerate() {
                names = names.raw(self.attr(index)).u32(1).string(event.name).u64(id_of(index));
            }
            features.insert(12, names.bytes);
        }
        features
    }
}
