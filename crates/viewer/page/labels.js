// The panel beside the heat map. It lists the threads, or the values of a label, by which samples are picked and grouped.

import { byId, enable, make, replaceKeepingFocus, setOptions } from "./dom.js";
import { amount, grouped, percent, shareOf } from "./format.js";
import { shortened } from "./names.js";
import { currentState, setState } from "./state.js";
import { MAX_PICK_ROWS, pickRow, threadRows } from "./threads.js";

/** @import { Backend, Outlier, View } from "./types" */

const THREADS = "Threads";

export class PickList {
  search = /** @type {HTMLInputElement} */ (byId("thread-search"));
  choice = /** @type {HTMLSelectElement} */ (byId("label"));
  /** @type {View | undefined} */
  view;
  /** By event and label. @type {Map<string, Outlier[]>} */
  outliers = new Map();

  /** @param {Backend} backend */
  constructor(backend) {
    this.backend = backend;
    this.search.oninput = () => this.view && this.show(this.view);
    this.choice.onchange = () => setState({ label: this.choice.value });
    byId("thread-clear").onclick = () => setState({ pid: null, tid: null, comm: null, where: null });
    byId("group").onclick = () => setState({ by: currentState().get("by") === this.choice.value ? null : this.choice.value, zoom: null, chart: null });
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    const { overview: { about, threads, labels }, state } = view;
    const keys = threads.length > 1 || labels.length === 0 ? [THREADS, ...labels] : labels;
    const key = keys.find((own) => own === state.get("label")) ?? keys[0];
    setOptions(this.choice, keys, key);
    this.choice.hidden = keys.length === 1;
    Object.assign(byId("pick-heading"), { hidden: keys.length > 1, textContent: key });
    const isRoot = about.command.options.some(([name, value]) => name === "by" && value === key);
    Object.assign(byId("group"), { hidden: key === THREADS || isRoot, ariaPressed: String(state.get("by") === key) });
    enable("thread-clear", ["pid", "tid", "comm", "where"].some((own) => state.has(own)));

    const words = this.search.value.toLowerCase();
    const rows = key === THREADS ? threadRows(view, words) : this.valueRows(view, key, words);
    const rest = rows.length - MAX_PICK_ROWS;
    const note = rest > 0 ? [make("p", {}, `and ${grouped(rest)} more, which Find reaches`)] : rows.length === 0 ? [make("p", {}, "None has samples here.")] : [];
    replaceKeepingFocus(byId("threads"), [...rows.slice(0, MAX_PICK_ROWS).map((build) => build()), ...note]);
  }

  /**
   * Outliers are asked for once, and not while the input grows.
   * @param {View} view
   * @param {string} key
   */
  outliersOf({ overview, state }, key) {
    const id = `${state.get("event")} ${key}`;
    if (!this.outliers.has(id) && overview.about.retention === null && !["state", "stack"].includes(key)) {
      this.outliers.set(id, []);
      const arrive = (/** @type {Outlier[]} */ found) => {
        this.outliers.set(id, found);
        if (this.view && found.length > 0) this.show(this.view);
      };
      this.backend.outliers(state.get("event"), key).then(arrive, () => this.outliers.delete(id));
    }
    return this.outliers.get(id) ?? [];
  }

  /**
   * @param {View} view
   * @param {string} key
   * @param {string} words
   */
  valueRows(view, key, words) {
    const { overview, answer, state } = view;
    const label = overview.labels.indexOf(key);
    /** @type {Map<string, { index: number, weight: number, marked: number, outlier?: Outlier }>} */
    const sums = new Map();
    overview.tracks.forEach(({ values }, track) => {
      const { index, weight, marked } = sums.get(values[label]) ?? { index: track, weight: 0, marked: 0 };
      sums.set(values[label], { index, weight: weight + answer.tracks[track], marked: marked + (answer.marked_tracks?.[track] ?? 0) });
    });
    for (const outlier of this.outliersOf(view, key).slice().reverse()) Object.assign(sums.get(outlier.value) ?? {}, { outlier });
    const whole = answer.tracks.reduce((sum, weight) => sum + weight, 0);
    const conditions = state.getAll("where");
    const listed = [...sums].filter(([value, { weight }]) => (weight > 0 || conditions.includes(`${key}=${value}`)) && value.toLowerCase().includes(words));
    listed.sort(([, a], [, b]) => Number(Boolean(b.outlier)) - Number(Boolean(a.outlier)) || b.weight - a.weight);
    return listed.map(([value, { index, weight, marked, outlier }]) => () => {
      const condition = `${key}=${value}`;
      const box = make("input", { type: "checkbox", id: `pick-value${index}`, checked: conditions.includes(condition) });
      box.onchange = () => setState({ where: [...conditions.filter((own) => own !== condition), ...(box.checked ? [condition] : [])] });
      const unusual = outlier && `unusual: ${outlier.share.toFixed(1)}% in ${shortened(outlier.name, 80)}, not ${outlier.usual.toFixed(1)}%`;
      const remark = answer.marked_tracks ? `${percent(shareOf(marked, weight))} marked` : (unusual ?? "");
      return pickRow(box, value, remark, shareOf(weight, whole), amount(weight, overview), outlier ? "unusual" : "");
    });
  }
}
