//! The answer to a selection: its heat map, threads, bars and functions. `page/offline.js` gives the same.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use stackmill_aggregator::{HeatGrid, Selection, Totals, callees, callers, functions, outermost};
use stackmill_model::{StackTree, Timeline};

use crate::flame::FlameGraph;
use crate::names::PageNames;
use crate::query::PageQuery;

const ROWS: usize = 200;
const DEFAULT_PIXELS: f64 = 1200.0;

pub(crate) fn answer(
    timeline: &Timeline,
    page_names: &PageNames,
    query: &PageQuery<'_>,
) -> Result<Value, String> {
    let names = &timeline.stacks.names;
    let amount = |weight| timeline.stacks.value_type.decimal(weight).to_f64();
    let focus = query.matches("focus", timeline)?;
    let search = query.matches("search", timeline)?;
    let hidden = query.matches("hide", timeline)?.unwrap_or_else(|| vec![false; names.len()]);
    let selection = Selection::new(timeline, focus.as_deref());
    let threads = query.threads(timeline);
    let times = query.range("time")?;
    let versus = query.range("versus")?;
    let mut sides = vec![selection.stacks(times.as_ref(), &threads, &hidden)];
    if let Some(versus) = &versus {
        sides.push(selection.stacks(Some(versus), &threads, &hidden));
    }

    let span = query.range("span")?.or(timeline.span.clone()).filter(|_| timeline.span.is_some());
    let heat = span.map(|span| HeatGrid::over(&span, timeline.resolution)).map(|grid| {
        let cells = Vec::from_iter(selection.heat(grid, &threads).into_iter().map(amount));
        json!({ "from": grid.from, "cell": grid.cell, "rows": HeatGrid::ROWS, "cells": cells })
    });

    let zoom =
        query.last("zoom").unwrap_or_default().split('.').map_while(|key| u64::from_str_radix(key, 36).ok());
    let path = Vec::from_iter(zoom.map(|wanted| move |name: u32| page_names.has_key(name as usize, wanted)));
    let pixels = query.last("pixels").and_then(|pixels| pixels.parse().ok()).unwrap_or(DEFAULT_PIXELS);
    let layout = FlameGraph::new(&sides, query.last("inverted").is_some())
        .lay_out(&path, 1.0 / pixels.clamp(100.0, 10_000.0));
    let mut used =
        BTreeSet::from_iter(layout.bars.iter().filter_map(|bar| bar.name.map(|name| name as usize)));
    let bars = layout.bars.iter().map(|bar| {
        let [[total, total_before], [own, own_before]] =
            [bar.totals, bar.owns].map(|weights| weights.map(amount));
        json!([bar.name, bar.depth, bar.start as f32, bar.width as f32, own, total, own_before, total_before])
    });

    let sort = query.last("sort").unwrap_or("self");
    let mut list = |totals_of: &dyn Fn(&StackTree) -> Vec<Totals>, only: Option<&[bool]>, sort| {
        let rows = ranked(&sides, totals_of, only, sort);
        used.extend(rows.iter().take(ROWS).map(|&(name, _)| name));
        let shown = rows.iter().take(ROWS).map(|&(name, weights)| {
            let [own, total, own_before, total_before] = weights.map(amount);
            json!([name, own, total, own_before, total_before])
        });
        json!({ "count": rows.len(), "rows": Vec::from_iter(shown) })
    };
    let chosen = query.last("function").and_then(|key| u64::from_str_radix(key, 36).ok());
    let chosen = chosen.and_then(|wanted| (0..names.len()).find(|&name| page_names.has_key(name, wanted)));
    let all = list(&functions, search.as_deref(), sort);
    let neighbours = chosen.map(|chosen| {
        let flags = Vec::from_iter((0..names.len()).map(|name| name == chosen));
        let [callers, callees] =
            [callers, callees].map(|of| list(&|stacks| of(stacks, &flags), None, "total"));
        json!({ "name": chosen, "callers": callers, "callees": callees })
    });
    if let Some(chosen) = chosen {
        used.insert(chosen);
    }

    let mut by_thread = selection.thread_weights(times.as_ref());
    if let Some(versus) = &versus {
        for (weight, more) in by_thread.iter_mut().zip(selection.thread_weights(Some(versus))) {
            *weight = weight.saturating_add(more);
        }
    }
    let tree = &sides[0].tree;
    let matched =
        search.as_ref().map(|flags| amount(outermost(tree, flags).map(|node| tree.nodes[node].total).sum()));
    Ok(json!({
        "total": amount(tree.total()),
        "before": sides.get(1).map(|side| amount(side.tree.total())),
        "samples": tree.nodes.iter().map(|node| node.own.samples).sum::<u64>(),
        "heat": heat,
        "threads": Vec::from_iter(by_thread.into_iter().map(amount)),
        "bars": Vec::from_iter(bars),
        "zoomed": layout.zoomed,
        "cut": layout.is_cut,
        "matched": matched,
        "matches": Vec::from_iter(used.iter().filter(|&&name| search.as_ref().is_some_and(|flags| flags[name]))),
        "functions": all,
        "neighbours": neighbours,
        "names": Map::from_iter(used.iter().map(|&name| (name.to_string(), page_names.json(timeline, name)))),
    }))
}

/// Each function with its self and total, and those of the other side. A comparison is ordered by change of share.
fn ranked(
    sides: &[StackTree],
    totals_of: &dyn Fn(&StackTree) -> Vec<Totals>,
    only: Option<&[bool]>,
    sort: &str,
) -> Vec<(usize, [u64; 4])> {
    let totals_by_side = Vec::from_iter(sides.iter().map(totals_of));
    let names = &sides[0].names;
    let weights = |name: usize| {
        let [now, before] =
            [0, 1].map(|side| totals_by_side.get(side).map_or(Totals::default(), |totals| totals[name]));
        (name, [now.own, now.total, before.own, before.total].map(|counts| counts.weight))
    };
    let listed =
        (0..names.len()).filter(|&name| names[name].origin.is_some() && only.is_none_or(|flags| flags[name]));
    let mut rows = Vec::from_iter(listed.map(weights).filter(|(_, weights)| *weights != [0; 4]));
    let share = |side: usize, weight: u64| {
        sides.get(side).map_or(0.0, |stacks| weight as f64 / stacks.tree.total().max(1) as f64)
    };
    let size = |weights: &[u64; 4], column: usize| {
        (share(0, weights[column]) - share(1, weights[column + 2])).abs().to_bits()
    };
    if sort != "name" {
        let column = usize::from(sort == "total");
        rows.sort_by_key(|(_, weights)| Reverse((size(weights, column), size(weights, 1 - column))));
    }
    rows
}
