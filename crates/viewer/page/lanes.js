// A timeline for all threads together, and one for each of the busiest.

import { hideTooltip, indexBelow, resetCanvas, showTooltip, themeColours } from "./canvas.js";
import { byId, make } from "./dom.js";
import { amount, axisLabel, axisMarks, duration, momentOf, percent, shareOf } from "./format.js";
import { shortened, shortName } from "./names.js";
import { setState, spanIn } from "./state.js";

/** @import { Lanes, Span, Step, View } from "./types" */

const LANE_MARGIN = { left: 112, right: 10, top: 4, bottom: 20 };

/** @param {Step} step */
function weightOfStep([running, preempted, blocked]) {
  return running + preempted + blocked;
}

export class LaneChart {
  canvas = /** @type {HTMLCanvasElement} */ (byId("lanes"));
  /** @type {View | undefined} */
  view;
  /** The steps at which a selection began and has got to. @type {number[] | null} */
  dragged = null;
  /** Where the keyboard is. @type {{ index: number, lane: number } | null} */
  cursor = null;

  constructor() {
    this.canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.dragged = [0, 1].map(() => this.placeOf(event).index);
    };
    this.canvas.onpointermove = (event) => {
      this.describe(this.placeOf(event), event.clientX, event.clientY);
      if (!this.dragged || event.buttons === 0) return;
      this.dragged[1] = this.placeOf(event).index;
      this.draw();
    };
    this.canvas.onpointerup = () => {
      if (this.dragged) setState({ time: this.draggedSpan()?.join("..") ?? null });
      this.dragged = null;
    };
    this.canvas.onpointerleave = this.canvas.onblur = () => {
      hideTooltip();
      this.cursor = null;
      this.draw();
    };
    this.canvas.onkeydown = (event) => this.move(event);
    this.canvas.onkeyup = (event) => {
      if (event.key === "Shift") this.dragged = null;
    };
  }

  /** @param {KeyboardEvent} event */
  move(event) {
    const { count, x, y } = this.geometry();
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], PageUp: [-10, 0], PageDown: [10, 0], Home: [-count, 0], End: [count, 0] }[event.key];
    if (!way || event.altKey) return;
    event.preventDefault();
    const earlier = this.cursor ?? { index: 0, lane: 0 };
    const isGoingOn = this.dragged !== null;
    this.cursor = { index: indexBelow(earlier.index + way[0], count), lane: indexBelow(earlier.lane + way[1], this.timeline.lanes.length) };
    this.dragged = event.shiftKey ? [this.dragged?.[0] ?? earlier.index, this.cursor.index] : null;
    if (this.dragged) setState({ time: this.draggedSpan()?.join("..") ?? null }, isGoingOn);
    const box = this.canvas.getBoundingClientRect();
    this.describe(this.cursor, box.left + x(this.cursor.index), box.top + y(this.cursor.lane + 1));
    this.draw();
  }

  get timeline() {
    return /** @type {Lanes} */ (this.view?.answer.lanes);
  }

  /** @returns {Span | null} */
  draggedSpan() {
    const { from, step } = this.timeline;
    return this.dragged && [from + step * Math.min(...this.dragged), from + step * (Math.max(...this.dragged) + 1)];
  }

  geometry() {
    const { width, height } = this.canvas.getBoundingClientRect();
    const { left, right, top, bottom } = LANE_MARGIN;
    const { lanes } = this.timeline;
    const count = lanes[0].steps.length;
    const [across, down] = [(width - left - right) / count, (height - top - bottom) / lanes.length];
    return { count, across, down, x: (/** @type {number} */ index) => Math.round(left + index * across), y: (/** @type {number} */ lane) => top + lane * down };
  }

  /** @param {PointerEvent} event */
  placeOf({ offsetX, offsetY }) {
    const { count, across, down, x, y } = this.geometry();
    return { index: indexBelow((offsetX - x(0)) / across, count), lane: indexBelow((offsetY - y(0)) / down, this.timeline.lanes.length) };
  }

  /** @param {number | null} thread */
  titleOf(thread) {
    const { comm, tid } = thread === null ? { comm: "All threads", tid: null } : /** @type {View} */ (this.view).overview.threads[thread];
    return [comm, tid].filter(Boolean).join(" ");
  }

  /**
   * @param {{ index: number, lane: number }} place
   * @param {number} x
   * @param {number} y
   */
  describe({ index, lane }, x, y) {
    const { overview, answer } = /** @type {View} */ (this.view);
    const { from, step, lanes } = this.timeline;
    const figures = lanes[lane].steps[index];
    const [running, preempted, blocked, marked, hottest] = figures;
    const states = Object.entries({ running, preempted, blocked }).filter(([, weight]) => weight > 0).map(([word, weight]) => `${amount(weight, overview)} ${word}`);
    showTooltip(x, y, [
      make("b", {}, this.titleOf(lanes[lane].thread)),
      `${duration(step)} from ${momentOf(from + index * step, overview)}`,
      preempted + blocked > 0 ? states.join(", ") : amount(running, overview),
      ...(hottest === null ? [] : [`Most in ${shortened(shortName(answer.names[hottest]), 200)}`]),
      ...(answer.marked_tracks ? [`${percent(shareOf(marked, weightOfStep(figures)))} marked`] : []),
    ]);
  }

  draw() {
    if (!this.view?.answer.lanes) return;
    const { overview, answer, state } = this.view;
    const { from, step, lanes } = this.timeline;
    const { context } = resetCanvas(this.canvas);
    const { count, across, down, x, y } = this.geometry();
    const { faint, track, plain, ink, accent } = themeColours();
    const hasMarks = answer.marked_tracks !== null;
    // One outlier must not flatten the rest, so it is cut off.
    const heaviest = (/** @type {Lanes["lanes"]} */ some) => {
      const weights = some.flatMap(({ steps }) => steps.map(weightOfStep)).filter((weight) => weight > 0).sort((a, b) => a - b);
      return Math.min(weights[weights.length - 1], 2 * weights[Math.floor(weights.length * 0.98)]);
    };
    const fullOfThreads = heaviest(lanes.slice(1));
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    lanes.forEach(({ thread, steps }, lane) => {
      const [floor, room] = [y(lane + 1) - 2, down - 2];
      // With a mark, the first lane is its trend: its share of each step.
      const isTrend = hasMarks && lane === 0;
      const shares = steps.map((figures) => shareOf(figures[3], weightOfStep(figures)));
      const full = isTrend ? Math.max(...shares) : lane === 0 ? heaviest([lanes[0]]) : fullOfThreads;
      context.fillStyle = faint;
      context.fillText(isTrend ? `Up to ${percent(full)}` : shortened(this.titleOf(thread), 18), 8, floor - room / 2, LANE_MARGIN.left - 12);
      context.fillStyle = track;
      context.fillRect(x(0), floor - room, x(count) - x(0), room);
      steps.forEach(([running, preempted, blocked, marked, hottest], index) => {
        const fill = (/** @type {string} */ colour, /** @type {number} */ low, /** @type {number} */ size) => {
          context.fillStyle = colour;
          const [bottom, top] = [low, low + size].map((weight) => floor - Math.min(shareOf(weight, full), 1) * room);
          context.fillRect(x(index), top, x(index + 1) - x(index), bottom - top);
        };
        if (isTrend) return fill("#d26be6", 0, shares[index]);
        // Hues keep clear of the red of preemption and the purple of marks.
        fill(hasMarks || hottest === null ? plain : `hsl(${25 + (answer.names[hottest].key % 215)} 62% 52%)`, 0, running);
        fill("#e5484d66", running, preempted);
        fill(`${plain}66`, running + preempted, blocked);
        fill("#d26be6", 0, marked);
      });
    });

    const outline = (/** @type {Span | null} */ span, /** @type {string} */ colour, /** @type {number[]} */ dashes) => {
      const [left, right] = (span ?? [0, 0]).map((time) => x(Math.min(Math.max((time - from) / step, 0), count)));
      Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
      context.setLineDash(dashes);
      if (span) context.strokeRect(left, y(0) - 1, right - left, y(lanes.length) - y(0));
    };
    outline(spanIn(state, "versus"), ink, [5, 3]);
    outline(this.draggedSpan() ?? spanIn(state, "time"), accent, []);
    if (this.cursor) {
      Object.assign(context, { strokeStyle: ink, lineWidth: 1.5 });
      context.strokeRect(x(this.cursor.index), y(this.cursor.lane), x(this.cursor.index + 1) - x(this.cursor.index), down - 2);
    }

    context.fillStyle = faint;
    const label = (/** @type {number} */ time) => axisLabel(time, count * step, overview);
    const room = context.measureText(label(from + (count - 1) * step)).width + 24;
    for (const time of axisMarks([from, from + count * step], (room / across) * step, overview)) {
      const left = x((time - from) / step);
      context.fillRect(left, y(lanes.length) - 2, 1, 5);
      if (left + context.measureText(label(time)).width < x(count)) context.fillText(label(time), left, y(lanes.length) + 10);
    }
  }
}
