"""Turns the output of `jfr print --json` into a line for each sample: event, thread, stack, truncation and weight."""

import json
import re
import sys
from typing import Any

EVENTS = {
    "jdk.ExecutionSample": ("cpu", None),
    "jdk.NativeMethodSample": ("native", None),
    "jdk.ObjectAllocationSample": ("alloc", "weight"),
    "jdk.ObjectAllocationInNewTLAB": ("alloc-tlab", "tlabSize"),
    "jdk.ObjectAllocationOutsideTLAB": ("alloc-tlab", "allocationSize"),
    "jdk.JavaMonitorEnter": ("lock", "duration"),
    "jdk.ThreadPark": ("park", "duration"),
}


def frame_name(frame: dict[str, Any]) -> str:
    """A hidden class loses the address that ends its name."""
    owner = frame["method"]["type"]
    name = re.split(r"[/.+]0x", owner["name"])[0] if owner["hidden"] else owner["name"]
    return f"{name.replace('/', '.')}.{frame['method']['name']}:{max(frame['lineNumber'], 0)}"


def weight(value: int | str) -> int:
    """Bytes, or a duration of under a minute, such as `PT0.015S`."""
    return value if isinstance(value, int) else round(float(value[2:-1]) * 1e9)


def main() -> None:
    for event in json.load(sys.stdin)["recording"]["events"]:
        name, field = EVENTS[event["type"]]
        values = event["values"]
        thread = values.get("sampledThread") or values["eventThread"] or {"osThreadId": 0}
        stack = values["stackTrace"] or {"frames": [], "truncated": False}
        line = {
            "event": name,
            "date": values["startTime"],
            "tid": thread["osThreadId"],
            "truncated": stack["truncated"],
            "frames": [frame_name(frame) for frame in stack["frames"]],
            "weight": weight(values[field]) if field else None,
        }
        print(json.dumps(line))


if __name__ == "__main__":
    main()
