//! Divides a series that changes several times into level and sloping pieces.
//!
//! The noise is first judged by the differences between neighbours, which a few changes cannot raise. That understates the
//! noise of a series that wanders, so it is judged again by what each division leaves, until the division holds.

use std::ops::Range;

use super::{DEVIATION_PER_MAD, autocorrelation, mean, median};

/// Another piece has to fit better by this many variances.
pub(super) const PIECE_PENALTY: f64 = 25.0;
/// A slope costs this part of that.
const SLOPE_COST: f64 = 0.8;
/// A difference between neighbours of this many standard deviations is plainly a jump.
const PLAIN_JUMP: f64 = 4.0;
const MIN_SLOPING: usize = 5;
/// What changes more often than this varies as a matter of course.
const MAX_PIECES: usize = 16;
/// A long series is first divided only at this many even places, and at as many of its largest jumps.
const EDGES: usize = 64;
const MAX_ROUNDS: usize = 8;
/// Fewer values cannot show that they wander.
const MIN_WANDERING: usize = 16;

/// What is known of a series' noise before it is fitted.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    pub least_variance: f64,
    /// The autocorrelation of most series.
    pub wandering: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub range: Range<usize>,
    /// The fitted value at its start, and the rise with each step. A level piece has exactly none.
    pub first: f64,
    pub slope: f64,
}

impl Piece {
    pub fn at(&self, index: usize) -> f64 {
        self.first + self.slope * (index - self.range.start) as f64
    }

    pub fn last(&self) -> f64 {
        self.at(self.range.end - 1)
    }
}

pub(super) struct Division {
    pub pieces: Vec<Piece>,
    pub residuals: Vec<f64>,
    /// The weighted sum of the squared residuals.
    pub squares: f64,
    pub degrees: f64,
    /// What a piece had to gain.
    pub penalty: f64,
}

/// The weighted sums before each index: of 1, x, x², y, xy and y², where x is the index and y the value.
struct Sums(Vec<[f64; 6]>);

impl Sums {
    fn of(values: &[f64], weights: &[f64]) -> Self {
        let mut all = vec![[0.0; 6]];
        for (index, (&y, weight)) in values.iter().zip(weights).enumerate() {
            let x = index as f64;
            let terms = [1.0, x, x * x, y, x * y, y * y];
            all.push(std::array::from_fn(|term| all[index][term] + weight * terms[term]));
        }
        Self(all)
    }

    /// The best piece for a range, and its sum of squares with its penalties.
    fn piece(&self, range: Range<usize>, penalty: f64) -> (Piece, f64) {
        let (from, to) = (&self.0[range.start], &self.0[range.end]);
        let weight = (to[0] - from[0]).max(1e-12);
        let (x, y) = ((to[1] - from[1]) / weight, (to[3] - from[3]) / weight);
        let (xx, xy) = (to[2] - from[2] - weight * x * x, to[4] - from[4] - weight * x * y);
        let mut cost = to[5] - from[5] - weight * y * y + penalty;
        let mut slope = 0.0;
        if range.end - range.start >= MIN_SLOPING && xx > 1e-3 && xy * xy / xx > SLOPE_COST * penalty {
            slope = xy / xx;
            cost += SLOPE_COST * penalty - xy * slope;
        }
        (Piece { first: y + slope * (range.start as f64 - x), slope, range }, cost)
    }

    fn cost(&self, range: Range<usize>, penalty: f64) -> f64 {
        let (_, cost) = self.piece(range, penalty);
        cost
    }

    /// The cheapest division at some of the `edges`, which run from 0 to the length.
    fn divide(&self, edges: &[usize], penalty: f64) -> Vec<Piece> {
        // For each edge, the least cost of all before it, and the edge at which the last of those pieces starts.
        let mut least_costs = vec![f64::INFINITY; edges.len()];
        let mut last_starts = vec![0; edges.len()];
        least_costs[0] = 0.0;
        for end in 1..edges.len() {
            for start in 0..end {
                let cost = least_costs[start] + self.cost(edges[start]..edges[end], penalty);
                if cost < least_costs[end] {
                    least_costs[end] = cost;
                    last_starts[end] = start;
                }
            }
        }
        let mut edge = edges.len() - 1;
        let mut cuts = vec![self.0.len() - 1];
        while edge > 0 {
            edge = last_starts[edge];
            cuts.push(edges[edge]);
        }
        cuts.reverse();
        // The best place can lie between two edges.
        for index in 1..cuts.len() - 1 {
            let (start, end) = (cuts[index - 1], cuts[index + 1]);
            let cost = |cut| self.cost(start..cut, penalty) + self.cost(cut..end, penalty);
            let places = (start + 1..end).map(|cut| (cost(cut), cut));
            cuts[index] = places.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(cuts[index], |(_, cut)| cut);
        }
        cuts.windows(2).map(|pair| self.piece(pair[0]..pair[1], penalty).0).collect()
    }
}

/// How far each value lies from the one before it, on the scale of one value's noise.
fn jumps(values: &[f64], weights: &[f64]) -> Vec<f64> {
    let jump = |index: usize| {
        (values[index] - values[index - 1]).abs() / (1.0 / weights[index] + 1.0 / weights[index - 1]).sqrt()
    };
    (1..values.len()).map(jump).collect()
}

/// The standard deviation of a value's noise, which a few changes cannot raise.
fn deviation(jumps: &[f64], least_variance: f64) -> f64 {
    (DEVIATION_PER_MAD * median(jumps.iter().copied())).max(least_variance.sqrt())
}

/// How much a value's noise is like that of the one before it, judged by how much further values lie apart at two steps
/// than at one. Unlike the residuals of a fit, that does not depend on which changes have been found.
pub(super) fn wandering(values: &[f64]) -> f64 {
    let spread_at = |lag: usize| {
        let differences = values.iter().zip(values.iter().skip(lag)).map(|(earlier, later)| later - earlier);
        let centre = median(differences.clone());
        let mut squares = Vec::from_iter(differences.map(|difference| (difference - centre).powi(2)));
        // The largest may be changes.
        squares.sort_by(f64::total_cmp);
        mean(&squares[..squares.len() * 4 / 5])
    };
    if values.len() < MIN_WANDERING { 0.0 } else { (spread_at(2) + 1e-9) / (spread_at(1) + 1e-9) - 1.0 }
}

/// The values as they would be without their plain jumps.
pub(super) fn without_jumps(values: &[f64], weights: &[f64], least_variance: f64) -> Vec<f64> {
    let jumps = jumps(values, weights);
    let limit = PLAIN_JUMP * deviation(&jumps, least_variance);
    let mut rest = values.to_vec();
    let mut offset = 0.0;
    for index in 1..values.len() {
        if jumps[index - 1] > limit {
            offset += values[index] - values[index - 1];
        }
        rest[index] -= offset;
    }
    rest
}

fn edges(jumps: &[f64]) -> Vec<usize> {
    let len = jumps.len() + 1;
    if len <= 2 * EDGES {
        return Vec::from_iter(0..=len);
    }
    let mut edges = Vec::from_iter(1..len);
    edges.sort_by(|&a, &b| jumps[b - 1].total_cmp(&jumps[a - 1]));
    edges.truncate(EDGES);
    edges.extend((0..=EDGES).map(|index| index * len / EDGES));
    edges.sort_unstable();
    edges.dedup();
    edges
}

impl Division {
    /// `None` unless the values fall into a few pieces.
    pub fn of(values: &[f64], weights: &[f64], noise: Noise) -> Option<Self> {
        let (sums, jumps) = (Sums::of(values, weights), jumps(values, weights));
        let edges = edges(&jumps);
        // Values that wander lie further from their mean than from each other, and count as fewer.
        let inflation = (1.0 + noise.wandering) / (1.0 - noise.wandering).powi(2);
        let mut penalty = PIECE_PENALTY * inflation * deviation(&jumps, noise.least_variance).powi(2);
        for _ in 0..MAX_ROUNDS {
            let pieces = sums.divide(&edges, penalty);
            let slopes = pieces.iter().filter(|piece| piece.slope != 0.0).count();
            // Each piece has a level, and each but the first a place.
            let degrees = values.len() as f64 - (2 * pieces.len() - 1 + slopes) as f64;
            if pieces.len() < 2 || degrees < 1.0 {
                return None;
            }
            let fitted = pieces.iter().flat_map(|piece| piece.range.clone().map(|index| piece.at(index)));
            let residuals = Vec::from_iter(values.iter().zip(fitted).map(|(value, fitted)| value - fitted));
            let squares: f64 = residuals.iter().zip(weights).map(|(rest, weight)| weight * rest * rest).sum();
            let likeness = autocorrelation(&residuals, weights);
            let needed = PIECE_PENALTY * squares / degrees * (1.0 + likeness) / (1.0 - likeness);
            if needed <= 1.05 * penalty {
                let is_few = pieces.len() <= (values.len() / 4).clamp(3, MAX_PIECES);
                return is_few.then_some(Self { pieces, residuals, squares, degrees, penalty });
            }
            penalty = needed;
        }
        None
    }
}
