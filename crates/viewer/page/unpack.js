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
  let at = 0;
  const decoder = new TextDecoder();
  const line = () => JSON.parse(decoder.decode(bytes.subarray(at, (at = bytes.indexOf(10, at) + 1))));
  const { overview, names: nameCount, unknown, values, lacks_counts: lacksCounts, nodes, moments: samples, grain: resolution, unit, decimals } = line();
  const names = Array.from({ length: nameCount }, line);
  const column = (/** @type {number} */ length) =>
    new Float64Array(length).map(() => {
      let number = 0;
      let factor = 1;
      for (; bytes[at] >= 128; factor *= 128) number += (bytes[at++] - 128) * factor;
      return number + bytes[at++] * factor;
    });
  const [nameIds, sizes, standardNodes, counts] = [nodes, nodes, nodes, nodes].map(column);
  const [times, tracks, units, packedCounts] = [samples, samples, samples, samples].map(column);

  const firstSamples = new Uint32Array(nodes + 1);
  for (let node = 0; node < nodes; node++) {
    firstSamples[node + 1] = firstSamples[node] + counts[node];
    for (let sample = firstSamples[node], time = 0; sample < firstSamples[node + 1]; sample++) {
      if (times[sample] === 0) {
        times[sample] = -1;
      } else {
        time += (times[sample] - 1) * resolution;
        times[sample] = time;
      }
    }
  }
  return { overview, names, unknown, values, lacksCounts, resolution, scale: 10 ** decimals, nameIds, sizes, standardNodes, firstSamples, times, tracks, weights: units.map((count) => count * unit), packedCounts };
}
