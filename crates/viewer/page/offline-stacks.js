// Selects samples from the page's own data and makes a tree of them, as the aggregator's `Selection` does.

import { functionOf } from "./search.js";

/** @import { Choice, Data, Span, Stacks } from "./types" */

/**
 * A sample's weight within a range. An interval is clipped.
 * @param {Data} data
 * @param {number} sample
 * @param {number} from
 * @param {number} to
 */
export function weightIn({ times, weights, packedCounts }, sample, from, to) {
  const time = times[sample];
  const weight = weights[sample];
  if (packedCounts[sample] % 2 === 1) return Math.max(0, Math.min(time + weight, to) - Math.max(time, from));
  return from <= time && time < to ? weight : 0;
}

/**
 * The first nanosecond after a sample.
 * @param {Data} data
 * @param {number} sample
 */
export function endOf({ times, weights, packedCounts }, sample) {
  return times[sample] + (packedCounts[sample] % 2 === 1 ? Math.max(weights[sample], 1) : 1);
}

/**
 * Of the nodes `inFocus`, those whose stacks pass through a marked one.
 * @param {Data} data
 * @param {Uint8Array} inFocus
 * @param {(node: number) => boolean} isMarked
 */
export function narrowed({ sizes }, inFocus, isMarked) {
  let until = 0;
  return inFocus.map((isIn, node) => {
    if (node > 0 && isMarked(node)) until = Math.max(until, node + sizes[node]);
    return node < until ? isIn : 0;
  });
}

/**
 * @param {Data} data
 * @param {Uint8Array} inFocus
 * @param {(sample: number, node: number) => void} visit
 */
export function forEachSample({ firstSamples }, inFocus, visit) {
  for (let node = 0; node < inFocus.length; node++) {
    for (let sample = firstSamples[node]; inFocus[node] && sample < firstSamples[node + 1]; sample++) visit(sample, node);
  }
}

/**
 * @param {Stacks} stacks
 * @param {number} parent
 * @param {number} name
 */
function addNode(stacks, parent, name) {
  stacks.parents.push(parent);
  stacks.ends.push(stacks.ends.length + 1);
  for (const column of [stacks.owns, stacks.totals, stacks.ownSamples, stacks.totalSamples]) column.push(0);
  return stacks.nameIds.push(name) - 1;
}

/**
 * Adds the stacks of some samples under the node `top`.
 * @param {Data} data
 * @param {Choice} choice
 * @param {Stacks} stacks
 * @param {number} top
 * @param {Stacks["placed"]} samples sorted by their nodes in the whole tree, which become those in `stacks`
 */
function addStacks({ names, nameIds, sizes, unknown }, { hides, mergesRecursion }, stacks, top, samples) {
  const functionAt = (/** @type {number} */ node) => (node === 0 || names[stacks.nameIds[node]].kind === "root" ? null : functionOf(names[stacks.nameIds[node]]));
  const open = [{ end: Infinity, own: top }];
  let next = 1;
  for (const placed of samples) {
    const leaf = placed.node;
    while (open[open.length - 1].end <= leaf) open.pop();
    let { own } = open[open.length - 1];
    while (next <= leaf) {
      const end = next + sizes[next];
      if (end <= leaf) {
        next = end;
        continue;
      }
      const name = nameIds[next];
      const isRepeat = mergesRecursion && names[name].kind !== "root" && functionAt(own) === functionOf(names[name]);
      if (!hides(next) && !isRepeat) own = addNode(stacks, own, name);
      open.push({ end, own });
      next++;
    }
    if (functionAt(own) === null) {
      own = addNode(stacks, own, unknown);
      open.push({ end: leaf + 1, own });
    }
    stacks.owns[own] += placed.weight;
    stacks.ownSamples[own] += placed.count;
    placed.node = own;
    stacks.placed.push(placed);
  }
}

/**
 * @param {Data} data
 * @param {Choice} choice
 * @param {Span} span
 * @param {number} group the label whose values are the roots, or -1
 */
export function stacksIn(data, choice, [from, to], group) {
  /** @type {Map<number, Stacks["placed"]>} */
  const groups = new Map();
  forEachSample(data, choice.inFocus, (sample, node) => {
    const weight = weightIn(data, sample, from, to);
    const count = from <= data.times[sample] && data.times[sample] < to ? Math.floor(data.packedCounts[sample] / 2) : 0;
    if (!choice.tracks[data.tracks[sample]] || weight + count === 0) return;
    const value = group < 0 ? -1 : data.values[data.tracks[sample]][group];
    if (!groups.has(value)) groups.set(value, []);
    groups.get(value)?.push({ sample, node, weight, count });
  });

  /** @type {Stacks} */
  const stacks = { nameIds: [], parents: [], ends: [], owns: [], totals: [], ownSamples: [], totalSamples: [], placed: [] };
  addNode(stacks, 0, 0);
  for (const [value, samples] of [...groups].sort(([a], [b]) => a - b)) addStacks(data, choice, stacks, value < 0 ? 0 : addNode(stacks, 0, value), samples);
  const { parents, ends, owns, totals, ownSamples, totalSamples } = stacks;
  for (let node = ends.length - 1; node > 0; node--) {
    totals[node] += owns[node];
    totalSamples[node] += ownSamples[node];
    totals[parents[node]] += totals[node];
    totalSamples[parents[node]] += totalSamples[node];
    ends[parents[node]] = Math.max(ends[parents[node]], ends[node]);
  }
  return stacks;
}
