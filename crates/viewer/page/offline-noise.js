// Which changes of share are more than sampling noise. It is the test of `diff`, in the aggregator's `g_test.rs`.

import { totalsBy } from "./offline-tables.js";

/** @import { Data, Stacks } from "./types" */

const SIGNIFICANCE_LEVEL = 0.03;

/**
 * The weight of one sample, where the input has only counts; otherwise 0.
 * @param {Data} data
 * @param {Stacks} stacks
 */
function weightPerSample({ overview, scale }, { owns }) {
  if (overview.unit !== "samples") return 0;
  let divisor = 0;
  for (let weight of owns) while (weight > 0) [divisor, weight] = [weight, divisor % weight];
  const arePeriods = new Set(owns.filter((weight) => weight > 0)).size >= 8 && divisor / scale >= 1000;
  return arePeriods ? divisor : scale;
}

/**
 * A test of shares has the samples before and after as `all`. One of rates has the samples that each takes for a unit of weight.
 * @typedef {{ all: number[], isOfShares: boolean }} GTest
 */

/**
 * How many of a function's samples would lie before, were there no change.
 * @param {GTest} test
 * @param {number[]} counts
 */
function expectedBefore({ all }, [before, after]) {
  return ((before + after) * all[0]) / (all[0] + all[1]);
}

/**
 * @param {GTest} test
 * @param {number[]} counts those of one function
 */
function pValue(test, [before, after]) {
  const expected = expectedBefore(test, [before, after]);
  const excess = Math.sign(before - expected) * Math.max(Math.abs(before - expected) - 0.5, 0);
  const term = (/** @type {number} */ mean, /** @type {number} */ more) => (mean + more > 0 ? (mean + more) * Math.log1p(more / mean) : 0);
  let halfG = term(expected, excess) + term(before + after - expected, -excess);
  if (test.isOfShares) halfG += term(test.all[0] - expected, -excess) + term(test.all[1] - (before + after - expected), excess);
  return halfG > 0 ? Math.min(Math.exp(-halfG) / Math.sqrt(Math.PI * halfG), 1) : 1;
}

/**
 * @param {GTest} test
 * @param {number[][]} tested
 */
function thresholdFor(test, tested) {
  const smallest = tested.map(([before, after]) => {
    const pooled = before + after;
    const most = test.all.map((samples) => (test.isOfShares ? Math.min(samples, pooled) : pooled));
    return Math.min(pValue(test, [most[0], pooled - most[0]]), pValue(test, [pooled - most[1], most[1]]));
  }).sort((a, b) => a - b);
  let count = 1;
  while (count < smallest.length && smallest[count] <= SIGNIFICANCE_LEVEL / count) count++;
  return SIGNIFICANCE_LEVEL / count;
}

/**
 * @param {Data} data
 * @param {Stacks[]} sides before and after
 * @returns {Record<number, boolean[]>}
 */
export function significantChanges(data, sides) {
  if (sides.some((side) => side.totals[0] === 0)) return {};
  const perSample = sides.map((side) => (data.lacksCounts ? 0 : weightPerSample(data, side)));
  const recount = (/** @type {number} */ side, /** @type {number} */ weight, /** @type {number} */ samples) => (perSample[side] ? Math.floor(weight / perSample[side]) : samples);
  const all = sides.map(({ totals, totalSamples }, side) => recount(side, totals[0], totalSamples[0]));
  const isOfShares = !data.overview.about.compared?.is_absolute;
  const test = { all: all.map((samples, side) => (isOfShares ? samples : samples / sides[side].totals[0])), isOfShares };
  // `diff` tests no roots.
  const isTested = (/** @type {number} */ name) => !data.overview.about.compared || data.names[name].kind !== "root";
  const sums = sides.map((side) => totalsBy(side, (_, name) => (isTested(name) ? name : null)));
  const functions = [...new Set([...sums[0].keys(), ...sums[1].keys()])].map((name) => {
    const figures = /** @type {const} */ (["own", "total"]).map((kind) => {
      const weights = sums.map((side) => side.get(name)?.[kind] ?? 0);
      return { weights, counts: sums.map((own, side) => recount(side, weights[side], own.get(name)?.[`${kind}Samples`] ?? 0)) };
    });
    return { name, figures };
  });
  // A leaf's self and total are the same, and count as one test.
  const tested = functions.flatMap(({ figures: [own, total] }) => (JSON.stringify(own) === JSON.stringify(total) ? [total.counts] : [total.counts, own.counts]));
  const threshold = thresholdFor(test, tested);
  const isSignificant = (/** @type {{ weights: number[], counts: number[] }} */ { weights, counts }) => {
    const [before, after] = weights.map((weight, side) => (isOfShares ? weight / sides[side].totals[0] : weight));
    if (data.lacksCounts) return Math.abs(after - before) > 1e-12 * Math.max(before, after);
    const hasRisen = counts[0] < expectedBefore(test, counts);
    return pValue(test, counts) <= threshold && hasRisen === after > before;
  };
  return Object.fromEntries(functions.flatMap(({ name, figures }) => (figures.some(isSignificant) ? [[name, figures.map(isSignificant)]] : [])));
}
