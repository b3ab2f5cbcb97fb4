// The list of processes and threads, by which samples are picked.

import { make } from "./dom.js";
import { amount, grouped, percent, shareOf } from "./format.js";
import { setState, threadTest } from "./state.js";

/** @import { View, Thread } from "./types" */
/** @typedef {Thread & { index: number, weight: number, isPicked: boolean }} Listed */

export const MAX_PICK_ROWS = 400;

/** @param {Listed[]} threads */
function weightOf(threads) {
  return threads.reduce((sum, thread) => sum + thread.weight, 0);
}

/**
 * @param {HTMLInputElement} box
 * @param {string} name
 * @param {string} remark
 * @param {number} part
 * @param {string} weight
 * @param {string} className
 */
export function pickRow(box, name, remark, part, weight, className) {
  const share = make("span", { className: "share", title: weight }, percent(part));
  share.style.setProperty("--part", `${100 * part}%`);
  box.classList.add("item");
  return make("label", { className }, box, make("span", { className: "grow", title: `${name} ${remark}` }, `${name} `, make("span", { className: "faint" }, remark)), share);
}

/**
 * States a choice in the fewest words that `fold` has for it.
 * @param {Listed[]} all
 * @param {(thread: Listed) => boolean} isPicked
 */
function pickThreads(all, isPicked) {
  const picked = all.filter(isPicked);
  const values = (/** @type {keyof Thread} */ key) => [...new Set(picked.flatMap((thread) => thread[key] ?? []))];
  const tellsApart = (/** @type {keyof Thread} */ key) => {
    const chosen = new Set(values(key));
    return all.every((thread) => isPicked(thread) === (thread[key] !== null && chosen.has(thread[key])));
  };
  const keys = /** @type {(keyof Thread)[]} */ (["pid", picked.some((thread) => thread.tid !== null) ? "tid" : "comm"]);
  const enough = keys.find(tellsApart);
  setState({ pid: null, tid: null, comm: null, ...Object.fromEntries((enough ? [enough] : keys).map((key) => [key, values(key)])) });
}

/**
 * A function for each row, which builds it.
 * @param {View} view
 * @param {string} words what a row has to hold
 */
export function threadRows(view, words) {
  const { overview, answer, state } = view;
  const isFiltered = ["pid", "tid", "comm"].some((key) => state.has(key));
  const passes = threadTest(state);
  const all = overview.threads.map((thread, index) => ({ ...thread, index, weight: answer.threads[index] ?? 0, isPicked: isFiltered && passes(thread) }));
  const whole = weightOf(all);

  const row = (/** @type {Listed[]} */ threads, /** @type {string} */ name, /** @type {string} */ ids, className = "") => {
    const checked = threads.every((thread) => thread.isPicked);
    const members = new Set(threads);
    const indeterminate = !checked && threads.some((thread) => thread.isPicked);
    const box = make("input", { type: "checkbox", id: `pick-${className}${threads[0].index}`, checked, indeterminate });
    box.onchange = () => pickThreads(all, (thread) => (members.has(thread) ? box.checked : thread.isPicked));
    return pickRow(box, name, ids, shareOf(weightOf(threads), whole), amount(weightOf(threads), overview), className);
  };

  const isListed = (/** @type {Listed} */ thread) => (thread.weight > 0 || thread.isPicked) && [thread.comm, thread.pid, thread.tid].join(" ").toLowerCase().includes(words);
  /** @type {Map<string, Listed[]>} */
  const processes = new Map();
  for (const thread of all) {
    const key = thread.pid ?? `#${thread.index}`;
    const members = processes.get(key) ?? [];
    members.push(thread);
    processes.set(key, members);
  }
  const ranked = [...processes.values()].filter((threads) => threads.some(isListed)).map((threads) => ({ threads, weight: weightOf(threads) }));
  return ranked.sort((a, b) => b.weight - a.weight).flatMap(({ threads }) => {
    const main = threads.find((thread) => thread.tid === thread.pid) ?? threads[0];
    const ids = threads.length > 1 ? `${main.pid} · ${grouped(threads.length)} threads` : (main.tid ?? main.pid ?? "");
    const own = threads.length > 1 ? threads.filter(isListed).sort((a, b) => b.weight - a.weight) : [];
    return [() => row(threads, main.comm ?? "", ids), ...own.map((thread) => () => row([thread], thread.comm ?? "", thread.tid ?? "", "thread"))];
  });
}
