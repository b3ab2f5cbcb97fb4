// Lays out a flame graph and a flame chart, as `src/flame.rs` and `src/chart.rs` do on the server.

import { shareOf } from "./format.js";
import { endOf } from "./offline-stacks.js";

/** @import { Bar, Data, Stacks } from "./types" */
/** @typedef {{ side: number, node: number, weight: number }} NodeRef */

const MAX_BARS = 60000;
const MAX_CHART_FRAMES = 20000000;

/**
 * @param {Data} data
 * @param {Stacks[]} sides
 * @param {URLSearchParams} state
 */
export function layOut({ names, scale }, sides, state) {
  const path = (state.get("zoom") ?? "").split(".").map((key) => parseInt(key, 36));
  const isInverted = state.has("inverted");
  const narrowest = 1 / Number(state.get("pixels"));
  const sums = (/** @type {NodeRef[]} */ nodeRefs) => [0, 1].map((side) => nodeRefs.reduce((sum, nodeRef) => sum + (nodeRef.side === side ? nodeRef.weight : 0), 0));
  const share = (/** @type {NodeRef[]} */ nodeRefs) => sums(nodeRefs).reduce((sum, weight, side) => sum + shareOf(weight, sides[side]?.totals[0]), 0);
  const groupsAfter = (/** @type {NodeRef[]} */ nodeRefs) => {
    /** @type {Map<number, NodeRef[]>} */
    const groups = new Map();
    for (const { side, node, weight } of nodeRefs) {
      const { nameIds, parents, ends, owns, totals } = sides[side];
      const add = (/** @type {number} */ next, /** @type {number} */ part) => {
        if (next === 0 || part === 0 || (isInverted && names[nameIds[next]].kind === "root")) return;
        if (!groups.has(nameIds[next])) groups.set(nameIds[next], []);
        groups.get(nameIds[next])?.push({ side, node: next, weight: part });
      };
      if (!isInverted) for (let child = node + 1; child < ends[node]; child = ends[child]) add(child, totals[child]);
      else if (node === 0) owns.forEach((own, leaf) => add(leaf, own));
      else add(parents[node], weight);
    }
    return [...groups].sort(([a], [b]) => a - b);
  };

  const whole = sides.map(({ totals }, side) => ({ side, node: 0, weight: totals[0] }));
  const pending = [{ name: /** @type {number | null} */ (null), nodeRefs: whole, depth: 0, start: 0, width: 1 }];
  /** @type {Bar[]} */
  const bars = [];
  let zoomed = 0;
  let full = share(whole);
  while (bars.length < MAX_BARS + zoomed) {
    const bar = pending.pop();
    if (!bar) break;
    const groups = groupsAfter(bar.nodeRefs);
    const depth = bar.depth + 1;
    const [total, totalBefore] = sums(bar.nodeRefs).map((weight) => weight / scale);
    const [passing, passingBefore] = sums(groups.flatMap(([, nodeRefs]) => nodeRefs)).map((weight) => weight / scale);
    bars.push([bar.name, bar.depth, bar.start, bar.width, total - passing, total, totalBefore - passingBefore, totalBefore]);
    const step = zoomed === bar.depth && groups.find(([name]) => names[name].key === path[zoomed]);
    if (step) {
      zoomed = depth;
      full = share(step[1]);
    }
    let left = bar.start;
    const children = (step ? [step] : groups).map(([name, nodeRefs]) => {
      const width = share(nodeRefs) / full;
      left += width;
      return { name, nodeRefs, depth, start: left - width, width };
    });
    pending.push(...children.filter(({ width }) => width >= narrowest).reverse());
  }
  return { bars, zoomed, cut: pending.length > 0 };
}

/**
 * @param {Data} data
 * @param {Stacks} stacks
 * @param {URLSearchParams} state
 */
export function layOutChart(data, { nameIds, parents, totals: [total], placed }, state) {
  const { overview, times, scale } = data;
  const narrowest = 1 / Number(state.get("pixels"));
  const threadOf = (/** @type {number} */ sample) => overview.tracks[data.tracks[sample]].thread;
  const samples = placed.filter(({ weight }) => weight > 0).sort((a, b) => threadOf(a.sample) - threadOf(b.sample) || times[a.sample] - times[b.sample] || a.node - b.node);
  /** @type {Bar[]} */
  const bars = [[null, 0, 0, 1, 0, total / scale, 0, 0]];
  /** @type {{ name: number, start: number, own: number, from: number, to: number }[]} */
  const open = [];
  let position = 0;
  let lastThread = -1;
  let frames = 0;
  const closeFrom = (/** @type {number} */ depth) => open.splice(depth).forEach(({ name, start, own, from, to }, index) => {
    const width = (position - start) / total;
    if (width >= narrowest) bars.push([name, depth + index + 1, start / total, width, own / scale, (position - start) / scale, 0, 0, [from, to]]);
  });
  for (const { sample, node, weight } of samples) {
    const path = [];
    for (let caller = node; caller > 0; caller = parents[caller]) path.push(nameIds[caller]);
    path.reverse();
    frames += path.length;
    if (frames > MAX_CHART_FRAMES) break;
    let shared = 0;
    while (threadOf(sample) === lastThread && shared < open.length && open[shared].name === path[shared]) shared++;
    lastThread = threadOf(sample);
    closeFrom(shared);
    for (const name of path.slice(shared)) open.push({ name, start: position, own: 0, from: times[sample], to: 0 });
    for (const bar of open) bar.to = Math.max(bar.to, endOf(data, sample));
    open[open.length - 1].own += weight;
    position += weight;
  }
  closeFrom(0);
  return { bars: bars.sort((a, b) => a[1] - b[1]).slice(0, MAX_BARS), zoomed: 0, cut: frames > MAX_CHART_FRAMES || bars.length > MAX_BARS };
}
