//! Encodes the events of one buffer.

use super::event::{Backtrace, Event, code_of};

pub(super) const POINTER_BASE: i64 = 0x5500_0000_0000;
pub(super) const OBJECT_BASE: i64 = 0x0fe0_0000_0000;
const IMAGE: i64 = POINTER_BASE - 0x800;

/// Some lie far from the others, as those in another heap do.
fn method_pointer(method: i64) -> i64 {
    POINTER_BASE + method * 0x130 + if method % 4 == 3 { 0x2a00_0000_0000 } else { 0 }
}

/// Times count from that of the first event.
pub(super) fn encode(version: u8, thread: i64, events: &[(i64, Event)]) -> Vec<u8> {
    let (time, _) = events[0];
    let mut buffer = Buffer { version, thread, bytes: Vec::new(), time, now: time, method: POINTER_BASE };
    for (time, event) in events {
        buffer.now = *time;
        buffer.event(event);
    }
    buffer.bytes
}

struct Buffer {
    version: u8,
    thread: i64,
    bytes: Vec<u8>,
    time: i64,
    now: i64,
    method: i64,
}

impl Buffer {
    fn event(&mut self, event: &Event) -> &mut Self {
        let (version, thread) = (self.version, self.thread);
        let class = |class: i64| POINTER_BASE + 0x10_0000 + class * 0x100;
        let vtable = |own: i64| class(own) + if version > 14 { 0x8_0000 } else { 0 };
        let flag = |trace: &Backtrace, bit: u8| trace.as_ref().map_or(0, |_| bit);
        match *event {
            Event::Enter(method) => self.tag(0x23).method(method),
            Event::Leave(method) => self.tag(0x13).method(method),
            Event::Unwind(method) => self.tag(0x33).method(method),
            Event::Jit(method) => self
                .tag(0x43)
                .method(method)
                .pointer(code_of(method))
                .unsigned(100)
                .text(&format!("M{method}")),
            Event::Helper(name) => {
                self.tag(0x18)
                    .byte(4 + u8::from(name.is_some()) + u8::from(version == 13))
                    .pointer(0x3000_0000)
                    .unsigned(16);
                name.iter().fold(self, |buffer, name| buffer.text(name))
            }
            Event::Class(own) => {
                self.tag(0x22).byte(1).pointer(class(own)).pointer(IMAGE).text(&format!("C{own}"));
                self.since(15, |buffer| {
                    buffer.tag(0x22).byte(7).pointer(vtable(own)).pointer(0).pointer(class(own))
                })
            }
            Event::Program => {
                self.tag(0x22)
                    .byte(2)
                    .pointer(IMAGE)
                    .text("/opt/App.exe")
                    .since(16, |buffer| buffer.text("0-1"));
                self.tag(0x22)
                    .byte(3)
                    .pointer(IMAGE + 8)
                    .since(14, |buffer| buffer.pointer(IMAGE))
                    .text("App");
                self.tag(0x22).byte(4).pointer(0).tag(0x02).byte(4).pointer(0).text("App.exe");
                self.tag(0x22).byte(6).pointer(0).pointer(0)
            }
            Event::Start => self.tag(0x22).byte(5).pointer(thread),
            Event::Name(ref name) => self.tag(0x02).byte(5).pointer(thread).text(name),
            Event::End => self.tag(0x42).byte(5).pointer(thread),
            Event::Allocate(own, size, ref trace) => {
                self.tag(flag(trace, 0x10)).pointer(vtable(own)).signed(1).unsigned(size).trace(trace)
            }
            Event::Throw(ref trace) => self.tag(0x04 | flag(trace, 0x80)).signed(1).trace(trace),
            Event::Clause(kind, method) => {
                self.tag(0x14).byte(kind).unsigned(0).method(method).since(14, |buffer| buffer.signed(1))
            }
            Event::Monitor(what, object, ref trace) => {
                self.tag(0x05 | flag(trace, 0x80) | if version == 13 { what << 4 } else { 0 });
                self.since(14, |buffer| buffer.byte(what)).signed(object).trace(trace)
            }
            Event::Sample(thread, address, ref trace) => self
                .tag(0x07)
                .before(14, |buffer| buffer.byte(1))
                .pointer(thread)
                .unsigned(1)
                .pointer(address)
                .trace(&Some(trace.clone())),
            Event::Symbol(address, size, name) => self.tag(0x17).pointer(address).unsigned(size).text(name),
            Event::Phase(phase, generation) => self.tag(0x11).byte(phase).byte(generation),
            Event::Resize(size) => self.tag(0x21).unsigned(size),
            Event::Move(old, new) => self.tag(0x31).unsigned(2).signed(old).signed(new),
            Event::Handle(kind, true, ref trace) => {
                self.tag(0x41 + flag(trace, 0x20)).unsigned(kind).unsigned(300).signed(1).trace(trace)
            }
            Event::Handle(kind, false, ref trace) => {
                self.tag(0x51 + flag(trace, 0x20)).unsigned(kind).unsigned(300).trace(trace)
            }
            Event::Finalizer => self.tag(0x81).tag(0xa1).signed(1).tag(0xb1).signed(1).tag(0x91),
            Event::Roots(count) => {
                self.tag(0x36).unsigned(count).before(15, |buffer| buffer.unsigned(1));
                (0..count).fold(self, |buffer, root| match version {
                    13 => buffer.signed(root).byte(0x82).unsigned(0),
                    14 => buffer.signed(root).unsigned(0x102).unsigned(0),
                    _ => buffer.pointer(IMAGE).signed(root),
                })
            }
            Event::HeapShot(ref objects) => {
                self.tag(0x06);
                for &(own, size) in objects {
                    self.tag(0x26)
                        .signed(own)
                        .pointer(vtable(own))
                        .unsigned(size)
                        .since(16, |buffer| buffer.byte(1));
                    self.unsigned(1).unsigned(16).signed(own);
                }
                self.tag(0x16)
            }
            Event::Counters => {
                self.tag(0x37).unsigned(4);
                self.unsigned(1 << 14).text("User Time").code(3).code(2 << 24).code(1 << 28).unsigned(1);
                self.unsigned(1 << 14).text("Load").code(5).code(4 << 24).code(4 << 28).unsigned(2);
                self.unsigned(1 << 15).text("Own").text("Mode").code(6).code(0).code(2 << 28).unsigned(3);
                self.unsigned(1 << 8).text("Wrapping").code(1).code(0).code(4 << 28).unsigned(4)
            }
            Event::Values(change, load) => {
                self.tag(0x47)
                    .unsigned(1)
                    .code(3)
                    .signed(change)
                    .unsigned(2)
                    .code(5)
                    .bytes
                    .extend(load.to_le_bytes());
                self.unsigned(3)
                    .code(6)
                    .byte(1)
                    .text("fast")
                    .unsigned(4)
                    .code(1)
                    .unsigned((change as u32).into())
                    .unsigned(0)
            }
            Event::SyncPoint => self.tag(0x0a).byte(0),
            Event::Unused => {
                self.before(16, |buffer| {
                    buffer.tag(0x27).signed(8).unsigned(0).unsigned(4096).text("/lib/libc.so")
                });
                self.before(16, |buffer| {
                    buffer
                        .tag(0x09)
                        .text("App")
                        .text("0-1")
                        .text("App.exe")
                        .unsigned(3)
                        .unsigned(2)
                        .unsigned(1)
                });
                self.since(15, |buffer| {
                    buffer.tag(0x46).pointer(IMAGE).unsigned(64).byte(3).pointer(0).text("statics")
                });
                self.since(15, |buffer| buffer.tag(0x56).pointer(IMAGE))
                    .since(16, |buffer| buffer.tag(0x1a).text("0-2"))
            }
            Event::Raw(tag) => self.tag(tag),
        }
    }

    fn since(&mut self, version: u8, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.version >= version { write(self) } else { self }
    }

    fn before(&mut self, version: u8, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.version < version { write(self) } else { self }
    }

    fn tag(&mut self, tag: u8) -> &mut Self {
        let delta = self.now - std::mem::replace(&mut self.time, self.now);
        self.byte(tag).unsigned(delta)
    }

    fn byte(&mut self, byte: u8) -> &mut Self {
        self.bytes.push(byte);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.bytes.extend(text.bytes());
        self.byte(0)
    }

    fn unsigned(&mut self, number: i64) -> &mut Self {
        match number.cast_unsigned() {
            ..0x80 => self.byte(number as u8),
            large => self.byte(large as u8 | 0x80).unsigned((large >> 7).cast_signed()),
        }
    }

    fn signed(&mut self, number: i64) -> &mut Self {
        match number {
            -0x40..0x40 => self.byte(number as u8 & 0x7f),
            _ => self.byte(number as u8 | 0x80).signed(number >> 7),
        }
    }

    /// Old versions keep only the low byte.
    fn code(&mut self, code: i64) -> &mut Self {
        if self.version > 14 { self.unsigned(code) } else { self.byte(code as u8) }
    }

    fn pointer(&mut self, pointer: i64) -> &mut Self {
        self.signed(pointer - POINTER_BASE)
    }

    fn method(&mut self, method: i64) -> &mut Self {
        let step = method_pointer(method) - std::mem::replace(&mut self.method, method_pointer(method));
        self.signed(step)
    }

    fn trace(&mut self, trace: &Backtrace) -> &mut Self {
        let Some(methods) = trace else { return self };
        methods.iter().fold(self.unsigned(methods.len() as i64), |buffer, &method| buffer.method(method))
    }
}
