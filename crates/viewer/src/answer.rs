//! The answer to a selection: its heat map, threads, bars and functions. `page/offline.js` gives the same.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use stackmill_aggregator::{HeatGrid, Selection, Totals, callees, callers, functions, outermost};
use stackmill_model::{StackTree, Timeline};

use crate::chart::{MAX_CHART_SAMPLES, lay_out_chart};
use crate::choice::Choice;
use crate::flame::{FlameBar, FlameGraph, FlameLayout};
use crate::lanes::{Lanes, Step};
use crate::names::PageNames;
use crate::query::PageQuery;
use crate::tables::{ranked, significant_changes};

const ROWS: usize = 200;
const DEFAULT_PIXELS: f64 = 1200.0;

struct Answer<'a> {
    timeline: &'a Timeline,
    choice: &'a Choice<'a>,
    sides: &'a [StackTree],
    /// The names that it has referred to so far.
    used: BTreeSet<usize>,
}

pub(crate) fn answer(timeline: &Timeline, names: &PageNames, query: &PageQuery<'_>) -> Result<Value, String> {
    let choice = Choice::of(timeline, names, query)?;
    let (sides, marked) = (choice.sides(), choice.marked());
    let mut answer = Answer { timeline, choice: &choice, sides: &sides, used: BTreeSet::new() };

    let span = query.range("span")?.or(timeline.span.clone()).filter(|_| timeline.span.is_some());
    let grid = span.map(|span| HeatGrid::over(&span, timeline.resolution));
    let heat = grid.map(|grid| answer.heat(grid, marked.as_ref()));
    let lanes =
        grid.filter(|_| query.last("when") == Some("lanes")).map(|grid| answer.lanes(grid, marked.as_ref()));

    let samples = sides[0].tree.nodes.iter().fold(0u64, |sum, node| sum.saturating_add(node.own.samples));
    let can_chart = grid.is_some()
        && timeline.resolution == 1
        && samples <= MAX_CHART_SAMPLES
        && sides.len() == 1
        && choice.group.is_none();
    let layout = answer.layout(names, query, can_chart);
    let bars = Vec::from_iter(layout.bars.iter().map(|bar| answer.bar(bar)));

    let all = answer.list(&functions, choice.search.as_deref(), query.last("sort").unwrap_or("self"));
    let neighbours = choice.function.map(|function| answer.neighbours(function));
    let matched = |side: usize| {
        let (tree, flags) = (&sides.get(side)?.tree, choice.search.as_ref()?);
        Some(answer.amount(outermost(tree, flags).map(|node| tree.nodes[node].total).sum()))
    };
    let is_match = |&&name: &&usize| choice.search.as_ref().is_some_and(|flags| flags[name]);
    let described = answer.used.iter().map(|&name| (name.to_string(), json!(names.describe(timeline, name))));
    let weights = answer.track_weights(&choice.selection);
    let mut threads = vec![0u64; timeline.threads.len()];
    for (track, &weight) in timeline.tracks.iter().zip(&weights) {
        threads[track.thread as usize] = threads[track.thread as usize].saturating_add(weight);
    }
    Ok(json!({
        "total": answer.amount(sides[0].tree.total()),
        "before": sides.get(1).map(|side| answer.amount(side.tree.total())),
        "samples": samples,
        "heat": heat,
        "lanes": lanes,
        "threads": answer.amounts(threads),
        "tracks": answer.amounts(weights),
        "marked_tracks": marked.as_ref().map(|marked| answer.amounts(answer.track_weights(marked))),
        "bars": bars,
        "zoomed": layout.zoomed,
        "cut": layout.is_cut,
        "can_chart": can_chart,
        "matched": matched(0),
        "matched_before": matched(1),
        "matches": Vec::from_iter(answer.used.iter().filter(is_match)),
        "functions": all,
        "neighbours": neighbours,
        "significant": answer.significant(),
        "names": Map::from_iter(described),
    }))
}

impl Answer<'_> {
    fn amount(&self, weight: u64) -> f64 {
        self.timeline.stacks.value_type.decimal(weight).to_f64()
    }

    fn amounts(&self, weights: Vec<u64>) -> Vec<f64> {
        weights.into_iter().map(|weight| self.amount(weight)).collect()
    }

    fn heat(&self, grid: HeatGrid, marked: Option<&Selection<'_>>) -> Value {
        let cells = |selection: &Selection<'_>| self.amounts(selection.heat(grid, &self.choice.tracks));
        json!({
            "from": grid.from,
            "cell": grid.cell,
            "rows": HeatGrid::ROWS,
            "cells": cells(&self.choice.selection),
            "marked": marked.map(cells),
        })
    }

    fn lanes(&mut self, grid: HeatGrid, marked: Option<&Selection<'_>>) -> Value {
        let Lanes { step, lanes } =
            Lanes::of(self.timeline, &self.choice.selection, marked, &self.choice.tracks, grid);
        let hottest = lanes.iter().flat_map(|(_, steps)| steps).filter_map(|step| step.hottest);
        self.used.extend(hottest.map(|name| name as usize));
        let step_json = |step: &Step| {
            let [running, preempted, blocked] = step.by_state.map(|weight| self.amount(weight));
            json!([running, preempted, blocked, self.amount(step.marked), step.hottest])
        };
        let lanes = lanes.iter().map(|(thread, steps)| json!({ "thread": thread, "steps": Vec::from_iter(steps.iter().map(step_json)) }));
        json!({ "from": grid.from, "step": step, "lanes": Vec::from_iter(lanes) })
    }

    fn track_weights(&self, selection: &Selection<'_>) -> Vec<u64> {
        let mut weights = vec![0u64; self.timeline.tracks.len()];
        for (timed, counts) in self.choice.ranges().flat_map(|times| selection.clipped(times)) {
            weights[timed.thread as usize] = weights[timed.thread as usize].saturating_add(counts.weight);
        }
        weights
    }

    fn layout(&self, names: &PageNames, query: &PageQuery<'_>, can_chart: bool) -> FlameLayout {
        let pixels = query.last("pixels").and_then(|pixels| pixels.parse().ok()).unwrap_or(DEFAULT_PIXELS);
        let narrowest = 1.0 / pixels.clamp(100.0, 10_000.0);
        if can_chart && query.has("chart") {
            return lay_out_chart(self.timeline, self.choice, narrowest);
        }
        let zoom = query
            .last("zoom")
            .unwrap_or_default()
            .split('.')
            .map_while(|key| u64::from_str_radix(key, 36).ok());
        let path = Vec::from_iter(zoom.map(|wanted| move |name: u32| names.has_key(name as usize, wanted)));
        FlameGraph::new(self.sides, query.has("inverted")).lay_out(&path, narrowest)
    }

    fn bar(&mut self, bar: &FlameBar) -> Value {
        self.used.extend(bar.name.map(|name| name as usize));
        let [[total, total_before], [own, own_before]] =
            [bar.totals, bar.owns].map(|weights| weights.map(|weight| self.amount(weight)));
        let mut fields =
            vec![json!(bar.name), json!(bar.depth), json!(bar.start as f32), json!(bar.width as f32)];
        fields.extend([own, total, own_before, total_before].map(Value::from));
        fields.extend(bar.times.map(|times| json!(times)));
        fields.into()
    }

    fn list(
        &mut self,
        totals_of: &dyn Fn(&StackTree) -> Vec<Totals>,
        only: Option<&[bool]>,
        sort: &str,
    ) -> Value {
        let rows = ranked(self.sides, totals_of, only, sort);
        self.used.extend(rows.iter().take(ROWS).map(|&(name, _)| name));
        let shown = rows.iter().take(ROWS).map(|&(name, weights)| {
            let [own, total, own_before, total_before] = weights.map(|weight| self.amount(weight));
            json!([name, own, total, own_before, total_before])
        });
        json!({ "count": rows.len(), "rows": Vec::from_iter(shown) })
    }

    fn neighbours(&mut self, function: usize) -> Value {
        self.used.insert(function);
        let flags = Vec::from_iter((0..self.timeline.stacks.names.len()).map(|name| name == function));
        let [callers, callees] =
            [callers, callees].map(|of| self.list(&|stacks| of(stacks, &flags), None, "total"));
        json!({ "name": function, "callers": callers, "callees": callees })
    }

    fn significant(&self) -> Option<Map<String, Value>> {
        let changes = significant_changes(self.sides.get(1)?, &self.sides[0]);
        let marks_of = |&name: &usize| {
            Some((name.to_string(), json!(changes.get(&self.timeline.stacks.names[name].text)?)))
        };
        Some(self.used.iter().filter_map(marks_of).collect())
    }
}
