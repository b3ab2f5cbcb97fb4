//! Reads one followed trace, a turn at a time, and keeps its position.

mod decoding;
mod facts;
pub(super) mod position;

use std::any::Any;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use bstr::ByteSlice;
use stackmill_decoder::{DecodeError, Findings, Format, WINDOW};
use stackmill_engine::{Requirements, Timing, Windowing};
use stackmill_model::Event;

use self::decoding::Decoding;
use self::facts::Facts;
pub(super) use self::facts::{Outside, TimeBase};
use self::position::{Ending, Mark, PartialTurn, Position};
use super::files::CheckedContent;
use super::sniff::{sniff, sniff_again};
use super::turn::{Survey, Turn};
use crate::date::unix_ns;
use crate::error::input_name;
use crate::input::open::Unrecognised;
use crate::plan::Plan;

/// An idle log's decoder is dropped if no more than this has to be read to get it back.
const MAX_CHEAP_REPLAY: u64 = 64 << 10;

/// What holds for all traces of a run.
pub(super) struct Setting {
    pub plan: Arc<Plan>,
    pub requirements: Arc<Requirements>,
    pub windowing: Windowing,
    /// Whether windows fall on the calendar.
    pub is_calendar: bool,
    /// Whether one file was named, so that a run cannot go on without it.
    pub is_one_trace: bool,
    /// How long an input has to be silent for its windows to close.
    pub quiet_period: Duration,
    /// Has no owner once the run is over, which tells the reading thread to end.
    pub run: Weak<()>,
}

impl Setting {
    pub fn has_run_failed(&self) -> bool {
        self.run.strong_count() == 0
    }
}

#[derive(Debug)]
pub(super) enum ReadError {
    /// The file no longer holds what was read from it.
    Changed,
    Io(io::Error),
    Unreadable(String),
    Unanswerable(String),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<DecodeError> for ReadError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Unreadable(cause) => Self::Unreadable(cause),
            DecodeError::Unanswerable(cause) => Self::Unanswerable(cause),
        }
    }
}

/// What a turn is to do. All but the reading happens only once there is nothing more to read.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub trace: u64,
    pub now: Instant,
    pub bytes: usize,
    /// Whether the writer has paused, so that a weak sign of a format has to do.
    pub is_settled: bool,
    /// Whether damage may only mean that the writer has paused.
    pub may_be_unfinished: bool,
    /// Whether the file was named, and not just found.
    pub is_named: bool,
    /// Whether the decoder is to give up what it holds back.
    pub flushes: bool,
    /// Set if the writer is taken to have finished.
    pub ending: Option<Ending>,
    /// Set at the end of a run that no other will continue: whether the writer is taken to have finished.
    pub conclusion: Option<bool>,
}

pub(super) enum Outcome {
    Nothing,
    /// The reader has read something that gives no turn.
    Advanced,
    Turn(Box<Turn>),
    /// The content is a copy that ends before what was read from the original.
    CutShort,
}

#[derive(Default)]
pub(super) struct TraceReader {
    /// The end of what has been passed on to the engine.
    pub position: Position,
    /// Set once this run has seen the bytes that show it.
    format: Option<&'static Format>,
    decoding: Option<Decoding>,
    facts: Option<Facts>,
    /// The turn that the schedule holds.
    held: Option<PartialTurn>,
    pub last_window: Option<u64>,
    latest_time: Option<u64>,
    /// Whether the last read has left something unread.
    pub has_backlog: bool,
    has_caught_up: bool,
    /// What the decoder of the part before this one knew.
    pub inherited: Option<Box<dyn Any>>,
    /// The findings of decoders that have been closed, until the run takes them.
    pub findings: Vec<Findings>,
    pub declared: Arc<[Arc<Event>]>,
}

impl TraceReader {
    pub fn at(position: Position) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn format(&self) -> Option<&'static Format> {
        self.format.or_else(|| Format::named(self.position.format.as_deref()?))
    }

    /// The end of the last turn, whether or not that has been passed on.
    pub fn mark(&self) -> Mark {
        self.held.map_or(self.position.done, |held| held.end)
    }

    pub fn bytes_read(&self) -> u64 {
        self.mark().bytes.max(self.position.searched)
    }

    /// Whether the schedule holds a turn of it.
    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.decoding.is_some()
    }

    /// Whether it is reading again what an earlier decoder has read.
    pub fn is_replaying(&self) -> bool {
        self.decoding.as_ref().is_some_and(Decoding::is_replaying)
    }

    /// Whether samples may be held back that a flush would give.
    pub fn is_unflushed(&self) -> bool {
        let mark = self.mark();
        self.position.format.is_some() && mark.ending.is_none() && mark.flushed_at < mark.bytes
    }

    pub fn lost(&self) -> u64 {
        self.decoding.as_ref().map_or(0, Decoding::lost)
    }

    pub fn time_base(&self) -> TimeBase {
        TimeBase { time_zero: self.position.time_zero, clock: self.position.clock }
    }

    /// Notes that the held turn has been passed on up to a window, or with `None` all of it.
    pub fn pass_on(&mut self, until: Option<u64>) {
        let Some(held) = self.held else { return };
        self.position.partial = until.map(|until| PartialTurn { until, ..held });
        if until.is_none() {
            self.position.done = held.end;
            self.position.counts_from_flush = false;
            self.held = None;
        }
    }

    pub fn close(&mut self) {
        let Some(decoding) = self.decoding.take() else { return };
        let (lost, is_replaying) = (decoding.lost(), decoding.is_replaying());
        self.declared = decoding.decoder.header().events;
        let findings = decoding.decoder.finish();
        if !is_replaying {
            self.findings.push(Findings { lost, ..findings });
        }
    }

    /// Frees the decoder of an idle log, if it is quickly had again.
    pub fn close_if_cheap(&mut self) {
        let mark = self.mark();
        if !self.position.is_binary && mark.bytes.saturating_sub(mark.replay_from) <= MAX_CHEAP_REPLAY {
            self.close();
        }
    }

    /// Gives up on the rest of the trace.
    pub fn abandon(&mut self, ending: Ending) {
        self.close();
        self.position.done.ending = Some(ending);
        self.position.partial = None;
        self.has_backlog = false;
    }

    /// Looks for the format. Returns whether it has moved on.
    pub fn find_format(
        &mut self,
        content: &mut CheckedContent,
        request: Request,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<bool, ReadError> {
        let name = outside.name.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let accepts_doubt = |format: &Format| {
            let mut endings = name.split('.').skip(1);
            request.is_settled
                && (request.is_named || endings.any(|ending| format.extensions.contains(&ending)))
        };
        let position = &mut self.position;
        let start = position.done.replay_from;
        let has_ended = request.ending.is_some() || request.conclusion == Some(true);
        let sniffed = sniff(&mut content.content, start, setting.plan.format, has_ended, accepts_doubt)?;
        let end = start + sniffed.head.len() as u64;
        let pipe_end = content.content.end_at(end).filter(|_| content.content.is_pipe());
        // The doubt about a pipe's format is settled by its end.
        if pipe_end.is_some() && sniffed.format.is_none() && !request.is_settled {
            return self.find_format(content, Request { is_settled: true, ..request }, outside, setting);
        }
        content.confirm(start)?;
        position.is_binary = sniffed.is_binary;
        self.has_backlog = sniffed.format.is_some() || sniffed.head.len() == WINDOW && !sniffed.is_binary;
        if let Some(format) = sniffed.format {
            if !format.can_grow && setting.is_one_trace && request.is_named {
                let cause = format!("a {} profile does not grow; `fold` reads it", format.name);
                return Err(ReadError::Unreadable(cause));
            }
            position.format = Some(format.name.to_owned());
            position.format_shown = (start, sniffed.used);
            position.searched = 0;
            self.format = Some(format);
            return Ok(true);
        }
        if let Some(Err(cause)) = content.content.end_at(end) {
            return Err(ReadError::Unreadable(cause));
        }
        if setting.is_one_trace && request.is_named && (sniffed.is_foreign() || pipe_end.is_some() && end > 0)
        {
            return Err(ReadError::Unreadable(Unrecognised::unknown(&sniffed.head).to_string()));
        }
        if pipe_end.is_some() {
            position.done.ending = Some(Ending::Final);
        }
        let has_advanced = end > position.searched;
        position.searched = end;
        position.done.replay_from += sniffed.passed as u64;
        if position.done.replay_from > position.done.bytes {
            position.done.bytes = position.done.replay_from;
            position.done.flushed_at = position.done.replay_from;
            position.done.lines += sniffed.head[..sniffed.passed].find_iter("\n").count() as u64;
        }
        Ok(has_advanced || self.has_backlog)
    }

    /// Reads on in a trace whose format is known. The schedule must not hold a turn of it.
    pub fn read(
        &mut self,
        content: &mut CheckedContent,
        request: Request,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<Outcome, ReadError> {
        if self.format.is_none()
            && setting.plan.format.is_none()
            && let Some(name) = &self.position.format
        {
            let (offset, len) = self.position.format_shown;
            self.format = sniff_again(&mut content.content, name, offset, len)?;
        }
        let Some(format) = self.format() else {
            return Err(ReadError::Unreadable("the checkpoint gives it a format that is unknown".to_owned()));
        };
        if !format.can_grow {
            return self.read_whole(format, content, request, outside, setting);
        }
        if self.decoding.is_none() && !self.open(format, content, setting)? {
            self.has_backlog = false;
            return Ok(Outcome::Nothing);
        }
        let Some(decoding) = &mut self.decoding else { return Ok(Outcome::Nothing) };
        content.is_rewritten = format.rewrites_header;
        if decoding.is_replaying() {
            self.has_backlog = true;
            return Ok(if decoding.replay(content, setting)? {
                Outcome::Advanced
            } else {
                Outcome::CutShort
            });
        }

        let (before, partial) = (self.position.done, self.position.partial);
        let len = match partial {
            Some(partial) => usize::try_from(partial.end.bytes.saturating_sub(decoding.offset)).unwrap_or(0),
            None => decoding.wanted(request.bytes),
        };
        let read = match partial {
            Some(_) => decoding.give_again(content, len)?,
            None => decoding.give(content, len)?,
        };
        decoding.drain(setting)?;
        self.has_backlog = partial.is_some() || read == len && len > 0;
        self.has_caught_up |= !self.has_backlog;

        let is_at_end = !self.has_backlog;
        let flushes = match partial {
            Some(partial) => partial.end.flushed_at > before.flushed_at,
            // Whether a pipe has paused shows only in the reading.
            None if content.content.is_pipe() && read > 0 && request.conclusion.is_none() => false,
            None => {
                request.flushes
                    && before.flushed_at < decoding.offset
                    && (is_at_end || request.conclusion.is_some() && self.position.is_binary)
            }
        };
        if flushes {
            decoding.decoder.flush();
            decoding.drain(setting)?;
        }
        if let Some(is_over) = request.conclusion {
            decoding.decoder.conclude(is_over);
            decoding.drain(setting)?;
        }
        let mut ending = partial.map_or(request.ending.filter(|_| is_at_end), |partial| partial.end.ending);
        if ending.is_some() {
            content.content.expect_no_more();
            content.content.read(decoding.offset, 1)?;
        }
        let content_end = content.content.end_at(decoding.offset);
        if content.content.is_pipe() && content_end.is_some() || matches!(content_end, Some(Err(_))) {
            ending = Some(Ending::Final);
        }
        if decoding.has_ended {
            ending = Some(Ending::Final);
        } else if ending.is_some() {
            decoding.end_input(content_end.unwrap_or(Ok(())));
            decoding.drain(setting)?;
        }

        if decoding.to_skip > 0 && !flushes && !decoding.has_ended {
            return Ok(if read > 0 { Outcome::Advanced } else { Outcome::Nothing });
        }
        decoding.to_skip = 0;
        let mark = decoding.mark(before, flushes, ending.unwrap_or(Ending::Final));
        if mark == before && decoding.batches.is_empty() && partial.is_none() {
            return Ok(Outcome::Nothing);
        }
        if format.rewrites_header
            && format.identity.is_none()
            && !decoding.batches.is_empty()
            && (!flushes || decoding.has_ended)
        {
            // What follows the last record can still change, and a turn with samples starts before that.
            content.extend_fingerprint(mark.bytes - read as u64)?;
        }
        self.finish_turn(mark, read > 0, request, outside, setting)
    }

    /// Returns false if there is nothing for a decoder to do.
    fn open(
        &mut self,
        format: &Format,
        content: &mut CheckedContent,
        setting: &Setting,
    ) -> Result<bool, ReadError> {
        let done = &mut self.position.done;
        match done.ending {
            None => {}
            Some(Ending::Assumed)
                if !self.position.is_binary && !content.content.read(done.bytes, 1)?.is_empty() =>
            {
                *done = Mark {
                    replay_from: done.bytes,
                    flushed_at: done.bytes,
                    samples: 0,
                    ending: None,
                    ..*done
                };
            }
            Some(_) => return Ok(false),
        }
        self.decoding =
            Some(Decoding::open(format, content, &self.position, self.inherited.take(), setting)?);
        Ok(true)
    }

    fn read_whole(
        &mut self,
        format: &'static Format,
        content: &mut CheckedContent,
        request: Request,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<Outcome, ReadError> {
        self.has_backlog = false;
        if !request.is_settled || self.position.done.ending.is_some() {
            return Ok(Outcome::Nothing);
        }
        self.decoding = Some(Decoding::whole(format, content, setting)?);
        let bytes = content.confirm_whole()?;
        self.has_caught_up = true;
        let mark = Mark { bytes, flushed_at: bytes, ending: Some(Ending::Final), ..Mark::default() };
        let before = self.position.clone();
        let outcome = self.finish_turn(mark, true, request, outside, setting)?;
        let mut diagnostics = self.findings.iter().flat_map(|findings| &findings.diagnostics);
        if let Some(damage) = diagnostics.find(|found| request.may_be_unfinished && found.is_damage()) {
            let cause = damage.to_string();
            *self = Self::at(before);
            return Err(ReadError::Unreadable(cause));
        }
        Ok(outcome)
    }

    /// Whether it is a text that has been read from its start, and has had no sample of the chosen event.
    pub fn has_given_nothing(&self) -> bool {
        let (mark, is_text) = (self.mark(), !self.position.is_binary);
        is_text
            && !self.position.has_chosen_samples
            && mark.replay_from == 0
            && mark.ending.is_none()
            && self
                .format()
                .is_some_and(|format| format.can_grow && !format.is_service_log && !format.is_from_perf)
    }

    /// Whether the file, if it ended here, would have more samples and no damage.
    pub fn is_whole_report(&self, content: &CheckedContent, setting: &Setting) -> bool {
        let Some(Ok(whole)) = self.format().map(|format| Decoding::whole(format, content, setting)) else {
            return false;
        };
        let mut survey = Survey::new(&setting.windowing, Timing::default(), 0);
        for own in whole.batches {
            survey.add(own);
        }
        !survey.has_rejections
            && survey.samples > self.mark().samples
            && !whole.decoder.finish().diagnostics.iter().any(|found| found.is_damage())
    }

    /// Reads a finished trace again, for what its decoder knows at the end.
    pub fn final_state(
        &self,
        content: &mut CheckedContent,
        inherited: Option<Box<dyn Any>>,
        setting: &Setting,
    ) -> Option<Box<dyn Any + Send>> {
        let done = Mark { bytes: u64::MAX, flushed_at: u64::MAX, ..Mark::default() };
        let position = Position { done, ..Position::default() };
        let mut decoding = Decoding::open(self.format()?, content, &position, inherited, setting).ok()?;
        content.is_rewritten = true;
        while !decoding.has_ended && decoding.replay(content, setting).ok()? {}
        decoding.end_input(Ok(()));
        decoding.drain(setting).ok()?;
        decoding.decoder.finish().inherited
    }

    /// Ends a trace of which no more can be read, and returns what its decoder held back.
    pub fn end(
        &mut self,
        has_gap: bool,
        request: Request,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<Outcome, ReadError> {
        let is_current = |decoding: &&mut Decoding| !decoding.is_replaying() && decoding.to_skip == 0;
        let Some(decoding) =
            self.decoding.as_mut().filter(is_current).filter(|_| self.position.partial.is_none())
        else {
            self.abandon(Ending::Final);
            return Ok(Outcome::Advanced);
        };
        // Before a gap, the last record of a log may lack lines and still look whole. So it counts as part of the gap.
        if !has_gap {
            decoding.end_input(Ok(()));
        } else if self.position.is_binary {
            decoding.decoder.flush();
        }
        decoding.drain(setting)?;
        self.has_backlog = false;
        let mark =
            Mark { ending: Some(Ending::Final), ..decoding.mark(self.position.done, false, Ending::Final) };
        self.finish_turn(mark, false, request, outside, setting)
    }

    fn finish_turn(
        &mut self,
        mut mark: Mark,
        has_new_bytes: bool,
        request: Request,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<Outcome, ReadError> {
        let is_finished = self.format().is_some_and(|format| !format.can_grow);
        let Some(decoding) = &mut self.decoding else { return Ok(Outcome::Nothing) };
        let (batches, header) = (std::mem::take(&mut decoding.batches), decoding.decoder.header());
        let position = &mut self.position;
        if self.facts.is_none() {
            self.facts = Facts::settle(position, &header, &batches, self.has_backlog, outside, setting)?;
        }
        let mut timing = match &self.facts {
            Some(facts) => facts.timing(position, self.latest_time, is_finished, outside, setting),
            None => Timing::default(),
        };
        let partial = position.partial;
        if let Some(partial) = partial {
            timing.fallback = partial.fallback;
        }
        let mut survey = Survey::new(&setting.windowing, timing, mark.lines);
        let surveyed = Vec::from_iter(batches.iter().map(|own| survey.add(own.clone())));
        if let Some(facts) = &mut self.facts {
            facts.note_events(&survey.events, position, &header, &batches, outside, setting);
        }
        position.has_chosen_samples |=
            survey.events.iter().any(|event| Some(&event.family) == position.event.as_ref());
        mark.lines = survey.lines;
        mark.samples = mark.samples.saturating_add(survey.samples);
        let goes_by_wall_clock = self.facts.as_ref().is_some_and(|facts| !facts.has_times());
        let fallback =
            survey.first_time.filter(|_| goes_by_wall_clock && partial.is_none()).unwrap_or(timing.fallback);
        self.held = Some(PartialTurn { end: mark, samples: survey.samples, until: 0, fallback });

        let previous_window = self.last_window;
        self.last_window = survey.last_window.or(previous_window);
        self.latest_time = survey.latest_time.or(self.latest_time);
        if mark.ending.is_some() {
            self.has_backlog = false;
            self.close();
        }
        Ok(Outcome::Turn(Box::new(Turn {
            trace: request.trace,
            name: input_name(outside.name).into(),
            batches: surveyed,
            filters: self.facts.as_ref().map(|facts| facts.filters.clone()),
            timing,
            last_window: survey.last_window,
            previous_window,
            until: partial.map_or(0, |partial| partial.until),
            known_samples: partial.map_or(0, |partial| partial.samples),
            read_at: request.now,
            has_new_bytes,
            has_backlog: self.has_backlog,
            has_caught_up: self.has_caught_up,
            time_left: survey
                .last_window
                .filter(|_| goes_by_wall_clock)
                .and_then(|start| time_left(start, setting)),
        })))
    }
}

/// How long a window of dates has yet to run, if it is the present one.
fn time_left(start: u64, setting: &Setting) -> Option<Duration> {
    let elapsed = u64::try_from(unix_ns(SystemTime::now())).ok()?.checked_sub(start)?;
    setting.windowing.length.get().checked_sub(elapsed).map(Duration::from_nanos)
}
