//! The differential flame graph. Red grew, blue shrank, and teal has vanished.

use std::io::{self, Write};

use stackmill_model::text::percent;
use stackmill_model::{Comparison, Unit, ValueType};

use super::colour::Colour;
use super::{GraphStyle, amount, draw};
use crate::table::format_weight;
use crate::writer::Caption;

pub(crate) fn write(comparison: &Comparison, caption: &Caption, out: &mut dyn Write) -> io::Result<()> {
    let totals =
        |node: usize| [0, 1].map(|side| comparison.compared_value(side, comparison.sides[node][side].total));
    let owns =
        |node: usize| [0, 1].map(|side| comparison.compared_value(side, comparison.sides[node][side].own));
    let change = |[before, after]: [f64; 2]| {
        if comparison.is_absolute {
            let sign = if after < before { '-' } else { '+' };
            let [before, after, size] = [before, after, (after - before).abs()]
                .map(|weight| with_unit(&comparison.value_types[1], weight));
            format!("{before} → {after}, {sign}{size}")
        } else {
            format!("{before:.2}% → {after:.2}%, {:+.2}", after - before)
        }
    };
    let has_vanished = |node: usize| matches!(comparison.sides[node], [before, after] if before.total > 0 && after.total == 0);
    let details = |node| {
        format!(
            "{}total {}; self {}",
            if has_vanished(node) { "vanished; " } else { "" },
            change(totals(node)),
            change(owns(node))
        )
    };
    // A change under 2% of the whole never gets the full colour, so that noise stays pale.
    let changes = (1..comparison.sides.len()).map(|node| (totals(node)[1] - totals(node)[0]).abs());
    let largest = changes.fold(0.02 * totals(0)[0].max(totals(0)[1]), f64::max).max(f64::MIN_POSITIVE);
    let colour = |node| {
        if has_vanished(node) {
            Colour::VANISHED
        } else {
            Colour::of_change((totals(node)[1] - totals(node)[0]) / largest)
        }
    };
    let [before, after] =
        [0, 1].map(|side| amount(&comparison.value_types[side], comparison.sides[0][side].total));
    let what = if comparison.is_absolute { "weight" } else { "share" };
    let subtitle = format!(
        "{before} → {after} · red grew in {what}, blue shrank, teal vanished · widths are the larger of before and after"
    );
    let shares = |node: usize| {
        [0, 1].map(|side| percent(comparison.sides[node][side].total, comparison.sides[0][side].total))
    };
    draw(
        &comparison.union,
        caption,
        &GraphStyle { details: &details, colour: &colour, shares: Some(&shares), subtitle },
        out,
    )
}

fn with_unit(value_type: &ValueType, weight: f64) -> String {
    let rounded = (weight * 1e9).round() / 1e9;
    match value_type.unit {
        Unit::Samples => format!("{rounded} samples"),
        Unit::Events => format!("{rounded} {}", value_type.event),
        unit => format_weight(weight, unit.name()),
    }
}
