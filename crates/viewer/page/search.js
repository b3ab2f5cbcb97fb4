// The one rule for searching, which the server and the SVG have too. Text is found as it is, in any case, in whole
// and short names. A pattern means what it does to `--focus`.

/** @import { Name, View } from "./types" */

/** @param {string} text */
export function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** What patterns match. @param {Name} name */
export function functionOf(name) {
  return name.function ?? name.text;
}

/** A pattern for just this function. @param {Name} name */
export function patternOf(name) {
  return `^${escaped(functionOf(name))}$`;
}

/** @param {string} text */
export function textTest(text) {
  const regex = new RegExp(escaped(text), "iu");
  return (/** @type {Name} */ name) => name.kind !== "root" && (regex.test(name.text) || regex.test(name.short ?? ""));
}

/** Refuses what JavaScript would take and the commands would not. @param {string} pattern */
export function patternTest(pattern) {
  const bare = pattern.replace(/\\\D/g, "x");
  if (/\[\^?\][^\]]*$/.test(bare)) throw new Error("unclosed character class");
  if (/\(\?<?[=!]|\\\d/.test(bare)) throw new Error("look-around and backreferences are not supported");
  const regex = new RegExp(pattern.replace(/^\(\?i\)/, ""), pattern.startsWith("(?i)") ? "i" : "");
  return (/** @type {Name} */ name) => name.kind !== "root" && regex.test(functionOf(name));
}

/** A pattern for what the search has found, and for `--focus`, which knows no short names. @param {View} view */
export function patternOfSearch({ state, answer }) {
  const text = state.get("find");
  if (text === null) return state.get("search") ?? "";
  const pattern = `(?i)${escaped(text)}`;
  const isCovered = patternTest(pattern);
  const others = answer.functions.rows.map(([name]) => answer.names[name]).filter((name) => !isCovered(name));
  return [pattern, ...new Set(others.map(patternOf))].join("|");
}
