//! Decodes a trace that lies in memory.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use stackmill_decoder::{Findings, Format, Step, Trace, TraceHeader};
use stackmill_model::{BuildId, Event, Fill, Place, Sample, SiteTable, Source, Stack, Visitor};

/// A file under `testdata`, unpacked if it is gzipped.
pub fn fixture(name: &str) -> Vec<u8> {
    let bytes = std::fs::read(stackmill_testkit::testdata(name)).unwrap();
    if !bytes.starts_with(b"\x1f\x8b") {
        return bytes;
    }
    let mut unpacked = Vec::new();
    flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).unwrap();
    unpacked
}

pub fn text_fixture(name: &str) -> String {
    String::from_utf8(fixture(name)).unwrap()
}

/// Brings a few bytes at a time, so that nothing can count on having seen the whole input.
struct Memory {
    bytes: Bytes,
    position: usize,
}

impl Source for Memory {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        if self.position == self.bytes.len() {
            return Ok(Fill::End);
        }
        let start = self.position - unread.len();
        self.position = self.bytes.len().min(self.position + 301);
        Ok(Fill::More(self.bytes.slice(start..self.position)))
    }

    fn size(&self) -> Option<u64> {
        Some(self.bytes.len() as u64)
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(Self { bytes: self.bytes.clone(), position: 0 }))
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        let end = offset.saturating_add(len).min(self.bytes.len() as u64);
        Ok(self.bytes.slice(offset.min(end) as usize..end as usize))
    }
}

#[derive(Debug)]
pub struct OwnedSample {
    pub event: Arc<Event>,
    pub time: Option<u64>,
    pub unix_ns: Option<i64>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Decoded {
    pub header: TraceHeader,
    pub samples: Vec<OwnedSample>,
    pub findings: Findings,
    /// The kernel's, as of the last sample.
    pub kernel_build_id: Option<BuildId>,
    sites: SiteTable,
}

impl Visitor for Decoded {
    fn admit(&mut self, _: &mut Sample<'_>) -> bool {
        true
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        if let Stack::Native(stack) = stack {
            self.kernel_build_id = stack.kernel.image.build_id.clone();
        }
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        self.samples.push(OwnedSample {
            event: sample.event.clone(),
            time: sample.time,
            unix_ns: sample.unix_ns,
            labels: sample.labels.iter().map(|label| (text(label.key), text(&label.value.text()))).collect(),
        });
    }

    fn reject(&mut self, place: Place, cause: &str) {
        panic!("{place}: {cause}");
    }

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}

impl Decoded {
    /// The date of each sample: its own, or else the clock's.
    pub fn dates(&self) -> Vec<Option<i64>> {
        let date = |sample: &OwnedSample| {
            sample.unix_ns.or(self.header.clock.map(|clock| clock.date_of(sample.time)))
        };
        self.samples.iter().map(date).collect()
    }

    /// Each sample's value of a label, or an empty text.
    pub fn values_of(&self, key: &str) -> Vec<&str> {
        self.samples.iter().map(|sample| sample.labels.get(key).map_or("", String::as_str)).collect()
    }
}

/// Shows a trace, whose format has to be recognised, to a visitor.
pub fn visit(bytes: impl AsRef<[u8]>, visitor: &mut dyn Visitor) -> (TraceHeader, Findings) {
    let bytes = Bytes::copy_from_slice(bytes.as_ref());
    let format = Format::of(&bytes).unwrap();
    let source = Box::new(Memory { bytes, position: 0 });
    let trace =
        Trace { source, parts: Vec::new(), perf: Default::default(), is_live: false, inherited: None };
    let mut decoder = (format.open)(trace).unwrap();
    while let Step::Batch(batch) = decoder.step().unwrap() {
        batch.decode(visitor);
    }
    (decoder.header(), decoder.finish())
}

/// Reads a sound trace.
pub fn decode(bytes: impl AsRef<[u8]>) -> Decoded {
    let mut decoded = Decoded::default();
    (decoded.header, decoded.findings) = visit(bytes, &mut decoded);
    assert!(!decoded.samples.is_empty(), "{:?}", decoded.findings.diagnostics);
    decoded
}
