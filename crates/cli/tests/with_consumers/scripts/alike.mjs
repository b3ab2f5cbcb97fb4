// Puts each combination of six choices to the server and to the data of `page.html`.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

import { answerOffline } from "../../../../viewer/page/offline.js";
import { unpack } from "../../../../viewer/page/unpack.js";

const data = await unpack(/octet-stream">([^<]*)/.exec(readFileSync("page.html", "utf8"))[1]);
const key = (text) => data.names.find((name) => name.text === text && name.kind !== "root").key.toString(36);
const choices = [
  "time=100000000..500000000&span=100000000..300000000",
  "versus=0..250000000&sort=total",
  "inverted=1",
  `focus=sort|count&function=${key("merge_sort")}`,
  "hide=^(main|merge)$&search=a",
  `zoom=${data.names.find((name) => name.kind === "root").key.toString(36)}.${key("_start")}`,
];

// Names are numbered otherwise in the file, and the server sends positions with fewer digits.
function plain({ names, bars, functions, neighbours, total, before, samples, heat, threads, zoomed, matched }) {
  const rows = (list) => list?.rows.map(([name, ...weights]) => [names[name].text, ...weights]);
  const drawn = bars.map(([name, depth, start, width, ...weights]) => [names[name]?.text, depth, Math.fround(start), Math.fround(width), ...weights]);
  return { drawn, lists: [functions, neighbours?.callers, neighbours?.callees].map(rows), total, before, samples, heat, threads, zoomed, matched };
}

const [asked, differing] = [2 ** choices.length, []];
for (let bits = 0; bits < asked; bits++) {
  const question = new URLSearchParams(["pixels=301", ...choices.filter((_, index) => bits & (1 << index))].join("&"));
  const address = `${process.argv[2].replace("/?", "/api/selection?")}&${question}`;
  let response;
  while ((response = await fetch(address)).status === 503);
  const [served, own] = [await response.json(), answerOffline(data, question)].map(plain);
  differing.push(...Object.keys(own).filter((part) => !isDeepStrictEqual(served[part], own[part])).map((part) => `${part}: ${question}`));
}
console.log(JSON.stringify({ asked, differing }));
