// Where answers come from: the server, or the data that the page holds.

import { answerOffline } from "./offline.js";
import { functionOf } from "./search.js";

/** @import { Backend, Data } from "./types" */

export class Unreachable extends Error {}

/**
 * @param {string} route
 * @param {string | null} event
 * @param {Record<string, string> | URLSearchParams} parameters
 */
async function fetchApi(route, event, parameters) {
  const query = new URLSearchParams(parameters);
  if (event !== null) query.set("event", event);
  const lost = (/** @type {unknown} */ cause) => {
    throw new Unreachable("stackmill has stopped, or cannot be reached. What is shown stays, and the page keeps trying.", { cause });
  };
  const response = await fetch(`/api/${route}${location.search}&${query}`).catch(lost);
  const text = await response.text().catch(lost);
  if (!response.ok) throw new Error(text.trim());
  return JSON.parse(text);
}

/** @returns {Backend} */
export function serverBackend() {
  return {
    news: (event, version, takesPreview) => fetchApi("overview", event, { after: `${version}`, ...(takesPreview && { preview: "1" }) }),
    selection: (query) => fetchApi("selection", null, query),
    hasSource: (name) => Boolean(name.source ?? name.module),
    sourceScope: "the selection",
    source: (state) => fetchApi("source", null, state),
    outliers: async (event, label) => (await fetchApi("outliers", event, { label })).outliers,
  };
}

/**
 * @param {Data} data
 * @returns {Backend}
 */
export function fileBackend(data) {
  const sources = new Map(Object.entries(data.overview.about.sources ?? {}));
  return {
    news: async () => ({ version: 1, activity: "", live: null, preview: false, overview: data.overview }),
    selection: async (query) => answerOffline(data, query),
    hasSource: (name) => sources.has(functionOf(name)),
    sourceScope: data.overview.about.compared ? "the whole profile after" : "the whole profile",
    source: async (_, name) => sources.get(functionOf(name)) ?? { function: null, notices: [] },
    outliers: async () => [],
  };
}
