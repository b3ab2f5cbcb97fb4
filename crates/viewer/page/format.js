// Numbers and times as people read them, and ranges as the page's address holds them.

/** @import { Name, Overview, Span } from "./types" */

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en-US", { maximumFractionDigits: 3 });
}

/**
 * @param {number} number
 * @param {string[]} units each a thousand times the one before
 */
function scaled(number, units) {
  const step = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${(number / 1000 ** step).toLocaleString("en-US", { maximumSignificantDigits: 4 })} ${units[step]}`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  return scaled(nanoseconds, ["ns", "µs", "ms", "s"]);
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
 * @param {URLSearchParams} state
 * @param {string} key
 * @returns {Span | null}
 */
export function spanIn(state, key) {
  const found = /^(\d{1,19})\.\.(\d{1,19})$/.exec(state.get(key) ?? "");
  return found && [Number(found[1]), Number(found[2])];
}

/** @param {Name} name */
export function shortName(name) {
  return name.short ?? name.text;
}

/**
 * Keeps both ends of a long name, which tell the most.
 * @param {string} name
 * @param {number} room
 */
export function shortened(name, room) {
  if (name.length <= room) return name;
  const head = Math.floor((room - 1) * 0.4);
  return `${name.slice(0, head)}…${name.slice(name.length - (room - 1 - head))}`;
}

/**
 * Splits a name before its last part, such as `::run` or `.Run`, which is what tells it from its neighbours.
 * @param {string} name
 */
export function splitName(name) {
  const [last] = /(::|[.:/])[^.:/<>()]{1,24}(::\{\{?closure[^:]*)?$/.exec(name) ?? [""];
  return [name.slice(0, name.length - last.length), last];
}

/**
 * A name for a bar of this many letters.
 * @param {string} name
 * @param {number} room
 */
export function barLabel(name, room) {
  if (name.length <= room || room >= 24) return shortened(name, room);
  const last = splitName(name.slice(-200))[1].replace(/^[.:/]+/, "");
  if (last && last.length < room) return `…${name.slice(name.length - room + 1)}`;
  return last.length === room ? last : `${(last || name).slice(0, room - 1)}…`;
}
