//! Gives a function's lines their text, and adds the lines around them.

use std::collections::BTreeMap;

use stackmill_model::Text;
use stackmill_symbolizer::ModuleRegistry;

use super::answer::{AnnotatedLine, InlinedCall};
use super::lossy;
use super::sources::Sources;
use super::weights::{LineWeights, Lines};
use crate::amount::Amount;

/// How many lines are shown before and after each that has weight.
const CONTEXT: u32 = 3;
/// A gap of up to this many lines is shown whole.
const MAX_GAP: u32 = 30;

pub(super) fn of(
    lines: &Lines,
    sources: &mut Sources<'_>,
    registry: &ModuleRegistry,
    amount: &dyn Fn(u64) -> Amount,
) -> Vec<AnnotatedLine> {
    let mut all = BTreeMap::<(&Text, u32), Option<&LineWeights>>::new();
    let mut previous = None;
    for ((file, number), weights) in lines {
        if let Some(source) = sources.find(file, &weights.location, registry).filter(|_| *number > 0) {
            let first = match previous.replace((file, *number)) {
                Some((earlier_file, earlier)) if earlier_file == file && number - earlier <= MAX_GAP => {
                    earlier
                }
                _ => number.saturating_sub(CONTEXT).max(1),
            };
            for around in first..=number.saturating_add(CONTEXT).min(source.len() as u32) {
                all.entry((file, around)).or_default();
            }
        }
        all.insert((file, *number), Some(weights));
    }
    all.into_iter()
        .map(|((file, number), weights)| line(file, number, weights, sources, registry, amount))
        .collect()
}

fn line(
    file: &Text,
    number: u32,
    weights: Option<&LineWeights>,
    sources: &mut Sources<'_>,
    registry: &ModuleRegistry,
    amount: &dyn Fn(u64) -> Amount,
) -> AnnotatedLine {
    let mut inlined = Vec::new();
    for (name, lines) in weights.iter().flat_map(|weights| weights.inlined.values()) {
        let describe = |((file, number), weights): (&(Text, u32), &LineWeights)| {
            sources.find(file, &weights.location, registry);
            line(file, *number, Some(weights), sources, registry, amount)
        };
        inlined.push(InlinedCall {
            name: lossy(&name.short_text()),
            lines: lines.iter().map(describe).collect(),
        });
    }
    let sums = weights.map(|weights| weights.weights).unwrap_or_default();
    AnnotatedLine {
        file: lossy(file),
        line: number,
        text: sources.line(file, number),
        own: amount(sums.own),
        total: amount(sums.total),
        inlined,
    }
}
