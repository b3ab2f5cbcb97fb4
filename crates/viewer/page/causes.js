// Why a stack is cut or a frame has no name, and what to do about it.

/** @import { Name, Overview } from "./types" */

const CUT_CAUSES = new Map([
  ["[truncated stack]", "These stacks were deeper than what was recorded of them, so their outermost callers are missing. Record a larger copy of the stack, or try --join-stacks."],
  ["[broken stack]", "These stacks end early, in code without unwind information, so their outermost callers are missing. Provide the binary, or record with frame pointers."],
]);
/** The frames that a recording puts where it has no stack. */
const STAND_IN_CAUSES = new Map([
  ["[not sampled]", "Threads ran for this long after their last sample, or around lost ones. It is large where processes end before their first sample; a higher --frequency makes it smaller."],
  ["[waiting for a CPU]", "Threads were ready to run, but other work had the CPUs."],
  ["[short waits]", "These waits were under 2 ms, and ended before their stacks were read."],
  ["[blocked]", "Threads waited, but their stacks could not be read."],
]);

/** @param {Name} name */
export function isCutMark(name) {
  return name.kind === "root" && CUT_CAUSES.has(name.text);
}

/**
 * @param {Name} name
 * @param {Overview} overview
 */
export function causeOf(name, { about: { notices } }) {
  if (isCutMark(name)) return CUT_CAUSES.get(name.text);
  if (name.kind !== "unnamed" || STAND_IN_CAUSES.has(name.text)) return STAND_IN_CAUSES.get(name.text);
  const file = name.module?.split("/").pop();
  const notice = notices.find(({ module }) => module === file);
  if (notice) return notice.message;
  return name.module
    ? "No symbol covers this code. Install the module's debug information, or point --debug-dir at it; --split-unnamed tells its functions apart."
    : "This code lies in no known module, as JIT code without a map does; or all frames of the stack are hidden.";
}
