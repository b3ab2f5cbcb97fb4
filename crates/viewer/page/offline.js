// Answers a selection from the page's own data, as `src/answers.rs` does on the server.

import { shareOf, spanIn } from "./words.js";

/** @import { Answer, Bar, Data, Heat, List, Row, Span } from "./types" */
/** @typedef {{ labels: number[], parents: number[], ends: number[], owns: number[], totals: number[], samples: number }} Stacks */
/** @typedef {{ side: number, node: number, weight: number }} Strand */

const HEAT_ROWS = 50;
const LISTED = 200;
const MAX_BARS = 60000;

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 * @param {string} key
 */
function marksOf({ names }, state, key) {
  if (!state.has(key)) return null;
  try {
    const patterns = state.getAll(key).map((text) => new RegExp(text.replace(/^\(\?i\)/, ""), text.startsWith("(?i)") ? "i" : ""));
    return names.map((name) => name.kind !== "root" && patterns.some((pattern) => pattern.test(name.function ?? name.text)));
  } catch (cause) {
    throw new Error(`${key}: ${/** @type {Error} */ (cause).message.split(": ").pop()}`, { cause });
  }
}

/**
 * A moment's weight within a range. An interval is clipped.
 * @param {Data} data
 * @param {number} moment
 * @param {number} from
 * @param {number} to
 */
function weightIn({ times, weights, marks }, moment, from, to) {
  const [time, weight] = [times[moment], weights[moment]];
  if (marks[moment] % 2 === 1) return Math.max(0, Math.min(time + weight, to) - Math.max(time, from));
  return from <= time && time < to ? weight : 0;
}

/**
 * Calls `visit` with each node that is in focus, and each of its moments.
 * @param {Data} data
 * @param {boolean[] | null} focus
 * @param {(moment: number, node: number) => void} visit
 */
function forEachMoment({ labels, sizes, firsts }, focus, visit) {
  for (let node = 1, until = focus ? 0 : labels.length; node < labels.length; node++) {
    if (focus?.[labels[node]]) until = Math.max(until, node + sizes[node]);
    for (let moment = firsts[node]; node < until && moment < firsts[node + 1]; moment++) visit(moment, node);
  }
}

/**
 * @param {Data} data
 * @param {{ focus: boolean[] | null, hidden: boolean[] | null, threads: boolean[] }} choice
 * @param {Span} span
 * @returns {Stacks}
 */
function stacksIn(data, { focus, hidden, threads }, [from, to]) {
  const before = new Float64Array(data.labels.length + 1);
  let samples = 0;
  forEachMoment(data, focus, (moment, node) => {
    if (!threads[data.threads[moment]]) return;
    before[node + 1] += weightIn(data, moment, from, to);
    if (from <= data.times[moment] && data.times[moment] < to) samples += Math.floor(data.marks[moment] / 2);
  });
  for (let node = 1; node < before.length; node++) before[node] += before[node - 1];

  /** @type {Stacks} */
  const stacks = { labels: [0], parents: [0], ends: [1], owns: [0], totals: [before[before.length - 1]], samples };
  const open = [{ end: Infinity, own: 0 }];
  for (let node = 1; node < data.labels.length; node++) {
    const end = node + data.sizes[node];
    if (before[end] === before[node]) {
      node = end - 1;
      continue;
    }
    while (open[open.length - 1].end <= node) open.pop();
    let { own } = open[open.length - 1];
    if (!hidden?.[data.labels[node]]) {
      stacks.parents.push(own);
      own = stacks.labels.push(data.labels[node]) - 1;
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
  const column = lengths.find((length) => fits(length) && (length / HEAT_ROWS) % data.grain === 0) ?? 1e19;
  const [from, cell] = [start - (start % column), column / HEAT_ROWS];
  const cells = new Array(Math.max(1, Math.ceil((end - from) / column)) * HEAT_ROWS).fill(0);
  forEachMoment(data, focus, (moment) => {
    const time = data.times[moment];
    const until = time + (data.marks[moment] % 2 === 1 ? data.weights[moment] : 1);
    if (time < 0 || !threads[data.threads[moment]]) return;
    for (let index = Math.max(0, Math.floor((time - from) / cell)); index < cells.length && from + index * cell < until; index++) {
      cells[index] += weightIn(data, moment, from + index * cell, from + (index + 1) * cell);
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
  const [isInverted, narrowest] = [state.has("inverted"), 1 / Number(state.get("pixels"))];
  const sums = (/** @type {Strand[]} */ strands) => [0, 1].map((side) => strands.reduce((sum, strand) => sum + (strand.side === side ? strand.weight : 0), 0));
  const share = (/** @type {Strand[]} */ strands) => sums(strands).reduce((sum, weight, side) => sum + shareOf(weight, sides[side]?.totals[0]), 0);
  const groupsAfter = (/** @type {Strand[]} */ strands) => {
    /** @type {Map<number, Strand[]>} */
    const groups = new Map();
    for (const { side, node, weight } of strands) {
      const { labels, parents, ends, owns, totals } = sides[side];
      const add = (/** @type {number} */ next, /** @type {number} */ part) => {
        if (next === 0 || part === 0 || (isInverted && names[labels[next]].kind === "root")) return;
        if (!groups.has(labels[next])) groups.set(labels[next], []);
        groups.get(labels[next])?.push({ side, node: next, weight: part });
      };
      if (!isInverted) for (let child = node + 1; child < ends[node]; child = ends[child]) add(child, totals[child]);
      else if (node === 0) owns.forEach((own, leaf) => add(leaf, own));
      else add(parents[node], weight);
    }
    return [...groups].sort(([a], [b]) => a - b);
  };

  const whole = sides.map(({ totals }, side) => ({ side, node: 0, weight: totals[0] }));
  const pending = [{ name: /** @type {number | null} */ (null), strands: whole, depth: 0, start: 0, width: 1 }];
  /** @type {Bar[]} */
  const bars = [];
  let [zoomed, full] = [0, share(whole)];
  for (let bar; bars.length < MAX_BARS + zoomed && (bar = pending.pop()); ) {
    const [groups, depth] = [groupsAfter(bar.strands), bar.depth + 1];
    const [total, totalBefore] = sums(bar.strands).map((weight) => weight / scale);
    const [passing, passingBefore] = sums(groups.flatMap(([, strands]) => strands)).map((weight) => weight / scale);
    bars.push([bar.name, bar.depth, bar.start, bar.width, total - passing, total, totalBefore - passingBefore, totalBefore]);
    const step = zoomed === bar.depth && groups.find(([name]) => names[name].key === path[zoomed]);
    if (step) [zoomed, full] = [depth, share(step[1])];
    let left = bar.start;
    const children = (step ? [step] : groups).map(([name, strands]) => {
      const width = share(strands) / full;
      return { name, strands, depth, start: (left += width) - width, width };
    });
    pending.push(...children.filter(({ width }) => width >= narrowest).reverse());
  }
  return { bars, zoomed, cut: pending.length > 0 };
}

/**
 * Self and total for each account, to which `accountOf` gives a node. Recursion counts once.
 * @param {Stacks} stacks
 * @param {(caller: number, name: number) => number | null} accountOf a caller of -1 is none
 */
function credit({ labels, parents, ends, owns, totals }, accountOf) {
  /** @type {Map<number, { own: number, total: number, until: number }>} */
  const accounts = new Map();
  for (let node = 1; node < labels.length; node++) {
    const name = accountOf(parents[node] === 0 ? -1 : labels[parents[node]], labels[node]);
    if (name === null || name < 0) continue;
    const account = accounts.get(name) ?? { own: 0, total: 0, until: 0 };
    account.own += owns[node];
    if (node >= account.until) [account.total, account.until] = [account.total + totals[node], ends[node]];
    accounts.set(name, account);
  }
  return accounts;
}

/**
 * @param {Data} data
 * @param {Stacks[]} sides
 * @param {string} sort
 * @param {Parameters<typeof credit>[1]} accountOf
 * @returns {List}
 */
function listOf({ names, scale }, sides, sort, accountOf) {
  const [now, before = new Map()] = sides.map((stacks) => credit(stacks, accountOf));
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
  const [focus, hidden, search] = ["focus", "hide", "search"].map((key) => marksOf(data, state, key));
  const wanted = /** @type {const} */ (["pid", "tid", "comm"]).filter((key) => state.has(key)).map((key) => ({ key, values: new Set(state.getAll(key)) }));
  const threads = overview.threads.map((thread) => wanted.every(({ key, values }) => thread[key] !== null && values.has(thread[key])));
  const [time, versus] = [spanIn(state, "time") ?? /** @type {Span} */ ([-1, Infinity]), spanIn(state, "versus")];
  const spans = versus ? [time, versus] : [time];
  const sides = spans.map((span) => stacksIn(data, { focus, hidden, threads }, span));

  const weights = threads.map(() => 0);
  for (const [from, to] of spans) forEachMoment(data, focus, (moment) => (weights[data.threads[moment]] += weightIn(data, moment, from, to)));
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
    matched: search && (credit(sides[0], (_, name) => (search[name] ? 0 : null)).get(0)?.total ?? 0) / scale,
    matches: search?.flatMap((isMatch, name) => (isMatch ? [name] : [])) ?? [],
    functions: listOf(data, sides, state.get("sort") ?? "self", (_, name) => (!search || search[name] ? name : null)),
    neighbours: chosen < 0 ? null : { name: chosen, callers: callers(), callees: callees() },
    names,
  };
}
