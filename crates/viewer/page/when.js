// The panel that tells when: the heat map or the threads' timelines, and the range that is selected in them.

import { byId, enable } from "./dom.js";
import { duration, rangeOf } from "./format.js";
import { HeatMap } from "./heat.js";
import { LaneChart } from "./lanes.js";
import { currentState, setState, spanIn, toggleComparison } from "./state.js";

/** @import { Overview, Span, View } from "./types" */

const HOUR = 3600e9;

/**
 * Timelines suit threads that wait, and history; a heat map suits the rest.
 * @param {Overview} overview
 * @param {URLSearchParams} state
 */
export function kindOfWhen({ labels, span }, state) {
  return state.get("when") ?? (span && (labels.includes("state") || span[1] - span[0] > HOUR) ? "lanes" : "heat");
}

/** @param {URLSearchParams} state */
function canEnlarge(state) {
  return state.has("time") && state.get("span") !== state.get("time");
}

/** @param {View} view */
function hintFor({ overview, answer, state }) {
  if (!answer.heat) return "Reading the times…";
  if (answer.marked_tracks) return `Purple shows when ${state.has("find") || state.has("search") ? "the matches" : "the chosen function"} ran.`;
  const legend = overview.labels.includes("state") ? "Red is preempted, grey blocked, and other colours are functions." : "Each colour is one of the program's own functions.";
  return `Drag to select. ${answer.lanes ? legend : "Time runs up each column."} Search or choose a function to see when it ran.`;
}

export class WhenPanel {
  heatMap = new HeatMap();
  laneChart = new LaneChart();

  constructor() {
    byId("compare").onclick = toggleComparison;
    byId("threadwise").onclick = () => setState({ when: byId("threadwise").ariaPressed === "true" ? "heat" : "lanes" });
    byId("heat-zoom").onclick = () => setState({ span: canEnlarge(currentState()) ? currentState().get("time") : null });
    byId("heat-clear").onclick = () => setState({ time: null, versus: null, span: null });
  }

  /** @param {View} view */
  show(view) {
    const { overview, answer, state } = view;
    this.heatMap.view = this.laneChart.view = view;
    const time = spanIn(state, "time");
    const versus = spanIn(state, "versus");
    const words = (/** @type {Span} */ span) => rangeOf(span, overview);
    const text = versus
      ? `Baseline ${words(versus)}, against ${time ? words(time) : "all times; now drag the other range"}`
      : time ? `${words(time)} (${duration(time[1] - time[0])})` : hintFor(view);
    Object.assign(byId("heat-words"), { textContent: text, title: text });
    byId("heat").hidden = answer.heat === null || answer.lanes !== null;
    byId("lanes").hidden = answer.lanes === null;
    byId("threadwise").ariaPressed = String(answer.lanes !== null);
    byId("compare").ariaPressed = String(versus !== null);
    byId("heat-zoom").textContent = !canEnlarge(state) && state.has("span") ? "Shrink" : "Enlarge";
    enable("compare", Boolean(time ?? versus));
    enable("heat-zoom", canEnlarge(state) || state.has("span"));
    enable("heat-clear", Boolean(time ?? versus) || state.has("span"));
  }

  draw() {
    if (byId("lanes").hidden) this.heatMap.draw();
    else this.laneChart.draw();
  }
}
