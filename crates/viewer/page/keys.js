// The keys that work anywhere in the page.

import { byId, moveAmongItems } from "./dom.js";
import { applyTransform, clearSearch, searchBox } from "./filters.js";
import { currentState, setState, toggleComparison } from "./state.js";

/** @import { Name } from "./types" */

function stepBack() {
  const state = currentState();
  if (byId("summary").hasAttribute("open")) byId("summary").removeAttribute("open");
  else if (state.has("code")) setState({ code: null });
  else if (state.has("zoom")) setState({ zoom: null, function: null });
  else if (state.has("find") || state.has("search")) clearSearch();
  else if (state.has("function")) setState({ function: null });
  else if (state.has("versus")) toggleComparison();
  else setState({ time: null });
}

/** @param {() => Name | undefined} pointedAt */
export function startKeys(pointedAt) {
  for (const id of ["threads", "functions", "callers", "callees"]) byId(id).onkeydown = (event) => moveAmongItems(byId(id), event);
  document.onkeydown = (event) => {
    if (event.target === searchBox && ["Escape", "Enter"].includes(event.key)) {
      if (event.key === "Escape") clearSearch();
      return byId("flame").focus();
    }
    const action = {
      "/": () => searchBox.select(),
      "?": () => byId("help").click(),
      i: () => byId("invert").click(),
      c: () => byId("compare").click(),
      s: () => byId("show-source").click(),
      f: () => applyTransform("focus", pointedAt()),
      h: () => applyTransform("hide", pointedAt()),
      Escape: byId("keys").matches(":popover-open") ? undefined : stepBack,
    }[event.key];
    const isTyping = event.target instanceof Element && event.target.matches("input[type=search], select");
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}
