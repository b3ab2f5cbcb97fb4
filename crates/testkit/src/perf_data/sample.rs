//! The SAMPLE record.

use super::event::*;
use super::{Buffer, Thread};

pub const KERNEL_MODE: u16 = 1;
pub const USER_MODE: u16 = 2;
pub const GUEST_KERNEL_MODE: u16 = 4;
pub const GUEST_USER_MODE: u16 = 5;

/// Markers in a call chain.
pub const IN_KERNEL: u64 = -128i64 as u64;
pub const IN_USER: u64 = -512i64 as u64;
pub const DEFERRED: u64 = -640i64 as u64;

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// An index into the recording's events.
    pub event: usize,
    pub mode: u16,
    pub ip: u64,
    pub thread: Thread,
    pub time: u64,
    pub cpu: u32,
    pub period: u64,
    /// The running total of each event, in their order.
    pub totals: Vec<u64>,
    /// Leaf first, with markers.
    pub chain: Vec<u64>,
    pub raw: Vec<u8>,
    /// `(from, to)`, newest first.
    pub branches: Vec<(u64, u64)>,
}

/// A user-mode sample of weight 1 in thread 10. `frames` run from the leaf.
pub fn at(time: u64, frames: &[u64]) -> Sample {
    let chain = [&[IN_USER], frames].concat();
    Sample { mode: USER_MODE, ip: frames[0], thread: (10, 10), time, period: 1, chain, ..Sample::default() }
}

impl Sample {
    pub fn by(self, thread: Thread) -> Self {
        Self { thread, ..self }
    }

    pub fn of(self, event: usize) -> Self {
        Self { event, ..self }
    }

    pub fn weighing(self, period: u64) -> Self {
        Self { period, ..self }
    }

    pub(super) fn encode(&self, event: &Event, buffer: Buffer) -> Buffer {
        let has = |field| event.fields & field != 0;
        let raw_size = (4 + self.raw.len()).next_multiple_of(8) - 4;
        buffer
            .when(has(IDENTIFIER), |body| body.u64(id_of(self.event)))
            .when(has(IP), |body| body.u64(self.ip))
            .when(has(TID), |body| body.thread(self.thread))
            .when(has(TIME), |body| body.u64(self.time))
            .when(has(ID), |body| body.u64(id_of(self.event)))
            .when(has(CPU), |body| body.u32(self.cpu).u32(0))
            .when(has(PERIOD), |body| body.u64(self.period))
            .when(has(READ), |body| {
                let body = body.u64(self.totals.len() as u64);
                self.totals
                    .iter()
                    .enumerate()
                    .fold(body, |body, (event, &total)| body.u64(total).u64(id_of(event)))
            })
            .when(has(CALLCHAIN), |body| body.counted(&self.chain))
            .when(has(RAW), |body| body.u32(raw_size as u32).raw(&self.raw).aligned())
            .when(has(BRANCH_STACK), |body| {
                let body = body.u64(self.branches.len() as u64);
                let body = body.when(event.branches & BRANCH_HW_INDEX != 0, |body| body.u64(7));
                self.branches.iter().fold(body, |body, &(from, to)| body.words(&[from, to, 0]))
            })
    }
}
