// The bar above the flame graph: the search, the switches, and a chip for each active filter.

import { byId, enable, make, replaceKeepingFocus } from "./dom.js";
import { describeChange } from "./figures.js";
import { percent, shareOf } from "./format.js";
import { patternOf, patternOfSearch } from "./search.js";
import { currentState, setState, toggle, withValue } from "./state.js";

/** @import { Name, View } from "./types" */

export const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const SWITCHES = { invert: "inverted", chart: "chart", "hide-std": "hide-std", "merge-recursion": "collapse-recursion" };
const CHIP_WORDS = { focus: "focus", within: "focus", hide: "hide", where: "where", by: "by" };

/**
 * @param {"focus" | "hide"} action
 * @param {Name | undefined} name
 */
export function applyTransform(action, name) {
  if (!name || name.kind === "root") return;
  if (action === "focus") return setState({ within: withValue("within", patternOf(name)), zoom: null });
  // The button that was pressed goes with the function's panel.
  if (byId("neighbour-panel").contains(document.activeElement)) /** @type {HTMLElement | null} */ (byId("functions").querySelector(".item[tabindex='0']"))?.focus();
  setState({ hide: withValue("hide", patternOf(name)), zoom: null, function: null });
}

export function clearSearch() {
  searchBox.value = "";
  setState({ find: null, search: null });
}

export class FilterBar {
  /** @type {View | undefined} */
  view;
  /** Whether the history's last step is the text that is being typed. */
  isTyping = false;

  constructor() {
    const search = (/** @type {boolean} */ replacesHistory) => {
      const key = byId("pattern").ariaPressed === "true" ? "search" : "find";
      setState({ find: null, search: null, [key]: searchBox.value || null }, replacesHistory);
    };
    searchBox.oninput = () => {
      search(this.isTyping);
      this.isTyping = searchBox.value !== "";
    };
    searchBox.onblur = () => (this.isTyping = false);
    addEventListener("hashchange", () => {
      this.isTyping = false;
      this.showSearchText(currentState());
    });
    byId("pattern").onclick = () => {
      byId("pattern").ariaPressed = String(byId("pattern").ariaPressed !== "true");
      search(false);
      searchBox.focus();
    };
    byId("keep").onclick = () => {
      if (this.view) setState({ within: withValue("within", patternOfSearch(this.view)), find: null, search: null, zoom: null });
      byId("flame").focus();
    };
    byId("invert").onclick = () => toggle("inverted", { chart: null });
    byId("chart").onclick = () => toggle("chart", { inverted: null, by: null });
    byId("hide-std").onclick = () => toggle("hide-std");
    byId("merge-recursion").onclick = () => toggle("collapse-recursion");
  }

  /** @param {URLSearchParams} state */
  showSearchText(state) {
    searchBox.value = state.get("find") ?? state.get("search") ?? "";
    if (searchBox.value) byId("pattern").ariaPressed = String(!state.has("find"));
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    const { overview, answer, state, searchError } = view;
    if (document.activeElement !== searchBox) this.showSearchText(currentState());
    searchBox.ariaInvalid = String(searchError !== "");
    const share = () => (answer.matched_before === null ? percent(shareOf(answer.matched ?? 0, answer.total)) : describeChange(view, answer.matched ?? 0, answer.matched_before).sides);
    byId("matched").textContent = answer.matched === null ? searchError : `${share()} matched`;
    byId("keep").hidden = !answer.matched;
    for (const [id, key] of Object.entries(SWITCHES)) byId(id).ariaPressed = String(state.has(key));
    byId("hide-std").hidden = !overview.has_standard;
    byId("chart").hidden = !answer.heat;
    enable("chart", answer.can_chart || state.has("chart"));

    const chips = Object.entries(CHIP_WORDS).flatMap(([key, word]) => state.getAll(key).map((value) => {
      const onclick = () => {
        setState({ [key]: state.getAll(key).filter((other) => other !== value), zoom: null });
        byId("flame").focus({ preventScroll: true });
      };
      return make("button", { id: `chip-${key}-${value}`, title: `Undo --${word} ${value}`, onclick }, `× ${word} ${value.replace(/^\(\?i\)|^\^|\$$|\\(?=\W)/g, "")}`);
    }));
    byId("chips").hidden = chips.length === 0;
    replaceKeepingFocus(byId("chips"), chips);
  }
}
