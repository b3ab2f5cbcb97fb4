//! Decides when windows close, for any number of traces. It knows nothing of files.
//!
//! Invariant: a cut closes every window that has been given a sample. So all that has been passed on before it is in
//! closed windows, and a cut is right at any moment. The choice of the moment only keeps windows in one part: a trace
//! that has reached a later window is held there, until the others have come as far or have had their time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use stackmill_engine::LiveBatch;

use super::turn::Turn;

/// One cut closes about this many windows, and never many more than three times as many.
const WINDOWS_PER_CUT: usize = 64;
/// Traces that are more windows apart than this are taken to be on different clocks.
const NEAR_WINDOWS: u64 = 4;
/// The longest that a window waits, after its end, for traces that have nothing to read.
const MAX_GRACE: Duration = Duration::from_secs(2);

/// What the schedule has to know of a trace that is being read.
#[derive(Clone, Copy, Debug)]
pub(super) struct TraceStatus {
    /// The window of its last sample.
    pub window: Option<u64>,
    pub has_backlog: bool,
    /// Whether its decoder may be holding samples back.
    pub is_unflushed: bool,
    /// Whether a writer is expected to add to it.
    pub is_live: bool,
}

/// What is to happen next, in this order.
#[derive(Default)]
pub(super) struct Actions {
    pub batches: Vec<LiveBatch>,
    /// For each trace, the window before which its turn has been passed on; or `None` if all of it has.
    pub progress: Vec<(u64, Option<u64>)>,
    pub is_cut: bool,
}

pub(super) struct Schedule {
    /// In nanoseconds.
    length: u64,
    quiet_period: Duration,
    /// If set, nothing is held, and a cut comes this often.
    refresh: Option<Duration>,
    /// At most one for each trace.
    turns: BTreeMap<u64, Turn>,
    open: BTreeSet<u64>,
    /// The next cut is to come before this window.
    target: Option<u64>,
    /// The traces that have waited too long, and are not held until they have caught up again.
    overdue: HashSet<u64>,
    last_samples: Instant,
    last_cut: Instant,
    /// When the open windows end, if they all go by the wall clock.
    due: Option<Instant>,
    actions: Actions,
}

impl Schedule {
    pub fn new(length: u64, quiet_period: Duration, refresh: Option<Duration>, now: Instant) -> Self {
        Self {
            length,
            quiet_period,
            refresh,
            turns: BTreeMap::new(),
            open: BTreeSet::new(),
            target: None,
            overdue: HashSet::default(),
            last_samples: now,
            last_cut: now,
            due: None,
            actions: Actions::default(),
        }
    }

    pub fn holds(&self, trace: u64) -> bool {
        self.turns.contains_key(&trace)
    }

    pub fn is_refreshed(&self) -> bool {
        self.refresh.is_some()
    }

    pub fn holds_any(&self) -> bool {
        !self.turns.is_empty()
    }

    pub fn latest_open_window(&self) -> Option<u64> {
        self.open.last().copied()
    }

    pub fn add(&mut self, mut turn: Turn) {
        self.open.extend(turn.take_unknown(&mut self.actions.batches));
        if turn.has_new_bytes && turn.last_window.is_some() {
            self.last_samples = turn.read_at;
        }
        self.turns.insert(turn.trace, turn);
    }

    /// Passes on all that is held, and leaves the windows open.
    pub fn release_all(&mut self) -> Actions {
        self.pass_on(None);
        std::mem::take(&mut self.actions)
    }

    pub fn note_cut(&mut self, now: Instant) {
        self.open.clear();
        self.due = None;
        self.last_cut = now;
    }

    /// `traces` are those that are being read, and `has_idle_traces` says that writers may add to others.
    pub fn plan(&mut self, now: Instant, traces: &[TraceStatus], has_idle_traces: bool) -> Actions {
        let is_cut = match self.refresh {
            Some(pause) => {
                self.pass_on(None);
                now >= self.last_cut + pause
            }
            None => self.advance(now, traces, has_idle_traces) || self.is_quiet(now, traces),
        };
        self.actions.is_cut = !self.open.is_empty() && (is_cut || self.open.len() >= 3 * WINDOWS_PER_CUT);
        std::mem::take(&mut self.actions)
    }

    fn grace(&self) -> Duration {
        self.quiet_period.min(MAX_GRACE)
    }

    /// Returns whether to cut.
    fn advance(&mut self, now: Instant, traces: &[TraceStatus], has_idle_traces: bool) -> bool {
        let has_overdue_ended = self.pass_on_overdue(now);
        self.target = self.target.or_else(|| self.choose_target(traces));
        let Some(target) = self.target else {
            self.pass_on(None);
            return has_overdue_ended;
        };
        if let Some(limit) = self.window_after(3 * WINDOWS_PER_CUT).filter(|&limit| limit < target) {
            self.pass_on(Some(limit));
            return true;
        }
        self.pass_on(Some(target));

        let mut behind = traces.iter().filter(|trace| trace.window < Some(target));
        let is_anyone_reading = behind.clone().any(|trace| trace.has_backlog);
        let may_more_come = has_idle_traces || behind.any(|trace| trace.is_live || trace.is_unflushed);
        let is_in_grace =
            self.turns.values().all(|turn| !turn.has_backlog && now < turn.read_at + self.grace());
        if !self.turns.is_empty() && (is_anyone_reading || may_more_come && is_in_grace) {
            return has_overdue_ended;
        }
        self.target = None;
        has_overdue_ended || !self.turns.is_empty()
    }

    /// Passes on the turns that have no samples, and those of live traces that a backlog has held for too long.
    /// Returns whether one of the latter has caught up.
    fn pass_on_overdue(&mut self, now: Instant) -> bool {
        let (mut ids, mut has_ended) = (Vec::new(), false);
        for (&id, turn) in &self.turns {
            let has_waited = now.duration_since(turn.read_at) > self.quiet_period.saturating_add(MAX_GRACE);
            let is_overdue = self.overdue.remove(&id) || turn.has_caught_up && has_waited;
            if is_overdue && (turn.has_backlog || has_waited) && turn.last_window.is_some() {
                self.overdue.insert(id);
            }
            has_ended |= is_overdue && !turn.has_backlog;
            if is_overdue || turn.windows().next().is_none() {
                ids.push(id);
            }
        }
        for id in ids {
            self.pass_on_turn(id, None);
        }
        has_ended
    }

    fn choose_target(&self, traces: &[TraceStatus]) -> Option<u64> {
        let mut known = self.open.clone();
        known.extend(self.turns.values().flat_map(Turn::windows));
        let slowest = traces.iter().filter(|trace| trace.has_backlog).map(|trace| trace.window).min();
        let mut wanted = Vec::new();
        for turn in self.turns.values() {
            let Some(last) = turn.last_window else { continue };
            let near = last.saturating_sub(self.length.saturating_mul(NEAR_WINDOWS))..last;
            let has_left_window = turn.windows().any(|start| start < last)
                || turn.previous_window.is_some_and(|start| start < last && self.open.contains(&start));
            if has_left_window
                || known.range(near).next().is_some()
                || slowest.is_some_and(|slowest| slowest < Some(last))
            {
                wanted.push(last);
            }
        }
        // Each cut decodes the held turns again. With the median, it finishes half of them.
        wanted.sort_unstable();
        let median = wanted.get(wanted.len() / 2).copied();
        median.into_iter().chain(known.into_iter().nth(WINDOWS_PER_CUT)).min()
    }

    /// The window that has this many open or held ones before it.
    fn window_after(&self, count: usize) -> Option<u64> {
        let mut known = self.open.clone();
        known.extend(self.turns.values().flat_map(Turn::windows));
        known.into_iter().nth(count)
    }

    /// Passes on what lies before a window. A turn that ends before it goes whole, since its trace has to read on;
    /// so a sample whose time lies far ahead holds nothing up.
    fn pass_on(&mut self, until: Option<u64>) {
        for id in Vec::from_iter(self.turns.keys().copied()) {
            let last_window = self.turns.get(&id).and_then(|turn| turn.last_window);
            self.pass_on_turn(id, until.filter(|&until| last_window >= Some(until)));
        }
    }

    fn pass_on_turn(&mut self, id: u64, until: Option<u64>) {
        let Some(turn) = self.turns.get_mut(&id) else { return };
        let windows = Vec::from_iter(turn.windows().filter(|&start| until.is_none_or(|until| start < until)));
        if windows.is_empty() && until.is_some() {
            return;
        }
        if !windows.is_empty() {
            let due = turn.time_left.and_then(|left| turn.read_at.checked_add(left));
            self.due = if self.open.is_empty() { due } else { self.due.zip(due).map(|(a, b)| a.max(b)) };
        }
        self.open.extend(windows);
        turn.take(until, &mut self.actions.batches);
        self.actions.progress.push((id, until.map(|_| turn.until)));
        if until.is_none() {
            self.turns.remove(&id);
        }
    }

    /// Whether the open windows are to close though no trace has left them.
    fn is_quiet(&self, now: Instant, traces: &[TraceStatus]) -> bool {
        if !self.turns.is_empty() {
            return false;
        }
        let silence = now.duration_since(self.last_samples);
        let is_drained = traces.iter().all(|trace| !trace.has_backlog && !trace.is_unflushed);
        // Lines can keep coming while samples do not.
        silence >= self.quiet_period.saturating_mul(if is_drained { 1 } else { 2 })
            || self.due.is_some_and(|due| now.saturating_duration_since(due) >= self.grace())
    }
}
