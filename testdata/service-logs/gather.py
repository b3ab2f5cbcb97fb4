"""Usage: gather.py NOTES EXPECTED. Adds up the notes that the programs made, a file for each log."""

import json
import sys
from pathlib import Path
from typing import Any


def add_error(errors: list[dict[str, Any]], fields: list[str], is_dated: bool) -> None:
    exception, cause, functions, before, after = fields
    known = {"exception": exception or None, "cause": cause or None, "functions": functions}
    error = next((error for error in errors if known.items() <= error.items()), None)
    if error is None:
        error = {**known, "count": 0}
        errors.append(error)
    error["count"] += 1
    if is_dated:
        error["first_unix_ms"] = min(int(before), error.get("first_unix_ms", int(before)))
        error["last_unix_ms"] = max(int(after), error.get("last_unix_ms", 0))


def expectation(notes: str) -> dict[str, Any]:
    lines = [line.split("\t") for line in notes.splitlines()]
    log: dict[str, Any] = {}
    for kind, *fields in lines:
        if kind == "error":
            add_error(log.setdefault("errors", []), fields, ["dated"] in lines)
        elif kind == "thread":
            thread = {"name": fields[0] or None, "state": fields[1] or None, "functions": fields[2]}
            log.setdefault("threads", []).append(thread)
        elif kind == "stack":
            log.setdefault("stacks", []).append({"functions": fields[0], "count": int(fields[1] or 0) or None})
        elif kind == "label":
            log.setdefault("labels", {})[fields[0]] = fields[1]
    return log


expected = Path(sys.argv[2])
logs = json.loads(expected.read_text()) if expected.exists() else {}
logs |= {f"recorded/{notes.name}": expectation(notes.read_text()) for notes in Path(sys.argv[1]).iterdir()}
expected.write_text(json.dumps(dict(sorted(logs.items())), indent=1) + "\n")
