// Answers a selection from the page's own data, as `src/answer.rs` does on the server.

import { shareOf, spanIn } from "./format.js";

/** @import { Answer, Bar, Data, Heat, List, Row, Span } from "./types" */
/** @typedef {{ nameIds: number[], parents: number[], ends: number[], owns: number[], totals: number[], samples: number }} Stacks */
/** @typedef {{ side: number, node: number, weight: number }} NodeRef */

const HEAT_ROWS = 50;
const LISTED = 200;
const MAX_BARS = 60000;

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 * @param {string} key
 */
function matchingNames({ names }, state, key) {
  if (!state.has(key)) return null;
  try {
    const patterns = state.getAll(key).map((text) => new RegExp(text.replace(/^\(\?i\)/, ""), text.startsWith("(?i)") ? "i" : ""));
    return names.map((name) => name.kind !== "root" && patterns.some((pattern) => pattern.test(name.function ?? name.text)));
  } catch (cause) {
    throw new Error(`${key}: ${/** @type {Error} */ (cause).message.split(": ").pop()}`, { cause });
  }
}

/**
 * A sample's weight within a range. An interval is clipped.
 * @param {Data} data
 * @param {number} sample
 * @param {number} from
 * @param {number} to
 */
function weightIn({ times, weights, packedCounts }, sample, from, to) {
  const time = times[sample];
  const weight = weights[sample];
  if (packedCounts[sample] % 2 === 1) return Math.max(0, Math.min(time + weight, to) - Math.max(time, from));
  return from <= time && time < to ? weight : 0;
}

/**
 * Calls `visit` with each node that is in focus, and each of its samples.
 * @param {Data} data
 * @param {boolean[] | null} focus
 * @param {(sample: number, node: number) => void} visit
 */
function forEachSample({ nameIds, sizes, firstSamples }, focus, visit) {
  for (let node = 1, until = focus ? 0 : nameIds.length; node < nameIds.length; node++) {
    if (focus?.[nameIds[node]]) until = Math.max(until, node + sizes[node]);
    for (let sample = firstSamples[node]; node < until && sample < firstSamples[node + 1]; sample++) visit(sample, node);
  }
}

/**
 * @param {Data} data
 * @param {{ focus: boolean[] | null, hidden: boolean[] | null, threads: boolean[] }} choice
 * @param {Span} span
 * @returns {Stacks}
 */
function stacksIn(data, { focus, hidden, threads }, [from, to]) {
  const before = new Float64Array(data.nameIds.length + 1);
  let samples = 0;
  forEachSample(data, focus, (sample, node) => {
    if (!threads[data.threads[sample]]) return;
    before[node + 1] += weightIn(data, sample, from, to);
    if (from <= data.times[sample] && data.times[sample] < to) samples += Math.floor(data.packedCounts[sample] / 2);
  });
  for (let node = 1; node < before.length; node++) before[node] += before[node - 1];

  /** @type {Stacks} */
  const stacks = { nameIds: [0], parents: [0], ends: [1], owns: [0], totals: [before[before.length - 1]], samples };
  const open = [{ end: Infinity, own: 0 }];
  for (let node = 1; node < data.nameIds.length; node++) {
    const end = node + data.sizes[node];
    if (before[end] === before[node]) {
      node = end - 1;
      continue;
    }
    while (open[open.length - 1].end <= node) open.pop();
    let { own } = open[open.length - 1];
    if (!hidden?.[data.nameIds[node]]) {
      stacks.parents.push(own);
      own = stacks.nameIds.push(data.nameIds[node]) - 1;
      stacks.ends.push(own + 1);
      stacks.owns.push(0);
      stacks.totals.push(before[end] - before[node]);
    }
    stacks.owns[own] += before[node + 1] - before[node];
    open.push({ end, own });
  }
  for (let node = stacks.ends.length - 1; node > 0; node--) {
    stacks.ends[stacks.parents[node]] = Math.max(stacks.ends[stacks.parents[node]], stacks.ends[node]);
  }
  return stacks;
}

/**
 * @param {Data} data
 * @param {boolean[] | null} focus
 * @param {boolean[]} threads
 * @param {Span} span
 * @returns {Heat}
 */
function heatOver(data, focus, threads, [start, end]) {
  const lengths = Array.from({ length: 51 }, (_, index) => [1, 2, 5][index % 3] * 10 ** (2 + Math.floor(index / 3)));
  const fits = (/** @type {number} */ length) => (end - start) / length < (length < 1e9 ? Math.min(60, 8e9 / length) : 300);
  const column = lengths.find((length) => fits(length) && (length / HEAT_ROWS) % data.resolution === 0) ?? 1e19;
  const from = start - (start % column);
  const cell = column / HEAT_ROWS;
  const cells = new Array(Math.max(1, Math.ceil((end - from) / column)) * HEAT_ROWS).fill(0);
  forEachSample(data, focus, (sample) => {
    const time = data.times[sample];
    const until = time + (data.packedCounts[sample] % 2 === 1 ? data.weights[sample] : 1);
    if (time < 0 || !threads[data.threads[sample]]) return;
    for (let index = Math.max(0, Math.floor((time - from) / cell)); index < cells.length && from + index * cell < until; index++) {
      cells[index] += weightIn(data, sample, from + index * cell, from + (index + 1) * cell);
    }
  });
  return { from, cell, rows: HEAT_ROWS, cells: cells.map((weight) => weight / data.scale) };
}

/**
 * @param {Data} data
 * @param {Stacks[]} sides
 * @param {URLSearchParams} state
 */
function layOut({ names, scale }, sides, state) {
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
 * Self and total for each key that `keyOf` gives to a node. Recursion counts once.
 * @param {Stacks} stacks
 * @param {(caller: number, name: number) => number | null} keyOf a caller of -1 is none
 */
function totalsBy({ nameIds, parents, ends, owns, totals }, keyOf) {
  /** @type {Map<number, { own: number, total: number, until: number }>} */
  const sums = new Map();
  for (let node = 1; node < nameIds.length; node++) {
    const name = keyOf(parents[node] === 0 ? -1 : nameIds[parents[node]], nameIds[node]);
    if (name === null || name < 0) continue;
    const sum = sums.get(name) ?? { own: 0, total: 0, until: 0 };
    sum.own += owns[node];
    if (node >= sum.until) {
      sum.total += totals[node];
      sum.until = ends[node];
    }
    sums.set(name, sum);
  }
  return sums;
}

/**
 * @param {Data} data
 * @param {Stacks[]} sides
 * @param {string} sort
 * @param {Parameters<typeof totalsBy>[1]} keyOf
 * @returns {List}
 */
function listOf({ names, scale }, sides, sort, keyOf) {
  const [now, before = new Map()] = sides.map((stacks) => totalsBy(stacks, keyOf));
  const listed = [...new Set([...now.keys(), ...before.keys()])].filter((name) => names[name].kind !== "root").sort((a, b) => a - b);
  const rows = listed.map((name) => /** @type {Row} */ ([name, ...[now, before].flatMap((side) => [side.get(name)?.own ?? 0, side.get(name)?.total ?? 0])]));
  const size = (/** @type {Row} */ row, /** @type {number} */ column) => Math.abs(shareOf(row[column], sides[0].totals[0]) - shareOf(row[column + 2], sides[1]?.totals[0]));
  const column = sort === "total" ? 2 : 1;
  if (sort !== "name") rows.sort((a, b) => size(b, column) - size(a, column) || size(b, 3 - column) - size(a, 3 - column));
  return { count: rows.length, rows: rows.slice(0, LISTED).map(([name, ...weights]) => /** @type {Row} */ ([name, ...weights.map((weight) => weight / scale)])) };
}

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 * @returns {Answer}
 */
export function answerOffline(data, state) {
  const { overview, names, scale } = data;
  const [focus, hidden, search] = ["focus", "hide", "search"].map((key) => matchingNames(data, state, key));
  const wanted = /** @type {const} */ (["pid", "tid", "comm"]).filter((key) => state.has(key)).map((key) => ({ key, values: new Set(state.getAll(key)) }));
  const threads = overview.threads.map((thread) => wanted.every(({ key, values }) => thread[key] !== null && values.has(thread[key])));
  const time = spanIn(state, "time") ?? /** @type {Span} */ ([-1, Infinity]);
  const versus = spanIn(state, "versus");
  const spans = versus ? [time, versus] : [time];
  const sides = spans.map((span) => stacksIn(data, { focus, hidden, threads }, span));

  const weights = threads.map(() => 0);
  for (const [from, to] of spans) {
    forEachSample(data, focus, (sample) => {
      weights[data.threads[sample]] += weightIn(data, sample, from, to);
    });
  }
  const chosen = names.findIndex((name) => name.key === parseInt(state.get("function") ?? "", 36));
  const callers = () => listOf(data, sides, "total", (caller, name) => (name === chosen ? caller : null));
  const callees = () => listOf(data, sides, "total", (caller, name) => (caller === chosen ? name : null));
  return {
    version: 1,
    total: sides[0].totals[0] / scale,
    before: versus && sides[1].totals[0] / scale,
    samples: sides[0].samples,
    heat: overview.span && heatOver(data, focus, threads, spanIn(state, "span") ?? overview.span),
    threads: weights.map((weight) => weight / scale),
    ...layOut(data, sides, state),
    matched: search && (totalsBy(sides[0], (_, name) => (search[name] ? 0 : null)).get(0)?.total ?? 0) / scale,
    matches: search?.flatMap((isMatch, name) => (isMatch ? [name] : [])) ?? [],
    functions: listOf(data, sides, state.get("sort") ?? "self", (_, name) => (!search || search[name] ? name : null)),
    neighbours: chosen < 0 ? null : { name: chosen, callers: callers(), callees: callees() },
    names,
  };
}
