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
    const element = document.createElementNS(["input", "button"].includes(name) ? HTML : SVG, name);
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
  const reset = add(header, "text", { id: "reset", x: "99.5%", y: 55, "text-anchor": "end", class: "hidden" });
  const matched = add(header, "text", { id: "matched", x: "99.5%", y: 40, "text-anchor": "end" });
  const box = add(header, "foreignObject", { y: 3, height: 26 });
  const field = /** @type {HTMLInputElement} */ (
    add(box, "input", { id: "search", placeholder: "Search (/)", "aria-label": "Search" })
  );
  const patternButton = add(box, "button", { id: "pattern", "aria-pressed": "false", title: "Search by regular expression" });
  const headings = [byId("title"), byId("subtitle")].map((element) => ({ element, text: element.textContent ?? "" }));
  patternButton.textContent = ".*";
  reset.textContent = "Reset zoom (Esc)";
  let zoomed = 0;
  /** @type {Bar | undefined} */
  let pointedAt;
  const graphWidth = () => document.documentElement.getBoundingClientRect().width * 0.99;

  /** How many columns a letter takes. @param {string} letter */
  const columnsOf = (letter) => (/[\u2e80-\ud7a3\uff00-\uff60\u{1f000}-\u{3ffff}]|\p{Emoji_Presentation}/u.test(letter) ? 2 : 1);

  /**
   * As `shorten` in mod.rs does.
   * @param {string} name
   * @param {number} room
   */
  function shorten(name, room) {
    if (2 * name.length <= room) return name;
    const letters = /^[ -~]*$/.test(name) ? [...name] : Array.from(new Intl.Segmenter().segment(name), ({ segment }) => segment);
    const fitting = (/** @type {number} */ columns) => letters.slice(0, Math.max(columns, 0)).filter((letter) => (columns -= columnsOf(letter)) >= 0);
    if (fitting(room).length === letters.length) return name;
    if (!name.includes("::") || name.includes("(")) return `${fitting(room - 1).join("")}…`;
    letters.reverse();
    return `…${fitting(room - 1).reverse().join("")}`;
  }

  /** Cuts each line of the heading to the room beside what stands at its right. A bar's figures stay whole. */
  function fitHeader() {
    const pixels = graphWidth();
    const searchWidth = Math.min(SEARCH_WIDTH, pixels * 0.45);
    box.setAttribute("width", String(searchWidth));
    box.setAttribute("x", String(pixels / 0.995 - searchWidth));
    const columns = Math.floor(pixels / CHARACTER_WIDTH);
    const [title, subtitle] = headings;
    title.element.textContent = shorten(title.text, Math.floor((pixels - searchWidth) / 10.5));
    subtitle.element.textContent = shorten(subtitle.text, columns - (matched.textContent ?? "").length - 2);
    if (!pointedAt) return;
    const figures = pointedAt.tooltip.slice(pointedAt.name.length);
    const room = columns - (zoomed === 0 ? 0 : (reset.textContent ?? "").length + 2);
    const name = pointedAt.name.length + figures.length <= room ? pointedAt.name : pointedAt.short;
    details.textContent = shorten(name, Math.max(room - figures.length, 8)) + shorten(figures, room - 8);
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
    const pixels = graphWidth();
    bars.forEach((bar, index) => {
      const isAbove = index < target && target < bar.end;
      const isInside = target <= index && index < end;
      bar.group.classList.toggle("hidden", !isAbove && !isInside);
      bar.group.classList.toggle("above", isAbove);
      if (isAbove) place(bar, 0, 100, pixels);
      if (isInside) place(bar, ((bar.x - x) / width) * 100, (bar.width / width) * 100, pixels);
    });
    reset.classList.toggle("hidden", target === 0);
    fitHeader();
  }

  /**
   * The rule of the viewer's page: text is found as it is, in any case, in whole and short names; and a pattern means
   * what it does to `--focus`. It throws if the commands would refuse the pattern.
   * @param {string} text
   * @returns {(bar: Bar) => boolean}
   */
  function testFor(text) {
    if (patternButton.getAttribute("aria-pressed") !== "true") {
      const literal = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
      return (bar) => literal.test(bar.name) || literal.test(bar.short);
    }
    const bare = text.replace(/\\\D/g, "x");
    if (/\[\^?\][^\]]*$|\(\?<?[=!]|\\\d/.test(bare)) throw new SyntaxError(text);
    const regex = new RegExp(text.replace(/^\(\?i\)/, ""), text.startsWith("(?i)") ? "i" : "");
    return (bar) => regex.test(bar.group.getAttribute("data-function") ?? bar.name);
  }

  /** @param {((bar: Bar) => boolean) | null} test */
  function mark(test) {
    /** One, or in a difference before and after. */
    const sharesOf = (/** @type {Bar} */ bar) => bar.group.getAttribute("data-shares")?.split(" ").map(Number) ?? [bar.width];
    const sums = sharesOf(bars[0]).fill(0);
    let countedUntil = 0;
    bars.forEach((bar, index) => {
      const isMatch = test !== null && !bar.group.classList.contains("root") && test(bar);
      bar.group.classList.toggle("match", isMatch);
      // The colours of a difference have to stay, so there the other bars fade.
      bar.group.classList.toggle("other", test !== null && !isMatch && sums.length > 1);
      // A match inside another adds nothing.
      if (isMatch && index >= countedUntil) {
        sharesOf(bar).forEach((share, side) => (sums[side] += share));
        countedUntil = bar.end;
      }
    });
    const shares = sums.map((sum) => `${Math.min(sum, 100).toFixed(1)}%`).join(" → ");
    matched.textContent = test ? `Matched: ${frames.classList.contains("partial") ? "at least " : ""}${shares}` : "";
  }

  function search() {
    field.classList.remove("invalid");
    try {
      mark(field.value ? testFor(field.value) : null);
    } catch {
      mark(null);
      field.classList.add("invalid");
      matched.textContent = "Not a pattern";
    }
    fitHeader();
  }

  /** @param {Event} event */
  const barOf = (event) => indexOf.get(/** @type {Element} */ (/** @type {Element} */ (event.target).parentNode));

  frames.addEventListener("click", (event) => zoom(barOf(event) ?? zoomed));
  frames.addEventListener("mouseover", (event) => {
    pointedAt = bars[barOf(event) ?? zoomed];
    fitHeader();
  });
  reset.addEventListener("click", () => zoom(0));
  field.addEventListener("input", search);
  patternButton.addEventListener("click", () => {
    patternButton.setAttribute("aria-pressed", String(patternButton.getAttribute("aria-pressed") !== "true"));
    field.focus({ preventScroll: true });
    search();
  });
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
