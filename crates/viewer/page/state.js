// The address after `#` is the page's whole state, and also its query to the server.

/** @import { SetState } from "./types" */

export function currentState() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @type {SetState} */
export function setState(changes, replacesHistory = false) {
  const state = currentState();
  for (const [key, values] of Object.entries(changes)) {
    state.delete(key);
    for (const value of [values ?? []].flat()) state.append(key, value);
  }
  if (`${state}` === `${currentState()}`) return;
  history[replacesHistory ? "replaceState" : "pushState"](null, "", `#${state}`);
  dispatchEvent(new Event("statechange"));
}

/**
 * Turns a switch on or off. Each reshapes the graph, so the zoom goes.
 * @param {string} key
 * @param {Record<string, null>} others
 */
export function toggle(key, others = {}) {
  setState({ [key]: currentState().has(key) ? null : "1", zoom: null, ...others });
}

/**
 * @param {string} key
 * @param {string} value
 */
export function withValue(key, value) {
  return [...new Set([...currentState().getAll(key), value])];
}

/** Makes the range a baseline; or ends the comparison, and keeps a range. */
export function toggleComparison() {
  const state = currentState();
  const [time, versus] = [state.get("time"), state.get("versus")];
  setState(versus ? { versus: null, time: time ?? versus } : { versus: time, time: null, chart: null });
}
