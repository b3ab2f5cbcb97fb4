// Ties the parts together: asks for the answer to the page's state, and has each part show it.

import { fileBackend, serverBackend, Unreachable } from "./backend.js";
import { byId, copyOnClick, make, pause, untilReleased } from "./dom.js";
import { applyTransform, FilterBar } from "./filters.js";
import { FlameGraph } from "./flame.js";
import { showLiveState, showOverview, showSelection, startHeader } from "./header.js";
import { startKeys } from "./keys.js";
import { PickList } from "./labels.js";
import { SourcePanel } from "./source.js";
import { currentState, setState } from "./state.js";
import { showTables } from "./table.js";
import { unpack } from "./unpack.js";
import { showVerdict } from "./verdict.js";
import { kindOfWhen, WhenPanel } from "./when.js";

/** @import { Overview, View } from "./types" */

/** In milliseconds: between two looks at a server that has nothing more to come, or that did not answer. */
const IDLE_PAUSE = 2000;
const RETRY_PAUSE = 500;
/** A preview can answer these parameters. */
const PREVIEWED = ["zoom", "function", "inverted", "sort", "find", "search", "focus", "within", "hide", "collapse-recursion"];

const packed = document.getElementById("data")?.textContent;
const backend = packed ? fileBackend(await unpack(packed)) : serverBackend();
const whenPanel = new WhenPanel();
const pickList = new PickList(backend);
const filterBar = new FilterBar();
const flameGraph = new FlameGraph();
const sourcePanel = new SourcePanel(backend);

/**
 * `version` and `overview` are those of `event`.
 * @type {{ event: string | null, version: number, overview?: Overview, view?: View, isPreview: boolean, isLive: boolean, isLost: boolean, isFetching: boolean, isStale: boolean }}
 */
const page = { event: null, version: 0, isPreview: false, isLive: false, isLost: false, isFetching: false, isStale: false };

/** @param {unknown} error `null` for none */
function showError(error) {
  page.isLost = error instanceof Unreachable;
  if (page.isLost && page.isLive) showLiveState("Not connected");
  const reset = page.isLost || !location.hash ? [] : [make("a", { href: "#" }, "Start again")];
  byId("problem").hidden = error === null;
  byId("problem").replaceChildren(error instanceof Error ? `${error.message} ` : "", ...reset);
}

function takesPreview() {
  return [...currentState().keys()].every((key) => PREVIEWED.includes(key));
}

/** Returns whether there is something new. */
async function takeNews() {
  const event = currentState().get("event");
  if (event !== page.event) Object.assign(page, { event, version: 0, overview: undefined });
  const { version, activity, live, preview, overview } = await backend.news(event, page.version, takesPreview());
  page.isLive = live !== null;
  showLiveState(live);
  if (!page.overview) byId("summary-line").textContent = page.isLive ? "" : activity;
  if (!overview || event !== page.event || version <= page.version) return false;
  Object.assign(page, { version, overview, isPreview: preview });
  showOverview(overview);
  showVerdict(overview);
  return true;
}

/**
 * A pattern is mostly unfinished while it is typed, so its error costs only the search.
 * @param {Overview} overview
 * @returns {Promise<View>}
 */
async function fetchView(overview) {
  const [state, query] = [currentState(), currentState()];
  query.set("pixels", `${Math.max(100, byId("flame-scroll").clientWidth || innerWidth)}`);
  query.set("when", kindOfWhen(overview, state));
  if (page.isPreview) query.set("preview", "1");
  try {
    return { overview, state, answer: await backend.selection(query), searchError: "" };
  } catch (error) {
    if (!(error instanceof Error && (query.has("find") || query.has("search")))) throw error;
    // An error with another cause is thrown again.
    for (const key of ["find", "search"]) query.delete(key);
    return { overview, state, answer: await backend.selection(query), searchError: error.message };
  }
}

/** One query is sent at a time, and always the latest. */
async function refresh() {
  page.isStale = true;
  if (page.isFetching) return;
  page.isFetching = true;
  document.body.ariaBusy = "true";
  while (page.isStale) {
    page.isStale = false;
    try {
      while (!page.overview || page.event !== currentState().get("event") || (page.isPreview && !takesPreview())) await takeNews();
      const view = await fetchView(page.overview);
      // The trace has grown since its threads were listed.
      if (view.answer.version > page.version) await takeNews();
      showError(null);
      if (view.answer.version === page.version && view.state.get("event") === page.event) await show({ ...view, overview: page.overview });
      else page.isStale = true;
    } catch (error) {
      showError(error);
    }
  }
  page.isFetching = false;
  document.body.ariaBusy = String(page.isPreview && !page.isLost);
}

/** @param {View} view */
async function show(view) {
  // A button that is replaced while it is held gets no click.
  await untilReleased();
  page.view = view;
  const { overview, answer } = view;
  const hasChoice = overview.threads.length > 1 || overview.labels.length > 0;
  // A preview keeps the room, so that nothing moves when the times come.
  const hasTimes = answer.heat !== null || page.isPreview;
  byId("heat-panel").hidden = !hasTimes;
  byId("thread-panel").hidden = !hasChoice && overview.threads.every((thread) => !(thread.pid ?? thread.tid ?? thread.comm));
  Object.assign(byId("when"), { hidden: !hasTimes && !hasChoice, className: hasTimes ? "" : "timeless" });
  byId("selection").hidden = byId("why").hidden = false;
  showSelection(view);
  whenPanel.show(view);
  pickList.show(view);
  filterBar.show(view);
  showTables(view);
  sourcePanel.show(view);
  flameGraph.show(view);
  whenPanel.draw();
}

/** Follows the server's news, and its coming back. */
async function watchServer() {
  for (;;) {
    try {
      if ((await takeNews()) || page.isLost) await refresh();
      if (!page.isLive && !page.isPreview) await pause(IDLE_PAUSE);
    } catch (error) {
      showError(error);
      await pause(RETRY_PAUSE);
    }
  }
}

function chosenName() {
  const answer = page.view?.answer;
  return answer?.neighbours ? answer.names[answer.neighbours.name] : undefined;
}

function repaint() {
  whenPanel.draw();
  flameGraph.draw();
}

startHeader(repaint);
startKeys(() => flameGraph.nameOf(flameGraph.current) ?? chosenName());
copyOnClick("copy-name", "whole-name");
byId("focus").onclick = () => applyTransform("focus", chosenName());
byId("hide").onclick = () => applyTransform("hide", chosenName());
byId("unchoose").onclick = () => setState({ function: null, code: null });
for (const type of ["hashchange", "statechange", "resize"]) addEventListener(type, refresh);
addEventListener("resize", repaint);

await refresh();
if (!packed) watchServer();
