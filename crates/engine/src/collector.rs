//! The last stage: takes the results of jobs in order, and at each cut joins the builders' counts into profiles.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_aggregator::{NamedTrie, Profile};
use stackmill_decoder::StackRecording;
use stackmill_model::{DateRange, Diagnostic, LabelKey, ProfileHeader, Stats, Unit};
use stackmill_symbolizer::ModuleRegistry;
use stackmill_sys::threads;

use crate::advice::{Evidence, advise};
use crate::dispatcher::InputEnd;
use crate::epoch::{Epoch, WindowOrigin};
use crate::filters::ResolvedFilters;
use crate::inventory::Inventory;
use crate::job::{Cut, JobResult, MAX_REJECTIONS, ResultItem};
use crate::module_usage::ModuleUsage;
use crate::requirements::Requirements;
use crate::result::{Delivery, TraceResult, Window, WindowKey};
use crate::site_names::SiteNames;
use crate::tally::{ChainCounts, Tally};

/// Fewer sites are not worth a thread.
const SITES_PER_JOB: usize = 4096;

/// What has been collected of a window that has not closed.
#[derive(Default)]
struct OpenWindow {
    origin: Option<WindowOrigin>,
    stats: Stats,
    usage: ModuleUsage,
    /// Each with its branch.
    parts: Vec<(usize, NamedTrie)>,
}

/// The first few rejected records, and how many there were.
#[derive(Default)]
struct Rejections {
    first: Vec<Diagnostic>,
    count: u64,
}

impl Rejections {
    fn list(&mut self, rejection: &Diagnostic) {
        if self.first.len() < MAX_REJECTIONS {
            self.first.push(rejection.clone());
        }
    }

    fn into_diagnostics(mut self) -> Vec<Diagnostic> {
        let records = self.count.saturating_sub(self.first.len() as u64);
        if records > 0 {
            self.first.push(Diagnostic::MoreRejected { records });
        }
        self.first
    }
}

pub(crate) struct Collector<'a> {
    requirements: &'a Requirements,
    registry: &'a Arc<ModuleRegistry>,
    jobs: usize,
    names: SiteNames<'a>,
    filters: Option<Arc<ResolvedFilters>>,
    /// The epoch that the next cut ends.
    epoch: u64,
    lines: u64,
    open_windows: HashMap<WindowKey, OpenWindow>,
    tally: Tally,
    usage: ModuleUsage,
    inventory: Inventory,
    rejections: Rejections,
    /// What no window has told of yet.
    untold_rejections: Rejections,
    unread_frames: Option<Diagnostic>,
    told_lost: u64,
    /// Where there are no windows.
    profiles: Vec<Profile>,
}

impl<'a> Collector<'a> {
    pub fn new(requirements: &'a Requirements, registry: &'a Arc<ModuleRegistry>, jobs: usize) -> Self {
        Self {
            requirements,
            registry,
            jobs,
            names: SiteNames::new(registry, jobs),
            filters: None,
            epoch: 0,
            lines: 0,
            open_windows: HashMap::default(),
            tally: Tally::default(),
            usage: ModuleUsage::default(),
            inventory: Inventory::default(),
            rejections: Rejections::default(),
            untold_rejections: Rejections::default(),
            unread_frames: None,
            told_lost: 0,
            profiles: Vec::new(),
        }
    }

    /// `take_epochs` gets from the builders all epochs up to the one that it is given, and is told if that is the end.
    pub fn take<E>(
        &mut self,
        result: JobResult,
        take_epochs: impl Fn(u64, bool) -> Vec<Epoch>,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.filters = result.filters.or(self.filters.take());
        self.lines += result.lines_before;
        for item in result.items {
            match item {
                ResultItem::Rows { window, branch, block } => {
                    deliver(Delivery::Rows { window: &window, branch, block: &block })?
                }
                ResultItem::Rejection(place, cause) => {
                    let rejection = match &result.origin {
                        Some((name, lines)) => {
                            Diagnostic::damage_at(place.after_lines(*lines), cause).in_trace(name)
                        }
                        None => Diagnostic::damage_at(place.after_lines(self.lines), cause),
                    };
                    self.rejections.list(&rejection);
                    self.untold_rejections.list(&rejection);
                }
                ResultItem::UnreadFrames { lines, first, first_text } => match &mut self.unread_frames {
                    Some(Diagnostic::UnreadFrames { lines: all, .. }) => *all += lines,
                    none => {
                        let first =
                            first.after_lines(result.origin.as_ref().map_or(self.lines, |(_, lines)| *lines));
                        *none = Some(Diagnostic::UnreadFrames { lines, first, first_text });
                    }
                },
            }
        }
        if let Some(cut) = result.cut {
            if cut.is_last {
                deliver(Delivery::InputEnd)?;
            }
            self.collect(take_epochs(self.epoch, cut.is_last), &cut);
            self.epoch += 1;
            if self.requirements.pieces {
                self.deliver_pieces(deliver)?;
            }
            let windows = self.close(&cut);
            if let Some(attachment) = &result.attachment {
                deliver(Delivery::Windows { windows, totals: self.tally.stats, attachment })?;
            }
        } else if let Some(attachment) = &result.attachment {
            deliver(Delivery::Attachment(attachment))?;
        }
        self.lines += result.lines;
        deliver(Delivery::Batch { samples: result.samples })
    }

    fn collect(&mut self, mut epochs: Vec<Epoch>, cut: &Cut) {
        self.names.name(&mut epochs, !cut.is_last);
        let sites: usize = epochs.iter().map(|epoch| epoch.sites.len()).sum();
        let registry = self.registry;
        let jobs = self.jobs.min(sites / SITES_PER_JOB);
        for epoch in threads::map(jobs, epochs, |epoch| epoch.into_named(registry)) {
            self.rejections.count += epoch.tally.stats.samples.rejected;
            self.untold_rejections.count += epoch.tally.stats.samples.rejected;
            self.tally.merge(epoch.tally);
            if let Some(inventory) = epoch.inventory {
                self.inventory.merge(inventory);
            }
            for counts in epoch.windows {
                let window = self.open_windows.entry(counts.key).or_default();
                window.origin.get_or_insert(counts.origin);
                window.stats += counts.stats;
                window.usage.merge(counts.usage, !cut.is_last);
                window.parts.extend(counts.parts);
            }
        }
    }

    fn deliver_pieces<E>(&mut self, deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>) -> Result<(), E> {
        let Some(whole) = self.open_windows.get_mut(&WindowKey::default()) else { return Ok(()) };
        for (branch, part) in whole.parts.drain(..) {
            let mut profile = Profile::new(ProfileHeader::default(), vec![part], self.jobs);
            transform(&mut profile, self.requirements, branch, &mut whole.stats);
            deliver(Delivery::Piece { branch, profile: &profile })?;
        }
        Ok(())
    }

    /// Returns the windows that are to be delivered.
    fn close(&mut self, cut: &Cut) -> Vec<Window> {
        let Some(until) = cut.until else { return Vec::new() };
        if self.requirements.windows.is_none() {
            let whole = self.open_windows.remove(&WindowKey::default()).unwrap_or_default();
            self.profiles = self.finish_window(WindowKey::default(), whole).profiles;
            return Vec::new();
        }
        let mut closed = Vec::from_iter(self.open_windows.extract_if(|key, _| key.start <= until));
        closed.sort_by_cached_key(|(key, _)| {
            (
                key.start,
                key.start_on_clock,
                key.labels.clone(),
                key.event.as_ref().map(|event| (event.rank, event.full_name())),
            )
        });
        let mut windows = Vec::from_iter(closed.into_iter().map(|(key, open)| self.finish_window(key, open)));
        // What has no time is told with the latest window.
        if let Some(last) = windows.last_mut() {
            let mut untold = std::mem::take(&mut self.untold_rejections).into_diagnostics();
            if cut.lost > self.told_lost {
                untold.push(Diagnostic::LostSamples { samples: cut.lost - self.told_lost });
                self.told_lost = cut.lost;
            }
            last.diagnostics.splice(..0, untold);
        }
        windows
    }

    fn finish_window(&mut self, key: WindowKey, open: OpenWindow) -> Window {
        let OpenWindow { origin, mut stats, usage, parts } = open;
        stats.frames = usage.frames;
        let mut by_branch = Vec::from_iter(self.requirements.branches.iter().map(|_| Vec::new()));
        for (branch, part) in parts {
            by_branch[branch].push(part);
        }
        let mut profiles = Vec::new();
        for (branch, parts) in by_branch.into_iter().enumerate() {
            let mut profile = Profile::new(self.header(branch, &key, origin.as_ref()), parts, self.jobs);
            transform(&mut profile, self.requirements, branch, &mut stats);
            profiles.push(profile);
        }
        let recording = origin.and_then(|origin| origin.filters.stack_recording);
        let diagnostics = advise(&Evidence {
            stats,
            usage: &usage,
            // How chains end is judged only of the whole trace.
            chains: ChainCounts::default(),
            deepest_stack: usize::MAX,
            recording,
            is_from_perf: recording.is_some(),
        });
        self.tally.stats += stats;
        self.usage.merge(usage, self.requirements.windows.is_some());
        Window { key, profiles, stats, diagnostics }
    }

    fn header(&self, index: usize, key: &WindowKey, origin: Option<&WindowOrigin>) -> ProfileHeader {
        let branch = &self.requirements.branches[index];
        let is_by_event = branch.tree.as_ref().is_some_and(|labels| labels.keys.contains(&LabelKey::Event));
        let mut header = ProfileHeader { is_by_event, ..ProfileHeader::default() };
        if branch.tree.is_some() {
            let events = match &key.event {
                Some(own) => vec![own],
                None => self.tally.events.selected_by(index).collect(),
            };
            for event in events {
                if branch.counts_samples && event.unit != Unit::Samples {
                    header.add_event(&Arc::new(event.counted()));
                } else {
                    header.add_event(event);
                }
            }
        }
        if let Some((windowing, origin)) = self.requirements.windows.as_ref().zip(origin) {
            let dates = window_dates(key.start, key.start.saturating_add(windowing.length.get()), origin);
            header.dates = dates.map(|dates| origin.filters.narrow(index, dates));
        } else if let Some(filters) = &self.filters {
            header.dates = self.trace_dates().map(|dates| filters.narrow(index, dates));
        }
        header
    }

    fn stack_recording(&self) -> Option<StackRecording> {
        self.filters.as_ref()?.stack_recording
    }

    fn trace_dates(&self) -> Option<DateRange> {
        let filters = self.filters.as_ref().filter(|_| !self.tally.events.is_empty())?;
        if filters.dates.is_some() {
            return filters.dates;
        }
        if let Some(dates) = self.tally.dates.range() {
            return Some(DateRange { start: *dates.start(), end: *dates.end(), is_estimated: false });
        }
        let clock = filters.facts.clock?;
        let (start, end) = match self.tally.times.range() {
            Some(times) => (clock.date_of(Some(*times.start())), clock.date_of(Some(*times.end()))),
            None => (clock.unix_ns, clock.unix_ns.saturating_add_unsigned(filters.duration.unwrap_or(0))),
        };
        Some(DateRange { start, end, is_estimated: clock.is_estimated })
    }

    fn label_keys(&self) -> BTreeSet<LabelKey> {
        let mut keys: BTreeSet<_> = self.tally.label_keys.iter().map(|key| LabelKey::named(key)).collect();
        if self.tally.has_stack_ends {
            keys.insert(LabelKey::Stack);
        }
        if let Some(filters) = &self.filters {
            let facts = &filters.facts;
            let standard = [
                LabelKey::Comm,
                LabelKey::Pid,
                LabelKey::Tid,
                LabelKey::Cpu,
                LabelKey::Event,
                LabelKey::File,
            ];
            keys.extend(standard.into_iter().filter(|key| facts.has_label(key)));
            keys.extend(
                facts.labels.given.iter().chain(facts.labels.recorded.iter()).map(|(key, _)| key.clone()),
            );
        }
        keys
    }

    pub fn finish(self, end: InputEnd) -> TraceResult {
        let (mut label_keys, dates) = (self.label_keys(), self.trace_dates());
        label_keys.extend(end.declared_keys.iter().cloned());
        let recording = self.stack_recording();
        let Tally { mut stats, events, remarks, skipped_lines, deepest_stack, chains, has_stacks, .. } =
            self.tally;
        let units = self.registry.unit_counts();
        stats.dwarf.units = units.units;
        stats.dwarf.units_indexed = units.indexed;
        stats.samples.lost = end.findings.lost;
        stats.samples.read = stats.samples.read.saturating_add(end.findings.passed_over);
        stats.samples.filtered = stats.samples.filtered.saturating_add(end.findings.passed_over);

        let is_from_perf = recording.is_some() || end.format.is_some_and(|format| format.is_from_perf);
        let mut diagnostics = self.rejections.into_diagnostics();
        // A few lost samples matter less than any advice.
        let is_slight = |diagnostic: &Diagnostic| matches!(diagnostic, Diagnostic::LostSamples { samples } if *samples < stats.samples.read / 20);
        let (slight, grave): (Vec<_>, Vec<_>) = end.findings.diagnostics.into_iter().partition(is_slight);
        diagnostics.extend(grave);
        diagnostics.extend(self.unread_frames);
        diagnostics.extend(advise(&Evidence {
            stats,
            usage: &self.usage,
            chains,
            deepest_stack,
            recording,
            is_from_perf,
        }));
        diagnostics.extend(remarks.into_iter().map(|(what, count)| Diagnostic::Counted { what, count }));
        diagnostics.extend(slight);
        if skipped_lines > 0 {
            diagnostics.push(Diagnostic::SkippedLines { lines: skipped_lines });
        }
        TraceResult {
            format: end.format,
            profiles: self.profiles,
            stats,
            diagnostics,
            is_sound_at_start: end.findings.is_sound_at_start,
            events,
            declared: end.declared,
            label_keys,
            is_recording: recording.is_some(),
            has_read_stacks: has_stacks,
            dates,
            modules: self.usage.modules,
            inventory: self.inventory,
            tables: end.findings.tables,
        }
    }
}

/// Applies a branch's transforms. The statistics are those of the first branch.
fn transform(profile: &mut Profile, requirements: &Requirements, branch: usize, stats: &mut Stats) {
    let dropped = profile.transform(&requirements.branches[branch].transforms);
    if branch == 0 {
        stats.samples.drop_kept(dropped);
    }
}

fn window_dates(start: u64, end: u64, origin: &WindowOrigin) -> Option<DateRange> {
    let clock = origin.timing.clock;
    if origin.timing.uses_dates {
        let date = |time: u64| time.try_into().unwrap_or(i64::MAX);
        let is_estimated = origin.filters.facts.has_times() && clock.is_some_and(|clock| clock.is_estimated);
        return Some(DateRange { start: date(start), end: date(end), is_estimated });
    }
    let clock = clock?;
    Some(DateRange {
        start: clock.date_of(Some(start)),
        end: clock.date_of(Some(end)),
        is_estimated: clock.is_estimated,
    })
}
