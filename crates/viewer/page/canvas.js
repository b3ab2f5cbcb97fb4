// What the pictures share: their canvas, their colours and their tooltip.

import { byId, make } from "./dom.js";

/**
 * Fits a canvas's pixels to its size on the screen, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
export function resetCanvas(canvas) {
  const { width, height } = canvas.getBoundingClientRect();
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

/**
 * The index of the cell at a position, or else of the nearest of `count` cells.
 * @param {number} position
 * @param {number} count
 */
export function indexBelow(position, count) {
  return Math.min(Math.max(Math.floor(position), 0), count - 1);
}

export function isDark() {
  const theme = document.documentElement.dataset.theme;
  return theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** The colours of the current theme. A canvas cannot use the style sheet's, which `light-dark()` leaves unresolved. */
export function themeColours() {
  if (isDark()) return { ink: "#ece8e3", faint: "#a49d95", accent: "#86b8f7", track: "#262523", unmarked: "#3a3734", plain: "#6e6861" };
  return { ink: "#1f1b18", faint: "#6b635c", accent: "#1259b3", track: "#f4f2ef", unmarked: "#dedad4", plain: "#b9b2aa" };
}

/**
 * A colour on a ramp of colours.
 * @param {number[][]} ramp
 * @param {number} position from 0 to 1
 */
export function blend(ramp, position) {
  const along = Math.min(Math.max(position, 0), 1) * (ramp.length - 1);
  const step = Math.min(Math.floor(along), ramp.length - 2);
  return `rgb(${ramp[step].map((from, channel) => Math.round(from + (ramp[step + 1][channel] - from) * (along - step)))})`;
}

/**
 * @param {number} x
 * @param {number} y
 * @param {(Node | string)[]} lines
 */
export function showTooltip(x, y, lines) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines.map((line) => make("div", {}, line)));
  Object.assign(tooltip.style, { left: "0", top: "0" });
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${Math.max(4, Math.min(x + 14, innerWidth - width - 8))}px`;
  tooltip.style.top = `${y + 20 + height > innerHeight ? Math.max(4, y - height - 10) : y + 18}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
