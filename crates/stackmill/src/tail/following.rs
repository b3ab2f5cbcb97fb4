//! One decoder for a whole succession of growing files. It never blocks, and notices quiet.

use std::any::Any;
use std::fs::File;
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use stackmill_decoder::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader};
use stackmill_model::{Batch, Diagnostic, InputPosition};
use stackmill_reader::{FollowState, Live, POLL, Rotation, is_stream, rewound};

use super::bookmark::Bookmark;
use super::opening::{Opening, Sniffed};
use super::resume::Tick;
use crate::input::open::Unrecognised;
use crate::plan::Plan;
use crate::{Error, Follow};

const TICK: Duration = Duration::from_millis(200);
/// How long after perf has finished a file the next may take to appear.
const HANDOVER: Duration = Duration::from_millis(500);
const MAX_NOTICES: usize = 16;

enum Stage {
    Opening(Opening),
    Decoding(Box<dyn Decoder>),
}

/// The file or stream being read.
struct Current {
    stage: Stage,
    follow_state: Arc<FollowState>,
    file: Option<File>,
}

pub(super) struct Following {
    plan: Arc<Plan>,
    follow: Follow,
    path: PathBuf,
    bookmark: Bookmark,
    rotation: Rotation,
    current: Option<Current>,
    inherited: Option<Box<dyn Any>>,
    is_flushing: bool,
    /// When bytes last came, and how many there were by then.
    last_growth: (Instant, u64),
    last_tick: Instant,
    /// When perf finished the last file, if it did.
    finished_at: Option<Instant>,
    is_stopping: bool,
    has_ended: bool,
    /// Of the last file that was closed.
    last_header: TraceHeader,
    findings: Findings,
}

fn unreadable(cause: impl ToString) -> DecodeError {
    DecodeError::Unreadable(cause.to_string())
}

impl Following {
    pub fn new(plan: &Arc<Plan>, resumed: Option<InputPosition>) -> Result<Self, Error> {
        let (path, now) = (plan.config.traces[0].clone(), Instant::now());
        let mut rotation =
            Rotation::new(&path, |start| Format::of(start).is_some_and(|format| format.has_parts));
        Ok(Self {
            plan: plan.clone(),
            follow: plan.config.follow.clone().unwrap_or_default(),
            bookmark: Bookmark::new(&path, &mut rotation, resumed)?,
            path,
            rotation,
            current: None,
            inherited: None,
            is_flushing: false,
            last_growth: (now, 0),
            last_tick: now,
            finished_at: None,
            is_stopping: false,
            has_ended: false,
            last_header: TraceHeader::default(),
            findings: Findings::default(),
        })
    }

    fn open_next(&mut self) -> io::Result<Option<Current>> {
        let path = self.path.clone();
        let (live, file) = if path.as_os_str() == "-" {
            (Live::stream(|| Ok(io::stdin().as_fd().try_clone_to_owned()?.into()))?, None)
        } else if is_stream(&path) {
            (Live::stream(move || File::open(path))?, None)
        } else {
            let Some(file) = self.rotation.take_next()? else { return Ok(None) };
            (Live::file(&file)?, Some(file))
        };
        let follow_state = live.follow_state.clone();
        self.bookmark.begin_file(&follow_state);
        (self.last_growth, self.finished_at) = ((Instant::now(), 0), None);
        Ok(Some(Current {
            stage: Stage::Opening(Opening { live, head: Default::default() }),
            follow_state,
            file,
        }))
    }

    /// One step of the current input, opening it first if need be.
    fn advance(&mut self) -> Result<Step, DecodeError> {
        if self.current.is_none() && !self.is_stopping {
            self.current = self.open_next().map_err(unreadable)?;
        }
        let Some(mut current) = self.current.take() else { return Ok(Step::Waiting) };
        if let Stage::Opening(mut opening) = current.stage {
            current.stage = match opening
                .sniff(self.plan.format, self.last_growth.0.elapsed() > HANDOVER || self.is_stopping)
                .map_err(unreadable)?
            {
                Sniffed::Format(format) => {
                    current.follow_state.allows_rewrites.store(format.rewrites_header, Relaxed);
                    let (source, off_cpu) =
                        (rewound(opening.head, opening.live), self.plan.config.shape.off_cpu);
                    let inherited = self.inherited.take().filter(|_| self.rotation.is_folder());
                    let mut decoder = (format.open)(Trace {
                        source,
                        parts: Vec::new(),
                        off_cpu,
                        is_live: true,
                        inherited,
                    })?;
                    let window = u64::try_from(self.follow.window.as_nanos()).ok().and_then(NonZeroU64::new);
                    window.into_iter().for_each(|length| decoder.expect_windows(length));
                    Stage::Decoding(decoder)
                }
                Sniffed::Unknown { has_content: true }
                    if current.file.is_none() || opening.head.contains(&0) =>
                {
                    return Err(unreadable(Unrecognised::Unknown));
                }
                Sniffed::Unknown { .. } => {
                    self.current = Some(Current { stage: Stage::Opening(opening), ..current });
                    return Ok(Step::End);
                }
                Sniffed::Waiting => Stage::Opening(opening),
            };
        }
        let Stage::Decoding(decoder) = &mut self.current.insert(current).stage else {
            return Ok(Step::Waiting);
        };
        let step = decoder.step();
        self.bookmark.position.time_zero = self.bookmark.position.time_zero.or(decoder.header().time_zero);
        self.plan.progress.set_lost(self.findings.lost.saturating_add(decoder.header().lost));
        step
    }

    fn close_current(&mut self) -> io::Result<()> {
        let Some(Current { stage, follow_state, file }) = self.current.take() else { return Ok(()) };
        if let Stage::Decoding(decoder) = stage {
            self.last_header = TraceHeader { lost: 0, ..decoder.header() };
            let mut findings = decoder.finish();
            (self.inherited, self.findings.lost) = (
                findings.inherited.take().map(|state| state as _),
                self.findings.lost.saturating_add(findings.lost),
            );
            findings.diagnostics.retain(|notice| {
                !self.bookmark.is_replaying() && !self.findings.diagnostics.contains(notice)
            });
            self.findings.diagnostics.extend(findings.diagnostics);
            self.findings.diagnostics.sort_by_key(|notice| notice.severity());
            self.findings.diagnostics.truncate(MAX_NOTICES);
        }
        self.bookmark.end_file();
        self.is_flushing = false;
        match file {
            None => self.has_ended = true,
            Some(file) if follow_state.was_truncated.load(Relaxed) => self.rotation.forget(&file)?,
            Some(_) => self.finished_at = (!follow_state.is_closed.load(Relaxed)).then(Instant::now),
        }
        Ok(())
    }

    /// Decides what to do when there is nothing new. Returns a tick, if one is due.
    fn idle(&mut self) -> io::Result<Option<Step>> {
        let follow_state =
            self.current.as_ref().map(|current| current.follow_state.clone()).unwrap_or_default();
        let (delivered, limit) = (follow_state.delivered.load(Relaxed), follow_state.limit.load(Relaxed));
        if std::mem::take(&mut self.is_flushing) {
            follow_state.limit.store(0, Relaxed);
            if self.bookmark.is_replaying() && !self.is_stopping {
                self.bookmark.end_replay(&follow_state);
                return Ok(None);
            }
            self.has_ended = self.is_stopping;
            // A run that stops before it is back where the last one was has nothing new to record.
            if self.bookmark.is_behind() {
                return Ok(None);
            }
            self.bookmark.end_flush(delivered);
            return Ok(Some(self.hand_out(Box::new(Tick), true)));
        }
        if delivered != self.last_growth.1 {
            self.last_growth = (Instant::now(), delivered);
        }
        let still = self.last_growth.0.elapsed();
        let is_quiet = still >= self.follow.quiet_period()
            && delivered > self.bookmark.position.done_bytes
            && !self.bookmark.is_replaying();
        if is_quiet || limit != 0 && delivered >= limit {
            self.flush(&follow_state);
            return Ok(None);
        }
        // A folder that files are merely moved into has no writer whose end could be seen.
        let waits_on =
            self.rotation.is_folder() && !self.rotation.has_seen_writer && self.follow.idle_exit.is_some();
        if self.finished_at.is_some_and(|finished| finished.elapsed() >= HANDOVER && !waits_on) {
            // In this order, since a blank file can become the next one at any moment.
            if self.rotation.has_blank_part()? || self.rotation.has_next()? {
                self.finished_at = Some(Instant::now());
            } else {
                self.has_ended = true;
            }
        }
        if self.follow.idle_exit.is_some_and(|idle| still >= idle) {
            self.stop(true);
        } else if self.last_tick.elapsed() >= TICK {
            self.last_tick = Instant::now();
            // The old file is finished first, and its writer gets a moment to notice the rotation.
            let is_superseded = self.current.as_ref().is_some_and(|current| current.file.is_some())
                && still >= TICK
                && self.rotation.has_next()?;
            follow_state.is_closed.store(is_superseded, Relaxed);
            return Ok(Some(self.hand_out(Box::new(Tick), false)));
        } else {
            thread::sleep(POLL);
            return Ok(Some(Step::Waiting));
        }
        Ok(None)
    }

    /// Stops the input where it is, and has the decoder give up all that it holds back for sorting.
    fn flush(&mut self, follow_state: &FollowState) {
        let delivered = follow_state.delivered.load(Relaxed);
        follow_state.limit.store(delivered.max(1), Relaxed);
        (self.is_flushing, self.bookmark.position.flushing_at) = (true, Some(delivered));
        if let Some(Current { stage: Stage::Decoding(decoder), .. }) = &mut self.current {
            decoder.flush();
        }
    }

    /// `is_over` says that the writer is taken to have finished.
    fn stop(&mut self, is_over: bool) {
        self.is_stopping = true;
        let follow_state =
            self.current.as_ref().map(|current| current.follow_state.clone()).unwrap_or_default();
        self.flush(&follow_state);
        match &mut self.current {
            // With a checkpoint, what is unfinished is left for the next run.
            Some(Current { stage: Stage::Decoding(decoder), .. }) if self.follow.checkpoint.is_none() => {
                decoder.conclude(is_over)
            }
            None if self.last_header.events.is_empty()
                && !self.path.exists()
                && self.path.as_os_str() != "-" =>
            {
                self.findings
                    .diagnostics
                    .push(Diagnostic::MissingInput { path: self.path.display().to_string() });
            }
            _ => {}
        }
    }

    fn hand_out(&mut self, batch: Box<dyn Batch>, is_quiet: bool) -> Step {
        if let Some(Current { file: Some(file), follow_state, .. }) = &self.current {
            let read = follow_state.position.load(Relaxed);
            self.plan.progress.set_backlog(file.metadata().map_or(0, |file| file.len().saturating_sub(read)));
            if self.follow.checkpoint.is_some() {
                self.bookmark.identify(file, read, follow_state);
            }
        }
        Step::Batch(self.bookmark.positioned(batch, is_quiet))
    }
}

impl Decoder for Following {
    fn step(&mut self) -> Result<Step, DecodeError> {
        while !self.has_ended {
            if self.plan.progress.is_stop_requested() && !self.is_stopping && !self.is_flushing {
                if self.bookmark.is_behind() {
                    break;
                }
                self.stop(false);
            }
            match self.advance()? {
                Step::Batch(batch) => {
                    if let Some(batch) = self.bookmark.unseen(batch) {
                        return Ok(self.hand_out(batch, false));
                    }
                }
                Step::End => {
                    self.close_current().map_err(unreadable)?;
                    self.has_ended |= self.is_stopping;
                }
                Step::Waiting => {
                    if let Some(step) = self.idle().map_err(unreadable)? {
                        return Ok(step);
                    }
                }
            }
        }
        Ok(Step::End)
    }

    fn header(&self) -> TraceHeader {
        let header = match &self.current {
            Some(Current { stage: Stage::Decoding(decoder), .. }) => decoder.header(),
            _ => self.last_header.clone(),
        };
        let InputPosition { time_zero, clock, .. } = self.bookmark.position;
        let lost = self.findings.lost.saturating_add(header.lost);
        TraceHeader { time_zero, clock: header.clock.or(clock), lost, ..header }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        // It can only fail to make the next file ready, and there is none.
        let _ = self.close_current();
        self.findings
    }
}
