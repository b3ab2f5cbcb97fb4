// The figures of a comparison: shares, or on the page of `diff --absolute` the weights of a run.

import { amount, percent, points, shareOf } from "./format.js";

/** @import { Overview, View } from "./types" */

/**
 * What the weights of the selection and of the baseline are divided by, to be compared.
 * @param {Overview} overview
 * @param {number} total
 * @param {number} before
 */
export function wholesOf({ about: { compared } }, total, before) {
  return compared?.is_absolute ? [(before / compared.runs[0]) * compared.runs[1], before] : [total, before];
}

/**
 * @param {View} view
 * @param {number} now
 * @param {number} before
 */
export function changeOf({ overview, answer }, now, before) {
  const wholes = wholesOf(overview, answer.total, answer.before ?? 0);
  return shareOf(now, wholes[0]) - shareOf(before, wholes[1]);
}

/**
 * @param {View} view
 * @param {number} now
 * @param {number} before
 */
export function describeChange(view, now, before) {
  const { overview, answer } = view;
  const { compared } = overview.about;
  if (!compared?.is_absolute) {
    const sides = `${percent(shareOf(before, answer.before ?? 0))} → ${percent(shareOf(now, answer.total))}`;
    return { sides, size: points(changeOf(view, now, before)), unit: " points" };
  }
  const [earlier, later] = [before / compared.runs[0], now / compared.runs[1]];
  const size = `${later < earlier ? "−" : "+"}${amount(Math.abs(later - earlier), overview)}`;
  return { sides: `${amount(earlier, overview)} → ${amount(later, overview)}`, size, unit: "" };
}
