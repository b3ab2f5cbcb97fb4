// Hides and focuses in the `page.html` of a `diff`, and tells which changes it marks, and which its shown command does.
// The argument is the folder of `stackmill`.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

import { commandFor } from "../../../../viewer/page/command.js";
import { answerOffline } from "../../../../viewer/page/offline.js";
import { unpack } from "../../../../viewer/page/unpack.js";

const data = await unpack(/octet-stream">([^<]*)/.exec(readFileSync("page.html", "utf8"))[1]);
const env = { ...process.env, PATH: `${process.argv[2]}:${process.env.PATH}` };
const seen = { page: [], command: [] };
for (const words of ["hide-std=1", "hide=parse", "within=draw"]) {
  const state = new URLSearchParams(`pixels=100&${words}`);
  const marks = Object.entries(answerOffline(data, state).significant).filter(([, [isOwn]]) => isOwn);
  seen.page.push(marks.map(([name]) => data.names[name].text).sort());
  const { functions } = JSON.parse(execFileSync("bash", ["-c", `${commandFor(data.overview, state)} --json`], { encoding: "utf8", env, stdio: "pipe" }));
  seen.command.push(functions.filter((change) => change.self_significant).map(({ name }) => name).sort());
}
console.log(JSON.stringify(seen));
