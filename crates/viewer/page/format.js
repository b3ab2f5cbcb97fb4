// Numbers and times as people read them.

/** @import { Overview, Span } from "./types" */

/** From ten minutes on, dates say more than seconds. */
const DATED_AXIS = 600e9;
/** Round distances between dates, in seconds. */
const DATE_STEPS = [1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, ...[1, 2, 7, 14, 28, 91, 364].map((days) => days * 86400)];
// Making a format takes far longer than using it.
const THREE_PLACES = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const FOUR_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

/** @param {number} number */
export function grouped(number) {
  return THREE_PLACES.format(number);
}

/**
 * @param {number} number
 * @param {string[]} units each a thousand times the one before
 */
function scaled(number, units) {
  const step = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${FOUR_DIGITS.format(number / 1000 ** step)} ${units[step]}`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const [unit, length] = Object.entries({ d: 86400e9, h: 3600e9, min: 60e9 }).find(([, own]) => nanoseconds >= 10 * own) ?? [];
  return length ? scaled(nanoseconds / length, [`${unit}`]) : scaled(nanoseconds, ["ns", "µs", "ms", "s"]);
}

/**
 * @param {number} weight
 * @param {Overview} overview
 */
export function amount(weight, { unit, event }) {
  if (unit === "nanoseconds") return duration(weight);
  if (unit === "bytes") return scaled(weight, ["B", "kB", "MB", "GB", "TB"]);
  return `${grouped(weight)} ${unit === "events" ? event : weight === 1 ? "sample" : "samples"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareOf(part, whole) {
  return whole > 0 ? part / whole : 0;
}

/** @param {number} share */
export function percent(share) {
  return share > 0 && share < 0.00005 ? "<0.01%" : `${(100 * share).toFixed(2)}%`;
}

/**
 * A change of share, in percentage points.
 * @param {number} change
 */
export function points(change) {
  const size = Math.abs(100 * change).toFixed(2);
  return size === "0.00" ? size : `${change < 0 ? "−" : "+"}${size}`;
}

/**
 * Exact, as `--time` takes it.
 * @param {number} nanoseconds
 */
export function seconds(nanoseconds) {
  const digits = nanoseconds.toFixed(0).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`.replace(/\.?0*$/, "");
}

/**
 * In UTC, as `2026-12-25 14:05:09`; `null` if the input has no dates.
 * @param {number} time
 * @param {Overview} overview
 */
function dateOf(time, { about: { date_of_zero } }) {
  return date_of_zero === null ? null : (new Date(date_of_zero + time / 1e6).toJSON()?.slice(0, 19).replace("T", " ") ?? null);
}

/**
 * @param {number} time
 * @param {Overview} overview
 */
export function momentOf(time, overview) {
  const date = dateOf(time, overview);
  return `${seconds(time)} s${date ? ` (${date} UTC)` : ""}`;
}

/**
 * @param {Span} span
 * @param {Overview} overview
 */
export function rangeOf([from, to], overview) {
  const hasDates = to >= DATED_AXIS && dateOf(to, overview) !== null;
  return hasDates ? `${dateOf(from, overview)} to ${dateOf(to, overview)} UTC` : `${seconds(from)} to ${seconds(to)} s`;
}

/**
 * @param {number} time
 * @param {number} length that of the axis
 * @param {Overview} overview
 */
function dateOnAxis(time, length, overview) {
  return Math.max(time, length) >= DATED_AXIS && length >= 10e9 ? dateOf(time, overview) : null;
}

/**
 * @param {number} time
 * @param {number} length that of the axis
 * @param {Overview} overview
 */
export function axisLabel(time, length, overview) {
  const date = dateOnAxis(time, length, overview);
  return !date ? `${seconds(time)} s` : length > 6 * 3600e9 ? date.slice(5, 16) : date.slice(11);
}

/**
 * The round times or dates of an axis.
 * @param {Span} span
 * @param {number} least the distance that a label needs
 * @param {Overview} overview
 */
export function axisMarks([from, to], least, overview) {
  const hasDates = dateOnAxis(from, to - from, overview) !== null;
  const decimal = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
  const every = [...(hasDates ? DATE_STEPS.map((step) => step * 1e9) : []), ...decimal].find((step) => step >= least);
  if (!every) return [];
  const zero = hasDates ? (Math.floor(overview.about.date_of_zero ?? 0) % (every / 1e6)) * 1e6 : 0;
  const first = Math.ceil((from + zero) / every) * every - zero;
  return Array.from({ length: Math.ceil((to - first) / every) }, (_, index) => first + index * every);
}
