// The heat map: time runs up each column, and then on to the next.

import { blend, hideTooltip, indexBelow, isDark, resetCanvas, showTooltip, themeColours } from "./canvas.js";
import { byId, make } from "./dom.js";
import { amount, axisLabel, duration, momentOf, percent, shareOf } from "./format.js";
import { setState, spanIn } from "./state.js";

/** @import { Heat, View, Span } from "./types" */

const HEAT_LIGHT = [[253, 240, 213], [250, 178, 72], [226, 84, 52], [128, 18, 32]];
const HEAT_DARK = [[48, 36, 34], [122, 42, 38], [208, 84, 50], [255, 166, 82]];
const MARK_LIGHT = [[232, 176, 244], [210, 107, 230], [110, 24, 130]];
const MARK_DARK = [[112, 52, 130], [160, 70, 182], [240, 170, 252]];
const HEAT_MARGIN = { left: 64, right: 10, top: 8, bottom: 22 };

export class HeatMap {
  canvas = /** @type {HTMLCanvasElement} */ (byId("heat"));
  /** @type {View | undefined} */
  view;
  /** The times at which a selection began and has got to. @type {Span | null} */
  dragged = null;
  /** The time that the keyboard is at. @type {number | null} */
  cursor = null;

  constructor() {
    const select = (/** @type {boolean} */ replacesHistory) => setState({ time: this.draggedSpan()?.join("..") ?? null }, replacesHistory);
    this.canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.dragged = [this.timeAt(event), this.timeAt(event)];
      this.draw();
    };
    this.canvas.onpointermove = (event) => {
      this.describe(this.timeAt(event), event.clientX, event.clientY);
      if (!this.dragged || event.buttons === 0) return;
      this.dragged[1] = this.timeAt(event);
      this.draw();
    };
    this.canvas.onpointerup = () => {
      if (this.dragged) select(false);
      this.dragged = null;
    };
    this.canvas.onpointerleave = this.canvas.onblur = () => {
      hideTooltip();
      this.cursor = null;
      this.draw();
    };
    this.canvas.onkeydown = (event) => {
      const heat = this.view?.answer.heat;
      const step = heat && { ArrowUp: 1, ArrowDown: -1, ArrowRight: heat.rows, ArrowLeft: -heat.rows }[event.key];
      if (!heat || !step || event.altKey) return;
      event.preventDefault();
      const earlier = this.cursor ?? heat.from;
      const isGoingOn = this.dragged !== null;
      this.cursor = Math.min(Math.max(earlier + step * heat.cell, heat.from), heat.from + (heat.cells.length - 1) * heat.cell);
      this.dragged = event.shiftKey ? [this.dragged?.[0] ?? earlier, this.cursor] : null;
      if (this.dragged) select(isGoingOn);
      this.draw();
    };
    this.canvas.onkeyup = (event) => {
      if (event.key === "Shift") this.dragged = null;
    };
  }

  /** @returns {Span | null} */
  draggedSpan() {
    return this.dragged && [Math.min(...this.dragged), Math.max(...this.dragged) + (this.view?.answer.heat?.cell ?? 0)];
  }

  /** @param {Heat} heat */
  geometry({ rows, cells }) {
    const { width, height } = this.canvas.getBoundingClientRect();
    const { left, right, top, bottom } = HEAT_MARGIN;
    const columns = cells.length / rows;
    const ratio = devicePixelRatio;
    const snap = (/** @type {number} */ position) => Math.round(position * ratio) / ratio;
    const across = (width - left - right) / columns;
    const up = (height - top - bottom) / rows;
    return { columns, across, up, x: (/** @type {number} */ column) => snap(left + column * across), y: (/** @type {number} */ row) => snap(height - bottom - row * up) };
  }

  /** The start of the cell under the pointer. @param {PointerEvent} event */
  timeAt({ offsetX, offsetY }) {
    const heat = /** @type {Heat} */ (this.view?.answer.heat);
    const { columns, across, up, x, y } = this.geometry(heat);
    return heat.from + heat.cell * (indexBelow((offsetX - x(0)) / across, columns) * heat.rows + indexBelow((y(0) - offsetY) / up, heat.rows));
  }

  /**
   * @param {number} time
   * @param {number} x
   * @param {number} y
   */
  describe(time, x, y) {
    if (!this.view?.answer.heat) return;
    const { from, cell, cells, marked } = this.view.answer.heat;
    const index = Math.round((time - from) / cell);
    const share = marked ? `, ${percent(shareOf(marked[index], cells[index]))} marked` : "";
    showTooltip(x, y, [make("b", {}, momentOf(time, this.view.overview)), `${amount(cells[index], this.view.overview)} in ${duration(cell)}${share}`]);
  }

  draw() {
    if (!this.view?.answer.heat) return;
    const { overview, state, answer: { heat } } = this.view;
    const { context } = resetCanvas(this.canvas);
    const { columns, across, x, y } = this.geometry(heat);
    const dark = isDark();
    const { ink, faint, accent, track, unmarked } = themeColours();
    const time = this.draggedSpan() ?? spanIn(state, "time");
    const versus = spanIn(state, "versus");
    const isIn = (/** @type {Span | null} */ span, /** @type {number} */ start) => span !== null && span[0] < start + heat.cell && start < span[1];
    // One outlier must not wash out the rest.
    const busy = (heat.marked ?? heat.cells).filter((weight) => weight > 0).sort((a, b) => a - b);
    const hottest = busy[Math.floor(busy.length * 0.995)];
    const colourOf = (/** @type {number} */ index) => {
      if (heat.cells[index] === 0) return track;
      if (!heat.marked) return blend(dark ? HEAT_DARK : HEAT_LIGHT, heat.cells[index] / hottest);
      return heat.marked[index] > 0 ? blend(dark ? MARK_DARK : MARK_LIGHT, heat.marked[index] / hottest) : unmarked;
    };
    heat.cells.forEach((_, index) => {
      const column = Math.floor(index / heat.rows);
      const row = index % heat.rows;
      const start = heat.from + index * heat.cell;
      context.globalAlpha = !time || isIn(time, start) || isIn(versus, start) ? 1 : 0.3;
      context.fillStyle = colourOf(index);
      context.fillRect(x(column), y(row + 1), x(column + 1) - x(column) - (across > 8 ? 1 : 0), y(row) - y(row + 1));
    });
    context.globalAlpha = 1;

    const outline = (/** @type {Span | null} */ span, /** @type {string} */ colour, /** @type {number[]} */ dashes) => {
      if (!span) return;
      const first = Math.max(0, Math.floor((span[0] - heat.from) / heat.cell));
      const last = Math.min(heat.cells.length, Math.ceil((span[1] - heat.from) / heat.cell)) - 1;
      if (first > last) return;
      const [left, right] = [first, last].map((index) => Math.floor(index / heat.rows));
      const low = y(first % heat.rows);
      const high = y((last % heat.rows) + 1);
      const [ceiling, floor] = left === right ? [high, low] : [y(heat.rows), y(0)];
      const corners = [[left, low], [left, ceiling], [right, ceiling], [right, high], [right + 1, high], [right + 1, floor], [left + 1, floor], [left + 1, low]];
      context.beginPath();
      for (const [column, level] of corners) context.lineTo(x(column), level);
      context.closePath();
      Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
      context.setLineDash(dashes);
      context.stroke();
    };
    outline(versus, ink, [5, 3]);
    outline(time, accent, []);
    outline(this.cursor === null ? null : [this.cursor, this.cursor + heat.cell], ink, []);

    Object.assign(context, { fillStyle: faint, font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
    [0, heat.rows / 2, heat.rows].forEach((row) => context.fillText(row === 0 ? "+0" : `+${duration(row * heat.cell)}`, x(0) - 6, y(row) + (row === 0 ? -4 : row === heat.rows ? 4 : 0)));
    context.textAlign = "left";
    const label = (/** @type {number} */ column) => axisLabel(heat.from + column * heat.rows * heat.cell, heat.cells.length * heat.cell, overview);
    const room = context.measureText(label(columns - 1)).width + 28;
    const every = [1, 2, 5, 10, 20, 50].find((count) => count * across >= room) ?? 100;
    for (let column = 0; column < columns; column++) {
      const isRound = Math.round(heat.from / (heat.rows * heat.cell) + column) % every === 0;
      if (isRound && x(column) + room - 36 < x(columns)) context.fillText(label(column), x(column), y(0) + 11);
    }
  }
}
