"""The lines of stackmill's manifest, and the choice of one event over all of them."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

Entry = dict[str, Any]

MODIFIERS = re.compile(r"(.*):([ukhpPGHSDIWebRX]*)")


@dataclass(frozen=True)
class Measure:
    """Weights add up if their measures are equal."""

    event: str
    unit: str


def plain(event: str) -> str:
    match = MODIFIERS.fullmatch(event)
    return match[1] if match else event


def essence(event: str) -> str:
    """Of perf's modifiers, only the privilege levels change what is counted."""
    name = plain(event)
    levels = "".join(level for level in "uk" if level in event[len(name) :])
    return f"{name}:{levels}" if levels else name


def measure_of(entry: Entry) -> Measure | None:
    return Measure(essence(entry["event"]), entry["unit"]) if entry["event"] is not None else None


def is_merged(entry: Entry) -> bool:
    return entry["event"] is not None and not (entry["error"] or "").startswith("left out")


def is_mergeable(entry: Entry, measure: Measure) -> bool:
    own = measure_of(entry)
    return own == measure if own and own.event == measure.event else measure.event in map(essence, entry["events"])


def elect_event(entries: list[Entry], is_chosen: bool) -> str | None:
    """As in `batch`: the default event of the most traces, and among equals that of the earliest.

    If the user has chosen the event, what each trace gave for it takes the place of its default.
    """
    read = (entry for entry in entries if entry["event"] is not None)
    votes = Counter(essence(entry["event"] if is_chosen else entry["events"][0]) for entry in read)
    return max(votes, key=votes.__getitem__, default=None)


def elect_measure(entries: list[Entry], event: str) -> Measure | None:
    """One event can come in several units, as when a log lacks the periods."""
    votes = Counter(measure for measure in map(measure_of, entries) if measure and measure.event == event)
    return max(votes, key=votes.__getitem__, default=None)


def spelling(entries: list[Entry], event: str) -> str | None:
    """What `--event` has to be to find the event in these traces; `None` if none has it."""
    names = {name for entry in entries for name in entry["events"] if essence(name) == event}
    return plain(event) if len(names) > 1 else next(iter(names), None)


def left_out(entry: Entry) -> Entry:
    if not is_merged(entry):
        return entry
    cause = f"left out, since it has {entry['event']} in {entry['unit']}, not the merged event"
    status = "skipped" if entry["status"] == "ok" else entry["status"]
    return {**entry, "status": status, "samples": 0, "error": "; ".join(filter(None, [cause, entry["error"]]))}


def failed(path: str, cause: str) -> Entry:
    unread: Entry = {"event": None, "unit": None, "events": [], "output": None, "reused": False, "warnings": []}
    return {"path": path, "status": "failed", "samples": 0, "error": cause, **unread}


def owner(entry: Entry, files: Container[str]) -> str:
    """The input file that an entry is, or lies in."""
    path: str = entry["path"]
    while path and path not in files:
        path = path.rpartition("/")[0]
    return path
