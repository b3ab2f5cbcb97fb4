//! One decoder for a whole succession of growing files. It never blocks, notices quiet, and says
//! with each batch where in the input that lies.

use std::any::Any;
use std::fs::File;
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};
use std::{io, thread};

use stackmill_decoder::{DecodeError, Decoder, Findings, Format, Step, Trace};
use stackmill_model::{Batch, Event, Notice};
use stackmill_reader::{Gauge, Live, POLL, Succession, fingerprint, rewound};

use super::checkpoint::Position;
use super::opening::{Opening, Sniffed};
use super::resume::{Remainder, Tick, count_samples};
use crate::plan::Plan;
use crate::{Error, Follow};

const TICK: Duration = Duration::from_millis(200);
/// How long after perf has finished a file the next may take to appear.
const HANDOVER: Duration = Duration::from_millis(500);
const MAX_NOTICES: usize = 16;

/// Goes with each batch.
pub(super) struct Mark {
    /// Where the batch starts. Its `done_samples` counts only if `is_new_run`.
    pub position: Position,
    /// Whether the count of samples starts again here.
    pub is_new_run: bool,
    /// Whether all that has arrived is in the batches so far, so that open windows are to close.
    pub is_quiet: bool,
}

enum Stage {
    Opening(Opening),
    Decoding(Box<dyn Decoder>),
}

/// The file or stream being read.
struct Current {
    stage: Stage,
    gauge: Arc<Gauge>,
    file: Option<File>,
}

pub(super) struct Following {
    plan: Arc<Plan>,
    follow: Follow,
    path: PathBuf,
    marks: Sender<Mark>,
    succession: Succession,
    current: Option<Current>,
    inherited: Option<Box<dyn Any>>,
    position: Position,
    is_new_run: bool,
    /// On a restart: the files to pass over, and then the position to get back to.
    replay: Option<(usize, Position)>,
    samples_to_skip: u64,
    is_flushing: bool,
    /// When bytes last came, and how many there were by then.
    last_growth: (Instant, u64),
    last_tick: Instant,
    /// When perf finished the last file, if it did.
    finished_at: Option<Instant>,
    is_stopping: bool,
    has_ended: bool,
    declared: Vec<Arc<Event>>,
    findings: Findings,
}

fn unreadable(cause: impl ToString) -> DecodeError {
    DecodeError::Unreadable(cause.to_string())
}

impl Following {
    pub fn new(plan: &Arc<Plan>, marks: Sender<Mark>, resumed: Option<Position>) -> Result<Self, Error> {
        let (path, now) = (plan.config.traces[0].clone(), Instant::now());
        let mut succession = Succession::new(&path, |start| {
            Format::of(start).is_some_and(|format| format.name == "perf-data")
        });
        let rewind = |position: Position| {
            let is_it = |file: &File| fingerprint(file, position.file_bytes) == Some(position.checksum);
            let earlier = succession.rewind_to(is_it).map_err(|cause| Error::input(&path, cause))?;
            let cause = "the checkpoint is of another file: neither this one nor a rotated copy begins with what was read; \
                         to start over, remove the checkpoint";
            earlier.map(|earlier| (earlier, position)).ok_or_else(|| Error::input(&path, cause))
        };
        let replay = resumed.map(rewind).transpose()?;
        Ok(Self {
            plan: plan.clone(),
            follow: plan.config.follow.clone().unwrap_or_default(),
            position: Position {
                origin: replay.as_ref().and_then(|(_, position)| position.origin),
                ..Position::default()
            },
            path,
            marks,
            succession,
            current: None,
            inherited: None,
            is_new_run: true,
            replay,
            samples_to_skip: 0,
            is_flushing: false,
            last_growth: (now, 0),
            last_tick: now,
            finished_at: None,
            is_stopping: false,
            has_ended: false,
            declared: Vec::new(),
            findings: Findings::default(),
        })
    }

    fn open_next(&mut self) -> io::Result<Option<Current>> {
        let path = self.path.clone();
        let (live, file) = if path.as_os_str() == "-" {
            (Live::stream(|| Ok(io::stdin().as_fd().try_clone_to_owned()?.into()))?, None)
        } else if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            (Live::stream(move || File::open(path))?, None)
        } else {
            let Some(file) = self.succession.take_next()? else { return Ok(None) };
            (Live::file(&file)?, Some(file))
        };
        let gauge = live.gauge.clone();
        (self.position, self.is_new_run) =
            (Position { origin: self.position.origin, ..Position::default() }, true);
        (self.last_growth, self.finished_at) = ((Instant::now(), 0), None);
        match &self.replay {
            Some((0, position)) if position.done_bytes == 0 => self.end_replay(&gauge),
            Some((0, position)) => gauge.limit.store(position.done_bytes, Relaxed),
            _ => {}
        }
        Ok(Some(Current { stage: Stage::Opening(Opening { live, head: Default::default() }), gauge, file }))
    }

    fn end_replay(&mut self, gauge: &Gauge) {
        if let Some((_, position)) = self.replay.take() {
            gauge.limit.store(position.flushing_at.unwrap_or(0), Relaxed);
            (self.samples_to_skip, self.position, self.is_new_run) = (position.done_samples, position, true);
        }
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
                    current.gauge.allows_rewrites.store(format.name == "perf-data", Relaxed);
                    let (source, off_cpu) =
                        (rewound(opening.head, opening.live), self.plan.config.shape.off_cpu);
                    let inherited = self.inherited.take().filter(|_| self.succession.is_folder());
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
                    return Err(unreadable(format_args!(
                        "its content is of no known format; the formats are {}",
                        Format::list()
                    )));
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
        self.position.origin = self.position.origin.or(decoder.origin());
        self.plan.progress.set_lost(self.findings.lost.saturating_add(decoder.lost()));
        step
    }

    fn close_current(&mut self) -> io::Result<()> {
        let Some(Current { stage, gauge, file }) = self.current.take() else { return Ok(()) };
        if let Stage::Decoding(decoder) = stage {
            self.declared = decoder.events();
            let mut findings = decoder.finish();
            (self.inherited, self.findings.lost) = (
                findings.inherited.take().map(|state| state as _),
                self.findings.lost.saturating_add(findings.lost),
            );
            findings
                .notices
                .retain(|notice| self.replay.is_none() && !self.findings.notices.contains(notice));
            self.findings.notices.extend(findings.notices);
            self.findings.notices.sort_by_key(|notice| notice.severity);
            self.findings.notices.truncate(MAX_NOTICES);
        }
        self.replay.iter_mut().for_each(|(earlier, _)| *earlier = earlier.saturating_sub(1));
        (self.is_flushing, self.samples_to_skip) = (false, 0);
        match file {
            None => self.has_ended = true,
            Some(file) if gauge.was_truncated.load(Relaxed) => self.succession.forget(&file)?,
            Some(_) => self.finished_at = (!gauge.is_closed.load(Relaxed)).then(Instant::now),
        }
        Ok(())
    }

    /// Decides what to do when there is nothing new. Returns a tick, if one is due.
    fn idle(&mut self) -> io::Result<Option<Step>> {
        let gauge = self.current.as_ref().map(|current| current.gauge.clone()).unwrap_or_default();
        let (delivered, limit) = (gauge.delivered.load(Relaxed), gauge.limit.load(Relaxed));
        if std::mem::take(&mut self.is_flushing) {
            gauge.limit.store(0, Relaxed);
            if self.replay.is_some() && !self.is_stopping {
                self.end_replay(&gauge);
                return Ok(None);
            }
            self.has_ended = self.is_stopping;
            // A run that stops before it is back where the last one was has nothing new to record.
            if self.replay.is_some() || self.samples_to_skip > 0 {
                return Ok(None);
            }
            (
                self.position.done_bytes,
                self.position.done_samples,
                self.position.flushing_at,
                self.is_new_run,
            ) = (delivered, 0, None, true);
            return Ok(Some(self.hand_out(Box::new(Tick), true)));
        }
        if delivered != self.last_growth.1 {
            self.last_growth = (Instant::now(), delivered);
        }
        let still = self.last_growth.0.elapsed();
        let is_quiet = still >= self.follow.quiet_period()
            && delivered > self.position.done_bytes
            && self.replay.is_none();
        if is_quiet || limit != 0 && delivered >= limit {
            self.flush(&gauge);
            return Ok(None);
        }
        // A folder that files are merely moved into has no writer whose end could be seen.
        let waits_on = self.succession.is_folder()
            && !self.succession.has_seen_writer
            && self.follow.idle_exit.is_some();
        if self.finished_at.is_some_and(|finished| finished.elapsed() >= HANDOVER && !waits_on) {
            // In this order, since a blank file can become the next one at any moment.
            if self.succession.has_blank_part()? || self.succession.has_next()? {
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
                && self.succession.has_next()?;
            gauge.is_closed.store(is_superseded, Relaxed);
            return Ok(Some(self.hand_out(Box::new(Tick), false)));
        } else {
            thread::sleep(POLL);
            return Ok(Some(Step::Waiting));
        }
        Ok(None)
    }

    /// Stops the input where it is, and has the decoder give up all that it holds back for sorting.
    fn flush(&mut self, gauge: &Gauge) {
        let delivered = gauge.delivered.load(Relaxed);
        gauge.limit.store(delivered.max(1), Relaxed);
        (self.is_flushing, self.position.flushing_at) = (true, Some(delivered));
        if let Some(Current { stage: Stage::Decoding(decoder), .. }) = &mut self.current {
            decoder.flush();
        }
    }

    /// `is_over` says that the writer is taken to have finished.
    fn stop(&mut self, is_over: bool) {
        self.is_stopping = true;
        let gauge = self.current.as_ref().map(|current| current.gauge.clone()).unwrap_or_default();
        self.flush(&gauge);
        match &mut self.current {
            // With a checkpoint, what is unfinished is left for the next run.
            Some(Current { stage: Stage::Decoding(decoder), .. }) if self.follow.checkpoint.is_none() => {
                decoder.conclude(is_over)
            }
            None if self.declared.is_empty() && !self.path.exists() && self.path.as_os_str() != "-" => {
                self.findings
                    .notices
                    .push(Notice::warning(format!("{} does not exist", self.path.display())));
            }
            _ => {}
        }
    }

    fn hand_out(&mut self, batch: Box<dyn Batch>, is_quiet: bool) -> Step {
        if let Some(Current { file: Some(file), gauge, .. }) = &self.current {
            let read = gauge.position.load(Relaxed);
            self.plan.progress.set_backlog(file.metadata().map_or(0, |file| file.len().saturating_sub(read)));
            // What perf writes after its last record can still change, so that is left out.
            let len = if gauge.allows_rewrites.load(Relaxed) { read.min(4096) } else { read };
            if let Some(checksum) = (self.follow.checkpoint.is_some() && len > self.position.file_bytes)
                .then(|| fingerprint(file, len))
                .flatten()
            {
                (self.position.file_bytes, self.position.checksum) = (len, checksum);
            }
        }
        // The receiver is gone only if the run has failed.
        let _ = self.marks.send(Mark {
            position: self.position.clone(),
            is_new_run: std::mem::take(&mut self.is_new_run),
            is_quiet,
        });
        Step::Batch(batch)
    }
}

impl Decoder for Following {
    fn step(&mut self) -> Result<Step, DecodeError> {
        while !self.has_ended {
            if self.plan.progress.is_stop_requested() && !self.is_stopping && !self.is_flushing {
                if self.replay.is_some() || self.samples_to_skip > 0 {
                    break;
                }
                self.stop(false);
            }
            match self.advance()? {
                Step::Batch(_) if self.replay.is_some() => {}
                Step::Batch(batch) if self.samples_to_skip > 0 => {
                    let due = self.samples_to_skip;
                    self.samples_to_skip = due.saturating_sub(count_samples(&*batch));
                    return Ok(self.hand_out(Box::new(Remainder(batch, due)), false));
                }
                Step::Batch(batch) => return Ok(self.hand_out(batch, false)),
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

    fn origin(&self) -> Option<u64> {
        self.position.origin
    }

    fn events(&self) -> Vec<Arc<Event>> {
        match &self.current {
            Some(Current { stage: Stage::Decoding(decoder), .. }) => decoder.events(),
            _ => self.declared.clone(),
        }
    }

    fn default_event(&self) -> Option<Arc<Event>> {
        let Stage::Decoding(decoder) = &self.current.as_ref()?.stage else { return None };
        decoder.default_event()
    }

    fn finish(mut self: Box<Self>) -> Findings {
        // It can only fail to make the next file ready, and there is none.
        let _ = self.close_current();
        self.findings
    }
}
