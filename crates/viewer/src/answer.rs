//! The answer to a selection: its heat map, threads, bars and functions. `page/offline.js` gives the same.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::{Map, Value, json};
use stackmill_aggregator::{HeatGrid, Selection, callees, callers, functions, outermost};
use stackmill_model::{StackTree, Text, Timeline};
use stackmill_sys::threads;

use crate::chart::{MAX_CHART_SAMPLES, lay_out_chart};
use crate::choice::Choice;
use crate::content::Content;
use crate::flame::{FlameBar, FlameGraph, FlameLayout};
use crate::lanes::{Lanes, Step};
use crate::memo::Memo;
use crate::names::PageNames;
use crate::query::PageQuery;
use crate::tables::{ranked, significant_changes};

const ROWS: usize = 200;
const DEFAULT_PIXELS: f64 = 1200.0;
/// The parameters that change neither part of [`Memos`], and those that change only the other one.
const OF_NEITHER: [&str; 7] = ["zoom", "inverted", "chart", "sort", "pixels", "code", "label"];
const OF_SIDES: [&str; 4] = ["time", "versus", "by", "collapse-recursion"];
const OF_WHEN: [&str; 5] = ["span", "when", "find", "search", "function"];

/// The costly parts of the last answer.
#[derive(Default)]
pub(crate) struct Memos {
    sides: Memo<Vec<StackTree>>,
    when: Memo<Option<When>>,
}

struct When {
    grid: HeatGrid,
    cells: Vec<u64>,
    marked_cells: Option<Vec<u64>>,
    lanes: Option<Lanes>,
}

impl When {
    fn of(
        timeline: &Timeline,
        choice: &Choice<'_>,
        marked: Option<&Selection<'_>>,
        grid: HeatGrid,
        has_lanes: bool,
    ) -> Self {
        let Choice { selection, tracks, .. } = choice;
        Self {
            grid,
            cells: selection.heat(grid, tracks),
            marked_cells: marked.map(|marked| marked.heat(grid, tracks)),
            lanes: has_lanes.then(|| Lanes::of(timeline, selection, marked, tracks, grid)),
        }
    }
}

struct Answer<'a> {
    timeline: &'a Timeline,
    choice: &'a Choice<'a>,
    sides: &'a [StackTree],
    /// The names that the answer has referred to so far.
    used: BTreeSet<usize>,
}

pub(crate) fn answer(content: &Content, query: &PageQuery<'_>) -> Result<Value, String> {
    let Content { timeline, names, memos, .. } = content;
    let choice = Choice::of(timeline, names, query)?;
    let span = query.range("span")?.or(timeline.span.clone()).filter(|_| timeline.span.is_some());
    let grid = span.map(|span| HeatGrid::over(&span, timeline.resolution));
    let has_lanes = query.last("when") == Some("lanes");
    let key_without = |ignored: &[&str]| query.without(&[&OF_NEITHER, ignored].concat());
    let of_samples = || {
        let marked = choice.marked(timeline);
        let when = || grid.map(|grid| When::of(timeline, &choice, marked.as_ref(), grid, has_lanes));
        let when = memos.when.get(key_without(&OF_SIDES), when);
        let weights_of = |selection: &Selection<'_>| choice.track_weights(selection);
        (when, weights_of(&choice.selection), marked.as_ref().map(weights_of))
    };
    let ((when, weights, marked_weights), sides) =
        threads::both(of_samples, || memos.sides.get(key_without(&OF_WHEN), || choice.sides()));
    let mut answer = Answer { timeline, choice: &choice, sides: &sides, used: BTreeSet::new() };

    let when = Option::as_ref(&when);
    let heat = when.map(|when| answer.heat(when));
    let lanes = when.and_then(|when| Some(answer.lanes(when.grid, when.lanes.as_ref()?)));

    let samples = sides[0].tree.nodes.iter().fold(0u64, |sum, node| sum.saturating_add(node.own.samples));
    let can_chart = grid.is_some()
        && timeline.resolution == 1
        && samples <= MAX_CHART_SAMPLES
        && sides.len() == 1
        && choice.group.is_none();
    let sort = query.last("sort").unwrap_or("self");
    let tables = || {
        let all = ranked(&sides, &functions, choice.search.as_deref(), sort);
        let changes = sides.get(1).map(|before| significant_changes(before, &sides[0]));
        (all, changes)
    };
    let ((all, changes), (layout, neighbours)) = threads::both(tables, || {
        (answer.layout(names, query, can_chart), choice.function.map(|function| answer.neighbours(function)))
    });
    let bars = Vec::from_iter(layout.bars.iter().map(|bar| answer.bar(bar)));
    let all = answer.list(&all);
    let matched = |side: usize| {
        let (tree, flags) = (&sides.get(side)?.tree, choice.search.as_ref()?);
        let is_match = |node: usize| flags[tree.nodes[node].key_id as usize];
        Some(answer.amount(outermost(tree, is_match).map(|node| tree.nodes[node].total).sum()))
    };
    let is_match = |&&name: &&usize| choice.search.as_ref().is_some_and(|flags| flags[name]);
    let described = answer.used.iter().map(|&name| (name.to_string(), json!(names.describe(timeline, name))));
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
        "threads": answer.amounts(&threads),
        "tracks": answer.amounts(&weights),
        "marked_tracks": marked_weights.map(|weights| answer.amounts(&weights)),
        "bars": bars,
        "zoomed": layout.zoomed,
        "cut": layout.is_cut,
        "can_chart": can_chart,
        "matched": matched(0),
        "matched_before": matched(1),
        "matches": Vec::from_iter(answer.used.iter().filter(is_match)),
        "functions": all,
        "neighbours": neighbours,
        "significant": changes.map(|changes| answer.significant(&changes)),
        "names": Map::from_iter(described),
    }))
}

impl Answer<'_> {
    fn amount(&self, weight: u64) -> f64 {
        self.timeline.stacks.value_type.decimal(weight).to_f64()
    }

    fn amounts(&self, weights: &[u64]) -> Vec<f64> {
        weights.iter().map(|&weight| self.amount(weight)).collect()
    }

    fn heat(&self, When { grid, cells, marked_cells, .. }: &When) -> Value {
        json!({
            "from": grid.from,
            "cell": grid.cell,
            "rows": HeatGrid::ROWS,
            "cells": self.amounts(cells),
            "marked": marked_cells.as_ref().map(|cells| self.amounts(cells)),
        })
    }

    fn lanes(&mut self, grid: HeatGrid, Lanes { step, lanes }: &Lanes) -> Value {
        let hottest = lanes.iter().flat_map(|(_, steps)| steps).filter_map(|step| step.hottest);
        self.used.extend(hottest.map(|name| name as usize));
        let step_json = |step: &Step| {
            let [running, preempted, blocked] = step.by_state.map(|weight| self.amount(weight));
            json!([running, preempted, blocked, self.amount(step.marked), step.hottest])
        };
        let lanes = lanes.iter().map(|(thread, steps)| json!({ "thread": thread, "steps": Vec::from_iter(steps.iter().map(step_json)) }));
        json!({ "from": grid.from, "step": step, "lanes": Vec::from_iter(lanes) })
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

    fn list(&mut self, rows: &[(usize, [u64; 4])]) -> Value {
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
        let [callers, callees] = [callers, callees]
            .map(|of| self.list(&ranked(self.sides, &|stacks| of(stacks, &flags), None, "total")));
        json!({ "name": function, "callers": callers, "callees": callees })
    }

    fn significant(&self, changes: &HashMap<Text, [bool; 2]>) -> Map<String, Value> {
        let marks_of = |&name: &usize| {
            Some((name.to_string(), json!(changes.get(&self.timeline.stacks.names[name].text)?)))
        };
        self.used.iter().filter_map(marks_of).collect()
    }
}
