//! Decodes the events of a buffer. They carry no length, so each has to be decoded to find the next.

use super::container::Buffer;
use super::event::{CounterDeclaration, CounterValue, EventLists, LogEvent, MetadataAction, MetadataItem};
use super::leb128;

const CUSTOM_COUNTERS: u64 = 0x8000;

#[derive(Clone)]
pub struct EventReader<'a> {
    buffer: &'a Buffer,
    rest: &'a [u8],
    version: u8,
    pub time: u64,
    method: u64,
}

impl<'a> EventReader<'a> {
    pub fn new(buffer: &'a Buffer, version: u8) -> Self {
        Self { buffer, rest: &buffer.events, version, time: buffer.time_base, method: buffer.method_base }
    }

    /// The next event's tag and its offset in the file.
    #[inline]
    pub fn peek(&self) -> Option<(u8, u64)> {
        Some((*self.rest.first()?, self.buffer.offset + (self.buffer.events.len() - self.rest.len()) as u64))
    }

    /// Reads the next event if it enters or leaves a method, as nearly all do: whether it enters, and the method.
    #[inline(always)]
    pub fn call(&mut self) -> Option<(bool, u64)> {
        let (&tag @ (0x13 | 0x23 | 0x33), mut rest) = self.rest.split_first()? else { return None };
        let (delta, step) = leb128::call_steps(&mut rest)?;
        (self.rest, self.time, self.method) =
            (rest, self.time.wrapping_add(delta), self.method.wrapping_add(step));
        Some((tag == 0x23, self.method))
    }

    /// Any other event; `None` if it is unknown or cut off.
    #[inline(always)]
    pub fn event(&mut self, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        // A copy, so that the loop over calls can keep the reader in registers.
        let mut reader = self.clone();
        let event = reader.other_event(lists);
        *self = reader;
        event
    }

    #[inline(never)]
    fn other_event(&mut self, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        let (tag, version) = (self.byte()?, self.version);
        // A step back in time is written as its two's complement.
        self.time = self.time.wrapping_add(self.unsigned()?);
        Some(match tag {
            0x00 | 0x10 => {
                let (vtable, _, size) = (self.pointer()?, self.object()?, self.unsigned()?);
                LogEvent::Allocation { vtable, size, has_trace: self.trace_if(tag == 0x10, lists)? }
            }
            0x11 => LogEvent::Phase { phase: self.byte()?, generation: self.byte()? },
            0x21 => LogEvent::Resize(self.unsigned()?),
            0x31 => self.list(lists, Self::object).map(|()| LogEvent::Moves)?,
            0x41 | 0x51 | 0x61 | 0x71 => {
                let (kind, is_created) = (self.unsigned()?, tag & 0x10 == 0);
                self.skip(if is_created { "uu" } else { "u" })?;
                self.trace_if(tag >= 0x61, lists).map(|_| LogEvent::Handle { kind, is_created })?
            }
            0x81 | 0x91 => LogEvent::Other,
            0xa1 => self.skip("u").map(|()| LogEvent::Finalizer)?,
            0xb1 => self.other("u")?,
            0x02 => self.metadata(MetadataAction::Name)?,
            0x22 => self.metadata(MetadataAction::Load)?,
            0x42 => self.metadata(MetadataAction::Unload)?,
            0x43 => LogEvent::Jit {
                method: self.method()?,
                code: self.pointer()?,
                size: self.unsigned()?,
                name: self.text()?,
            },
            0x04 | 0x84 => {
                LogEvent::Throw { has_trace: self.object().and_then(|_| self.trace_if(tag == 0x84, lists))? }
            }
            0x14 => {
                let (kind, _index, _method) = (self.byte()?, self.unsigned()?, self.method()?);
                self.skip(if version > 13 { "u" } else { "" }).map(|()| LogEvent::Clause { kind })?
            }
            _ if tag & 0x4f == 0x05 && (version == 13 || tag & 0x30 == 0) => {
                let what = if version == 13 { tag >> 4 & 3 } else { self.byte()? };
                LogEvent::Monitor {
                    what,
                    object: self.object()?,
                    has_trace: self.trace_if(tag & 0x80 != 0, lists)?,
                }
            }
            0x06 => LogEvent::ShotStart,
            0x16 => LogEvent::ShotEnd,
            0x26 => {
                let (_, vtable, size) = (self.object()?, self.pointer()?, self.unsigned()?);
                self.skip(if version > 15 { "b" } else { "" })?;
                (0..self.unsigned()?)
                    .try_for_each(|_| self.skip("uu"))
                    .map(|()| LogEvent::ShotObject { vtable, size })?
            }
            0x36 => {
                let (before, each) = match version {
                    13 => ("u", "ubu"),
                    14 => ("u", "uuu"),
                    _ => ("", "uu"),
                };
                let roots = self.unsigned()?;
                self.skip(before)?;
                (0..roots).try_for_each(|_| self.skip(each)).map(|()| LogEvent::Roots(roots))?
            }
            0x46 => self.other("uubut")?,
            0x56 => self.other("u")?,
            0x07 => {
                self.skip(if version == 13 { "b" } else { "" })?;
                let thread = self.pointer()?;
                let ip = self.list(lists, Self::pointer).map(|()| lists.numbers.first().copied())?;
                self.list(lists, Self::method).map(|()| LogEvent::Sample { thread, ip })?
            }
            0x17 => LogEvent::Symbol { address: self.pointer()?, size: self.unsigned()?, name: self.text()? },
            0x27 => self.other("uuut")?,
            0x37 => self.declarations(lists).map(|()| LogEvent::CountersDeclared)?,
            0x47 => self.values(lists).map(|()| LogEvent::CounterValues)?,
            0x18 => {
                let (kind, _code, size) = (self.byte()?, self.pointer()?, self.unsigned()?);
                self.skip(if kind == 5 + u8::from(version == 13) { "t" } else { "" })
                    .map(|()| LogEvent::Helper { size })?
            }
            // Coverage.
            0x09 => self.other("tttuuu")?,
            0x19 => self.other("tttttuuu")?,
            0x29 => self.other("uuuuu")?,
            0x39 => self.other("ttuuu")?,
            0x0a => self.byte().map(|_| LogEvent::SyncPoint)?,
            0x1a => self.other("t")?,
            _ => return None,
        })
    }

    fn metadata(&mut self, action: MetadataAction) -> Option<LogEvent<'a>> {
        let (kind, id, version) = (self.byte()?, self.pointer()?, self.version);
        let mut text_between = |before, after| {
            self.skip(before).and_then(|()| self.text()).filter(|_| self.skip(after).is_some())
        };
        let what = match kind {
            1 => MetadataItem::Class(text_between("u", "")?),
            2 => MetadataItem::Image(text_between("", if version > 15 { "t" } else { "" })?),
            3 => MetadataItem::Assembly(text_between(if version > 13 { "u" } else { "" }, "")?),
            4 => MetadataItem::Domain(if action == MetadataAction::Name { self.text()? } else { b"" }),
            5 => MetadataItem::Thread(if action == MetadataAction::Name { self.text()? } else { b"" }),
            6 => self.skip("u").map(|()| MetadataItem::Context)?,
            7 => MetadataItem::Vtable { class: self.skip("u").and_then(|()| self.pointer())? },
            _ => return None,
        };
        Some(LogEvent::Metadata { action, id, what })
    }

    fn declarations(&mut self, lists: &mut EventLists) -> Option<()> {
        lists.declarations.clear();
        for _ in 0..self.unsigned()? {
            let section = self.unsigned()?;
            let section = if section == CUSTOM_COUNTERS { Err(self.text()?.to_vec()) } else { Ok(section) };
            let (name, _type, unit, _variance) =
                (self.text()?.to_vec(), self.code()?, self.code()?, self.code()?);
            lists.declarations.push(CounterDeclaration { index: self.unsigned()?, section, name, unit });
        }
        Some(())
    }

    fn values(&mut self, lists: &mut EventLists) -> Option<()> {
        lists.values.clear();
        while let index @ 1.. = self.unsigned()? {
            let value = match self.code()? {
                kind @ (0 | 2 | 3 | 7) => CounterValue::Delta(self.signed()?, kind),
                kind @ (1 | 4) => CounterValue::Delta(self.unsigned()?, kind),
                5 => CounterValue::Real(f64::from_le_bytes(self.rest.split_off(..8)?.try_into().ok()?)),
                6 => CounterValue::Text(if self.byte()? == 1 { self.text()?.to_vec() } else { Vec::new() }),
                _ => return None,
            };
            lists.values.push((index, value));
        }
        Some(())
    }

    /// A counter's type, unit or variance.
    fn code(&mut self) -> Option<u64> {
        if self.version > 14 { self.unsigned() } else { self.byte().map(u64::from) }
    }

    fn trace_if(&mut self, has_trace: bool, lists: &mut EventLists) -> Option<bool> {
        if has_trace { self.list(lists, Self::method).map(|()| true) } else { Some(false) }
    }

    fn list(&mut self, lists: &mut EventLists, item: fn(&mut Self) -> Option<u64>) -> Option<()> {
        lists.numbers.clear();
        (0..self.unsigned()?).try_for_each(|_| item(self).map(|number| lists.numbers.push(number)))
    }

    fn other(&mut self, fields: &str) -> Option<LogEvent<'a>> {
        self.skip(fields).map(|()| LogEvent::Other)
    }

    /// `b` is a byte, `t` a text, and `u` a number of any kind but a method.
    fn skip(&mut self, fields: &str) -> Option<()> {
        fields.bytes().try_for_each(|field| match field {
            b'b' => self.byte().map(drop),
            b't' => self.text().map(drop),
            _ => self.unsigned().map(drop),
        })
    }

    #[inline]
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.rest.split_off(..memchr::memchr(0, self.rest)?)?;
        self.byte().map(|_| text)
    }

    #[inline]
    fn unsigned(&mut self) -> Option<u64> {
        leb128::unsigned(&mut self.rest)
    }

    #[inline]
    fn signed(&mut self) -> Option<u64> {
        leb128::signed(&mut self.rest)
    }

    #[inline]
    fn pointer(&mut self) -> Option<u64> {
        Some(self.buffer.pointer_base.wrapping_add(self.signed()?))
    }

    #[inline]
    fn object(&mut self) -> Option<u64> {
        Some(self.buffer.object_base.wrapping_add(self.signed()?) << 3)
    }

    /// Each one moves the base of the next.
    #[inline]
    fn method(&mut self) -> Option<u64> {
        self.method = self.method.wrapping_add(self.signed()?);
        Some(self.method)
    }
}
