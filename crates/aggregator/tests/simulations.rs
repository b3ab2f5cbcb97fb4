//! Seeded simulations of fleets, in which a change is planted or none is.

use std::ops::Range;
use std::sync::Arc;

use stackmill_aggregator::{Breakdown, NamedTrie, Naming, Profile, Root, Trie, outliers, shifts};
use stackmill_model::{Counts, Event, LabelKey, LabelSet, Location, ProfileHeader, SiteId};
use stackmill_testkit::Random;

const RUNS: u64 = 100;
const FUNCTIONS: usize = 40;
const CALLERS: usize = 5;
/// The function that has 2% of the samples.
const PLANTED: usize = 0;

/// What varies besides the planted function.
#[derive(Clone, Copy, Debug)]
struct Fleet {
    groups: usize,
    samples: f64,
    /// The part by which each function's cost varies from group to group; for the last function, three times that.
    variation: f64,
    /// How much of that carries over from one group to the next.
    memory: f64,
    /// The part by which a third of the functions rise and fall over a day of 24 groups.
    daily: f64,
}

const QUIET: Fleet = Fleet { groups: 24, samples: 5000.0, variation: 0.0, memory: 0.0, daily: 0.0 };

impl Fleet {
    /// `factor_of` gives the planted function's cost in each group, as a multiple of its usual one.
    fn simulate(self, seed: u64, factor_of: impl Fn(usize) -> f64) -> Breakdown {
        let mut random = Random::new(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let names = (0..FUNCTIONS)
            .map(|index| format!("f{index}"))
            .chain((0..CALLERS).map(|index| format!("caller{index}")));
        let locations: Arc<[_]> = names.map(|name| Arc::new(Location::named(name.as_bytes()))).collect();
        let others: f64 = (1..FUNCTIONS).map(|index| 1.0 / index as f64).sum();
        let mut noise = [(); FUNCTIONS].map(|()| random.normal());
        let mut profiles = Vec::new();
        for group in 0..self.groups {
            let (mut trie, event) = (Trie::default(), Arc::new(Event::unnamed()));
            let root = trie.root(Root { event: event.clone(), labels: LabelSet::default() });
            for (index, noise) in noise.iter_mut().enumerate() {
                *noise = self.memory * *noise + (1.0 - self.memory.powi(2)).sqrt() * random.normal();
                let mut share =
                    if index == PLANTED { 0.02 * factor_of(group) } else { 0.98 / index as f64 / others };
                share *= (self.variation * if index == FUNCTIONS - 1 { 3.0 } else { 1.0 } * *noise).exp();
                if index % 3 == 0 {
                    share *= 1.0 + self.daily * (std::f64::consts::TAU * group as f64 / 24.0).sin();
                }
                let samples = random.poisson(share * self.samples);
                let stack = [FUNCTIONS + index % CALLERS, index].map(|site| SiteId(site as u32));
                trie.enqueue(root, 0, &stack, Counts { weight: samples, samples }, 0);
            }
            let header = ProfileHeader { events: vec![event], ..ProfileHeader::default() };
            profiles.push(Profile::new(header, vec![NamedTrie::new(trie.freeze(), locations.clone())], 1));
        }
        Breakdown::of(&profiles, &LabelKey::File, &Naming::default())
    }

    /// Each shift's name, its steps and whether it is gradual, the largest first.
    fn largest_changes(
        self,
        seed: u64,
        factor_of: impl Fn(usize) -> f64,
    ) -> Vec<(String, Range<usize>, bool)> {
        let breakdown = self.simulate(seed, factor_of);
        let times = Vec::from_iter((0..self.groups).map(|group| group % 24));
        let found = shifts(&breakdown, &times, &vec![true; breakdown.stacks.names.len()]);
        found
            .into_iter()
            .map(|shift| (name_of(&breakdown, shift.name), shift.changed, shift.is_ramp))
            .collect()
    }

    /// The same in the order of time.
    fn changes(self, seed: u64, factor_of: impl Fn(usize) -> f64) -> Vec<(String, Range<usize>, bool)> {
        let mut found = self.largest_changes(seed, factor_of);
        found.sort_by_key(|(_, steps, _)| steps.start);
        found
    }

    /// Each shift's name and first step.
    fn shifts(self, seed: u64, factor_of: impl Fn(usize) -> f64) -> Vec<(String, usize)> {
        self.largest_changes(seed, factor_of)
            .into_iter()
            .map(|(name, steps, _)| (name, steps.start))
            .collect()
    }

    /// Each outlier's function and group.
    fn outliers(self, seed: u64, factor_of: impl Fn(usize) -> f64) -> Vec<(String, usize)> {
        let breakdown = self.simulate(seed, factor_of);
        outliers(&breakdown)
            .iter()
            .map(|outlier| (name_of(&breakdown, outlier.name), outlier.group))
            .collect()
    }
}

fn name_of(breakdown: &Breakdown, name: usize) -> String {
    String::from_utf8(breakdown.stacks.names[name].text.to_vec()).unwrap()
}

fn percent_of_runs(holds: impl Fn(u64) -> bool) -> u64 {
    (0..RUNS).filter(|&seed| holds(seed)).count() as u64 * 100 / RUNS
}

/// `rates` has, for each fleet, in how many runs the planted change was found, and in how many something was where none is.
fn check(rates: &[(Fleet, u64, u64)]) {
    let lines = Vec::from_iter(
        rates.iter().map(|(fleet, found, alarms)| format!("{found}% found, {alarms}% false: {fleet:?}")),
    );
    println!("{}", lines.join("\n"));
    assert!(rates.iter().all(|&(_, found, alarms)| found >= 95 && alarms <= 5));
}

#[test]
fn trend_finds_a_doubling_on_its_step_and_nothing_else() {
    let fleets = [
        QUIET,
        Fleet { groups: 7, samples: 20_000.0, variation: 0.03, ..QUIET },
        Fleet { groups: 48, variation: 0.1, ..QUIET },
        Fleet { groups: 48, samples: 100_000.0, variation: 0.08, memory: 0.5, ..QUIET },
        Fleet { groups: 96, samples: 20_000.0, variation: 0.05, daily: 0.25, ..QUIET },
    ];
    check(&fleets.map(|fleet| {
        let start = |seed: u64| fleet.groups / 4 + 1 + seed as usize % (fleet.groups / 2);
        let planted = |seed| fleet.shifts(seed, |group| if group < start(seed) { 1.0 } else { 2.0 });
        let found = percent_of_runs(|seed| planted(seed).first() == Some(&("f0".to_owned(), start(seed))));
        (fleet, found, percent_of_runs(|seed| !fleet.shifts(seed, |_| 1.0).is_empty()))
    }));
}

#[test]
fn trend_finds_where_growth_starts_and_a_change_that_was_undone() {
    let fleet = Fleet { groups: 60, samples: 20_000.0, variation: 0.05, ..QUIET };
    let starts_near = |found: Vec<(String, usize)>, slack| matches!(&found[..], [(name, start), ..] if name == "f0" && start.abs_diff(20) <= slack);
    let ramp = |group: usize| 1.0 + group.saturating_sub(19) as f64 / 30.0;
    assert!(percent_of_runs(|seed| starts_near(fleet.shifts(seed, ramp), 8)) >= 90);
    let pulse = |group| if (20..30).contains(&group) { 2.0 } else { 1.0 };
    assert!(percent_of_runs(|seed| starts_near(fleet.shifts(seed, pulse), 0)) >= 95);
}

#[test]
fn trend_finds_each_of_several_changes_and_no_other_function() {
    /// The planted cost from each step on, and the steps at which changes start and are undone.
    type Case = (&'static str, &'static [(usize, f64)], &'static [(usize, usize)]);
    let cases: [Case; 5] = [
        ("up and partly down", &[(30, 15.0), (50, 5.0)], &[(30, 84), (50, 84)]),
        ("two rises", &[(20, 3.0), (60, 7.5)], &[(20, 84), (60, 84)]),
        ("two doublings", &[(28, 2.0), (56, 4.0)], &[(28, 84), (56, 84)]),
        ("two incidents", &[(15, 10.0), (25, 1.0), (55, 10.0), (65, 1.0)], &[(15, 25), (55, 65)]),
        ("one step", &[(40, 20.0), (41, 1.0)], &[(40, 41)]),
    ];
    let plain = Fleet { groups: 84, variation: 0.05, ..QUIET };
    let mut rates = Vec::new();
    for fleet in [plain, Fleet { samples: 20_000.0, daily: 0.25, ..plain }] {
        for (name, costs, expected) in cases {
            let factor_of =
                |group| costs.iter().rfind(|(start, _)| *start <= group).map_or(1.0, |cost| cost.1);
            let is_right = |&seed: &u64| {
                let found = fleet.changes(seed, factor_of);
                let as_expected = |&(start, end): &(usize, usize)| ("f0".to_owned(), start..end, false);
                found == Vec::from_iter(expected.iter().map(as_expected))
            };
            rates.push((name, fleet.daily, (0..20).filter(is_right).count()));
        }
    }
    assert!(rates.iter().all(|&(.., right)| right >= 18), "{rates:?}");
}

#[test]
fn trend_follows_a_leak_with_restarts() {
    let fleet = Fleet { groups: 84, variation: 0.05, ..QUIET };
    let is_right = |seed| {
        let found = fleet.changes(seed, |group| 1.0 + (group % 30) as f64 / 3.0);
        let has_edge = |step| found.iter().any(|(_, steps, _)| steps.start == step || steps.end == step);
        let ramps = found.iter().filter(|(.., is_ramp)| *is_ramp).count();
        found.iter().all(|(name, ..)| name == "f0") && ramps == 3 && has_edge(30) && has_edge(60)
    };
    assert!(percent_of_runs(is_right) >= 90);
}

#[test]
fn trend_finds_several_changes_among_many_steps() {
    let fleet = Fleet { groups: 1000, variation: 0.05, ..QUIET };
    let found =
        fleet.changes(1, |group| 1.0 + 2.0 * f64::from(u8::from(group >= 333) + 2 * u8::from(group >= 701)));
    assert_eq!(found, [333, 701].map(|start| ("f0".to_owned(), start..1000, false)));
}

#[test]
fn trend_takes_wandering_for_ordinary_variation() {
    let fleet = Fleet { groups: 84, samples: 100_000.0, variation: 0.1, memory: 0.6, ..QUIET };
    let alarms = percent_of_runs(|seed| !fleet.shifts(seed, |_| 1.0).is_empty());
    assert!(alarms <= 5, "{alarms}");
}

#[test]
fn outliers_finds_one_odd_host_in_twenty_and_nothing_else() {
    let twenty = Fleet { groups: 20, ..QUIET };
    let fleets = [
        (Fleet { samples: 8000.0, ..twenty }, 2.0),
        (Fleet { samples: 20_000.0, variation: 0.05, ..twenty }, 2.0),
        (Fleet { samples: 1e6, variation: 0.15, ..twenty }, 4.0),
        (Fleet { groups: 5, samples: 20_000.0, variation: 0.05, ..twenty }, 4.0),
        (Fleet { groups: 3, samples: 12_000.0, ..twenty }, 25.0),
        (Fleet { groups: 3, samples: 12_000.0, variation: 0.05, ..twenty }, 25.0),
    ];
    check(&fleets.map(|(fleet, factor)| {
        let odd = |seed: u64| seed as usize % fleet.groups;
        let planted = |seed| fleet.outliers(seed, |group| if group == odd(seed) { factor } else { 1.0 });
        let found = percent_of_runs(|seed| planted(seed).first() == Some(&("f0".to_owned(), odd(seed))));
        (fleet, found, percent_of_runs(|seed| !fleet.outliers(seed, |_| 1.0).is_empty()))
    }));
}
