// The command line that gives what the page shows.

import { seconds } from "./format.js";
import { spanIn } from "./state.js";

/** @import { Command, Option, Overview, Span } from "./types" */

const TRANSFORMS = ["focus", "ignore", "hide", "root-at", "collapse-recursion", "collapse-cycles", "hide-std", "short-names", "rename", "modules", "reverse"];
/** The options that change only how frames are written, and so belong to the last command of a pipe. */
const SPELLING = ["lines", "annotate"];

/** @param {string} word */
function quoted(word) {
  return /^[\w.,/:=@%+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {string} text */
function globOf(text) {
  return text.replace(/[^\w ./:@+=-]/gu, (sign) => (sign === "," ? "[,]" : `\\${sign}`));
}

/**
 * @param {string} verb
 * @param {string[]} inputs as the shell takes them
 * @param {Option[]} options
 */
function commandLine(verb, inputs, options) {
  const option = (/** @type {Option} */ [name, value]) => (value === null ? `--${name}` : `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`);
  return ["stackmill", verb, ...inputs, ...options.map(option)].join(" ");
}

/** @param {Command} base */
function inputsOf({ traces }) {
  return traces.map((trace) => quoted(/^-./.test(trace) ? `./${trace}` : trace));
}

/**
 * @param {URLSearchParams} state
 * @param {string} key
 * @returns {Option[]}
 */
function optionsIn(state, key) {
  return state.getAll(key).map((value) => [key, value]);
}

/**
 * The page's transforms, in as many groups as it takes commands: patterns of one `--focus` are alternatives.
 * @param {URLSearchParams} state
 * @param {boolean} isInverted
 * @returns {Option[][]}
 */
function stagesOf(state, isInverted) {
  const narrowing = [optionsIn(state, "focus"), ...state.getAll("within").map((pattern) => /** @type {Option[]} */ ([["focus", pattern]]))].filter((stage) => stage.length > 0);
  const switches = [...["hide-std", "collapse-recursion"].filter((key) => state.has(key)), ...(isInverted ? ["reverse"] : [])];
  const last = [...(narrowing.pop() ?? []), ...optionsIn(state, "hide"), ...switches.map((key) => /** @type {Option} */ ([key, null]))];
  return last.length > 0 ? [...narrowing, last] : [];
}

/**
 * The pipeline's own options with the page's filters. The page lists only what the former let through, so its choice
 * replaces them.
 * @param {Overview} overview
 * @param {URLSearchParams} state
 * @param {Span | null} span
 */
function filtersOf({ about: { command: base }, labels, tracks }, state, span) {
  const from = Math.max(base.time[0], span?.[0] ?? 0);
  const to = Math.max(from, Math.min(base.time[1] ?? Infinity, span?.[1] ?? Infinity));
  /** @type {Option[]} */
  const chosen = from > 0 || to < Infinity ? [["time", `${seconds(from)}..${to < Infinity ? seconds(to) : ""}`]] : [];
  for (const key of ["pid", "tid"].filter((key) => state.has(key))) chosen.push([key, state.getAll(key).join()]);
  for (const name of state.getAll("comm")) chosen.push(["comm", globOf(name)]);
  let options = [...base.options.filter(([name]) => !chosen.some(([own]) => own === name)), ...chosen];

  const conditions = new Set(state.getAll("where"));
  labels.forEach((key, label) => {
    const values = [...new Set(tracks.map((track) => track.values[label]))];
    const picked = values.filter((value) => conditions.has(`${key}=${value}`));
    // Samples that lack the label can be had only by excluding the others.
    if (picked.includes(`[no ${key}]`)) {
      for (const value of values.filter((value) => !picked.includes(value))) options.push(["where", `${key}!=${globOf(value)}`]);
    } else if (picked.length > 0) {
      options = options.filter(([name, value]) => name !== "where" || !value?.startsWith(`${key}=`));
      for (const value of picked) options.push(["where", `${key}=${globOf(value)}`]);
    }
  });
  return options;
}

/**
 * @param {Command} base
 * @param {URLSearchParams} state
 * @param {boolean} isInverted
 * @returns {Option[]}
 */
function rootsOf(base, state, isInverted) {
  const own = base.options.flatMap(([name, value]) => (name === "by" && value ? [value] : []));
  const group = state.get("by");
  const keys = isInverted ? ["none"] : group ? [group, ...(own.length > 0 ? own : ["comm"]).filter((key) => key !== "none")] : own;
  return keys.length > 0 ? [["by", keys.join()]] : [];
}

/**
 * Commands hand on pprof, in which frames keep their functions, lines and modules apart.
 * @param {Overview} overview
 * @param {URLSearchParams} state
 * @param {Span | null} span
 * @param {boolean} isSide whether it is the input of a `diff`
 */
function pipeFor(overview, state, span, isSide) {
  const base = overview.about.command;
  const isInverted = state.has("inverted") && !isSide;
  const reading = filtersOf(overview, state, span).filter(([name]) => name !== "by" && !SPELLING.includes(name));
  const stages = [base.later_options, ...stagesOf(state, isInverted)].filter((stage) => stage.length > 0);
  const joins = !reading.some(([name]) => TRANSFORMS.includes(name));
  const steps = joins ? [[...reading, ...(stages[0] ?? [])], ...stages.slice(1)] : [reading, ...stages];
  const lines = steps.map((options, index) => {
    const isLast = index === steps.length - 1 && !isSide;
    /** @type {Option[]} */
    const ending = isLast ? base.options.filter(([name]) => SPELLING.includes(name)) : [["format", "pprof"]];
    const all = [...options, ...rootsOf(base, state, isInverted), ...ending];
    return index > 0 ? commandLine("fold", ["-"], all) : commandLine(base.is_batch ? "batch" : "fold", inputsOf(base), all);
  });
  return lines.join(" | ");
}

/**
 * Empty if no one command gives it.
 * @param {Overview} overview
 * @param {URLSearchParams} state
 */
export function commandFor(overview, state) {
  const base = overview.about.command;
  if (overview.about.compared) {
    const stages = stagesOf(state, false);
    const fits = stages.length + Number(base.options.some(([name]) => TRANSFORMS.includes(name))) <= 1;
    return fits ? commandLine("diff", inputsOf(base), [...filtersOf(overview, state, null), ...stages.flat()]) : "";
  }
  const time = spanIn(state, "time");
  const versus = spanIn(state, "versus");
  if (!versus) return pipeFor(overview, state, time, false);
  const sides = [versus, time].map((span) => `<(${pipeFor(overview, state, span, true)})`);
  return commandLine("diff", sides, base.options.filter(([name]) => SPELLING.includes(name)));
}
