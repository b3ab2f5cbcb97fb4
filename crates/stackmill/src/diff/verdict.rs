//! The gate: whether the runs after weigh more than those before, and which functions explain it.

use regex::bytes::RegexSet;
use serde::Serialize;
use stackmill_aggregator::{Breakdown, FunctionRuns, Interval, compare_functions, matching};
use stackmill_model::FrameName;

/// Runs count as the same if they show no change, and rule out one of this many percent.
const SAME_WITHIN: f64 = 5.0;
/// With fewer than two runs, nothing tells how many would do. This many suit runs that vary by 2%.
const USUAL_RUNS: usize = 5;
/// A function explains a change if it has this part of it.
const MIN_PART: f64 = 0.05;

/// What the runs say about the weight of all stacks, or of those that were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// The whole interval of the change lies above the percentage that is allowed.
    Slower,
    /// The whole interval lies below 0.
    Faster,
    /// The whole interval lies within what is allowed; or it holds 0, and reaches no further than 5%.
    Same,
    /// The runs are too few or too different to tell.
    Unsure,
}

/// The change of the mean weight of a run, in percent. JSON has `null` for a rise from nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TotalChange {
    /// The mean weight before.
    pub before: f64,
    /// The mean weight after.
    pub after: f64,
    /// The best estimate.
    pub change: f64,
    /// The lower end of its 95% interval. There is none unless each side has two runs.
    pub low: Option<f64>,
    /// The upper end.
    pub high: Option<f64>,
    /// If the verdict is unsure, about how many runs a side would settle it.
    pub runs_needed: Option<usize>,
}

/// A function of the program's own that explains a change. Its weight is that of the stacks in which it is the
/// innermost such function, so it includes its calls of libraries and of the kernel.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// The function's name, without what differs from run to run.
    pub name: String,
    /// The function's mean weight before.
    pub before: f64,
    /// The function's mean weight after.
    pub after: f64,
    /// Whether the variation between runs fails to explain its change.
    pub significant: bool,
    #[serde(skip)]
    pub(super) frame: FrameName,
}

/// The first `before` groups are the runs before. Returns `None` if no function matches.
pub(super) fn interval_of(runs: &Breakdown, before: usize, function: Option<&RegexSet>) -> Option<Interval> {
    let weights = match function.map(|patterns| matching(&runs.stacks, patterns)) {
        Some(marks) if !marks.contains(&true) => return None,
        Some(marks) => runs.weights_under(&marks),
        None => runs.groups.iter().map(|group| group.weight).collect(),
    };
    Some(runs.compare_runs(&Vec::from_iter(weights.into_iter().map(|weight| weight as f64)), before, false))
}

/// `allowed` is the rise in percent that is not yet slower.
pub(super) fn judge(interval: &Interval, allowed: f64) -> (Verdict, TotalChange) {
    let (change, bounds) =
        (100.0 * interval.change(), interval.bounds().map(|ends| ends.map(|end| 100.0 * end)));
    let verdict = match bounds {
        Some([low, _]) if low > allowed => Verdict::Slower,
        Some([_, high]) if high < 0.0 => Verdict::Faster,
        Some([_, high]) if high <= allowed => Verdict::Same,
        Some([low, high]) if (-SAME_WITHIN..=0.0).contains(&low) && high <= SAME_WITHIN => Verdict::Same,
        _ => Verdict::Unsure,
    };
    // The interval has to shrink until it meets one of the conditions above.
    let as_same = Some(SAME_WITHIN - change.abs()).filter(|&room| room > change.abs());
    let half_width = (change - allowed).abs().max(as_same.unwrap_or(0.0)).max(0.5);
    let runs_needed =
        (verdict == Verdict::Unsure).then(|| interval.runs_for(half_width / 100.0).unwrap_or(USUAL_RUNS));
    let ([before, after], [low, high]) = (interval.means, bounds.map_or([None; 2], |ends| ends.map(Some)));
    (verdict, TotalChange { before, after, change, low, high, runs_needed })
}

/// `own_runs` are the runs without the frames of libraries and of the kernel. Those that changed most come first.
pub(super) fn causes(own_runs: &Breakdown, before: usize, total: &TotalChange) -> Vec<Cause> {
    let whole = total.after - total.before;
    let change_of = |function: &FunctionRuns| function.own[1] - function.own[0];
    let mut functions = compare_functions(own_runs, before, false);
    // Where the whole has hardly changed, only what is certain explains anything.
    let is_certain =
        total.low.zip(total.high).is_some_and(|(low, high)| low > 0.0 || high < 0.0) || total.low.is_none();
    functions.retain(|function| {
        function.is_own_significant || is_certain && change_of(function) / whole >= MIN_PART
    });
    functions.sort_by(|a, b| {
        let rank = |function| (change_of(function) * whole >= 0.0, change_of(function).abs());
        rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal)
    });
    let cause = |function: FunctionRuns| {
        let frame = own_runs.stacks.names[function.name].clone();
        let [before, after] = function.own;
        let name = String::from_utf8_lossy(&frame.text).into_owned();
        Cause { name, before, after, significant: function.is_own_significant, frame }
    };
    functions.into_iter().filter(|function| change_of(function) != 0.0).map(cause).collect()
}

#[cfg(test)]
mod tests {
    use stackmill_testkit::Random;

    use super::*;

    /// In how many of 1,000 trials five runs a side, which vary by 2%, are called slower.
    fn times_slower(factor: f64, allowed: f64) -> usize {
        let mut random = Random::new(5);
        let mut trial = || {
            let [before, after] =
                [1.0, factor].map(|mean| [(); 5].map(|()| mean * (1.0 + 0.02 * random.normal())));
            judge(&Interval::of([&before, &after], [0.0; 2]), allowed).0
        };
        (0..1000).filter(|_| trial() == Verdict::Slower).count()
    }

    #[test]
    fn the_gate_finds_a_rise_and_seldom_fails_the_same_and_never_a_speed_up() {
        assert!(times_slower(1.0, 0.0) <= 50, "{}", times_slower(1.0, 0.0));
        assert!(times_slower(1.08, 0.0) >= 990);
        assert!(times_slower(1.08, 2.0) >= 900, "{}", times_slower(1.08, 2.0));
        assert_eq!([0.95, 0.8, 0.25].map(|factor| times_slower(factor, 0.0)), [0; 3]);
    }
}
