//! Decodes the events of a buffer. They carry no length, so each has to be decoded to find the next.

use super::abi::{NAMED_TRAMPOLINE, counter, item, tag};
use super::container::Buffer;
use super::event::{
    CounterDeclaration, CounterSection, CounterValue, EventLists, LogEvent, MetadataAction, MetadataItem,
};
use super::leb128;
use Field::{Byte, Number, Text};

/// An enter or a leave.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub is_enter: bool,
    pub method: u64,
}

/// A field that is skipped.
#[derive(Clone, Copy, Debug)]
enum Field {
    Byte,
    /// A number of any kind but a method, which would move the base of the next.
    Number,
    Text,
}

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

    /// Reads the next event if it enters or leaves a method, as nearly all do.
    #[inline(always)]
    pub fn call(&mut self) -> Option<Call> {
        let (&kind @ (tag::ENTER | tag::LEAVE | tag::LEAVE_BY_EXCEPTION), mut rest) =
            self.rest.split_first()?
        else {
            return None;
        };
        let (time_delta, method_delta) = leb128::call_deltas(&mut rest)?;
        self.rest = rest;
        self.time = self.time.wrapping_add(time_delta);
        self.method = self.method.wrapping_add(method_delta);
        Some(Call { is_enter: kind == tag::ENTER, method: self.method })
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
        let kind = self.byte()?;
        // A step back in time is written as its two's complement.
        self.time = self.time.wrapping_add(self.unsigned()?);
        match kind {
            tag::ALLOCATION | tag::ALLOCATION_WITH_TRACE => {
                let vtable = self.pointer()?;
                let _object = self.object()?;
                let size = self.unsigned()?;
                // No object is empty. This is what a run of NULs reads as.
                if size == 0 {
                    return None;
                }
                let has_trace = kind == tag::ALLOCATION_WITH_TRACE;
                self.trace_if(has_trace, lists)?;
                Some(LogEvent::Allocation { vtable, size, has_trace })
            }
            tag::GC_PHASE => Some(LogEvent::Phase { phase: self.byte()?, generation: self.byte()? }),
            tag::GC_RESIZE => Some(LogEvent::Resize(self.unsigned()?)),
            tag::GC_MOVES => {
                self.list(lists, Self::object)?;
                Some(LogEvent::Moves)
            }
            tag::HANDLE_CREATED | tag::HANDLE_CREATED_WITH_TRACE => {
                self.handle(true, kind == tag::HANDLE_CREATED_WITH_TRACE, lists)
            }
            tag::HANDLE_DESTROYED | tag::HANDLE_DESTROYED_WITH_TRACE => {
                self.handle(false, kind == tag::HANDLE_DESTROYED_WITH_TRACE, lists)
            }
            tag::FINALIZERS_START | tag::FINALIZERS_END => Some(LogEvent::Other),
            tag::FINALIZER_START => {
                let _object = self.object()?;
                Some(LogEvent::Finalizer)
            }
            tag::METADATA_NAME => self.metadata(MetadataAction::Name),
            tag::METADATA_LOAD => self.metadata(MetadataAction::Load),
            tag::METADATA_UNLOAD => self.metadata(MetadataAction::Unload),
            tag::JIT => Some(LogEvent::Jit {
                method: self.method()?,
                code: self.pointer()?,
                size: self.unsigned()?,
                name: self.text()?,
            }),
            tag::THROW | tag::THROW_WITH_TRACE => {
                let _exception = self.object()?;
                let has_trace = kind == tag::THROW_WITH_TRACE;
                self.trace_if(has_trace, lists)?;
                Some(LogEvent::Throw { has_trace })
            }
            tag::CLAUSE => self.clause(),
            tag::HEAP_START => Some(LogEvent::ShotStart),
            tag::HEAP_END => Some(LogEvent::ShotEnd),
            tag::HEAP_OBJECT => self.heap_object(),
            tag::HEAP_ROOTS => self.heap_roots(),
            tag::SAMPLE => self.sample(lists),
            tag::NATIVE_SYMBOL => Some(LogEvent::Symbol {
                address: self.pointer()?,
                size: self.unsigned()?,
                name: self.text()?,
            }),
            tag::COUNTERS_DECLARED => self.declarations(lists),
            tag::COUNTER_VALUES => self.values(lists),
            tag::JIT_HELPER => self.jit_helper(),
            tag::SYNC_POINT => {
                let _reason = self.byte()?;
                Some(LogEvent::SyncPoint)
            }
            tag::FINALIZER_END | tag::ROOT_RANGE_REMOVED => self.unused(&[Number]),
            tag::ROOT_RANGE_ADDED => self.unused(&[Number, Number, Byte, Number, Text]),
            tag::NATIVE_BINARY => self.unused(&[Number, Number, Number, Text]),
            tag::COVERAGE_ASSEMBLY => self.unused(&[Text, Text, Text, Number, Number, Number]),
            tag::COVERAGE_METHOD => self.unused(&[Text, Text, Text, Text, Text, Number, Number, Number]),
            tag::COVERAGE_STATEMENT => self.unused(&[Number; 5]),
            tag::COVERAGE_CLASS => self.unused(&[Text, Text, Number, Number, Number]),
            tag::AOT_ID => self.unused(&[Text]),
            _ => self.monitor(kind, lists),
        }
    }

    fn handle(&mut self, is_created: bool, has_trace: bool, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        let kind = self.unsigned()?;
        let _handle = self.unsigned()?;
        if is_created {
            let _object = self.object()?;
        }
        self.trace_if(has_trace, lists)?;
        Some(LogEvent::Handle { kind, is_created })
    }

    fn clause(&mut self) -> Option<LogEvent<'a>> {
        let kind = self.byte()?;
        let _index = self.unsigned()?;
        let _method = self.method()?;
        if self.version > 13 {
            let _exception = self.object()?;
        }
        Some(LogEvent::Clause { kind })
    }

    /// `None` also if `kind` is not a monitor's tag.
    fn monitor(&mut self, kind: u8, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        let is_old = self.version == 13;
        let has_trace = match if is_old { kind & !tag::OLD_MONITOR_BITS } else { kind } {
            tag::MONITOR => false,
            tag::MONITOR_WITH_TRACE => true,
            _ => return None,
        };
        let what = if is_old { (kind & tag::OLD_MONITOR_BITS) >> 4 } else { self.byte()? };
        let object = self.object()?;
        self.trace_if(has_trace, lists)?;
        Some(LogEvent::Monitor { what, object, has_trace })
    }

    fn heap_object(&mut self) -> Option<LogEvent<'a>> {
        let _object = self.object()?;
        let vtable = self.pointer()?;
        let size = self.unsigned()?;
        if self.version > 15 {
            let _generation = self.byte()?;
        }
        for _reference in 0..self.unsigned()? {
            self.skip(&[Number, Number])?;
        }
        Some(LogEvent::ShotObject { vtable, size })
    }

    fn heap_roots(&mut self) -> Option<LogEvent<'a>> {
        let roots = self.unsigned()?;
        if self.version <= 14 {
            let _collections = self.unsigned()?;
        }
        let fields: &[Field] = match self.version {
            13 => &[Number, Byte, Number],
            14 => &[Number, Number, Number],
            _ => &[Number, Number],
        };
        for _ in 0..roots {
            self.skip(fields)?;
        }
        Some(LogEvent::Roots(roots))
    }

    fn sample(&mut self, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        if self.version == 13 {
            let _kind = self.byte()?;
        }
        let thread = self.pointer()?;
        self.list(lists, Self::pointer)?;
        let ip = lists.numbers.first().copied();
        self.list(lists, Self::method)?;
        Some(LogEvent::Sample { thread, ip })
    }

    fn jit_helper(&mut self) -> Option<LogEvent<'a>> {
        let kind = self.byte()?;
        let _code = self.pointer()?;
        let size = self.unsigned()?;
        if kind == NAMED_TRAMPOLINE + u8::from(self.version == 13) {
            let _name = self.text()?;
        }
        Some(LogEvent::Helper { size })
    }

    fn metadata(&mut self, action: MetadataAction) -> Option<LogEvent<'a>> {
        let kind = self.byte()?;
        let id = self.pointer()?;
        let has_name = action == MetadataAction::Name;
        let what = match kind {
            item::CLASS => {
                let _image = self.pointer()?;
                MetadataItem::Class(self.text()?)
            }
            item::IMAGE => {
                let path = self.text()?;
                if self.version > 15 {
                    let _mvid = self.text()?;
                }
                MetadataItem::Image(path)
            }
            item::ASSEMBLY => {
                if self.version > 13 {
                    let _image = self.pointer()?;
                }
                MetadataItem::Assembly(self.text()?)
            }
            item::DOMAIN => MetadataItem::Domain(if has_name { self.text()? } else { b"" }),
            item::THREAD => MetadataItem::Thread(if has_name { self.text()? } else { b"" }),
            item::CONTEXT => {
                let _domain = self.pointer()?;
                MetadataItem::Context
            }
            item::VTABLE => {
                let _domain = self.pointer()?;
                MetadataItem::Vtable { class: self.pointer()? }
            }
            _ => return None,
        };
        Some(LogEvent::Metadata { action, id, what })
    }

    fn declarations(&mut self, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        lists.declarations.clear();
        for _ in 0..self.unsigned()? {
            let section = match self.unsigned()? {
                counter::CUSTOM_SECTION => CounterSection::Custom(self.text()?.to_vec()),
                bit => CounterSection::Builtin(bit),
            };
            let name = self.text()?.to_vec();
            let _type = self.code()?;
            let unit = self.code()?;
            let _variance = self.code()?;
            lists.declarations.push(CounterDeclaration { index: self.unsigned()?, section, name, unit });
        }
        Some(LogEvent::CountersDeclared)
    }

    fn values(&mut self, lists: &mut EventLists) -> Option<LogEvent<'a>> {
        lists.values.clear();
        while let index @ 1.. = self.unsigned()? {
            let value = match self.code()? {
                kind @ (counter::I32 | counter::WORD | counter::I64 | counter::MICROSECONDS) => {
                    CounterValue::Delta(self.signed()?, kind)
                }
                kind @ (counter::U32 | counter::U64) => CounterValue::Delta(self.unsigned()?, kind),
                counter::DOUBLE => {
                    CounterValue::Real(f64::from_le_bytes(self.rest.split_off(..8)?.try_into().ok()?))
                }
                counter::TEXT => {
                    CounterValue::Text(if self.byte()? == 1 { self.text()?.to_vec() } else { Vec::new() })
                }
                _ => return None,
            };
            lists.values.push((index, value));
        }
        Some(LogEvent::CounterValues)
    }

    /// A counter's type, unit or variance.
    fn code(&mut self) -> Option<u64> {
        if self.version > 14 { self.unsigned() } else { self.byte().map(u64::from) }
    }

    fn trace_if(&mut self, has_trace: bool, lists: &mut EventLists) -> Option<()> {
        if has_trace { self.list(lists, Self::method) } else { Some(()) }
    }

    fn list(&mut self, lists: &mut EventLists, element: fn(&mut Self) -> Option<u64>) -> Option<()> {
        lists.numbers.clear();
        for _ in 0..self.unsigned()? {
            lists.numbers.push(element(self)?);
        }
        Some(())
    }

    /// An event of which no field is needed.
    fn unused(&mut self, fields: &[Field]) -> Option<LogEvent<'a>> {
        self.skip(fields)?;
        Some(LogEvent::Other)
    }

    fn skip(&mut self, fields: &[Field]) -> Option<()> {
        for field in fields {
            match field {
                Byte => {
                    self.byte()?;
                }
                Number => {
                    self.unsigned()?;
                }
                Text => {
                    self.text()?;
                }
            }
        }
        Some(())
    }

    #[inline]
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.rest.split_off(..memchr::memchr(0, self.rest)?)?;
        let _nul = self.byte()?;
        Some(text)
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

    /// Each method is a delta from the one before.
    #[inline]
    fn method(&mut self) -> Option<u64> {
        self.method = self.method.wrapping_add(self.signed()?);
        Some(self.method)
    }
}
