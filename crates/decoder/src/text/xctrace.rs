//! `xctrace export` of a time profile. An element is defined once with `id` and reused with `ref`.

use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use quick_xml::events::{BytesStart, Event as Xml};
use quick_xml::{Reader, XmlVersion};
use stackmill_model::{Event, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::chunks::after_last_line;
use super::frame::FrameText;
use super::line_format;
use super::lines::Parser;
use super::syntax::hex;
use crate::{Dialect, Format};

pub const FORMAT: Format =
    Format { dialect: Some(Dialect::Xctrace), ..line_format!("xctrace", r"<trace-query-result", XcTrace) };

/// The elements of a row take several times its size.
const MAX_ROW: usize = 16 << 20;
const TOO_LONG: &str = "the row is longer than the limit of 16 MiB";

/// What an element and those inside it say.
#[derive(Clone, Default)]
pub struct Element {
    id: Option<String>,
    /// The attribute `name` or `fmt`.
    label: String,
    path: String,
    address: Option<u64>,
    number: Option<u64>,
    context: SampleContext,
    weight: Option<(u64, bool)>,
    /// Leaf first.
    frames: Rc<Vec<(FrameRef, Rc<str>)>>,
}

impl Element {
    /// The names as the export has them, leaf first.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.frames.iter().map(|(_, name)| &**name)
    }

    fn add_child(&mut self, kind: &str, child: &Self, builder: &mut SampleBuilder) {
        let number = child.number.map(u64::cast_signed);
        match kind {
            "sample-time" => self.context.time = child.number,
            "pid" => self.context.pid = number,
            "tid" => self.context.tid = number,
            "core" => self.context.cpu = child.number.and_then(|core| core.try_into().ok()),
            "weight" | "cycle-weight" => self.weight = child.number.map(|weight| (weight, kind == "weight")),
            "binary" => self.path.clone_from(&child.path),
            "process" => self.context.pid = child.context.pid,
            "thread" => {
                let name = child.label.rsplit_once(" 0x").map_or(&*child.label, |(name, _)| name).trim();
                self.context.pid = child.context.pid;
                self.context.tid = child.context.tid;
                self.context.comm = Some(name.as_bytes().into());
            }
            "frame" => {
                let text = FrameText {
                    module: child.path.as_bytes(),
                    address: child.address,
                    ..FrameText::named(child.label.as_bytes())
                };
                Rc::make_mut(&mut self.frames).push((builder.frame(text), child.label.as_str().into()));
            }
            // An element has one backtrace. Joining them would let references double a stack at each level.
            "backtrace" | "tagged-backtrace" => self.frames = child.frames.clone(),
            _ => {}
        }
    }
}

/// Gathers lines until they hold whole rows, and reads those.
#[derive(Default)]
pub struct Rows {
    /// The open row so far.
    text: Vec<u8>,
    is_rejected: bool,
    defined: HashMap<String, Rc<Element>>,
}

impl Rows {
    /// A whole export can be one line.
    pub fn split_point(text: &[u8]) -> usize {
        let len = after_last_line(text);
        if len > 0 { len } else { text.rfind("</row>").map_or(0, |at| at + "</row>".len()) }
    }

    pub fn resume_point(text: &[u8]) -> Option<usize> {
        text.find("<row>")
    }

    /// Drops the open row.
    pub fn interrupt(&mut self) {
        self.text.clear();
    }

    pub fn read(
        &mut self,
        line: &[u8],
        builder: &mut SampleBuilder,
        mut each: impl FnMut(Element, &mut SampleBuilder),
    ) {
        let mut rest = line;
        loop {
            let end = rest.find("</row>").map(|at| at + "</row>".len());
            let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
            self.gather(part, builder);
            if end.is_none() {
                return;
            }
            let text = std::mem::take(&mut self.text);
            if !std::mem::take(&mut self.is_rejected) {
                match self.row(&text.to_str_lossy(), builder) {
                    Some(row) => each(row, builder),
                    None => {
                        builder.reject("the row is not well-formed, or refers to an element that is missing")
                    }
                }
            }
            rest = after;
        }
    }

    /// Keeps what belongs to the open row.
    fn gather(&mut self, mut part: &[u8], builder: &mut SampleBuilder) {
        match part.rfind("<row>") {
            Some(start) => {
                self.end(builder);
                part = &part[start..];
                self.text = Vec::new();
                self.is_rejected = false;
            }
            None if self.text.is_empty() => return,
            None => {}
        }
        if self.text.len() + part.len() > MAX_ROW {
            self.text = Vec::new();
            self.is_rejected = true;
            return builder.reject(TOO_LONG);
        }
        self.text.extend_from_slice(part);
        self.text.push(b'\n');
    }

    pub fn end(&mut self, builder: &mut SampleBuilder) {
        if !self.text.is_empty() {
            builder.reject("the export is cut off inside a row");
        }
    }

    fn row(&mut self, text: &str, builder: &mut SampleBuilder) -> Option<Element> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Rc<Element>> = Vec::new();
        loop {
            match reader.read_event().ok()? {
                Xml::Start(tag) => open.push(self.start(&tag)?),
                Xml::Text(text) => {
                    if let Ok(number) = text.trim().parse() {
                        Rc::make_mut(open.last_mut()?).number = Some(number);
                    }
                }
                Xml::End(tag) => {
                    let element = open.pop()?;
                    let Some(parent) = open.last_mut() else { return Some(Rc::unwrap_or_clone(element)) };
                    Rc::make_mut(parent).add_child(tag.name().as_ref(), &element, builder);
                    if let Some(id) = element.id.clone() {
                        self.defined.insert(id, element);
                    }
                }
                Xml::Eof => return None,
                _ => {}
            }
        }
    }

    fn start(&self, tag: &BytesStart<'_>) -> Option<Rc<Element>> {
        let mut element = Element::default();
        for attribute in tag.attributes() {
            let attribute = attribute.ok()?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned();
            match attribute.key.as_ref() {
                "ref" => return self.defined.get(&value).cloned(),
                "id" => element.id = Some(value),
                "name" | "fmt" => element.label = value,
                "path" => element.path = value,
                "addr" => element.address = hex(value.as_bytes()),
                _ => {}
            }
        }
        Some(Rc::new(element))
    }
}

struct XcTrace {
    rows: Rows,
    time: Arc<Event>,
    cycles: Arc<Event>,
}

impl Default for XcTrace {
    fn default() -> Self {
        Self {
            rows: Rows::default(),
            time: Arc::new(Event::new("cpu-time", Unit::Nanoseconds)),
            cycles: Arc::new(Event::new("cycles", Unit::Events)),
        }
    }
}

impl Parser for XcTrace {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        self.rows.read(line, builder, |row, builder| {
            let mut stack = row.frames.iter().map(|(frame, _)| frame.clone()).collect();
            match row.weight {
                Some((weight, is_time)) => builder.add_weighted(
                    if is_time { &self.time } else { &self.cycles },
                    &row.context,
                    weight,
                    &mut stack,
                ),
                None => builder.count(&row.context, 1, &mut stack),
            }
        });
        line.contains(&b'<')
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.rows.interrupt();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.rows.end(builder);
    }

    fn split_point(text: &[u8]) -> usize {
        Rows::split_point(text)
    }

    fn resume_point(text: &[u8]) -> Option<usize> {
        Rows::resume_point(text)
    }
}
