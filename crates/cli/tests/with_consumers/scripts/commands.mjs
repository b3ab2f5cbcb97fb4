// For random states of `page.html`, runs the command that it shows. The argument is the folder of `stackmill`.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

import { commandFor } from "../../../../viewer/page/command.js";
import { answerOffline } from "../../../../viewer/page/offline.js";
import { patternOf } from "../../../../viewer/page/search.js";
import { unpack } from "../../../../viewer/page/unpack.js";

const data = await unpack(/octet-stream">([^<]*)/.exec(readFileSync("page.html", "utf8"))[1]);
const { overview } = data;
let seed = 7;
const random = (count) => (seed = (seed * 48271) % 2147483647) % count;
const anyOf = (list) => list[random(list.length)];
const busy = answerOffline(data, new URLSearchParams("pixels=100&sort=total")).functions.rows.slice(0, 12).map(([name]) => data.names[name]);
const [from, to] = overview.span;
const choices = [
  () => ["time", `${from + Math.floor((to - from) / (3 + random(5)))}..${to - random(1000)}`],
  () => ["within", patternOf(anyOf(busy))],
  () => ["within", patternOf(anyOf(busy))],
  () => ["hide", random(4) === 0 ? "." : patternOf(anyOf(busy))],
  () => ["hide-std", "1"],
  () => ["collapse-recursion", "1"],
  () => ["inverted", "1"],
  ...overview.labels.flatMap((key, label) => [() => ["where", `${key}=${anyOf(overview.tracks).values[label]}`], () => ["by", key]]),
];

/** The weight of each stack that the bars of a flame graph add up to. */
function stacksOfBars({ bars, names }) {
  const [path, stacks] = [[], new Map()];
  for (const [name, depth, , , own] of bars.slice(1)) {
    path.splice(depth - 1, Infinity, names[name].text);
    const stack = path.filter((text) => !/^\[(truncated|broken) stack\]$/.test(text)).join(";");
    if (own > 0) stacks.set(stack, (stacks.get(stack) ?? 0) + own);
  }
  return stacks;
}

function run(command) {
  const env = { ...process.env, PATH: `${process.argv[2]}:${process.env.PATH}`, XDG_CACHE_HOME: "/dev/null" };
  return execFileSync("bash", ["-c", command], { encoding: "utf8", env, stdio: "pipe", maxBuffer: Infinity });
}

const [asked, differing] = [8, []];
for (let round = 0; round < asked; round++) {
  const chosen = [[], [["hide-std", "1"]]][round] ?? choices.filter(() => random(5) < 2).map((choose) => choose());
  const state = new URLSearchParams([["pixels", "1e15"], ...chosen]);
  const command = commandFor(overview, state);
  const folded = run(command);
  const stacks = new Map(folded.split("\n").filter(Boolean).map((line) => [line.replace(/ \S+$/, ""), Number(line.split(" ").pop())]));
  if (!isDeepStrictEqual(stacks, stacksOfBars(answerOffline(data, state)))) differing.push(command);
}

const comparison = new URLSearchParams({ pixels: "100", inverted: "1", versus: `${from}..${Math.floor((from + to) / 2)}` });
const { functions, names, total, before } = answerOffline(data, comparison);
const [name, own, , ownBefore] = functions.rows[0];
const found = JSON.parse(run(`${commandFor(overview, comparison)} --json`)).functions.find((change) => change.name === names[name].text);
const isClose = (percent, share) => Math.abs(percent - 100 * share) < 1e-6;
if (!found || !isClose(found.self_after, own / total) || !isClose(found.self_before, ownBefore / before)) differing.push(commandFor(overview, comparison));
console.log(JSON.stringify({ asked, differing }));
