// Answers a selection from the page's own data, as `src/choice.rs` and `src/answer.rs` do on the server.

import { layOut, layOutChart } from "./offline-flame.js";
import { significantChanges } from "./offline-noise.js";
import { forEachSample, narrowed, stacksIn, weightIn } from "./offline-stacks.js";
import { listOf, totalsBy } from "./offline-tables.js";
import { heatOver, lanesOver } from "./offline-when.js";
import { patternTest, textTest } from "./search.js";
import { spanIn, threadTest } from "./state.js";

/** @import { Answer, Choice, Data, Span, Stacks } from "./types" */

const MAX_CHART_SAMPLES = 50000;
const RESHAPING = ["focus", "within", "hide", "hide-std", "collapse-recursion"];

/**
 * @param {Data} data
 * @param {string} key what an error starts with
 * @param {string[]} patterns
 */
function matchingNames({ names }, key, patterns) {
  try {
    const tests = patterns.map(patternTest);
    return names.map((name) => tests.some((test) => test(name)));
  } catch (cause) {
    throw new Error(`${key}: ${/** @type {Error} */ (cause).message.split(": ").pop()}`, { cause });
  }
}

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 */
function passingTracks({ overview: { threads, tracks, labels } }, state) {
  const passing = threads.map(threadTest(state));
  const conditions = labels.map((key) => new Set(state.getAll("where").filter((condition) => condition.startsWith(`${key}=`))));
  return tracks.map(({ thread, values }) => passing[thread] && conditions.every((own, label) => own.size === 0 || own.has(`${labels[label]}=${values[label]}`)));
}

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 * @returns {Choice}
 */
function choiceOf(data, state) {
  const { names, nameIds, standardNodes } = data;
  const holding = (/** @type {boolean[]} */ flags) => (/** @type {number} */ node) => flags[nameIds[node]];
  let inFocus = new Uint8Array(nameIds.length).fill(1);
  if (state.has("focus")) inFocus = narrowed(data, inFocus, holding(matchingNames(data, "focus", state.getAll("focus"))));
  for (const pattern of state.getAll("within")) inFocus = narrowed(data, inFocus, holding(matchingNames(data, "within", [pattern])));
  const hidden = matchingNames(data, "hide", state.getAll("hide"));
  const hidesStandard = state.has("hide-std");
  const hides = (/** @type {number} */ node) => hidden[nameIds[node]] || (hidesStandard && standardNodes[node] === 1);
  const text = state.get("find");
  const search = text !== null ? names.map(textTest(text)) : state.has("search") ? matchingNames(data, "search", state.getAll("search")) : null;
  const key = parseInt(state.get("function") ?? "", 36);
  const chosen = names.findIndex((name) => name.key === key);
  const marked = search || chosen >= 0 ? narrowed(data, inFocus, (node) => !hides(node) && (search ? search[nameIds[node]] : nameIds[node] === chosen)) : null;
  return { inFocus, marked, hides, mergesRecursion: state.has("collapse-recursion"), tracks: passingTracks(data, state), search, chosen };
}

/**
 * @param {Data} data
 * @param {Uint8Array} inFocus
 * @param {Span[]} spans
 */
function trackWeights(data, inFocus, spans) {
  const weights = data.overview.tracks.map(() => 0);
  for (const [from, to] of spans) forEachSample(data, inFocus, (sample) => (weights[data.tracks[sample]] += weightIn(data, sample, from, to)));
  return weights;
}

/**
 * @param {Data} data
 * @param {Stacks[]} sides
 * @param {URLSearchParams} state
 */
function significantIn(data, [now, before], state) {
  const { compared } = data.overview.about;
  if (!compared) return before ? significantChanges(data, [before, now]) : null;
  if (RESHAPING.some((key) => state.has(key))) return compared.can_repeat_test ? significantChanges(data, [before, now]) : null;
  const found = new Map(Object.entries(compared.significant));
  return Object.fromEntries(data.names.flatMap(({ text }, name) => (found.has(text) ? [[name, found.get(text) ?? []]] : [])));
}

/**
 * @param {Data} data
 * @param {URLSearchParams} state
 * @returns {Answer}
 */
export function answerOffline(data, state) {
  const { overview, names, scale } = data;
  const choice = choiceOf(data, state);
  const { search, chosen } = choice;
  const versus = spanIn(state, "versus");
  /** The sides of a `diff` lie at the times 0 and 1. @type {Span[]} */
  const spans = overview.about.compared ? [[1, 2], [0, 1]] : [spanIn(state, "time") ?? [-1, Infinity], ...(versus ? [versus] : [])];
  const group = overview.labels.indexOf(state.get("by") ?? "");
  const sides = spans.map((span) => stacksIn(data, choice, span, group));

  const amounts = (/** @type {number[]} */ weights) => weights.map((weight) => weight / scale);
  const tracks = trackWeights(data, choice.inFocus, spans);
  const threads = overview.threads.map(() => 0);
  overview.tracks.forEach(({ thread }, track) => (threads[thread] += tracks[track]));
  const heat = overview.span && heatOver(data, choice, spanIn(state, "span") ?? overview.span);
  const samples = sides[0].totalSamples[0];
  const canChart = heat !== null && data.resolution === 1 && samples <= MAX_CHART_SAMPLES && sides.length === 1 && group < 0;
  const matchedIn = (/** @type {Stacks | undefined} */ side) => (search && side ? (totalsBy(side, (_, name) => (search[name] ? 0 : null)).get(0)?.total ?? 0) / scale : null);
  const callers = () => listOf(data, sides, "total", (caller, name) => (name === chosen ? caller : null));
  const callees = () => listOf(data, sides, "total", (caller, name) => (caller === chosen ? name : null));
  return {
    version: 1,
    total: sides[0].totals[0] / scale,
    before: sides[1] ? sides[1].totals[0] / scale : null,
    samples,
    heat,
    lanes: heat && state.get("when") === "lanes" ? lanesOver(data, choice, heat) : null,
    threads: amounts(threads),
    tracks: amounts(tracks),
    marked_tracks: choice.marked && amounts(trackWeights(data, choice.marked, spans)),
    ...(canChart && state.has("chart") ? layOutChart(data, sides[0], state) : layOut(data, sides, state)),
    can_chart: canChart,
    matched: matchedIn(sides[0]),
    matched_before: matchedIn(sides[1]),
    matches: search?.flatMap((isMatch, name) => (isMatch ? [name] : [])) ?? [],
    functions: listOf(data, sides, state.get("sort") ?? "self", (_, name) => (!search || search[name] ? name : null)),
    neighbours: chosen < 0 ? null : { name: chosen, callers: callers(), callees: callees() },
    significant: significantIn(data, sides, state),
    names,
  };
}
