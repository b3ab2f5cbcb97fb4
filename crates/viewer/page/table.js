// The table of functions, and the callers and callees of the chosen one.

import { byId, make, replaceKeepingFocus } from "./dom.js";
import { amount, grouped, percent, points, shareOf, shortened, shortName, splitName } from "./format.js";

/** @import { SetState, List, Row, View } from "./types" */

/**
 * @param {View} view
 * @param {SetState} setState
 * @param {string} heading
 * @param {List} list
 */
function tableOf({ overview, answer, state }, setState, heading, { count, rows }) {
  const isSortable = heading === "Function";
  const prefix = answer.before === null ? "" : "Δ ";
  const head = [["self", `${prefix}Self`], ["total", `${prefix}Total`], ["name", heading]].map(([key, label]) => {
    if (!isSortable) return make("th", { scope: "col" }, label);
    const order = (state.get("sort") ?? "self") === key ? { ariaSort: key === "name" ? "ascending" : "descending" } : {};
    return make("th", { scope: "col", ...order }, make("button", { id: `sort-${key}`, onclick: () => setState({ sort: key === "self" ? null : key }) }, label));
  });

  const cell = (/** @type {number} */ now, /** @type {number} */ before) => {
    const share = shareOf(now, answer.total);
    const earlier = shareOf(before, answer.before ?? 0);
    if (answer.before !== null) {
      const className = Math.abs(share - earlier) < 0.00005 ? "faint" : share > earlier ? "more" : "less";
      return make("td", { className, title: `${percent(earlier)} → ${percent(share)}` }, points(share - earlier));
    }
    const weighed = make("td", { className: now > 0 ? "weighed" : "faint", title: amount(now, overview) }, percent(share));
    weighed.style.setProperty("--part", `${100 * share}%`);
    return weighed;
  };
  const line = (/** @type {Row} */ [index, own, total, ownBefore, totalBefore]) => {
    const name = answer.names[index];
    const title = [shortened(name.text, 600), name.module, name.source].filter(Boolean).join("\n");
    const button = make("button", { id: `${heading}-${name.key}`, title }, ...splitName(shortened(shortName(name), 300)).map((part) => make("span", {}, part)));
    const className = isSortable && index === answer.neighbours?.name ? "chosen" : "";
    return make("tr", { className, onclick: () => setState({ function: name.key.toString(36) }) }, cell(own, ownBefore), cell(total, totalBefore), make("td", {}, button));
  };

  const note = count === 0 ? "None." : count > rows.length ? `and ${grouped(count - rows.length)} more${isSortable ? ", which a search reaches" : ""}` : "";
  return [make("table", {}, make("thead", {}, make("tr", {}, ...head)), make("tbody", {}, ...rows.map(line))), ...(note ? [make("p", {}, note)] : [])];
}

/**
 * @param {View} view
 * @param {SetState} setState
 */
export function showTables(view, setState) {
  const { functions, neighbours, names } = view.answer;
  replaceKeepingFocus(byId("functions"), tableOf(view, setState, "Function", functions));
  byId("neighbour-panel").hidden = !neighbours;
  if (!neighbours) return;
  const name = names[neighbours.name].text;
  byId("chosen").textContent = shortName(names[neighbours.name]);
  Object.assign(byId("whole-name"), { textContent: name, hidden: names[neighbours.name].short === null });
  const callers = tableOf(view, setState, "Caller", neighbours.callers);
  const callees = tableOf(view, setState, "Callee", neighbours.callees);
  for (const [id, table] of Object.entries({ callers, callees })) {
    if (byId(id).dataset.name !== name) byId(id).scrollTop = 0;
    byId(id).dataset.name = name;
    replaceKeepingFocus(byId(id), table);
  }
}
