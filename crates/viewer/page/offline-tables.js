// The rows of the tables, as `src/tables.rs` gives them on the server.

import { wholesOf } from "./figures.js";
import { shareOf } from "./format.js";

/** @import { Data, List, Row, Stacks } from "./types" */

const LISTED = 200;

/**
 * Self and total for each key that `keyOf` gives to a node. Recursion counts once.
 * @param {Stacks} stacks
 * @param {(caller: number, name: number) => number | null} keyOf a caller of -1 is none
 */
export function totalsBy({ nameIds, parents, ends, owns, totals, ownSamples, totalSamples }, keyOf) {
  /** @type {Map<number, { own: number, total: number, ownSamples: number, totalSamples: number, until: number }>} */
  const sums = new Map();
  for (let node = 1; node < nameIds.length; node++) {
    const name = keyOf(parents[node] === 0 ? -1 : nameIds[parents[node]], nameIds[node]);
    if (name === null || name < 0) continue;
    const sum = sums.get(name) ?? { own: 0, total: 0, ownSamples: 0, totalSamples: 0, until: 0 };
    sum.own += owns[node];
    sum.ownSamples += ownSamples[node];
    if (node >= sum.until) {
      sum.total += totals[node];
      sum.totalSamples += totalSamples[node];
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
export function listOf({ overview, names, scale }, sides, sort, keyOf) {
  const [now, before = new Map()] = sides.map((stacks) => totalsBy(stacks, keyOf));
  const listed = [...new Set([...now.keys(), ...before.keys()])].filter((name) => names[name].kind !== "root").sort((a, b) => a - b);
  const rows = listed.map((name) => /** @type {Row} */ ([name, ...[now, before].flatMap((side) => [side.get(name)?.own ?? 0, side.get(name)?.total ?? 0])])).filter(([, ...weights]) => weights.some((weight) => weight > 0));
  const wholes = wholesOf(overview, sides[0].totals[0], sides[1]?.totals[0] ?? 0);
  const size = (/** @type {Row} */ row, /** @type {number} */ column) => Math.abs(shareOf(row[column], wholes[0]) - shareOf(row[column + 2], wholes[1]));
  const column = sort === "total" ? 2 : 1;
  if (sort !== "name") rows.sort((a, b) => size(b, column) - size(a, column) || size(b, 3 - column) - size(a, 3 - column));
  return { count: rows.length, rows: rows.slice(0, LISTED).map(([name, ...weights]) => /** @type {Row} */ ([name, ...weights.map((weight) => weight / scale)])) };
}
