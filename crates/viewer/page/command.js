// The command line that gives what the page shows.

import { seconds, spanIn } from "./format.js";

/** @import { Command, Span } from "./types" */

const TRANSFORMS = ["focus", "ignore", "hide", "root-at", "collapse-recursion", "reverse"];

/** @param {string} word */
function quoted(word) {
  return /^[\w.,/:=@%+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {Pick<Command, "traces" | "is_batch">} input
 * @param {Command["options"]} options
 */
function fold({ traces, is_batch }, options) {
  const option = (/** @type {Command["options"][0]} */ [name, value]) =>
    value === null ? `--${name}` : `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`;
  const paths = traces.map((trace) => quoted(/^-./.test(trace) ? `./${trace}` : trace));
  return [is_batch ? "stackmill batch" : "stackmill fold", ...paths, ...options.map(option)].join(" ");
}

/**
 * @param {Command} base
 * @param {URLSearchParams} state
 * @param {Span | null} span
 * @param {Command["options"]} output
 */
function commandForRange(base, state, span, output) {
  const from = Math.max(base.time[0], span?.[0] ?? 0);
  const to = Math.max(from, Math.min(base.time[1] ?? Infinity, span?.[1] ?? Infinity));
  /** @type {Command["options"]} */
  const chosen = from > 0 || to < Infinity ? [["time", `${seconds(from)}..${to < Infinity ? seconds(to) : ""}`]] : [];
  for (const key of ["pid", "tid"].filter((key) => state.has(key))) chosen.push([key, state.getAll(key).join()]);
  for (const name of state.getAll("comm")) chosen.push(["comm", name.replace(/[^\w ./:@+=-]/gu, (sign) => (sign === "," ? "[,]" : `\\${sign}`))]);
  // The page lists only what the pipeline's own filters let through, so its choice replaces them.
  const filters = [...base.options.filter(([name]) => !chosen.some(([own]) => own === name)), ...chosen];

  /** @type {Command["options"]} */
  const shaping = [];
  for (const key of ["focus", "hide"]) for (const pattern of state.getAll(key)) shaping.push([key, pattern]);
  const isInverted = state.has("inverted");
  if (isInverted) shaping.push(["reverse", null]);
  /** @type {Command["options"]} */
  const reading = isInverted ? [...filters.filter(([name]) => name !== "by"), ["by", "none"]] : filters;
  // The page's transforms come after the pipeline's, and would not in one command.
  const needsPipe = shaping.length > 0 && filters.some(([name]) => TRANSFORMS.includes(name));
  return needsPipe ? `${fold(base, reading)} | ${fold({ traces: ["-"], is_batch: false }, [...shaping, ...output])}` : fold(base, [...reading, ...shaping, ...output]);
}

/**
 * @param {Command} base
 * @param {URLSearchParams} state
 */
export function commandFor(base, state) {
  const time = spanIn(state, "time");
  const versus = spanIn(state, "versus");
  if (!versus) return commandForRange(base, state, time, []);
  const sides = [versus, time].map((span) => `<(${commandForRange(base, state, span, [["format", "pprof"]])})`);
  return `stackmill diff ${sides.join(" ")}`;
}
