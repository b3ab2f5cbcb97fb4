// The address after `#` is the page's whole state, and also its query to the server.

/** @import { SetState, Span, Thread } from "./types" */

export function currentState() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * @param {URLSearchParams} state
 * @param {string} key
 * @returns {Span | null}
 */
export function spanIn(state, key) {
  const found = /^(\d{1,19})\.\.(\d{1,19})$/.exec(state.get(key) ?? "");
  return found && [Number(found[1]), Number(found[2])];
}

/**
 * Whether a thread passes the filters, as it would `--pid`, `--tid` and `--comm`.
 * @param {URLSearchParams} state
 */
export function threadTest(state) {
  const filters = /** @type {const} */ (["pid", "tid", "comm"]).filter((key) => state.has(key)).map((key) => ({ key, values: new Set(state.getAll(key)) }));
  return (/** @type {Thread} */ thread) => filters.every(({ key, values }) => thread[key] !== null && values.has(thread[key]));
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
