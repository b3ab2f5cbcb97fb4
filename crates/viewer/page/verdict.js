// On the page of a `diff`: its verdict, and the functions that explain it.

import { byId, make } from "./dom.js";

/** @import { Overview } from "./types" */

/** @param {Overview} overview */
export function showVerdict({ about: { compared } }) {
  byId("verdict").hidden = !compared;
  if (!compared) return;
  const { headline, lines, causes: [headings, ...causes] } = compared;
  const row = (/** @type {"th" | "td"} */ tag, /** @type {string[]} */ cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const words = make("div", {}, ...(headline ? [make("h2", {}, headline)] : []), ...lines.map((line) => make("p", {}, line)));
  const table = headings && make("table", {}, make("thead", {}, row("th", headings)), make("tbody", {}, ...causes.map((cells) => row("td", cells))));
  byId("verdict").replaceChildren(words, ...(table ? [make("div", { className: "scroll", tabIndex: 0 }, table)] : []));
}
