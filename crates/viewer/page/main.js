// Ties the parts together. The address after `#` is the page's whole state, and also its query to the server.

import { commandFor } from "./command.js";
import { byId, copyOnClick, isDark, make, replaceKeepingFocus } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { HeatMap } from "./heat.js";
import { answerOffline } from "./offline.js";
import { showTables } from "./table.js";
import { ThreadList } from "./threads.js";
import { unpack } from "./unpack.js";
import { amount, grouped, percent, shareOf } from "./format.js";

/** @import { Answer, SetState, Data, Name, Overview, View } from "./types" */

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {{ data?: Data, overview?: Overview, version: number, view?: View, isFetching: boolean, isStale: boolean }} */
const page = { version: 0, isFetching: false, isStale: false };

function currentState() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @type {SetState} */
function setState(changes, replacesHistory = false) {
  const state = currentState();
  for (const [key, values] of Object.entries(changes)) {
    state.delete(key);
    for (const value of [values ?? []].flat()) state.append(key, value);
  }
  if (`${state}` === `${currentState()}`) return;
  history[replacesHistory ? "replaceState" : "pushState"](null, "", `#${state}`);
  refresh();
}

const heatMap = new HeatMap(setState);
const threadList = new ThreadList(setState);
const flameGraph = new FlameGraph(setState);

/**
 * @param {string} route
 * @param {string} query
 */
async function fetchApi(route, query) {
  const response = await fetch(`/api/${route}${location.search}&${query}`).catch((cause) => {
    throw new Error("stackmill has stopped. What is shown stays, but cannot be changed.", { cause });
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** @param {string} problem */
function showError(problem) {
  // A pattern is mostly unfinished while it is typed, so its error is shown beside the search box only.
  const isSearch = problem.startsWith("search: ");
  searchBox.ariaInvalid = String(isSearch);
  if (isSearch) byId("matched").textContent = problem.slice("search: ".length);
  Object.assign(byId("problem"), { textContent: problem, hidden: isSearch || problem === "" });
}

/** One query is sent at a time, and always the latest. */
async function refresh() {
  page.isStale = true;
  if (page.isFetching || !page.overview) return;
  page.isFetching = true;
  document.body.ariaBusy = "true";
  while (page.isStale) {
    page.isStale = false;
    const state = currentState();
    const query = currentState();
    query.set("pixels", `${Math.max(100, byId("flame-scroll").clientWidth || innerWidth)}`);
    try {
      /** @type {Answer} */
      const answer = page.data ? answerOffline(page.data, query) : await fetchApi("selection", `${query}`);
      // The trace has grown since its threads were listed.
      if (answer.version > page.version) await pollOverview();
      showError("");
      if (answer.version === page.version) show({ overview: page.overview, answer, state });
      else page.isStale = true;
    } catch (error) {
      showError(/** @type {Error} */ (error).message);
    }
  }
  page.isFetching = false;
  document.body.ariaBusy = "false";
}

/** @param {View} view */
function show(view) {
  page.view = view;
  const { overview, answer, state } = view;
  const hasThreads = overview.threads.length > 1;
  byId("heat-panel").hidden = !answer.heat;
  byId("thread-panel").hidden = !hasThreads && overview.threads.every((thread) => !(thread.pid ?? thread.tid ?? thread.comm));
  Object.assign(byId("when"), { hidden: !answer.heat && !hasThreads, className: answer.heat ? "" : "timeless" });
  byId("selection").hidden = byId("why").hidden = false;

  const isCounted = overview.unit === "samples";
  const event = isCounted || overview.unit === "events" || !overview.event ? "" : ` of ${overview.event}`;
  const size = answer.before === null ? (isCounted ? "" : ` in ${grouped(answer.samples)} sample${answer.samples === 1 ? "" : "s"}`) : `, against ${amount(answer.before, overview)}`;
  Object.assign(byId("total"), { textContent: `${amount(answer.total, overview)}${event}${size}`, title: `${grouped(answer.total)} ${overview.unit}` });
  byId("command").textContent = commandFor(overview.about.command, state);
  byId("matched").textContent = answer.matched === null ? "" : `${percent(shareOf(answer.matched, answer.total))} matched`;
  if (document.activeElement !== searchBox) searchBox.value = state.get("search") ?? "";
  byId("invert").ariaPressed = String(state.has("inverted"));
  replaceKeepingFocus(byId("chips"), ["focus", "hide"].flatMap((key) => state.getAll(key).map((pattern) => {
    const onclick = () => setState({ [key]: state.getAll(key).filter((other) => other !== pattern), zoom: null });
    return make("button", { title: `Undo --${key} ${pattern}`, onclick }, `× ${key} ${pattern.replace(/^\^|\$$|\\(?=\W)/g, "")}`);
  })));

  heatMap.show(view);
  threadList.show(view);
  flameGraph.show(view);
  showTables(view, setState);
}

/** @param {Overview} overview */
function showOverview(overview) {
  page.overview = overview;
  const { title, accounts: summaryLines, notices, retention } = overview.about;
  byId("title").textContent = title;
  document.title = `${title} · stackmill`;
  const kept = retention && (retention % 60 === 0 ? `${retention / 60} min` : `${retention} s`);
  Object.assign(byId("live"), { hidden: retention === null, textContent: `Live, keeps the last ${kept}` });
  byId("summary-line").textContent = summaryLines.join(" · ");
  const flags = [["damage", "error"], ["warning", "warning"], ["note", "note"]].flatMap(([severity, word]) => {
    const count = notices.filter((notice) => notice.severity === severity).length;
    return count > 0 ? [make("span", { className: severity }, ` ${count} ${word}${count > 1 ? "s" : ""} `)] : [];
  });
  byId("summary-flags").replaceChildren(...flags);
  const items = [...summaryLines.map((line) => make("li", {}, line)), ...notices.map(({ severity, message }) => make("li", { className: severity }, message))];
  byId("notices").replaceChildren(...items);
}

/** Returns whether the server has something new. */
async function pollOverview() {
  const { version, activity, overview } = await fetchApi("overview", `after=${page.version}`);
  if (!page.overview) byId("summary-line").textContent = activity;
  if (!overview || version <= page.version) return false;
  page.version = version;
  showOverview(overview);
  return true;
}

/**
 * @param {"focus" | "hide"} key
 * @param {Name | undefined} name
 */
function applyTransform(key, name) {
  if (!name || name.kind === "root") return;
  const pattern = `^${(name.function ?? name.text).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
  setState(key === "focus" ? { focus: pattern, zoom: null } : { hide: [...new Set([...currentState().getAll("hide"), pattern])], zoom: null, function: null });
}

function chosenName() {
  const answer = page.view?.answer;
  return answer?.neighbours ? answer.names[answer.neighbours.name] : undefined;
}

function stepBack() {
  const state = currentState();
  const key = ["zoom", "search", "function", "versus", "time"].find((key) => state.has(key));
  if (key === "search") searchBox.value = "";
  if (key) setState(key === "zoom" ? { zoom: null, function: null } : { [key]: null });
}

function repaint() {
  heatMap.draw();
  flameGraph.draw();
}

searchBox.oninput = () => setState({ search: searchBox.value || null }, currentState().has("search"));
byId("invert").onclick = () => setState({ inverted: currentState().has("inverted") ? null : "1", zoom: null });
byId("compare").onclick = () => setState(currentState().has("versus") ? { versus: null } : { versus: currentState().get("time"), time: null });
byId("focus").onclick = () => applyTransform("focus", chosenName());
byId("hide").onclick = () => applyTransform("hide", chosenName());
byId("unchoose").onclick = () => setState({ function: null });
copyOnClick("copy", "command");
copyOnClick("copy-name", "whole-name");
byId("theme").onclick = () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  repaint();
};
document.onkeydown = (event) => {
  const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
  if (isTyping && ["Escape", "Enter"].includes(event.key)) return flameGraph.canvas.focus();
  const pointedAt = () => flameGraph.nameOf(flameGraph.current) ?? chosenName();
  const action = {
    "/": () => searchBox.select(),
    "?": () => byId("help").click(),
    i: () => byId("invert").click(),
    c: () => byId("compare").click(),
    f: () => applyTransform("focus", pointedAt()),
    h: () => applyTransform("hide", pointedAt()),
    Escape: byId("keys").matches(":popover-open") ? undefined : stepBack,
  }[event.key];
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
onhashchange = refresh;
onresize = () => {
  repaint();
  refresh();
};
matchMedia("(prefers-color-scheme: dark)").onchange = repaint;

try {
  const packed = document.getElementById("data")?.textContent;
  if (packed) {
    page.data = await unpack(packed);
    page.version = 1;
    showOverview(page.data.overview);
    await refresh();
  }
  while (!page.overview || page.overview.about.retention !== null) {
    if (await pollOverview()) await refresh();
  }
} catch (error) {
  showError(/** @type {Error} */ (error).message);
}
