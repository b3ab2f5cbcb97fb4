//! For each branch, a sum for each event, since not all events add up; and the choice of the one to write.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use stackmill_aggregator::{BreakdownSum, Profile, ProfileSum};
use stackmill_model::{Event, ProfileHeader, SumKey};
use stackmill_sys::threads::lock;

use super::outcome::Outcome;
use crate::branches::Branches;

/// Tells the sums of one branch apart: the key of the pipeline's event, and of the branch's, each where it matters.
type Key = [Option<SumKey>; 2];

/// `None` if the branch has nothing of the trace.
fn key_of(branches: &Branches, branch: usize, outcome: &Outcome) -> Option<Key> {
    let part = |index: usize| {
        let event = outcome.selected_by(index).first()?;
        Some(branches.plans[index].has_one_sum.then(|| event.sum_key()))
    };
    Some([part(0)?, part(branch)?])
}

#[derive(Default)]
struct Sum {
    finished: Profile,
    /// What has come since.
    open: Option<ProfileSum>,
    /// Has the stacks instead, if the branches have a grouping.
    groups: BreakdownSum,
}

impl Sum {
    fn profile(&mut self) -> Profile {
        if let Some(open) = self.open.take() {
            self.finished.append(open.finish());
        }
        self.finished.clone()
    }
}

pub(super) struct Sums<'a> {
    pub branches: &'a Branches,
    by_branch: Vec<Mutex<HashMap<Key, Sum>>>,
}

impl<'a> Sums<'a> {
    pub fn new(branches: &'a Branches) -> Self {
        Self { branches, by_branch: branches.plans.iter().map(|_| Mutex::default()).collect() }
    }

    pub fn add(&self, branch: usize, outcome: &Outcome, profile: &Profile) {
        let Some(key) = key_of(self.branches, branch, outcome).filter(|_| !outcome.is_filtered_out(branch))
        else {
            return;
        };
        let tree = self.branches.grouping.as_ref().map(|grouping| grouping.tree_of(profile));
        let mut sums = lock(&self.by_branch[branch]);
        let sum = sums.entry(key).or_default();
        if let Some(tree) = &tree {
            sum.groups.add(0, tree);
        }
        match self.branches.granularity(branch).filter(|_| tree.is_none()) {
            Some(granularity) => sum.open.get_or_insert_with(|| ProfileSum::new(granularity)).add(profile),
            None => sum.finished.header.merge(&profile.header),
        }
    }

    /// Takes the sum of an earlier run. `outcome` is of a trace that is in it.
    pub fn restore(&self, branch: usize, outcome: &Outcome, profile: Profile) {
        if let Some(key) = key_of(self.branches, branch, outcome) {
            lock(&self.by_branch[branch]).entry(key).or_default().finished.append(profile);
        }
    }

    /// Each sum with its branch, and with the index of one of the `outcomes` that is in it.
    pub fn so_far(&self, outcomes: &[&Outcome]) -> Vec<(usize, usize, Profile)> {
        let mut all = Vec::new();
        for (branch, sums) in self.by_branch.iter().enumerate() {
            let (mut sums, mut seen) = (lock(sums), HashSet::default());
            for (index, outcome) in outcomes.iter().enumerate() {
                let key = key_of(self.branches, branch, outcome).filter(|key| seen.insert(key.clone()));
                all.extend(key.and_then(|key| sums.get_mut(&key)).map(|sum| (branch, index, sum.profile())));
            }
        }
        all
    }

    pub fn take_groups(&self, events: &MergedEvents<'_>) -> BreakdownSum {
        let mut sums = lock(&self.by_branch[0]);
        let sum = events.chosen[0].as_ref().and_then(|chosen| sums.get_mut(&chosen.key));
        sum.map(|sum| std::mem::take(&mut sum.groups)).unwrap_or_default()
    }

    /// By branch.
    pub fn into_profiles(self, events: &MergedEvents<'_>, outcomes: &[Outcome]) -> Vec<Profile> {
        let mut profiles = Vec::new();
        for (branch, sums) in self.by_branch.iter().enumerate() {
            let sum = events.chosen[branch].as_ref().and_then(|chosen| lock(sums).remove(&chosen.key));
            let mut profile = sum.unwrap_or_default().profile();
            // The order of the inputs, and not that of the threads, decides which event stands for a sum.
            let is_by_event = self.branches.is_by_event(branch);
            profile.header = ProfileHeader { events: Vec::new(), is_by_event, ..profile.header };
            let mut last: &[Arc<Event>] = &[];
            for outcome in outcomes.iter().filter(|outcome| events.takes(branch, outcome)) {
                if outcome.selected_by(branch) != last {
                    last = outcome.selected_by(branch);
                    last.iter().for_each(|event| profile.header.add_event(event));
                }
            }
            profiles.push(profile);
        }
        profiles
    }
}

/// The traces that have one key. The greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Votes {
    /// The traces of which the filters have left something.
    with_stacks: u64,
    all: u64,
    first: Reverse<usize>,
}

struct Chosen {
    key: Key,
    /// Of the first trace that has the key.
    event: Arc<Event>,
}

/// What each branch's merged profile weighs.
pub(super) struct MergedEvents<'a> {
    pub branches: &'a Branches,
    chosen: Vec<Option<Chosen>>,
}

impl<'a> MergedEvents<'a> {
    /// The event of the most traces; among equals, that of the earliest.
    pub fn choose(branches: &'a Branches, outcomes: &[Outcome]) -> Self {
        let mut events = Self { branches, chosen: Vec::new() };
        for branch in 0..branches.plans.len() {
            let mut votes: HashMap<Key, Votes> = HashMap::default();
            for (index, outcome) in outcomes.iter().enumerate() {
                let Some(key) = key_of(branches, branch, outcome) else { continue };
                if branch == 0 || events.takes(0, outcome) {
                    let votes =
                        votes.entry(key).or_insert(Votes { with_stacks: 0, all: 0, first: Reverse(index) });
                    votes.with_stacks += u64::from(!outcome.is_filtered_out(branch));
                    votes.all += 1;
                }
            }
            let winner = votes.into_iter().max_by_key(|&(_, votes)| votes);
            let event_of = |votes: Votes| outcomes[votes.first.0].selected_by(branch)[0].clone();
            events.chosen.push(winner.map(|(key, votes)| Chosen { key, event: event_of(votes) }));
        }
        events
    }

    pub fn event_of(&self, branch: usize) -> Option<&Arc<Event>> {
        self.chosen[branch].as_ref().map(|chosen| &chosen.event)
    }

    /// Whether a trace is in a branch's merged profile.
    pub fn takes(&self, branch: usize, outcome: &Outcome) -> bool {
        self.chosen[branch]
            .as_ref()
            .is_some_and(|chosen| key_of(self.branches, branch, outcome).as_ref() == Some(&chosen.key))
    }

    /// Whether its event keeps it out of every profile that is written.
    pub fn leaves_out(&self, outcome: &Outcome) -> bool {
        let is_accounted_for = |branch| self.takes(branch, outcome) || outcome.is_filtered_out(branch);
        !outcome.all_events.is_empty() && !self.branches.visible().any(is_accounted_for)
    }

    /// Whether some branch would take the trace if it were read for another of its events.
    pub fn could_take_more(&self, outcome: &Outcome) -> bool {
        let has_merged_event = |branch: usize| {
            let Some(merged) = self.event_of(branch) else { return false };
            outcome.all_events.iter().any(|event| self.branches.weighed(branch, event).adds_up_with(merged))
        };
        let can_choose = |branch: usize| {
            self.branches.plans[branch].has_one_sum && self.branches.takes_default_event(branch)
        };
        outcome.all_events.len() > 1
            && (0..self.chosen.len())
                .any(|branch| can_choose(branch) && !self.takes(branch, outcome) && has_merged_event(branch))
    }

    /// Branches that take of a trace only what adds up with their merged events.
    pub fn restricted(&self, mut branches: Branches) -> Branches {
        for branch in 0..self.chosen.len() {
            if let Some(event) = self.event_of(branch) {
                self.branches.restrict(&mut branches.requirements, branch, event);
            }
        }
        branches
    }
}
