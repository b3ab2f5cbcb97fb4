// Zoom and search for the flame graph. Names are only ever read and written as text.
(() => {
  "use strict";
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const CHARACTER_WIDTH = 7.25;
  const SEARCH_WIDTH = 260;

  /**
   * @typedef {object} Bar
   * @property {Element} group
   * @property {Element} rect
   * @property {Element | null} label
   * @property {string} tooltip
   * @property {string} name
   * @property {string} short
   * @property {number} x Percent of the whole, like `width`.
   * @property {number} width
   * @property {number} y
   * @property {number} end The index after its last descendant.
   */

  /** @param {string} id */
  const byId = (id) => /** @type {Element} */ (document.getElementById(id));
  const frames = byId("frames");
  const header = byId("header");
  const details = byId("details");

  /**
   * @param {Element} parent
   * @param {string} name
   * @param {Record<string, string | number>} attributes
   */
  function add(parent, name, attributes) {
    const element = document.createElementNS(name === "input" ? HTML : SVG, name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
    return parent.appendChild(element);
  }

  /** @returns {Bar[]} Depth first. */
  function readBars() {
    /** @type {Bar[]} */
    const open = [];
    const groups = Array.from(frames.children);
    return groups.map((group, index) => {
      const [title, rect, label = null] = Array.from(group.children);
      const [x, y, width] = ["x", "y", "width"].map((key) => parseFloat(rect.getAttribute(key) ?? ""));
      const tooltip = title.textContent ?? "";
      const name = tooltip.slice(0, tooltip.lastIndexOf(" ("));
      for (let last = open.at(-1); last && last.y <= y; last = open.at(-1)) {
        last.end = index;
        open.pop();
      }
      const short = group.getAttribute("data-short") ?? name;
      const bar = { group, rect, label, tooltip, name, short, x, y, width, end: groups.length };
      open.push(bar);
      return bar;
    });
  }

  const bars = readBars();
  const indexOf = new Map(bars.map((bar, index) => [bar.group, index]));
  const reset = add(header, "text", { id: "reset", y: 20, "text-anchor": "end", class: "hidden" });
  const matched = add(header, "text", { id: "matched", x: "99.5%", y: 42, "text-anchor": "end" });
  const box = add(header, "foreignObject", { y: 3, width: SEARCH_WIDTH, height: 28 });
  const field = /** @type {HTMLInputElement} */ (
    add(box, "input", { id: "search", placeholder: "Search with a regex (press /)", "aria-label": "Search" })
  );
  reset.textContent = "Reset zoom (Esc)";
  let zoomed = 0;

  /**
   * As `shorten` in mod.rs does.
   * @param {string} name
   * @param {number} room
   */
  function shorten(name, room) {
    if (name.length <= room) return name;
    return name.includes("::") && !name.includes("(") ? `…${name.slice(1 - room)}` : `${name.slice(0, room - 1)}…`;
  }

  /**
   * @param {Bar} bar
   * @param {number} x
   * @param {number} width
   * @param {number} pixels The width of the whole graph.
   */
  function place(bar, x, width, pixels) {
    bar.rect.setAttribute("x", `${x}%`);
    bar.rect.setAttribute("width", `${width}%`);
    const room = Math.floor(((width / 100) * pixels - 6) / CHARACTER_WIDTH);
    if (room < 3 && !bar.label) return;
    bar.label ??= add(bar.group, "text", { dx: 3, y: bar.y + 12 });
    bar.label.setAttribute("x", `${x}%`);
    bar.label.textContent = room < 3 ? "" : shorten(bar.short, room);
  }

  /** @param {number} target */
  function zoom(target) {
    zoomed = target;
    const { x, width, end } = bars[target];
    const pixels = document.documentElement.getBoundingClientRect().width * 0.99;
    bars.forEach((bar, index) => {
      const isAbove = index < target && target < bar.end;
      const isInside = target <= index && index < end;
      bar.group.classList.toggle("hidden", !isAbove && !isInside);
      bar.group.classList.toggle("above", isAbove);
      if (isAbove) place(bar, 0, 100, pixels);
      if (isInside) place(bar, ((bar.x - x) / width) * 100, (bar.width / width) * 100, pixels);
    });
    reset.classList.toggle("hidden", target === 0);
    reset.setAttribute("x", String(pixels - SEARCH_WIDTH - 8));
    box.setAttribute("x", String(pixels / 0.995 - SEARCH_WIDTH));
  }

  /** @returns {RegExp | null} Case matters only if the pattern has a capital. */
  function pattern() {
    try {
      return field.value ? new RegExp(field.value, /[A-Z]/.test(field.value) ? "" : "i") : null;
    } catch {
      return null;
    }
  }

  function search() {
    const regex = pattern();
    let share = 0;
    let countedUntil = 0;
    bars.forEach((bar, index) => {
      const isMatch = index > 0 && regex !== null && regex.test(bar.name);
      bar.group.classList.toggle("match", isMatch);
      // A match inside another adds nothing.
      if (isMatch && index >= countedUntil) {
        share += bar.width;
        countedUntil = bar.end;
      }
    });
    field.classList.toggle("invalid", field.value !== "" && !regex);
    matched.textContent = regex ? `Matched: ${Math.min(share, 100).toFixed(1)}%` : "";
  }

  /** @param {Event} event */
  const barOf = (event) => indexOf.get(/** @type {Element} */ (/** @type {Element} */ (event.target).parentNode));

  frames.addEventListener("click", (event) => zoom(barOf(event) ?? zoomed));
  frames.addEventListener("mouseover", (event) => {
    details.textContent = bars[barOf(event) ?? zoomed].tooltip;
  });
  reset.addEventListener("click", () => zoom(0));
  field.addEventListener("input", search);
  addEventListener("resize", () => zoom(zoomed));
  addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${scrollY})`));
  addEventListener("keydown", (event) => {
    const wantsSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (wantsSearch && event.target !== field) {
      event.preventDefault();
      field.focus({ preventScroll: true });
    } else if (event.key === "Escape" && event.target === field) {
      field.value = "";
      field.blur();
      search();
    } else if (event.key === "Escape") {
      zoom(0);
    }
  });
  zoom(0);
  // The roots are at the bottom, and a tall graph should open on them.
  addEventListener("load", () => scrollTo(0, bars[0].y));
})();
