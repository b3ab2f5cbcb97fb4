// The heat map and the threads' timelines, as the aggregator's `HeatGrid` and `src/lanes.rs` give them on the server.

import { endOf, forEachSample, weightIn } from "./offline-stacks.js";

/** @import { Choice, Data, Heat, Lanes, Span, Step } from "./types" */

const HEAT_ROWS = 50;
const MAX_STEPS = 300;
const MAX_LANES = 10;
const MAX_RATIO = 100;
const MINUTE = 60e9;
const ROUND_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];
const STATES = ["running", "preempted", "blocked"];

/**
 * Calls `visit` with each sample's weight in each step.
 * @param {Data} data
 * @param {Uint8Array} inFocus
 * @param {boolean[]} tracks
 * @param {{ from: number, step: number, count: number }} steps
 * @param {(track: number, index: number, weight: number, node: number) => void} visit
 */
function forEachStep(data, inFocus, tracks, { from, step, count }, visit) {
  forEachSample(data, inFocus, (sample, node) => {
    if (data.times[sample] < 0 || !tracks[data.tracks[sample]]) return;
    const until = endOf(data, sample);
    for (let index = Math.max(0, Math.floor((data.times[sample] - from) / step)); index < count && from + index * step < until; index++) {
      const weight = weightIn(data, sample, from + index * step, from + (index + 1) * step);
      if (weight > 0) visit(data.tracks[sample], index, weight, node);
    }
  });
}

/**
 * @param {Data} data
 * @param {Choice} choice
 * @param {Span} span
 * @returns {Heat}
 */
export function heatOver(data, { inFocus, marked, tracks }, [start, end]) {
  const lengths = Array.from({ length: 51 }, (_, index) => [1, 2, 5][index % 3] * 10 ** (2 + Math.floor(index / 3)));
  const fits = (/** @type {number} */ length) => (end - start) / length < (length < 1e9 ? Math.min(60, 8e9 / length) : 300);
  const column = lengths.find((length) => fits(length) && (length / HEAT_ROWS) % data.resolution === 0) ?? 1e19;
  const from = start - (start % column);
  const steps = { from, step: column / HEAT_ROWS, count: Math.max(1, Math.ceil((end - from) / column)) * HEAT_ROWS };
  const cellsOf = (/** @type {Uint8Array} */ nodes) => {
    const cells = new Array(steps.count).fill(0);
    forEachStep(data, nodes, tracks, steps, (_, index, weight) => (cells[index] += weight));
    return cells.map((weight) => weight / data.scale);
  };
  return { from, cell: steps.step, rows: HEAT_ROWS, cells: cellsOf(inFocus), marked: marked && cellsOf(marked) };
}

/**
 * For each node, the innermost function of its stack that is the program's own, or -1.
 * @param {Data} data
 */
function ownFunctions({ names, nameIds, sizes, standardNodes }) {
  const open = [{ end: Infinity, name: -1 }];
  return nameIds.map((name, node) => {
    while (open[open.length - 1].end <= node) open.pop();
    const isOwn = node > 0 && ["user", "jit"].includes(names[name].kind) && standardNodes[node] === 0;
    if (isOwn) open.push({ end: node + sizes[node], name });
    return open[open.length - 1].name;
  });
}

/**
 * @param {Data} data
 * @param {Choice} choice
 * @param {Heat} heat
 * @returns {Lanes}
 */
export function lanesOver(data, { inFocus, marked, tracks }, { from, cell, cells }) {
  const { overview, nameIds, scale } = data;
  const shortest = cell * Math.ceil(cells.length / MAX_STEPS);
  const step = ROUND_MINUTES.map((minutes) => minutes * MINUTE).find((own) => shortest > MINUTE / 2 && own >= shortest && own % data.resolution === 0) ?? shortest;
  const steps = { from, step, count: Math.ceil((cells.length * cell) / step) };
  const weights = overview.threads.map(() => 0);
  forEachStep(data, inFocus, tracks, steps, (track, _, weight) => (weights[overview.tracks[track].thread] += weight));
  const least = Math.max(1, weights.reduce((most, weight) => Math.max(most, weight), 0) / MAX_RATIO);
  const busy = [...weights.keys()].filter((thread) => weights[thread] >= least).sort((a, b) => weights[b] - weights[a]);
  const threads = [null, ...busy.slice(0, busy.length > 1 ? MAX_LANES : 0)];
  const lanesOf = overview.tracks.map(({ thread }) => (threads.includes(thread) ? [0, threads.indexOf(thread)] : [0]));
  const stateOf = overview.tracks.map(({ values }) => Math.max(0, STATES.indexOf(values[overview.labels.indexOf("state")])));

  const ownNames = ownFunctions(data);
  const sums = threads.map(() => Array.from({ length: steps.count }, () => ({ figures: [0, 0, 0, 0], byName: /** @type {Map<number, number>} */ (new Map()) })));
  forEachStep(data, inFocus, tracks, steps, (track, index, weight, node) => {
    const name = ownNames[node] < 0 ? nameIds[node] : ownNames[node];
    for (const { figures, byName } of lanesOf[track].map((lane) => sums[lane][index])) {
      figures[stateOf[track]] += weight;
      byName.set(name, (byName.get(name) ?? 0) + weight);
    }
  });
  if (marked) forEachStep(data, marked, tracks, steps, (track, index, weight) => lanesOf[track].forEach((lane) => (sums[lane][index].figures[3] += weight)));
  const stepsOf = (/** @type {number} */ lane) => sums[lane].map(({ figures, byName }) => {
    const [hottest] = [...byName].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
    return /** @type {Step} */ ([...figures.map((weight) => weight / scale), hottest?.[0] ?? null]);
  });
  return { from, step, lanes: threads.map((thread, lane) => ({ thread, steps: stepsOf(lane) })) };
}
