// Puts combinations of choices to the server and to the data of `page.html`.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

import { answerOffline } from "../../../../viewer/page/offline.js";
import { unpack } from "../../../../viewer/page/unpack.js";

const data = await unpack(/octet-stream">([^<]*)/.exec(readFileSync("page.html", "utf8"))[1]);
const key = (test) => data.names.find(test).key.toString(36);
const choices = [
  "time=100000000..1500000000&span=100000000..300000000",
  "versus=0..250000000&sort=total",
  "inverted=1",
  `focus=sort|count|wa&function=${key((name) => ["merge_sort", "walk"].includes(name.text))}`,
  "hide=^(main|merge|spin)$&search=a",
  `zoom=${key((name) => ["demo", "app"].includes(name.text) && name.kind === "root")}.${key((name) => ["_start", "main"].includes(name.text))}`,
  "when=lanes&find=SORT",
  "hide-std=1&collapse-recursion=1",
  "chart=1&within=main",
  "by=state&where=state=running&where=state=preempted",
];

// Names are numbered otherwise in the file, and the server sends positions with fewer digits.
function plain({ names, bars, functions, neighbours, lanes, significant, ...rest }) {
  const rows = (list) => list?.rows.map(([name, ...weights]) => [names[name].text, ...weights, significant?.[name]]);
  const drawn = bars.map(([name, depth, start, width, ...weights]) => [names[name]?.text, depth, Math.fround(start), Math.fround(width), ...weights]);
  const steps = lanes?.lanes.map(({ thread, steps }) => [thread, lanes.step, steps.map((step) => step.with(4, names[step[4]]?.text))]);
  return { ...rest, matches: null, drawn, steps, lists: [functions, neighbours?.callers, neighbours?.callees].map(rows) };
}

const [asked, differing] = [128, []];
for (let round = 0; round < asked; round++) {
  const bits = (round * 421) % 2 ** choices.length;
  const question = new URLSearchParams(["pixels=301", ...choices.filter((_, index) => bits & (1 << index))].join("&"));
  const address = `${process.argv[2].replace("/?", "/api/selection?")}&${question}`;
  let response;
  while ((response = await fetch(address)).status === 503);
  const [served, own] = [await response.json(), answerOffline(data, question)].map(plain);
  differing.push(...Object.keys(own).filter((part) => !isDeepStrictEqual(served[part], own[part])).map((part) => `${part}: ${question}`));
}
console.log(JSON.stringify({ asked, differing }));
