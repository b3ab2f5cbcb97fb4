// Loads a profile with the Firefox Profiler's own command line, and prints its table of functions.
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { setTimeout } from "node:timers/promises";

const cli = `${process.env.CONSUMERS}/node_modules/.bin/profiler-cli`;
const env = { ...process.env, PROFILER_CLI_NO_SYMBOLICATE: "1", PROFILER_CLI_SESSION_DIR: resolve("sessions") };
const run = (...words) => spawnSync(process.execPath, [cli, ...words, "--session", "test"], { env, encoding: "utf8" });

// `load` gives up after half a second, although its daemon goes on to start.
const loading = run("load", process.argv[2]);
const deadline = Date.now() + 60_000;
let answer;
do {
  await setTimeout(500);
  answer = run("thread", "functions", "--json");
} while (answer.status !== 0 && Date.now() < deadline);
run("stop");

process.stdout.write(answer.stdout);
process.stderr.write(loading.stderr + answer.stderr);
process.exitCode = answer.status ?? 1;
