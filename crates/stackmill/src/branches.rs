//! The branches of a run: which samples each takes, how it shapes them, and what its outputs require of the engine.
//!
//! Every command has at least one. A pipeline's own outputs are a branch like the others.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use stackmill_aggregator::{Granularity, Grouping, Naming};
use stackmill_engine::{BranchRequirements, Requirements};
use stackmill_filter::{Criteria, EventChoice, WantedEvents};
use stackmill_model::{Event, LabelKey, LabelSelection, NamedCount, Unit};
use stackmill_sink::{Format, Writer};

use crate::config::{Branch, Config, Weight};
use crate::error::Error;
use crate::output::paths::{Target, check_distinct, check_window_name};
use crate::plan::{Plan, criteria, roots, transforms};

/// The labels that a format with addresses always tells apart.
const THREAD_KEYS: [LabelKey; 3] = [LabelKey::Comm, LabelKey::Pid, LabelKey::Tid];

#[derive(Clone)]
pub(crate) struct BranchPlan {
    /// The branch's own options, which come after the pipeline's.
    pub options: Branch,
    pub naming: Naming,
    pub targets: Vec<Target>,
    /// The words of `--event` that hold for it.
    event_words: Vec<String>,
    /// Whether its stacks start at their outermost frames, where a cut can be marked.
    pub keeps_outermost: bool,
    /// Whether all its weights go into one sum, so that it can take only events that add up.
    pub has_one_sum: bool,
}

impl BranchPlan {
    /// The naming for pictures and trees that people read.
    pub fn naming_with_cuts(&self) -> Naming {
        Naming { marks_cuts: self.keeps_outermost, ..self.naming.clone() }
    }
}

/// The two lists of branches have the same indexes.
#[derive(Clone, Default)]
pub(crate) struct Branches {
    pub plans: Vec<BranchPlan>,
    pub requirements: Requirements,
    /// The branch that has the pipeline's own outputs and its sink.
    pub own: Option<usize>,
    /// The branch whose rows go into a store. Whoever fills the store asks the engine for them.
    pub store: Option<usize>,
    /// The labels that some sample has to have, so that a misspelt key does not pass for one without samples.
    asked_keys: BTreeSet<LabelKey>,
    /// The roots that were asked for, and not only the default.
    pub asked_roots: BTreeSet<LabelKey>,
    /// Whether dates choose samples, or go into an output.
    pub uses_dates: bool,
    /// Whether windows fall on the calendar, and not on the trace's clock.
    pub is_calendar: bool,
    /// With this, the only branch's stacks go into [`Merged::groups`](crate::merge::Merged::groups) as they come.
    pub grouping: Option<Grouping>,
}

impl Branches {
    /// The one branch of a command that answers a question, which has yet to say what it requires.
    pub fn for_query(plan: &Plan) -> Result<Self, Error> {
        let mut branches = Self::empty(plan)?;
        branches.own = Some(branches.add(plan, &Branch::default(), false)?);
        Ok(branches)
    }

    /// The same with a tree that tells these labels apart, and whose weights are one sum.
    pub fn for_groups(plan: &Plan, keys: &[LabelKey]) -> Result<Self, Error> {
        let mut branches = Self::for_query(plan)?;
        branches.check_one_event(0)?;
        branches.plans[0].has_one_sum = true;
        branches.require_tree(0, keys);
        Ok(branches)
    }

    /// Checks the outputs too. With `has_other_use`, the pipeline's own profile goes to more than its outputs.
    pub fn for_outputs(plan: &Plan, own_outputs: &[PathBuf], has_other_use: bool) -> Result<Self, Error> {
        let config = &plan.config;
        let mut branches = Self::empty(plan)?;
        let branches_choose_events = plan.criteria.events.wanted == WantedEvents::Default
            && (config.store.is_some()
                || config.branches.iter().any(|branch| !branch.filters.event.is_empty()));
        let has_own = !own_outputs.is_empty() || has_other_use;
        if branches_choose_events {
            branches.requirements.criteria.events.wanted = WantedEvents::All;
        }
        if !config.branches.is_empty() || has_own && config.store.is_some() {
            // The engine's first branch has to take every sample. This one does, and writes nothing.
            branches.add(plan, &Branch::default(), false)?;
            if plan.transforms.drops_stacks() {
                branches.require_tree(0, &[]);
            }
        }
        if has_own {
            let own =
                Branch { output: own_outputs.to_vec(), format: config.format.clone(), ..Branch::default() };
            branches.own = Some(branches.add(plan, &own, branches_choose_events)?);
        }
        for branch in &config.branches {
            if branch.output.is_empty() {
                return Err(Error::usage("a branch has no output"));
            }
            if let Some(option) = branch.shape.option_for_waits() {
                return Err(Error::usage(format_args!(
                    "{option} holds for the whole pipeline, not for one branch"
                )));
            }
            branches.add(plan, branch, branches_choose_events)?;
        }
        if config.store.is_some() {
            let index = branches.add(plan, &Branch::default(), false)?;
            branches.plans[index].has_one_sum = false;
            branches.requirements.addresses = true;
            branches.store = Some(index);
        } else if config.keep.is_some() {
            return Err(Error::usage("--keep needs --store"));
        }
        if let [first, others @ ..] = &mut branches.plans[..]
            && !others.is_empty()
        {
            first.has_one_sum = !branches_choose_events
                && has_one_family(&first.event_words)
                && others.iter().all(|branch| branch.has_one_sum);
        }
        let mut is_calendar = config.store.is_some();
        for target in branches.targets() {
            is_calendar |= check_window_name(target, config.follow.is_some())?;
        }
        branches.is_calendar = is_calendar;
        branches.uses_dates |= is_calendar;
        check_distinct(&config.traces, branches.targets().map(|target| &target.path).chain(&config.stats))?;
        Ok(branches)
    }

    /// The branches of a run that writes outputs, and perhaps has a sink.
    pub fn for_run(plan: &Plan, has_sink: bool) -> Result<Self, Error> {
        let has_each = plan.config.batch.as_ref().is_some_and(|batch| batch.each.is_some());
        let is_pushed = plan.config.push_url().is_some();
        let own_outputs = own_outputs(&plan.config, has_sink || is_pushed);
        let mut branches = Self::for_outputs(plan, &own_outputs, has_sink || has_each || is_pushed)?;
        if let Some(own) = branches.own.filter(|_| is_pushed) {
            // Each event is pushed by itself, so any number of them may be chosen.
            let roots = branches.plans[own].naming.roots.clone();
            branches.require_tree(own, &roots).has_all_others = true;
            branches.requirements.addresses = true;
            branches.is_calendar = true;
            branches.uses_dates = true;
        }
        if let Some(own) = branches.own.filter(|_| has_sink) {
            branches.require_rooted_tree(own)?;
        }
        Ok(branches)
    }

    fn empty(plan: &Plan) -> Result<Self, Error> {
        let requirements = Requirements {
            criteria: plan.criteria.clone(),
            row_lines: plan.naming.lines,
            ..Requirements::default()
        };
        let mut branches = Self { requirements, ..Self::default() };
        branches.note_asked(&plan.criteria, roots(&plan.config.shape)?.as_deref());
        Ok(branches)
    }

    fn add(&mut self, plan: &Plan, options: &Branch, chooses_event: bool) -> Result<usize, Error> {
        let mut criteria = criteria(&options.filters, &options.shape, plan.started)?;
        if criteria.events.wanted == WantedEvents::Default && !chooses_event {
            criteria.events.wanted = WantedEvents::All;
        }
        let counts_samples =
            [&plan.config.shape, &options.shape].iter().any(|shape| shape.weight == Weight::Samples);
        criteria.events.counts_samples = counts_samples;
        let own_roots = roots(&options.shape)?;
        self.note_asked(&criteria, own_roots.as_deref());

        let naming = Naming {
            roots: own_roots.unwrap_or_else(|| plan.naming.roots.clone()),
            annotate: plan.naming.annotate || options.shape.annotate,
            ..plan.naming.clone()
        };
        let filters = if options.filters.event.is_empty() { &plan.config.filters } else { &options.filters };
        let targets = options.output.iter().map(|path| Target::new(path, options.format.as_deref()));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        // A frame's source path tells whether it is of a standard library.
        self.requirements.addresses |= plan.config.shape.hide_std || options.shape.hide_std;
        self.requirements.branches.push(BranchRequirements {
            criteria,
            counts_samples,
            transforms: vec![plan.transforms.clone(), transforms(&options.shape)?],
            ..BranchRequirements::default()
        });
        self.plans.push(BranchPlan {
            options: options.clone(),
            keeps_outermost: [&plan.config.shape, &options.shape]
                .iter()
                .all(|shape| !shape.reverse && shape.root_at.is_empty()),
            has_one_sum: !naming.roots.contains(&LabelKey::Event) && has_one_family(&filters.event),
            naming,
            targets: targets.clone(),
            event_words: filters.event.clone(),
        });
        let index = self.plans.len() - 1;
        for target in targets {
            self.require_format(index, target.format)?;
        }
        Ok(index)
    }

    fn note_asked(&mut self, criteria: &Criteria, roots: Option<&[LabelKey]>) {
        self.uses_dates |= criteria.has_dates();
        for filter in &criteria.labels {
            self.ask_for_key(&filter.key);
        }
        for key in roots.unwrap_or_default() {
            self.asked_roots.insert(key.clone());
            if !key.is_standard() {
                self.ask_for_key(key);
            }
        }
    }

    /// Adds the conditions of one side of a comparison.
    pub fn narrow(&mut self, criteria: Criteria) {
        self.note_asked(&criteria, None);
        self.requirements.criteria.narrow(criteria);
    }

    pub fn ask_for_key(&mut self, key: &LabelKey) {
        self.asked_keys.insert(key.clone());
        self.requirements.label_keys = true;
    }

    /// In a recording, a label may be one that has merely not come up.
    pub fn ask_for_no_keys(&mut self) {
        self.asked_keys.clear();
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.plans.iter().flat_map(|branch| &branch.targets)
    }

    /// The indexes of all but a branch that only counts.
    pub fn visible(&self) -> Range<usize> {
        usize::from(self.plans.len() > 1)..self.plans.len()
    }

    pub fn require_tree(&mut self, index: usize, keys: &[LabelKey]) -> &mut LabelSelection {
        let labels = self.requirements.branches[index].tree.get_or_insert_default();
        labels.add(keys);
        labels
    }

    /// A tree that has the branch's roots.
    pub fn require_rooted_tree(&mut self, index: usize) -> Result<&mut LabelSelection, Error> {
        let roots = self.plans[index].naming.roots.clone();
        if !roots.contains(&LabelKey::Event) {
            self.check_one_event(index)?;
        }
        Ok(self.require_tree(index, &roots))
    }

    pub fn require_timeline(&mut self, index: usize) -> Result<(), Error> {
        let labels = self.require_rooted_tree(index)?;
        labels.add(&[LabelKey::Stack]);
        labels.has_all_others = true;
        self.requirements.branches[index].timeline = true;
        self.requirements.addresses = true;
        Ok(())
    }

    pub fn require_format(&mut self, index: usize, format: &Format) -> Result<(), Error> {
        self.uses_dates |= format.has_dates;
        match format.writer {
            Writer::Names { marks_cuts, .. } => {
                let labels = self.require_rooted_tree(index)?;
                if marks_cuts {
                    labels.add(&[LabelKey::Stack]);
                }
            }
            Writer::Addresses(_) => {
                let labels = self.require_rooted_tree(index)?;
                labels.add(&THREAD_KEYS);
                labels.has_all_others |= format.has_labels;
                self.requirements.addresses = true;
            }
            Writer::Page => self.require_timeline(index)?,
            Writer::Samples(_) => {
                self.requirements.branches[index].rows = true;
                self.requirements.addresses |= format.stores_lines;
                self.requirements.row_addresses |= format.stores_addresses;
            }
            Writer::Answer => {}
            Writer::Disabled { feature } => {
                let name = format.name;
                return Err(Error::usage(format_args!(
                    "to write {name}, build stackmill with the feature `{feature}`"
                )));
            }
        }
        Ok(())
    }

    /// What a stored profile has to hold to serve any output.
    pub fn require_all_of(requirements: &mut Requirements) {
        requirements.addresses = true;
        requirements.label_keys = true;
        for branch in &mut requirements.branches {
            let labels = branch.tree.get_or_insert_default();
            labels.add(&THREAD_KEYS);
            labels.has_all_others = true;
        }
    }

    pub fn check_one_event(&self, index: usize) -> Result<(), Error> {
        if has_one_family(&self.plans[index].event_words) {
            return Ok(());
        }
        Err(Error::usage(
            "the weights of different events do not add up: choose one --event, or fold with `--by event`",
        ))
    }

    pub fn is_by_event(&self, index: usize) -> bool {
        self.requirements.branches[index]
            .tree
            .as_ref()
            .is_some_and(|labels| labels.keys.contains(&LabelKey::Event))
    }

    /// Whether it takes each trace's default event, and so could take another.
    pub fn takes_default_event(&self, index: usize) -> bool {
        self.plans[index].event_words.is_empty()
            && self.requirements.criteria.events.wanted != WantedEvents::OffCpu
    }

    /// What the outputs of a branch tell apart; `None` if they need no tree.
    pub fn granularity(&self, index: usize) -> Option<Granularity> {
        let labels = self.requirements.branches[index].tree.clone()?;
        Some(Granularity {
            labels,
            addresses: self.requirements.addresses,
            lines: self.plans[index].naming.lines,
        })
    }

    /// An event as a branch weighs it.
    pub fn weighed(&self, index: usize, event: &Arc<Event>) -> Arc<Event> {
        let is_counted = self.requirements.branches[index].counts_samples && event.unit != Unit::Samples;
        if is_counted { Arc::new(event.counted()) } else { event.clone() }
    }

    /// Makes a branch with one sum take only what adds up with `event`. The first branch has the pipeline's choice.
    pub fn restrict(&self, requirements: &mut Requirements, index: usize, event: &Arc<Event>) {
        let criteria =
            if index == 0 { &mut requirements.criteria } else { &mut requirements.branches[index].criteria };
        if self.plans[index].has_one_sum && !criteria.events.is_strict {
            criteria.events = criteria.events.adding_up_with(event.clone());
        }
    }

    /// A misspelt event must not pass for one without samples. It checks the pipeline's choice, and that of some
    /// branches, against the `known` events. An error lists those that have samples, `counted` in some `noun`.
    pub fn check_events_exist<'e>(
        &self,
        branches: Range<usize>,
        counted: &[NamedCount],
        noun: &str,
        known: impl Iterator<Item = &'e Arc<Event>> + Clone,
    ) -> Result<(), Error> {
        let mut choices: Vec<&EventChoice> = vec![&self.requirements.criteria.events];
        choices.extend(self.requirements.branches[branches].iter().map(|branch| &branch.criteria.events));
        match choices.iter().flat_map(|choice| choice.unmatched(known.clone())).next() {
            Some(word) if !counted.is_empty() => Err(Error::usage(format_args!(
                "there is no event `{word}`; the events are {}",
                NamedCount::list(counted, noun)
            ))),
            _ => Ok(()),
        }
    }

    /// `known` are the keys that the samples have.
    pub fn check_keys_exist(
        &self,
        plan: &Plan,
        known: &BTreeSet<LabelKey>,
        has_read_stacks: bool,
    ) -> Result<(), Error> {
        let is_known = |key: &&LabelKey| {
            known.contains(key)
                || plan.labelling.keys().any(|given| given == *key)
                || **key == LabelKey::Stack && !has_read_stacks
        };
        let Some(key) = self.asked_keys.iter().find(|key| !is_known(key)) else { return Ok(()) };
        let known = Vec::from_iter(known.iter().map(LabelKey::to_string)).join(", ");
        Err(Error::usage(format_args!("no sample has the label `{key}`; the labels are {known}")))
    }
}

fn has_one_family(words: &[String]) -> bool {
    let families: BTreeSet<_> = words.iter().map(|word| Event::new(word, Unit::default()).family).collect();
    families.len() <= 1
}

/// Without any other place for them, the pipeline's own profiles go to standard output.
fn own_outputs(config: &Config, has_sink: bool) -> Vec<PathBuf> {
    if config.output.is_empty() && !has_sink && config.branches.is_empty() && config.store.is_none() {
        return vec![PathBuf::from("-")];
    }
    config.output.clone()
}
