//! One trace event. Its keys come in any order, so all that any kind of event needs is read.

use stackmill_model::Text;

use crate::json::number::Number;
use crate::json::parser::{Parsed, Parser};
use crate::json::stack_table::StackTable;
use crate::json::times::read_microseconds;
use crate::json::v8::CpuProfile;

/// The id of a process, a thread, a profile or a frame. Digits in quotes are a number.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Id {
    #[default]
    Unstated,
    Number(i64),
    Text(Text),
}

impl Id {
    pub fn of(text: &[u8]) -> Self {
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }

    #[inline]
    pub fn read(parser: &mut Parser) -> Parsed<Self> {
        if parser.peek()? == b'"' {
            return Ok(parser.text()?.map_or(Self::Unstated, Self::of));
        }
        // An id above 2^63 keeps its bits.
        Ok(parser.integer()?.map_or(Self::Unstated, |id: i128| Self::Number(id as i64)))
    }

    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<Text> {
        if let Self::Text(text) = self { Some(text.clone()).filter(|text| !text.is_empty()) } else { None }
    }

    pub fn text_len(&self) -> usize {
        self.text().map_or(0, |text| text.len())
    }
}

#[derive(Default)]
pub struct Args {
    /// The name of a thread or a process.
    name: Vec<u8>,
    /// The file or the function that a span of clang is about.
    pub detail: Vec<u8>,
    pub file: Vec<u8>,
    pub line: u32,
    /// Whether it has the mean that clang gives its totals.
    pub is_total: bool,
    profile: Option<Box<CpuProfile>>,
    /// A chunk's deltas lie beside its profile.
    deltas: Vec<i64>,
    pub start: Option<Number>,
}

#[derive(Default)]
pub struct TraceEvent {
    pub phase: u8,
    pub name: Vec<u8>,
    pub category: Vec<u8>,
    pub pid: Id,
    pub tid: Id,
    pub id: Id,
    /// In microseconds.
    pub written_time: Option<Number>,
    /// In nanoseconds, as are the durations.
    pub time: Option<i64>,
    duration: Option<i64>,
    thread_duration: Option<i64>,
    pub stack_frame: Option<Id>,
    pub args: Args,
}

impl TraceEvent {
    /// Reads the next event into the buffers of the last.
    pub fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        self.clear();
        parser.object(|parser, key| {
            match key {
                b"ph" => self.phase = if let Some(&[phase]) = parser.text()? { phase } else { 0 },
                b"name" => {
                    self.name.clear();
                    self.name.extend_from_slice(parser.scalar()?.unwrap_or_default());
                }
                b"cat" => parser.text_into(&mut self.category)?,
                b"pid" => self.pid = Id::read(parser)?,
                b"tid" => self.tid = Id::read(parser)?,
                b"id" => self.id = Id::read(parser)?,
                b"ts" => self.written_time = parser.number()?,
                b"dur" => self.duration = parser.scaled(3)?,
                b"tdur" => self.thread_duration = parser.scaled(3)?,
                b"sf" => self.stack_frame = Some(Id::read(parser)?),
                b"args" => parser.object(|parser, key| self.args.read_member(parser, key, table))?,
                _ => parser.skip()?,
            }
            Ok(())
        })?;
        self.time = self.written_time.and_then(|time| time.scaled(3));
        Ok(())
    }

    fn clear(&mut self) {
        let args = &mut self.args;
        for text in [&mut self.name, &mut self.category, &mut args.name, &mut args.detail, &mut args.file] {
            text.clear();
        }
        args.deltas.clear();
        args.line = 0;
        args.is_total = false;
        args.profile = None;
        args.start = None;
        self.phase = 0;
        self.pid = Id::Unstated;
        self.tid = Id::Unstated;
        self.id = Id::Unstated;
        self.written_time = None;
        self.duration = None;
        self.thread_duration = None;
        self.stack_frame = None;
    }

    /// A span without a duration lasted at least as long as its thread ran.
    pub fn duration(&self) -> i64 {
        self.duration.or(self.thread_duration).unwrap_or(0).max(0)
    }
}

impl Args {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
        match key {
            b"name" => parser.text_into(&mut self.name)?,
            b"detail" => parser.text_into(&mut self.detail)?,
            // py-spy's, clang's and Hermes's words.
            b"filename" | b"file" | b"url" => parser.text_into(&mut self.file)?,
            b"line" => self.line = parser.integer()?.unwrap_or(0),
            b"avg ms" => self.is_total = parser.number()?.is_some(),
            b"data" => parser.object(|parser, key| self.read_data_member(parser, key, table))?,
            _ => parser.skip()?,
        }
        Ok(())
    }

    fn read_data_member(&mut self, parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
        match key {
            b"cpuProfile" => self.profile.insert(Box::default()).read_object(parser, table)?,
            b"timeDeltas" => read_microseconds(parser, &mut self.deltas)?,
            b"startTime" => self.start = parser.number()?,
            _ => parser.skip()?,
        }
        Ok(())
    }

    pub fn shared_name(&self, table: &StackTable) -> Option<Text> {
        table.budget.hold(self.name.len());
        (!self.name.is_empty()).then(|| self.name[..].into())
    }

    pub fn take_profile(&mut self) -> CpuProfile {
        let mut profile = *self.profile.take().unwrap_or_default();
        if !self.deltas.is_empty() {
            profile.deltas = std::mem::take(&mut self.deltas);
        }
        profile
    }
}
