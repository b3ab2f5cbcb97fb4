"""Prints folded stacks without stackmill: of a V8 profile, or with `-` of what `perf script -F ip,sym` prints."""

import json
import sys
from collections import Counter
from typing import Any


def name_of(node: dict[str, Any]) -> str:
    frame = node["callFrame"]
    place = f" {frame['url'].rsplit('/', 1)[-1]}:{frame['lineNumber'] + 1}" if frame["url"] else ""
    return str(frame["functionName"] or f"(anonymous{place})")


def v8_stacks(profile: dict[str, Any]) -> Counter[str]:
    """Samples by stack, or the bytes of a heap profile."""
    by_id = {node["id"]: node for node in profile.get("nodes", [])}
    samples = Counter(profile["samples"] if by_id else [])
    root = profile["nodes"][0] if by_id else profile["head"]
    stacks: Counter[str] = Counter()
    pending: list[tuple[dict[str, Any], list[str]]] = [(root, [])]
    while pending:
        node, names = pending.pop()
        stacks[";".join(names)] += samples[node["id"]] if by_id else node["selfSize"]
        for child in node.get("children", []):
            callee = by_id[child] if by_id else child
            pending.append((callee, [*names, name_of(callee)]))
    return stacks


def perf_stacks(text: str) -> Counter[str]:
    samples = (sample.strip().splitlines() for sample in text.split("\n\n") if sample.strip())
    return Counter(";".join(line.split()[1] for line in reversed(sample)) for sample in samples)


def main() -> None:
    if sys.argv[1] == "-":
        stacks = perf_stacks(sys.stdin.read())
    else:
        with open(sys.argv[1]) as file:
            stacks = v8_stacks(json.load(file))
    for stack, weight in sorted((+stacks).items()):
        print(stack, weight)


main()
