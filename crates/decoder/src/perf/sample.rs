//! The fields of a SAMPLE record.

use super::abi::{field, marker};
use super::attr::Attr;
use crate::fields::{Endian, Fields};

const READ_ENABLED: u64 = 1;
const READ_RUNNING: u64 = 2;
const READ_ID: u64 = 4;
const READ_GROUP: u64 = 8;
const READ_LOST: u64 = 16;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const ABI_SIMD: u64 = 4;

type Words<'a> = &'a [[u8; 8]];

/// A sample record together with its layout.
#[derive(Clone, Copy)]
pub struct SampleRecord<'a> {
    pub bytes: &'a [u8],
    pub attr: &'a Attr,
    pub endian: Endian,
}

/// The fields of variable length, up to the last one that stacks need.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleBody<'a> {
    counters: Words<'a>,
    pub callchain: Words<'a>,
    pub raw: &'a [u8],
    /// `from, to, flags` for each open call, newest first; empty unless they form a call stack.
    pub calls: Words<'a>,
    /// 0 for a kernel thread, 1 for a 32-bit task, 2 for a 64-bit one.
    pub abi: u64,
    pub registers: Words<'a>,
    /// The valid part of the copied stack.
    pub stack: &'a [u8],
    /// How long that could have been.
    pub stack_room: usize,
}

impl<'a> SampleRecord<'a> {
    #[inline]
    fn word(&self, offset: u8) -> Option<u64> {
        self.endian.u64(self.bytes, offset.into()).filter(|_| offset != 0)
    }

    #[inline]
    pub fn ip(&self) -> Option<u64> {
        self.word(self.attr.head.ip)
    }

    #[inline]
    pub fn time(&self) -> Option<u64> {
        self.word(self.attr.head.time)
    }

    #[inline]
    pub fn period(&self) -> u64 {
        self.word(self.attr.head.period).unwrap_or_else(|| self.attr.fixed_period())
    }

    #[inline]
    pub fn cpu(&self) -> Option<u32> {
        let at = usize::from(self.attr.head.cpu);
        self.endian.u32(self.bytes, at).filter(|&cpu| at != 0 && cpu != u32::MAX)
    }

    #[inline]
    pub fn pid_and_tid(&self) -> Option<(i32, i32)> {
        let at = usize::from(self.attr.head.tid);
        Some((self.endian.i32(self.bytes, at)?, self.endian.i32(self.bytes, at + 4)?)).filter(|_| at != 0)
    }

    /// `None` if a count or size reaches past the record's end.
    #[inline]
    pub fn body(&self) -> Option<SampleBody<'a>> {
        let attr = self.attr;
        let mut fields = Fields::new(self.bytes.get(attr.head.end.into()..)?, self.endian);
        let mut body = SampleBody::default();
        if attr.has(field::READ) {
            body.counters = self.read_counters(&mut fields)?;
        }
        if attr.has(field::CALLCHAIN) {
            let count = fields.u64()?;
            body.callchain = fields.words(count)?;
        }
        if attr.has(field::RAW) {
            let size = fields.u32()?;
            body.raw = fields.take(size.into())?;
        }
        if attr.has(field::BRANCH_STACK) {
            let count = fields.u64()?;
            fields.words((attr.branch_type & BRANCH_HW_INDEX != 0).into())?;
            let branches = fields.words(count.checked_mul(3)?)?;
            fields.words(if attr.branch_type & BRANCH_COUNTERS != 0 { count } else { 0 })?;
            body.calls = if attr.branch_type & BRANCH_CALL_STACK != 0 { branches } else { &[] };
        }
        if attr.has(field::REGS_USER) {
            let abi = fields.u64()?;
            body.abi = abi & !ABI_SIMD;
            body.registers =
                fields.words(if abi == 0 { 0 } else { attr.user_registers.count_ones().into() })?;
            if abi & ABI_SIMD != 0 {
                let vector_words = fields.u64()?.checked_mul(fields.u64()?)?;
                let predicate_words = fields.u64()?.checked_mul(fields.u64()?)?;
                fields.words(vector_words.checked_add(predicate_words)?)?;
            }
        }
        if attr.has(field::STACK_USER) {
            let size = fields.u64()?;
            if size != 0 {
                let copy = fields.take(size)?;
                body.stack_room = copy.len();
                body.stack = copy.get(..usize::try_from(fields.u64()?).ok()?)?;
            }
        }
        Some(body)
    }

    fn read_counters(&self, fields: &mut Fields<'a>) -> Option<Words<'a>> {
        let words = |bits: u64| u64::from((self.attr.read_format & bits).count_ones());
        if self.attr.read_format & READ_GROUP == 0 {
            return fields.words(1 + words(READ_ENABLED | READ_RUNNING | READ_ID | READ_LOST));
        }
        let count = fields.u64()?;
        fields.words(words(READ_ENABLED | READ_RUNNING))?;
        fields.words(count.checked_mul(1 + words(READ_ID | READ_LOST))?)
    }

    /// Whether the sample carries running totals, each marked with its event's id.
    #[inline]
    pub fn has_counters(&self) -> bool {
        self.attr.has(field::READ) && self.attr.read_format & READ_ID != 0
    }

    /// The `(id, running total)` of each counter.
    pub fn counters(&self, body: &SampleBody<'a>) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let words = |bits: u64| (self.attr.read_format & bits).count_ones() as usize;
        let id_at = 1 + if words(READ_GROUP) == 1 { 0 } else { words(READ_ENABLED | READ_RUNNING) };
        let endian = self.endian;
        let counters = body.counters.chunks_exact(id_at + 1 + words(READ_LOST));
        counters.map(move |counter| (endian.word(counter[id_at]), endian.word(counter[0])))
    }

    /// The cookie that names the later record with the user part of the call chain.
    pub fn deferred_cookie(&self, body: &SampleBody<'a>) -> Option<u64> {
        let &[marker, cookie] = body.callchain.last_chunk()?;
        (self.endian.word(marker) == marker::DEFERRED).then(|| self.endian.word(cookie))
    }
}

/// A wait that `perf record --off-cpu` put into a sample's raw data.
#[derive(Clone, Copy, Debug)]
pub struct BpfWait<'a> {
    /// The pid and the tid. perf writes them in either order.
    pub ids: (i32, i32),
    pub nanoseconds: u64,
    pub callchain: Words<'a>,
}

impl<'a> BpfWait<'a> {
    pub fn parse(raw: &'a [u8], endian: Endian) -> Option<Self> {
        let mut fields = Fields::new(raw, endian);
        let ids = (fields.i32()?, fields.i32()?);
        let nanoseconds = fields.u64()?;
        let count = fields.u64()?;
        Some(Self { ids, nanoseconds, callchain: fields.words(count)? })
    }
}
