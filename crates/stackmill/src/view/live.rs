//! `view --follow`: keeps the recent windows of a growing trace, and shows them anew as it grows.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stackmill_aggregator::{Profile, ProfileSum};
use stackmill_engine::{Delivery, Window};
use stackmill_model::text::{Grouped, counted};
use stackmill_model::{Diagnostic, SumKey};
use stackmill_sink::Caption;
use stackmill_viewer::{About, SharedState};

use super::details::ProfileDetails;
use super::events;
use super::status::{LiveStatus, Phase};
use crate::branches::Branches;
use crate::error::{Error, ErrorKind};
use crate::output::about::about;
use crate::output::caption::{caption, title_of};
use crate::plan::Plan;
use crate::record;
use crate::report::answer::Report;
use crate::run_log::RunLog;
use crate::summary::Summary;
use crate::tail::{self, Following};

/// The past is dropped in this many windows of the retention, each with the names that only it has.
const WINDOWS: u64 = 10;
/// How often the engine delivers what has come.
const REFRESH: Duration = Duration::from_millis(200);
/// The pause between two updates of the page is at least this long, and this many times as long as one took.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_FACTOR: u32 = 4;
/// A window that has come in this many parts is made one again.
const MAX_PARTS: usize = 32;
const RECORDING_RETENTION: Duration = Duration::from_secs(600);

struct Recent<'a> {
    plan: &'a Arc<Plan>,
    branches: &'a Branches,
    /// In nanoseconds.
    retention: u64,
    /// By start.
    windows: BTreeMap<u64, Profile>,
    sum_key: Option<SumKey>,
    kept: u64,
    /// The samples of the files that were at the path before this one.
    read_earlier: u64,
    has_dropped: bool,
}

pub(super) fn follow(
    plan: &Arc<Plan>,
    branches: &Branches,
    page: &SharedState,
    status: &LiveStatus,
    retention: Duration,
) -> Result<RunLog, Error> {
    let nanoseconds = retention.as_nanos().try_into().unwrap_or(u64::MAX);
    let length = NonZeroU64::new(nanoseconds / WINDOWS).unwrap_or(NonZeroU64::MIN);
    let mut recent = Recent::new(plan, branches, retention);
    let (mut due, mut has_news, mut shown_samples) = (Instant::now(), false, None);
    status.set(Phase::Waiting);
    let log = tail::follow(plan, branches, Following::refreshed(length, REFRESH), &mut |delivery| {
        if let Delivery::Windows { windows, .. } = delivery
            && !windows.is_empty()
        {
            status.set(Phase::Flowing { last_news: Instant::now(), retention });
            recent.add(windows);
            has_news = true;
            return Ok(());
        }
        let (now, samples) = (Instant::now(), Some(plan.progress.samples_read()));
        if now >= due && (has_news || shown_samples != samples) {
            recent.show(page, recent.about_so_far(retention))?;
            has_news = false;
            shown_samples = samples;
            due = Instant::now() + MIN_PAUSE.max(now.elapsed() * PAUSE_FACTOR);
        }
        Ok(())
    })?;
    let mut last = about(&plan.config, false, &caption(title_of(&plan.config.traces), &log));
    if recent.has_dropped {
        last.notices.push(Diagnostic::Retention { seconds: retention.as_secs_f64() }.notice());
    }
    // Another event is had by reading all of the input again, which would not show the same times.
    if let Some(shown) = recent.windows.values().next().filter(|_| !recent.has_dropped) {
        let others = log.diagnostics.iter().flat_map(|diagnostic| match diagnostic {
            Diagnostic::OtherEvents { others, .. } => &others[..],
            _ => &[],
        });
        last.events = events::to_offer(plan, branches, shown, others.map(|other| &other.name));
    }
    recent.show(page, last)?;
    status.set(Phase::Ended);
    Ok(log)
}

pub(super) fn record(
    plan: &Arc<Plan>,
    branches: &Branches,
    page: &SharedState,
    status: &LiveStatus,
) -> Result<(Option<Report>, Summary), Error> {
    let (mut recent, mut due) = (Recent::new(plan, branches, RECORDING_RETENTION), Instant::now());
    let mut watch = |mut windows: Vec<Window>, branch| {
        windows.iter_mut().for_each(|window| window.profiles = vec![window.profiles.swap_remove(branch)]);
        if !windows.is_empty() {
            status.set(Phase::Flowing { last_news: Instant::now(), retention: RECORDING_RETENTION });
        }
        recent.add(windows);
        let now = Instant::now();
        if now >= due {
            recent.show(page, recent.about_so_far(RECORDING_RETENTION))?;
            due = Instant::now() + now.elapsed() * PAUSE_FACTOR;
        }
        Ok(())
    };
    let (table, summary) = record::run(plan, None, Some(&mut watch))?;
    let summary_lines = summary.to_string().lines().map(str::to_owned).collect();
    let last = About {
        summary_lines,
        notices: summary.notices.clone(),
        retention: None,
        ..recent.about_so_far(RECORDING_RETENTION)
    };
    recent.show(page, last)?;
    status.set(Phase::Ended);
    Ok((table, summary))
}

impl<'a> Recent<'a> {
    fn new(plan: &'a Arc<Plan>, branches: &'a Branches, retention: Duration) -> Self {
        let retention = retention.as_nanos().try_into().unwrap_or(u64::MAX);
        Self {
            plan,
            branches,
            retention,
            windows: BTreeMap::new(),
            sum_key: None,
            kept: 0,
            read_earlier: plan.progress.samples_read(),
            has_dropped: false,
        }
    }

    fn add(&mut self, windows: Vec<Window>) {
        for window in windows {
            // The page has one sum, which is that of the first event that came.
            let sum_key = window.key.event.as_ref().map(|event| self.branches.weighed(0, event).sum_key());
            self.sum_key = self.sum_key.take().or(sum_key.clone());
            if self.branches.plans[0].has_one_sum && sum_key != self.sum_key {
                continue;
            }
            self.kept = self.kept.saturating_add(window.stats.samples.kept);
            let known = self.windows.entry(window.key.start).or_default();
            for profile in window.profiles {
                known.append(profile);
            }
            if let Some(granularity) =
                self.branches.granularity(0).filter(|_| known.part_count() >= MAX_PARTS)
            {
                let mut sum = ProfileSum::new(granularity);
                sum.add(known);
                *known = sum.finish();
            }
        }
        let latest = self.windows.last_key_value().map_or(0, |(&start, _)| start);
        let oldest = latest.saturating_sub(self.retention);
        let retained = self.windows.split_off(&oldest);
        self.has_dropped |= !std::mem::replace(&mut self.windows, retained).is_empty();
    }

    fn about_so_far(&self, retention: Duration) -> About {
        let (config, progress) = (&self.plan.config, &self.plan.progress);
        let summary_lines = vec![format!(
            "{} read so far: {} kept; {} lost by the recorder",
            counted(progress.samples_read().saturating_sub(self.read_earlier), "sample"),
            Grouped(self.kept),
            Grouped(progress.samples_lost())
        )];
        let caption = Caption { title: title_of(&config.traces), summary_lines, ..Caption::default() };
        About { retention: Some(retention.as_secs().max(1)), ..about(config, false, &caption) }
    }

    fn show(&self, page: &SharedState, mut about: About) -> Result<(), Error> {
        let mut all = Profile::default();
        for window in self.windows.values() {
            all.append(window.clone());
        }
        all.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
        let timeline = all.timeline(&self.branches.plans[0].naming_with_cuts());
        about.command.is_batch |= self.plan.config.traces.iter().any(|path| path.is_dir());
        if let Some(span) = timeline.span.as_ref().filter(|_| self.has_dropped) {
            about.command.time.0 = span.start;
        }
        let details = ProfileDetails::new(self.plan.clone(), all, about.events.clone());
        page.show(timeline, about, details);
        Ok(())
    }
}
