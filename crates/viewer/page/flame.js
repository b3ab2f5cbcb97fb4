// The flame graph, with callers above their callees.

import { blend, hideTooltip, isDark, resetCanvas, showTooltip, themeColours } from "./canvas.js";
import { causeOf, isCutMark } from "./causes.js";
import { byId, enable, make } from "./dom.js";
import { changeOf, describeChange } from "./figures.js";
import { amount, percent, shareOf } from "./format.js";
import { barLabel, shortened, shortName } from "./names.js";
import { setState, spanIn } from "./state.js";

/** @import { FlameBar, Name, View } from "./types" */

const BAR_HEIGHT = 18;
const FLAME_INSET = 4;
/** For each kind of frame, the ends of its range of shades. They are those of the SVG, which lacks `standard`. */
const SHADES = {
  user: [[240, 118, 84], [250, 178, 72]],
  inlined: [[252, 206, 130], [253, 230, 160]],
  standard: [[232, 196, 184], [242, 218, 204]],
  kernel: [[126, 174, 232], [170, 206, 244]],
  jit: [[118, 200, 120], [176, 226, 140]],
  unnamed: [[196, 192, 188], [216, 212, 208]],
  cut: [[226, 206, 170], [226, 206, 170]],
  root: [[205, 200, 194], [205, 200, 194]],
};
const CHANGE = [[84, 150, 246], [232, 229, 224], [246, 96, 84]];
const MATCH = "#e58cf5";
const LEGEND = /** @type {const} */ ([["user", "user"], ["inlined", "inlined"], ["jit", "JIT"], ["standard", "std"], ["kernel", "kernel"], ["unnamed", "unnamed"], ["cut", "cut"]]);
const KIND_WORDS = { user: "", root: "", kernel: "kernel", jit: "JIT", unnamed: "no name" };

export class FlameGraph {
  canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  scroller = byId("flame-scroll");
  /** @type {View | undefined} */
  view;
  /** The bars of each depth, from the left. @type {FlameBar[][]} */
  rows = [];
  /** All bars. @type {FlameBar[]} */
  bars = [];
  /** The bar that the pointer or the keyboard is at. @type {FlameBar | undefined} */
  current;

  constructor() {
    this.scroller.onscroll = () => this.draw();
    this.canvas.onpointermove = (event) => this.point(this.barAt(event), event.clientX, event.clientY);
    this.canvas.onpointerleave = this.canvas.onblur = () => this.point(undefined, 0, 0);
    this.canvas.onclick = (event) => this.zoom(this.barAt(event));
    this.canvas.onkeydown = (event) => this.move(event);
    byId("unzoom").onclick = () => setState({ zoom: null });
  }

  /** @param {FlameBar | undefined} bar */
  nameOf(bar) {
    return bar && bar.name !== null ? this.view?.answer.names[bar.name] : undefined;
  }

  /**
   * @param {number} depth
   * @param {number} position a part of the width
   */
  barIn(depth, position) {
    return this.rows[depth]?.find(({ start, width }) => start <= position && position < start + width);
  }

  /** @param {MouseEvent} event */
  barAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop - FLAME_INSET) / BAR_HEIGHT);
    return this.barIn(depth, (offsetX - FLAME_INSET) / (this.canvas.clientWidth - 2 * FLAME_INSET));
  }

  /** @param {FlameBar | undefined} bar */
  zoom(bar) {
    if (!bar) return;
    const name = this.nameOf(bar);
    const chosen = name && name.kind !== "root" ? name.key.toString(36) : null;
    if (bar.times) return setState({ time: bar.times.join(".."), function: chosen });
    const path = Array.from({ length: bar.depth }, (_, depth) => this.nameOf(this.barIn(depth + 1, bar.start + bar.width / 2))?.key.toString(36));
    setState({ zoom: path.join(".") || null, function: chosen });
  }

  /** @param {KeyboardEvent} event */
  move(event) {
    if (event.key === "Enter") return this.zoom(this.current);
    const from = this.current ?? this.rows[this.view?.answer.zoomed ?? 0]?.[0];
    if (!from || event.altKey || !event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const { depth, start, width } = from;
    const callees = (this.rows[depth + 1] ?? []).filter((bar) => start <= bar.start + bar.width / 2 && bar.start + bar.width / 2 < start + width);
    const beside = (/** @type {number} */ step) => this.rows[depth][this.rows[depth].indexOf(from) + step];
    const ways = { ArrowUp: this.barIn(depth - 1, start + width / 2), ArrowDown: callees.sort((a, b) => b.width - a.width)[0], ArrowLeft: beside(-1), ArrowRight: beside(1) };
    const bar = ways[/** @type {keyof typeof ways} */ (event.key)] ?? from;
    const top = bar.depth * BAR_HEIGHT;
    this.scroller.scrollTop = Math.min(top, Math.max(this.scroller.scrollTop, top + 2 * BAR_HEIGHT - this.scroller.clientHeight));
    const box = this.canvas.getBoundingClientRect();
    this.point(bar, box.left + bar.start * box.width, box.top + top - this.scroller.scrollTop + BAR_HEIGHT / 2);
  }

  /**
   * @param {FlameBar | undefined} bar
   * @param {number} x
   * @param {number} y
   */
  point(bar, x, y) {
    if (bar) showTooltip(x, y, this.describe(bar));
    else hideTooltip();
    if (bar === this.current) return;
    this.current = bar;
    this.draw();
  }

  /** @param {FlameBar} bar */
  describe(bar) {
    const view = /** @type {View} */ (this.view);
    const { overview, answer, state } = view;
    const name = this.nameOf(bar);
    const { own, total, ownBefore, totalBefore } = bar;
    const figure = (/** @type {string} */ label, /** @type {number} */ now, /** @type {number} */ before) => {
      if (answer.before === null) return `${label}: ${amount(now, overview)} (${percent(shareOf(now, answer.total))})`;
      const { sides, size, unit } = describeChange(view, now, before);
      return `${label}: ${sides} (${size}${unit})`;
    };
    // Inverted, the stacks that end in a function are those of the first row.
    const self = !state.has("inverted") ? [own, ownBefore] : bar.depth === 1 ? [total, totalBefore] : [0, 0];
    const kind = name && [name.inlined && "inlined", name.standard && "std", KIND_WORDS[name.kind], name.module].filter(Boolean).join(" · ");
    const facts = [kind, name?.source, name && causeOf(name, overview)].filter(Boolean).map((text) => make("span", { className: "faint" }, String(text)));
    return [make("b", {}, shortened(name?.text ?? "all", 600)), figure("Total", total, totalBefore), figure("Self", self[0], self[1]), ...facts];
  }

  /** @param {View} view */
  show(view) {
    const { answer } = view;
    const hasMoved = ["zoom", "inverted", "chart"].some((key) => view.state.get(key) !== this.view?.state.get(key));
    this.view = view;
    this.rows = [];
    for (const [name, depth, start, width, own, total, ownBefore, totalBefore, times] of answer.bars) {
      this.rows[depth] ??= [];
      this.rows[depth].push({ name, depth, start, width, own, total, ownBefore, totalBefore, times });
    }
    this.bars = this.rows.flat();
    const was = this.current;
    this.current = was && !hasMoved ? this.barIn(was.depth, was.start + was.width / 2) : undefined;
    if (was && !this.current) hideTooltip();
    byId("flame-room").style.height = `${this.rows.length * BAR_HEIGHT + 2 * FLAME_INSET}px`;
    if (hasMoved) this.scroller.scrollTop = (answer.zoomed - 4) * BAR_HEIGHT;
    enable("unzoom", answer.zoomed > 0);

    const kinds = new Set(this.bars.map((bar) => this.shadeOf(this.nameOf(bar))));
    const swatches = answer.before !== null
      ? [["shrank", blend(CHANGE, 0)], [answer.significant ? "same, or within noise" : "same", blend(CHANGE, 0.5)], ["grew", blend(CHANGE, 1)]]
      : LEGEND.filter(([kind]) => kinds.has(kind)).map(([kind, word]) => [word, blend(SHADES[kind], 0.5)]);
    byId("legend").replaceChildren(...swatches.map(([word, colour]) => {
      const swatch = make("i", {});
      swatch.style.background = colour;
      return make("span", {}, swatch, word);
    }));
    const zoomed = answer.zoomed > 0 && `Zoomed to ${percent(shareOf(this.rows[answer.zoomed][0].total, answer.total))}`;
    const lack = answer.before === 0 ? "The baseline is empty" : answer.cut && "There are too many frames to draw them all; zoom in";
    const order = view.state.has("chart") && (answer.can_chart ? "Each thread's samples in the order of time; click a frame to select its time" : "Select a shorter range to see it in the order of time");
    byId("status").textContent = (answer.total + (answer.before ?? 0) === 0 && this.whyEmpty(view)) || lack || order || zoomed || "Click a frame to zoom";
    this.draw();
  }

  /** @param {View} view */
  whyEmpty({ overview: { about, span }, state }) {
    const time = spanIn(state, "time");
    if (time && span && time[1] <= about.command.time[0] && time[1] <= span[0]) return "This range is older than what is kept. Select another, or press All times.";
    return about.retention !== null && !span ? "No samples have come yet." : "Nothing is in this selection.";
  }

  /** @param {Name | undefined} name */
  shadeOf(name) {
    if (name && isCutMark(name)) return "cut";
    if (name?.standard && name.kind !== "unnamed") return "standard";
    return name?.kind === "user" && name.inlined ? "inlined" : (name?.kind ?? "root");
  }

  draw() {
    const { view } = this;
    if (!view) return;
    const { answer } = view;
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    const { context, width, height } = resetCanvas(this.canvas);
    const dark = isDark();
    const matches = new Set(answer.matches);
    const font = '12px ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace';
    Object.assign(context, { font, textBaseline: "middle", fillStyle: themeColours().faint });
    if (answer.total + (answer.before ?? 0) === 0) return context.fillText(this.whyEmpty(view), 12, 20);
    const letter = context.measureText("m").width;
    const room = width - 2 * FLAME_INSET;
    const change = (/** @type {FlameBar} */ bar) => changeOf(view, bar.total, bar.totalBefore);
    const largest = this.bars.reduce((most, bar) => Math.max(most, Math.abs(change(bar))), 1e-9);
    const { scrollTop } = this.scroller;
    const placeOf = (/** @type {FlameBar} */ bar) => ({ x: FLAME_INSET + bar.start * room, y: FLAME_INSET + bar.depth * BAR_HEIGHT - scrollTop, across: bar.width * room });
    const first = Math.floor(scrollTop / BAR_HEIGHT);
    const labels = [];
    for (const bar of this.rows.slice(Math.max(0, first - 1), first + Math.ceil(height / BAR_HEIGHT) + 1).flat()) {
      const name = this.nameOf(bar);
      const { x, y, across } = placeOf(bar);
      const isNoise = answer.significant !== null && !answer.significant[bar.name ?? -1];
      const shift = Math.sign(change(bar)) * Math.sqrt(Math.abs(change(bar)) / largest) * (isNoise ? 0.2 : 1);
      const colour = answer.before === null ? blend(SHADES[this.shadeOf(name)], ((name?.key ?? 0) % 256) / 255) : blend(CHANGE, (shift + 1) / 2);
      const isMatch = matches.has(bar.name ?? -1);
      // Where it was chosen by a click, the zoom shows it.
      const isChosen = answer.matched === null && answer.zoomed === 0 && bar.name === answer.neighbours?.name;
      const isDim = !isMatch && (bar.depth < answer.zoomed || answer.matched !== null);
      const isFaded = name?.standard && !isMatch && !isChosen && answer.before === null;
      context.globalAlpha = isDim ? (dark ? 0.28 : 0.45) : dark ? (isFaded ? 0.66 : 0.9) : 1;
      context.fillStyle = (isMatch || isChosen) && answer.before === null ? MATCH : colour;
      context.fillRect(x, y, across - (across > 3 ? 0.75 : 0), BAR_HEIGHT - 1);
      const letters = Math.floor((across - 7) / letter);
      if (letters >= 4) labels.push({ name, x, y, across, letters, isDim });
    }
    context.globalAlpha = 1;
    // Setting a font is slow.
    for (const isItalic of [false, true]) {
      context.font = isItalic ? `italic ${font}` : font;
      for (const { name, x, y, across, letters, isDim } of labels.filter((label) => Boolean(label.name?.inlined) === isItalic)) {
        context.fillStyle = isDim && dark ? "#d8d3cd" : "#1f1b18";
        context.fillText(barLabel(name ? shortName(name) : "all", letters), x + 3, y + BAR_HEIGHT / 2, across - 6);
      }
    }
    if (!this.current) return;
    const { x, y, across } = placeOf(this.current);
    Object.assign(context, { strokeStyle: themeColours().ink, lineWidth: 1.5 });
    context.strokeRect(x + 0.5, y + 0.5, Math.max(across - 1.5, 1), BAR_HEIGHT - 2);
  }
}
