// Reads the data of an offline page, as `src/pack.rs` writes it.

/** @import { Data } from "./types" */

/**
 * @param {string} base64
 * @returns {Promise<Data>}
 */
export async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const { overview, names, nodes, moments, grain, unit, decimals } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  const column = (/** @type {number} */ length) =>
    new Float64Array(length).map(() => {
      let [number, factor] = [0, 1];
      for (; bytes[at] >= 128; factor *= 128) number += (bytes[at++] - 128) * factor;
      return number + bytes[at++] * factor;
    });
  const [labels, sizes, counts] = [nodes, nodes, nodes].map(column);
  const [times, threads, units, marks] = [moments, moments, moments, moments].map(column);

  const firsts = new Uint32Array(nodes + 1);
  for (let node = 0; node < nodes; node++) {
    firsts[node + 1] = firsts[node] + counts[node];
    for (let moment = firsts[node], time = 0; moment < firsts[node + 1]; moment++) {
      times[moment] = times[moment] === 0 ? -1 : (time += (times[moment] - 1) * grain);
    }
  }
  return { overview, names, grain, scale: 10 ** decimals, labels, sizes, firsts, times, threads, weights: units.map((count) => count * unit), marks };
}
