// The table of functions, and the callers and callees of the chosen one.

import { causeOf } from "./causes.js";
import { byId, make, replaceKeepingFocus } from "./dom.js";
import { changeOf, describeChange } from "./figures.js";
import { amount, grouped, percent, shareOf } from "./format.js";
import { shortened, shortName, splitName } from "./names.js";
import { setState } from "./state.js";

/** @import { List, Row, View } from "./types" */

const ROW_HEIGHT = 21;
/** In milliseconds. Rows that are out of view come this much later, since they would double the time that a step takes. */
const LATE_ROWS_DELAY = 200;

/**
 * @param {View} view
 * @param {string} heading
 * @param {List} list
 * @param {number} early how many rows are needed at once
 */
function tableOf(view, heading, { count, rows }, early) {
  const { overview, answer, state } = view;
  const isSortable = heading === "Function";
  // The test is of functions, and says nothing of single calls.
  const isTested = isSortable && answer.significant !== null;
  const prefix = answer.before === null ? "" : "Δ ";
  const head = [["self", `${prefix}Self`], ["total", `${prefix}Total`], ["name", heading]].map(([key, label]) => {
    if (!isSortable) return make("th", { scope: "col" }, label);
    const order = (state.get("sort") ?? "self") === key ? { ariaSort: key === "name" ? "ascending" : "descending" } : {};
    return make("th", { scope: "col", ...order }, make("button", { id: `sort-${key}`, onclick: () => setState({ sort: key === "self" ? null : key }) }, label));
  });

  const cell = (/** @type {number} */ now, /** @type {number} */ before, /** @type {boolean | undefined} */ isSignificant) => {
    const share = shareOf(now, answer.total);
    if (answer.before !== null) {
      const change = changeOf(view, now, before);
      const { sides, size } = describeChange(view, now, before);
      const isFaint = isTested ? !isSignificant : Math.abs(change) < 0.00005;
      const className = isFaint ? "faint" : `${change > 0 ? "more" : "less"}${isTested ? " significant" : ""}`;
      return make("td", { className, title: `${sides}${!isTested ? "" : isSignificant ? ", more than noise" : ", within noise"}` }, size);
    }
    const weighed = make("td", { className: now > 0 ? "weighed" : "faint", title: amount(now, overview) }, percent(share));
    weighed.style.setProperty("--part", `${100 * share}%`);
    return weighed;
  };
  const line = (/** @type {Row} */ [index, own, total, ownBefore, totalBefore]) => {
    const name = answer.names[index];
    const title = [shortened(name.text, 600), name.module, name.source, causeOf(name, overview)].filter(Boolean).join("\n");
    const button = make("button", { id: `${heading}-${name.key}`, className: "item", tabIndex: -1, title }, ...splitName(shortened(shortName(name), 300)).map((part) => make("span", {}, part)));
    const className = isSortable && index === answer.neighbours?.name ? "chosen" : "";
    const [isOwnSignificant, isTotalSignificant] = answer.significant?.[index] ?? [];
    return make("tr", { className, onclick: () => setState({ function: name.key.toString(36) }) }, cell(own, ownBefore, isOwnSignificant), cell(total, totalBefore, isTotalSignificant), make("td", {}, button));
  };

  const note = count === 0 ? "None." : count > rows.length ? `and ${grouped(count - rows.length)} more${isSortable ? ", which a search reaches" : ""}` : "";
  const body = make("tbody", {}, ...rows.slice(0, early).map(line));
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...head)), body);
  const late = rows.slice(early);
  // The late rows' room is kept, so that the scroll bar stays still.
  table.style.marginBottom = `${late.length * ROW_HEIGHT}px`;
  setTimeout(() => {
    if (table.isConnected) body.append(...late.map(line));
    table.style.marginBottom = "";
  }, LATE_ROWS_DELAY);
  return [table, ...(note ? [make("p", {}, note)] : [])];
}

/**
 * A list with another subject than before starts at its top. Returns whether it does.
 * @param {string} id
 * @param {string} subject
 * @param {(early: number) => Node[]} childrenWith
 */
function showList(id, subject, childrenWith) {
  const list = byId(id);
  const hasChanged = list.dataset.subject !== subject;
  list.dataset.subject = subject;
  replaceKeepingFocus(list, childrenWith(Math.ceil((list.scrollTop + innerHeight) / ROW_HEIGHT)));
  if (hasChanged) list.scrollTop = 0;
  return hasChanged;
}

/** @param {View} view */
export function showTables(view) {
  const { functions, neighbours, names } = view.answer;
  const order = ["sort", "find", "search"].map((key) => view.state.get(key)).join("\n");
  showList("functions", order, (early) => tableOf(view, "Function", functions, early));
  const panel = byId("neighbour-panel");
  const isOpening = panel.hidden;
  panel.hidden = !neighbours;
  if (!neighbours) return;
  const name = names[neighbours.name];
  byId("chosen").textContent = shortName(name);
  // Replacing the text would undo a selection in it.
  if (byId("whole-name").textContent !== name.text) byId("whole-name").textContent = name.text;
  byId("whole-name").hidden = name.short === null;
  const cause = causeOf(name, view.overview);
  Object.assign(byId("cause"), { textContent: cause, hidden: !cause });
  const hasChanged = showList("callers", name.text, (early) => tableOf(view, "Caller", neighbours.callers, early));
  showList("callees", name.text, (early) => tableOf(view, "Callee", neighbours.callees, early));
  if ((isOpening || hasChanged) && !view.state.has("zoom")) panel.scrollIntoView({ block: "nearest" });
}
