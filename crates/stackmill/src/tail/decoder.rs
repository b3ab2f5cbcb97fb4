//! One decoder for a growing file and those that it is rotated to. It never blocks, and flushes when input
//! pauses.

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

use super::position::PositionTracker;
use super::skip::EmptyBatch;
use super::sniff::{Sniffed, Sniffer};
use crate::config::Follow;
use crate::error::Error;
use crate::input::open::Unrecognised;
use crate::plan::Plan;

const TICK_INTERVAL: Duration = Duration::from_millis(200);
/// How long after perf has finished a file the next may take to appear.
const ROTATION_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_DIAGNOSTICS: usize = 16;

enum InputState {
    Sniffing(Sniffer),
    Decoding(Box<dyn Decoder>),
}

/// The file or stream being read.
struct CurrentInput {
    state: InputState,
    follow_state: Arc<FollowState>,
    file: Option<File>,
}

pub(super) struct TailDecoder {
    plan: Arc<Plan>,
    follow: Follow,
    path: PathBuf,
    tracker: PositionTracker,
    rotation: Rotation,
    current: Option<CurrentInput>,
    inherited: Option<Box<dyn Any>>,
    is_flushing: bool,
    /// When bytes last came.
    last_growth: Instant,
    /// How many bytes of the current input had come by then.
    bytes_at_last_growth: u64,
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

impl TailDecoder {
    pub fn new(plan: &Arc<Plan>, resumed: Option<InputPosition>) -> Result<Self, Error> {
        let path = plan.config.traces[0].clone();
        let now = Instant::now();
        let mut rotation =
            Rotation::new(&path, |start| Format::of(start).is_some_and(|format| format.has_parts));
        Ok(Self {
            plan: plan.clone(),
            follow: plan.config.follow.clone().unwrap_or_default(),
            tracker: PositionTracker::new(&path, &mut rotation, resumed)?,
            path,
            rotation,
            current: None,
            inherited: None,
            is_flushing: false,
            last_growth: now,
            bytes_at_last_growth: 0,
            last_tick: now,
            finished_at: None,
            is_stopping: false,
            has_ended: false,
            last_header: TraceHeader::default(),
            findings: Findings::default(),
        })
    }

    fn open_next(&mut self) -> io::Result<Option<CurrentInput>> {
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
        self.tracker.begin_file(&follow_state);
        self.last_growth = Instant::now();
        self.bytes_at_last_growth = 0;
        self.finished_at = None;
        Ok(Some(CurrentInput {
            state: InputState::Sniffing(Sniffer { live, head: Default::default() }),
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
        if let InputState::Sniffing(mut sniffer) = current.state {
            let is_settled = self.last_growth.elapsed() > ROTATION_TIMEOUT || self.is_stopping;
            current.state = match sniffer.sniff(self.plan.format, is_settled).map_err(unreadable)? {
                Sniffed::Format(format) => {
                    current.follow_state.allows_rewrites.store(format.rewrites_header, Relaxed);
                    let source = rewound(sniffer.head, sniffer.live);
                    let off_cpu = self.plan.config.shape.off_cpu;
                    let inherited = self.inherited.take().filter(|_| self.rotation.is_folder());
                    let mut decoder = (format.open)(Trace {
                        source,
                        parts: Vec::new(),
                        off_cpu,
                        is_live: true,
                        inherited,
                    })?;
                    let window = u64::try_from(self.follow.window.as_nanos()).ok().and_then(NonZeroU64::new);
                    if let Some(length) = window {
                        decoder.expect_windows(length);
                    }
                    InputState::Decoding(decoder)
                }
                Sniffed::Unknown { has_content: true }
                    if current.file.is_none() || sniffer.head.contains(&0) =>
                {
                    return Err(unreadable(Unrecognised::unknown(&sniffer.head)));
                }
                Sniffed::Unknown { .. } => {
                    self.current = Some(CurrentInput { state: InputState::Sniffing(sniffer), ..current });
                    return Ok(Step::End);
                }
                Sniffed::Waiting => InputState::Sniffing(sniffer),
            };
        }
        let InputState::Decoding(decoder) = &mut self.current.insert(current).state else {
            return Ok(Step::Waiting);
        };
        let step = decoder.step();
        self.tracker.position.time_zero = self.tracker.position.time_zero.or(decoder.header().time_zero);
        self.plan.progress.set_lost(self.findings.lost.saturating_add(decoder.header().lost));
        step
    }

    fn close_current(&mut self) -> io::Result<()> {
        let Some(CurrentInput { state, follow_state, file }) = self.current.take() else { return Ok(()) };
        if let InputState::Decoding(decoder) = state {
            self.last_header = TraceHeader { lost: 0, ..decoder.header() };
            let mut findings = decoder.finish();
            self.inherited = findings.inherited.take().map(|state| state as _);
            self.findings.lost = self.findings.lost.saturating_add(findings.lost);
            findings.diagnostics.retain(|diagnostic| {
                !self.tracker.is_replaying() && !self.findings.diagnostics.contains(diagnostic)
            });
            self.findings.diagnostics.extend(findings.diagnostics);
            self.findings.diagnostics.sort_by_key(|diagnostic| diagnostic.severity());
            self.findings.diagnostics.truncate(MAX_DIAGNOSTICS);
        }
        self.tracker.end_file();
        self.is_flushing = false;
        match file {
            None => self.has_ended = true,
            Some(file) if follow_state.was_truncated.load(Relaxed) => self.rotation.forget(&file)?,
            Some(_) if follow_state.is_closed.load(Relaxed) => self.finished_at = None,
            Some(file) => {
                // A lone file that was finished long ago need not be waited on for a successor.
                let age = file.metadata()?.modified()?.elapsed().ok().filter(|_| !self.rotation.is_folder());
                let now = Instant::now();
                self.finished_at =
                    now.checked_sub(age.unwrap_or_default().min(ROTATION_TIMEOUT)).or(Some(now));
            }
        }
        Ok(())
    }

    /// Decides what to do when there is nothing new. Returns the step to report, if there is one.
    fn idle(&mut self) -> io::Result<Option<Step>> {
        let follow_state =
            self.current.as_ref().map(|current| current.follow_state.clone()).unwrap_or_default();
        let delivered = follow_state.delivered.load(Relaxed);
        let limit = follow_state.limit.load(Relaxed);
        if std::mem::take(&mut self.is_flushing) {
            follow_state.limit.store(0, Relaxed);
            if self.tracker.is_replaying() && !self.is_stopping {
                self.tracker.end_replay(&follow_state);
                return Ok(None);
            }
            self.has_ended = self.is_stopping;
            // A run that stops before it is back where the last one was has nothing new to record.
            if self.tracker.is_behind() {
                return Ok(None);
            }
            self.tracker.end_flush(delivered);
            return Ok(Some(self.emit(Box::new(EmptyBatch), true)));
        }
        if delivered != self.bytes_at_last_growth {
            self.last_growth = Instant::now();
            self.bytes_at_last_growth = delivered;
        }
        let idle_time = self.last_growth.elapsed();
        let is_quiet = idle_time >= self.follow.quiet_period()
            && delivered > self.tracker.position.done_bytes
            && !self.tracker.is_replaying();
        if is_quiet || limit != 0 && delivered >= limit {
            self.flush(&follow_state);
            return Ok(None);
        }
        // A folder that files are merely moved into has no writer whose end could be seen.
        let expects_more =
            self.rotation.is_folder() && !self.rotation.has_seen_writer && self.follow.idle_exit.is_some();
        if self.finished_at.is_some_and(|finished| finished.elapsed() >= ROTATION_TIMEOUT && !expects_more) {
            // In this order, since a blank file can become the next one at any moment.
            if self.rotation.has_blank_part()? || self.rotation.has_next()? {
                self.finished_at = Some(Instant::now());
            } else {
                self.has_ended = true;
            }
        }
        if self.follow.idle_exit.is_some_and(|idle| idle_time >= idle) {
            self.stop(true);
        } else if self.last_tick.elapsed() >= TICK_INTERVAL {
            self.last_tick = Instant::now();
            // The old file is finished first, and its writer gets a moment to notice the rotation.
            let is_superseded = self.current.as_ref().is_some_and(|current| current.file.is_some())
                && idle_time >= TICK_INTERVAL
                && self.rotation.has_next()?;
            follow_state.is_closed.store(is_superseded, Relaxed);
            return Ok(Some(self.emit(Box::new(EmptyBatch), false)));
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
        self.is_flushing = true;
        self.tracker.position.flushing_at = Some(delivered);
        if let Some(CurrentInput { state: InputState::Decoding(decoder), .. }) = &mut self.current {
            decoder.flush();
        }
    }

    /// Begins to end the run. `is_over` says that the writer is taken to have finished.
    fn stop(&mut self, is_over: bool) {
        self.is_stopping = true;
        let follow_state =
            self.current.as_ref().map(|current| current.follow_state.clone()).unwrap_or_default();
        self.flush(&follow_state);
        match &mut self.current {
            // With a checkpoint, what is unfinished is left for the next run.
            Some(CurrentInput { state: InputState::Decoding(decoder), .. })
                if self.follow.checkpoint.is_none() =>
            {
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

    fn emit(&mut self, batch: Box<dyn Batch>, is_quiet: bool) -> Step {
        if let Some(CurrentInput { file: Some(file), follow_state, .. }) = &self.current {
            let read = follow_state.position.load(Relaxed);
            self.plan.progress.set_backlog(file.metadata().map_or(0, |file| file.len().saturating_sub(read)));
            if self.follow.checkpoint.is_some() {
                self.tracker.update_fingerprint(file, read, follow_state);
            }
        }
        Step::Batch(self.tracker.positioned(batch, is_quiet))
    }
}

impl Decoder for TailDecoder {
    fn step(&mut self) -> Result<Step, DecodeError> {
        while !self.has_ended {
            if self.plan.progress.is_stop_requested() && !self.is_stopping && !self.is_flushing {
                if self.tracker.is_behind() {
                    break;
                }
                self.stop(false);
            }
            match self.advance()? {
                Step::Batch(batch) => {
                    if let Some(batch) = self.tracker.skip_seen(batch) {
                        return Ok(self.emit(batch, false));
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
            Some(CurrentInput { state: InputState::Decoding(decoder), .. }) => decoder.header(),
            _ => self.last_header.clone(),
        };
        let InputPosition { time_zero, clock, .. } = self.tracker.position;
        let lost = self.findings.lost.saturating_add(header.lost);
        TraceHeader { time_zero, clock: header.clock.or(clock), lost, ..header }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        // Closing can fail only in preparing for the next file, and there is none.
        let _ = self.close_current();
        self.findings
    }
}
