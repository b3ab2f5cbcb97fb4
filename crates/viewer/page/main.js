// Ties the parts together. The address after `#` is the page's whole state, and also its question to the server.

import { commandFor } from "./command.js";
import { byId, isDark, make, refill } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { HeatMap } from "./heat.js";
import { answerOffline } from "./offline.js";
import { showTables } from "./table.js";
import { ThreadList } from "./threads.js";
import { unpack } from "./unpack.js";
import { amount, grouped, percent, shareOf } from "./words.js";

/** @import { Answer, Change, Data, Name, Overview, Scene } from "./types" */

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {{ data?: Data, overview?: Overview, version: number, scene?: Scene, isAsking: boolean, isStale: boolean }} */
const page = { version: 0, isAsking: false, isStale: false };

function currentState() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @type {Change} */
function change(changes, isMinor = false) {
  const state = currentState();
  for (const [key, values] of Object.entries(changes)) {
    state.delete(key);
    for (const value of [values ?? []].flat()) state.append(key, value);
  }
  if (`${state}` === `${currentState()}`) return;
  history[isMinor ? "replaceState" : "pushState"](null, "", `#${state}`);
  refresh();
}

const [heatMap, threadList, flameGraph] = [new HeatMap(change), new ThreadList(change), new FlameGraph(change)];

/**
 * @param {string} route
 * @param {string} question
 */
async function ask(route, question) {
  const response = await fetch(`/api/${route}${location.search}&${question}`).catch((cause) => {
    throw new Error("stackmill has stopped. What is shown stays, but cannot be changed.", { cause });
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** @param {string} problem */
function complain(problem) {
  // A pattern is unfinished at most keys that are typed, so it gets a quiet word.
  const isSearch = problem.startsWith("search: ");
  searchBox.ariaInvalid = String(isSearch);
  if (isSearch) byId("matched").textContent = problem.slice("search: ".length);
  Object.assign(byId("problem"), { textContent: problem, hidden: isSearch || problem === "" });
}

/** One question is asked at a time, and always the latest. */
async function refresh() {
  page.isStale = true;
  if (page.isAsking || !page.overview) return;
  page.isAsking = true;
  document.body.ariaBusy = "true";
  while (page.isStale) {
    page.isStale = false;
    const [state, question] = [currentState(), currentState()];
    question.set("pixels", `${Math.max(100, byId("flame-scroll").clientWidth || innerWidth)}`);
    try {
      /** @type {Answer} */
      const answer = page.data ? answerOffline(page.data, question) : await ask("selection", `${question}`);
      // The trace has grown since its threads were listed.
      if (answer.version > page.version) await learn();
      complain("");
      if (answer.version === page.version) show({ overview: page.overview, answer, state });
      else page.isStale = true;
    } catch (error) {
      complain(/** @type {Error} */ (error).message);
    }
  }
  page.isAsking = false;
  document.body.ariaBusy = "false";
}

/** @param {Scene} scene */
function show(scene) {
  const { overview, answer, state } = (page.scene = scene);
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
  refill(byId("chips"), ["focus", "hide"].flatMap((key) => state.getAll(key).map((pattern) => {
    const onclick = () => change({ [key]: state.getAll(key).filter((other) => other !== pattern), zoom: null });
    return make("button", { title: `Undo --${key} ${pattern}`, onclick }, `× ${key} ${pattern.replace(/^\^|\$$|\\(?=\W)/g, "")}`);
  })));

  heatMap.show(scene);
  threadList.show(scene);
  flameGraph.show(scene);
  showTables(scene, change);
}

/** @param {Overview} overview */
function introduce(overview) {
  const { title, accounts, notices, retention } = (page.overview = overview).about;
  byId("title").textContent = title;
  document.title = `${title} · stackmill`;
  const kept = retention && (retention % 60 === 0 ? `${retention / 60} min` : `${retention} s`);
  Object.assign(byId("live"), { hidden: retention === null, textContent: `Live, keeps the last ${kept}` });
  byId("account-line").textContent = accounts.join(" · ");
  const flags = [["damage", "error"], ["warning", "warning"], ["note", "note"]].flatMap(([severity, word]) => {
    const count = notices.filter((notice) => notice.severity === severity).length;
    return count > 0 ? [make("span", { className: severity }, ` ${count} ${word}${count > 1 ? "s" : ""} `)] : [];
  });
  byId("account-flags").replaceChildren(...flags);
  const items = [...accounts.map((line) => make("li", {}, line)), ...notices.map(({ severity, message }) => make("li", { className: severity }, message))];
  byId("notices").replaceChildren(...items);
}

/** Returns whether the server has something new. */
async function learn() {
  const { version, activity, overview } = await ask("overview", `after=${page.version}`);
  if (!page.overview) byId("account-line").textContent = activity;
  if (!overview || version <= page.version) return false;
  page.version = version;
  introduce(overview);
  return true;
}

/**
 * @param {"focus" | "hide"} key
 * @param {Name | undefined} name
 */
function reshape(key, name) {
  if (!name || name.kind === "root") return;
  const pattern = `^${(name.function ?? name.text).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
  change(key === "focus" ? { focus: pattern, zoom: null } : { hide: [...new Set([...currentState().getAll("hide"), pattern])], zoom: null, function: null });
}

function chosenName() {
  const answer = page.scene?.answer;
  return answer?.neighbours ? answer.names[answer.neighbours.name] : undefined;
}

function stepBack() {
  const state = currentState();
  const key = ["zoom", "search", "function", "versus", "time"].find((key) => state.has(key));
  if (key === "search") searchBox.value = "";
  if (key) change(key === "zoom" ? { zoom: null, function: null } : { [key]: null });
}

function repaint() {
  heatMap.draw();
  flameGraph.draw();
}

searchBox.oninput = () => change({ search: searchBox.value || null }, currentState().has("search"));
byId("invert").onclick = () => change({ inverted: currentState().has("inverted") ? null : "1", zoom: null });
byId("compare").onclick = () => change(currentState().has("versus") ? { versus: null } : { versus: currentState().get("time"), time: null });
byId("focus").onclick = () => reshape("focus", chosenName());
byId("hide").onclick = () => reshape("hide", chosenName());
byId("unchoose").onclick = () => change({ function: null });
byId("copy").onclick = async () => {
  await navigator.clipboard.writeText(byId("command").textContent ?? "");
  byId("copy").textContent = "Copied";
  setTimeout(() => (byId("copy").textContent = "Copy"), 1200);
};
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
    f: () => reshape("focus", pointedAt()),
    h: () => reshape("hide", pointedAt()),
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
    introduce(page.data.overview);
    await refresh();
  }
  while (!page.overview || page.overview.about.retention !== null) {
    if (await learn()) await refresh();
  }
} catch (error) {
  complain(/** @type {Error} */ (error).message);
}
