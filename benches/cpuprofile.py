"""V8's profiles and trace events beside jq, which only parses them; and our own Parquet and JSON Lines as inputs."""

import json
from pathlib import Path
from typing import Any

from timing import against, heading, race, row, run_once, sized

# Thousands of functions that call each other in ever new ways, which makes a large tree.
WORKLOAD = """
const functions = [];
for (let number = 0; number < 3000; number++) {
  functions.push(new Function("functions", "depth", "seed", `return (function step${number}() {
    let sum = 0;
    for (let turn = 0; turn < 300; turn++) sum += (seed * turn) % ${number + 7};
    for (let call = 0; depth > 0 && call < 1 + (depth % 4 === 0); call++)
      sum += functions[(${number} * 31 + call * 977 + (seed % 3)) % 3000](functions, depth - 1, seed);
    return sum;
  })()`));
}
for (let seed = 0, end = Date.now() + 10000; Date.now() < end; seed++) functions[seed % 8](functions, 20, seed);
"""
LONG_SAMPLES = 8_000_000
WIDE_NODES = 300_000
SPANS = 1_000_000


def record() -> None:
    Path("scratch/calls.js").write_text(WORKLOAD)
    options = "--cpu-prof --cpu-prof-interval 100 --cpu-prof-dir scratch --cpu-prof-name node.cpuprofile"
    run_once(f"node {options} scratch/calls.js")


def lengthen(profile: dict[str, Any]) -> None:
    """Repeats the samples, as hours of the same work would."""
    times = LONG_SAMPLES // len(profile["samples"]) + 1
    profile["endTime"] = profile["startTime"] + sum(profile["timeDeltas"]) * times
    profile["samples"] *= times
    profile["timeDeltas"] *= times


def widen(profile: dict[str, Any]) -> dict[str, Any]:
    """Copies the tree and its samples under other names, as a larger program would have it."""
    root, *nodes = profile["nodes"]
    top = {**root, "children": []}
    wide = {**profile, "nodes": [top], "samples": [], "timeDeltas": []}
    for copy in range(WIDE_NODES // len(nodes) + 1):
        shift = copy * (max(node["id"] for node in nodes) + 1)
        top["children"] += [child + shift for child in root["children"]]
        for node in nodes:
            frame = {**node["callFrame"], "functionName": f"{node['callFrame']['functionName']}_{copy % 10}"}
            children = [child + shift for child in node.get("children", [])]
            wide["nodes"].append({**node, "id": node["id"] + shift, "callFrame": frame, "children": children})
        wide["samples"] += [sample + shift for sample in profile["samples"]]
        wide["timeDeltas"] += profile["timeDeltas"]
    return wide


def spans() -> list[dict[str, Any]]:
    """Nests of ten spans on eight threads, each written as it ends."""
    events = []
    for number in range(SPANS):
        nest, depth = number // 10, 9 - number % 10
        times = {"ts": nest * 100 + depth * 1.5, "dur": 90 - depth * 7.25}
        name = {"name": f"phase{depth}", "cat": "build", "args": {"detail": f"unit{nest * (depth + 1) % 500}"}}
        events.append({"pid": 1, "tid": nest % 8, "ph": "X", **times, **name})
    return events


def cpuprofile() -> None:
    record()
    profile = json.loads(Path("scratch/node.cpuprofile").read_text())
    wide = widen(profile)
    lengthen(profile)
    documents = {"wide.cpuprofile": wide, "long.cpuprofile": profile, "spans.json": spans()}
    for name, document in documents.items():
        Path("scratch", name).write_text(json.dumps(document, separators=(",", ":")))

    heading("Profile", "`fold`", "`jq length`")
    for name in (f"scratch/{name}" for name in documents):
        ours, peer = race([f"stackmill fold {name} -o /dev/null", f"jq length {name}"], [name])
        row(sized(name).removeprefix("scratch/"), ours, against(ours, peer))


def read_back() -> None:
    heading("go-fp as", "Writing", "`fold`", "Times `fold` on perf.data")
    for name in ("scratch/go.parquet", "scratch/go.jsonl.zst"):
        written = run_once(f"stackmill fold go-fp.data -o {name}")
        stored, direct = race([f"stackmill fold {trace} -o /dev/null" for trace in (name, "go-fp.data")])
        row(sized(name).removeprefix("scratch/"), written, stored, f"{stored.seconds / direct.seconds:.1f}×")
