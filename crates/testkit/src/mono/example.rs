//! A short log with every kind of event, whose figures can be worked out by eye.

use super::event::Event::*;
use super::event::{ACQUIRED, CONTENTION, Event, FAILED, code_of};
use super::log::Log;

pub const MS: u64 = 1_000_000;
pub const FIRST: i64 = 0x7f00_0000_1000;
pub const SECOND: i64 = 0x7f00_0000_2000;
const WRITER: i64 = 0x7f00_0000_3000;
const NATIVE: i64 = 0x7f10_0000_0000;

/// Writes a buffer whose times are milliseconds.
pub fn in_ms(log: &mut Log, thread: i64, events: Vec<(i64, Event)>) {
    log.buffer(thread, &Vec::from_iter(events.into_iter().map(|(ms, event)| (ms * MS as i64, event))));
}

pub fn example_log(version: u8) -> Log {
    let mut log = Log::new(version);
    let buffers = [
        (
            WRITER,
            vec![
                (0, Start),
                (-5, Jit(0)),
                (10, Jit(1)),
                (20, Jit(2)),
                (30, Helper(Some("stub"))),
                (350, Helper(None)),
            ],
        ),
        (
            FIRST,
            vec![
                (1, Start),
                (2, Program),
                (3, Unused),
                (100, Enter(0)),
                (110, Allocate(1, 24, None)),
                (115, Name("first".into())),
                (120, Enter(1)),
                (130, Enter(1)),
                (150, Leave(1)),
                (160, Leave(1)),
                (200, Enter(2)),
                (210, Monitor(CONTENTION, 7, None)),
            ],
        ),
        (
            SECOND,
            vec![
                (50, Start),
                (51, Name("second".into())),
                (150, Allocate(2, 100, Some(vec![0, 3]))),
                (220, Monitor(CONTENTION, 7, Some(vec![3]))),
                (240, Monitor(FAILED, 7, Some(vec![3]))),
                (250, Throw(Some(vec![0, 1, 1, 1, 1, 1, 1, 3]))),
                (251, Clause(2, 3)),
                (252, End),
            ],
        ),
        (
            FIRST,
            vec![
                (260, Monitor(ACQUIRED, 7, None)),
                (270, Throw(None)),
                (271, Unwind(2)),
                (272, Clause(0, 0)),
                (300, Phase(6, 1)),
                (301, Phase(0, 1)),
                (302, Move(7, 9)),
                (303, Roots(2)),
                (304, HeapShot(vec![(1, 24), (2, 100), (2, 0)])),
                (311, Phase(5, 1)),
                (312, Phase(9, 1)),
                (313, Resize(4096)),
                (314, SyncPoint),
                (320, Handle(3, true, Some(vec![0]))),
                (321, Handle(2, true, None)),
                (330, Handle(3, false, Some(vec![0]))),
                (331, Handle(2, false, None)),
                (340, Finalizer),
                (350, Monitor(CONTENTION, 9, None)),
                (355, Monitor(ACQUIRED, 9, None)),
                (360, HeapShot(vec![(1, 24), (1, 24), (2, 40)])),
                (400, Leave(0)),
            ],
        ),
        (
            WRITER,
            vec![
                (401, Symbol(NATIVE, 0, "merely_near")),
                (140, Sample(FIRST, code_of(1) + 5, vec![1, 0])),
                (230, Sample(SECOND, NATIVE + 5, vec![3, 0])),
                (380, Sample(FIRST, code_of(3) + 5, vec![0])),
                (90, Counters),
                (100, Values(500, 0.5)),
                (300, Values(250, 0.25)),
                (350, Values(-50, 0.75)),
            ],
        ),
        (WRITER, vec![(402, Class(1)), (403, Class(2)), (145, Jit(3))]),
    ];
    for (thread, events) in buffers {
        in_ms(&mut log, thread, events);
    }
    log
}
