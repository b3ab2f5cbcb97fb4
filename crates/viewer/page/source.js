// The source and the instructions of the chosen function, which take the flame graph's place.

import { byId, make } from "./dom.js";
import { percent, shareOf } from "./format.js";
import { shortName } from "./names.js";
import { currentState, setState } from "./state.js";

/** @import { Backend, Instruction, Source, SourceLine, View } from "./types" */

/** More would only stall the page. Of a longer function, only the instructions with weight are listed. */
const MAX_INSTRUCTIONS = 5000;
/** The parameters that a source's weights depend on. */
const WEIGHING = ["event", "function", "time", "pid", "tid", "comm", "where", "focus", "within", "hide", "hide-std", "collapse-recursion"];

/**
 * @param {{ self: number, total: number }} weights
 * @param {number} whole
 * @param {string} place
 * @param {string} text
 */
function codeRow({ self, total }, whole, place, text) {
  const cells = [self, total].map((weight) => {
    const cell = make("td", { className: weight > 0 ? "weighed" : "" }, weight > 0 ? percent(shareOf(weight, whole)) : "");
    cell.style.setProperty("--part", `${100 * shareOf(weight, whole)}%`);
    return cell;
  });
  const row = make("tr", {}, ...cells, make("td", { className: "faint" }, place), make("td", {}, text));
  row.dataset.total = `${total}`;
  return row;
}

/** @param {string} text */
function remarkRow(text) {
  return make("tr", {}, make("td", { colSpan: 3 }), make("td", { className: "faint" }, text));
}

/**
 * @param {SourceLine[]} lines
 * @param {number} whole
 */
function lineRows(lines, whole) {
  return lines.flatMap((line, index) => {
    const earlier = lines[index - 1];
    const heading = earlier?.file !== line.file ? [remarkRow(line.file)] : earlier.line + 1 < line.line ? [remarkRow("…")] : [];
    const calls = (line.inlined ?? []).map((call) => {
      const total = call.lines.reduce((sum, own) => sum + own.total, 0);
      return remarkRow(`    ↳ ${percent(shareOf(total, whole))} in ${call.name}, inlined`);
    });
    return [...heading, codeRow(line, whole, line.line > 0 ? `${line.line}` : "", line.text ?? ""), ...calls];
  });
}

/**
 * @param {Instruction[]} instructions
 * @param {number} whole
 */
function instructionRows(instructions, whole) {
  const listed = instructions.length > MAX_INSTRUCTIONS ? instructions.filter(({ total }) => total > 0) : instructions;
  return listed.map((own) => codeRow(own, whole, own.address, own.file && own.line ? `${own.text.padEnd(48)} ${own.file.split("/").pop()}:${own.line}` : own.text));
}

export class SourcePanel {
  /** The query that was last asked. */
  asked = "";
  /** @type {Promise<Source> | undefined} */
  source;
  /** What is drawn. */
  drawn = "";

  /** @param {Backend} backend */
  constructor(backend) {
    this.backend = backend;
    byId("show-source").onclick = () => setState({ code: currentState().has("code") ? null : "source" });
    byId("instructions").onclick = () => setState({ code: currentState().get("code") === "asm" ? "source" : "asm" });
    byId("close-source").onclick = () => {
      setState({ code: null });
      byId("show-source").focus();
    };
  }

  /** @param {View} view */
  async show({ answer, state }) {
    const name = answer.neighbours && answer.names[answer.neighbours.name];
    const hasSource = name !== null && this.backend.hasSource(name);
    const isOpen = hasSource && state.has("code");
    Object.assign(byId("show-source"), { hidden: !hasSource, ariaPressed: String(isOpen) });
    byId("source-panel").hidden = !isOpen;
    byId("flame-panel").hidden = isOpen;
    if (!isOpen) {
      this.asked = this.drawn = "";
      return;
    }

    const query = new URLSearchParams([...state].filter(([key]) => WEIGHING.includes(key)));
    const asked = `${query}`;
    const drawn = `${asked} ${state.get("code")}`;
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    if (asked !== this.asked) this.source = this.backend.source(query, name).catch((error) => ({ function: null, notices: [{ severity: "warning", message: error.message }] }));
    this.asked = asked;
    byId("source-name").textContent = shortName(name);
    byId("code").replaceChildren(make("p", {}, "Reading…"));
    byId("source-panel").scrollIntoView({ block: "nearest" });
    const source = await this.source;
    if (source && drawn === this.drawn) this.draw(source, state.get("code") === "asm");
  }

  /**
   * @param {Source} source
   * @param {boolean} wantsInstructions
   */
  draw({ function: found, notices }, wantsInstructions) {
    const { lines, instructions, total } = found ?? { lines: [], instructions: [], total: 0 };
    const showsInstructions = instructions.length > 0 && (wantsInstructions || lines.every((line) => line.text === null));
    Object.assign(byId("instructions"), { hidden: instructions.length === 0, ariaPressed: String(showsInstructions) });
    const rows = showsInstructions ? instructionRows(instructions, total) : lineRows(lines, total);
    const head = ["Self", "Total", showsInstructions ? "Address" : "Line", `Shares of this function, in ${this.backend.sourceScope}`].map((text) => make("th", { scope: "col" }, text));
    const table = make("table", {}, make("thead", {}, make("tr", {}, ...head)), make("tbody", {}, ...rows));
    const lack = found ? "The profile has no lines for this function, and its binary was not found." : `This function has no samples in ${this.backend.sourceScope}.`;
    const remarks = notices.map(({ severity, message }) => make("p", { className: severity }, message));
    byId("code").replaceChildren(...remarks, rows.length > 0 ? table : make("p", {}, lack));
    const [hottest] = rows.filter((row) => row.dataset.total).sort((a, b) => Number(b.dataset.total) - Number(a.dataset.total));
    byId("code").scrollTop = hottest ? hottest.offsetTop - byId("code").clientHeight / 2 : 0;
  }
}
