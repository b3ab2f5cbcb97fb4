// The top of the page: the trace, its state, its warnings, and the size and the command of the selection.

import { isDark } from "./canvas.js";
import { commandFor } from "./command.js";
import { byId, copyOnClick, make, setOptions } from "./dom.js";
import { amount, grouped } from "./format.js";
import { setState } from "./state.js";

/** @import { Overview, View } from "./types" */

const eventChoice = /** @type {HTMLSelectElement} */ (byId("event"));

/** @param {Overview} overview */
export function showOverview({ about: { title, accounts: summaryLines, notices } }) {
  byId("title").textContent = title;
  document.title = `${title} · stackmill`;
  byId("summary-line").textContent = summaryLines.join(" · ");
  const flags = [["damage", "error"], ["warning", "warning"], ["note", "note"]].flatMap(([severity, word]) => {
    const count = notices.filter((notice) => notice.severity === severity).length;
    return count > 0 ? [make("span", { className: severity }, ` ${count} ${word}${count > 1 ? "s" : ""} `)] : [];
  });
  byId("summary-flags").replaceChildren(...flags);
  const items = [...summaryLines.map((line) => make("li", {}, line)), ...notices.map(({ severity, message }) => make("li", { className: severity }, message))];
  byId("notices").replaceChildren(...items);
}

/** @param {string | null} words */
export function showLiveState(words) {
  Object.assign(byId("live"), { hidden: words === null, textContent: words });
}

/** @param {View} view */
export function showSelection({ overview, answer, state }) {
  const isCounted = overview.unit === "samples";
  const event = isCounted || overview.unit === "events" || !overview.event ? "" : ` of ${overview.event}`;
  const size = answer.before === null ? (isCounted ? "" : ` in ${grouped(answer.samples)} sample${answer.samples === 1 ? "" : "s"}`) : `, against ${amount(answer.before, overview)}`;
  Object.assign(byId("total"), { textContent: `${amount(answer.total, overview)}${event}${size}`, title: `${grouped(answer.total)} ${overview.unit}` });
  const command = commandFor(overview, state);
  Object.assign(byId("command"), { textContent: command, hidden: !command });
  byId("copy").hidden = !command;
  const { events } = overview.about;
  eventChoice.hidden = events.length < 2;
  setOptions(eventChoice, events, state.get("event") ?? events[0]);
}

/** @param {() => void} repaint */
export function startHeader(repaint) {
  copyOnClick("copy", "command");
  eventChoice.onchange = () => setState({ event: eventChoice.selectedIndex > 0 ? eventChoice.value : null, zoom: null, where: null, by: null });
  // A browser may refuse storage, and the theme then lasts until the page is left.
  const withStorage = (/** @type {(storage: Storage) => string | null | void} */ use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const stored = withStorage((storage) => storage.getItem("stackmill-theme"));
  if (stored) document.documentElement.dataset.theme = stored;
  byId("theme").onclick = () => {
    const theme = isDark() ? "light" : "dark";
    document.documentElement.dataset.theme = theme;
    withStorage((storage) => storage.setItem("stackmill-theme", theme));
    repaint();
  };
  matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
}
