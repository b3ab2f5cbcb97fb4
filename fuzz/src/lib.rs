//! What the fuzz targets share: a trace in memory, and a pipeline's demands without its threads.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytes::Bytes;
use stackmill_decoder::{Decoder, Format, Request, Step, Trace};
use stackmill_model::{DecoderFilter, Fill, Owner, Place, Sample, SiteTable, Source, Stack, Visitor};
use tempfile::TempDir;

/// How a trace is read. Each bit of an input's first byte is one choice.
#[derive(Clone, Copy)]
pub struct Choices(pub u8);

impl Choices {
    pub const PIPE: u8 = 1;
    pub const SMALL_READS: u8 = 2;
    pub const OFF_CPU: u8 = 4;
    pub const SUMS: u8 = 8;
    pub const WINDOW: u8 = 16;
    pub const LIVE: u8 = 32;

    pub fn has(self, bit: u8) -> bool {
        self.0 & bit != 0
    }

    pub fn source(self, bytes: &[u8]) -> Box<dyn Source> {
        Box::new(Memory { bytes: Bytes::copy_from_slice(bytes), position: 0, choices: self })
    }
}

struct Memory {
    bytes: Bytes,
    position: usize,
    choices: Choices,
}

impl Source for Memory {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        if self.position == self.bytes.len() {
            return Ok(Fill::End);
        }
        let step = if self.choices.has(Choices::SMALL_READS) { 301 } else { self.bytes.len() };
        let start = self.position - unread.len();
        self.position = self.bytes.len().min(self.position + step);
        Ok(Fill::More(self.bytes.slice(start..self.position)))
    }

    fn size(&self) -> Option<u64> {
        (!self.choices.has(Choices::PIPE)).then_some(self.bytes.len() as u64)
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(Self { bytes: self.bytes.clone(), position: 0, choices: self.choices }))
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        let [start, end] =
            [offset, offset.saturating_add(len)].map(|at| at.min(self.bytes.len() as u64) as usize);
        Ok(self.bytes.slice(start..end))
    }
}

impl DecoderFilter for Choices {
    fn time_range(&self) -> Range<u64> {
        if self.has(Self::WINDOW) { 1000..1 << 42 } else { 0..u64::MAX }
    }

    fn includes(&mut self, owner: &Owner) -> bool {
        !self.has(Self::WINDOW) || owner.tid.is_none_or(|tid| tid % 3 != 0)
    }

    fn filters_by_comm(&self) -> bool {
        self.has(Self::WINDOW)
    }
}

#[derive(Default)]
struct Reader(SiteTable);

impl Visitor for Reader {
    fn admit(&mut self, _sample: &mut Sample<'_>) -> bool {
        true
    }

    fn keep(&mut self, _sample: &Sample<'_>, stack: Stack<'_>) {
        if let Stack::Sites(sites) = stack {
            assert!(sites.iter().all(|site| (site.0 as usize) < self.0.as_slice().len()));
        }
    }

    fn reject(&mut self, _place: Place, _cause: &str) {}

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.0
    }
}

/// Reads a trace of the named format. The first byte holds the [`Choices`].
pub fn read_as(format: &str, data: &[u8]) {
    let Some((&choices, bytes)) = data.split_first() else { return };
    let (format, mut choices) = (Format::named(format).expect("a format's name"), Choices(choices));
    // The pipeline copies such a stream to a file.
    if (format.needs_seeking)(bytes) && !choices.has(Choices::LIVE) {
        choices.0 &= !Choices::PIPE;
    }
    (format.recognises)(bytes);
    let (off_cpu, is_live) = (choices.has(Choices::OFF_CPU), choices.has(Choices::LIVE));
    let perf = stackmill_decoder::PerfOptions { off_cpu, wall: off_cpu && is_live, join_stacks: !off_cpu };
    let trace = Trace { source: choices.source(bytes), parts: Vec::new(), perf, is_live, inherited: None };
    if let Ok(decoder) = (format.open)(trace) {
        drain(decoder, choices);
    }
}

/// Decodes every sample, and has the tables made.
pub fn drain(mut decoder: Box<dyn Decoder>, choices: Choices) {
    let request = Request { scope: Box::new(choices), only_sums: choices.has(Choices::SUMS), tables: true };
    if decoder.prepare(request).is_err() {
        return;
    }
    let mut reader = Reader::default();
    while let Ok(Step::Batch(batch)) = decoder.step() {
        batch.decode(&mut reader);
    }
    decoder.finish();
}

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata").join(name)
}

/// The only place where a target writes.
pub fn scratch() -> &'static Path {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a temporary folder"));
    FOLDER.path()
}
