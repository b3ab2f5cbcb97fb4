"""Compares `functions` with llvm-dwarfdump, and `symbolize` with llvm-symbolizer.

Usage: agreement.py STACKMILL BINARY...
It fails if an inline instance differs, or more than 0.1% of the addresses do.
"""

import json
import random
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from timing import heading, row

ADDRESSES = 10_000
WANTED = (
    r"^0x[0-9a-f]+: +DW_TAG_|^ +\[0x[0-9a-f]+, 0x[0-9a-f]+\)+$"
    r"|DW_AT_(low_pc|entry_pc|ranges|abstract_origin|specification|name|linkage_name|(call|decl)_(line|column))\b"
)
SUFFIX = re.compile(r"(\.(cold|isra|constprop|part|lto_priv|llvm|__uniq|localalias|specialized|\d+))+$")

# The entry's address, the function and the line of the call.
Instance = tuple[int, str, int]
# Each function from the innermost, with its file and line.
Chain = list[tuple[str, str, int]]


@dataclass(slots=True)
class Entry:
    is_instance: bool
    parent: "Entry | None"
    values: dict[str, str] = field(default_factory=dict)

    def number(self, *names: str) -> int | None:
        return next((int(self.values[name].split()[0], 0) for name in names if name in self.values), None)


def output(*command: str, text: str = "") -> list[str]:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def code_sections(binary: str) -> dict[str, range]:
    rows = (re.search(r"\] (\S+) +\w+ +(\w+) \w+ (\w+) \w+ +AX ", line) for line in output("readelf", "-SW", binary))
    return {m[1]: range(int(m[2], 16), int(m[2], 16) + int(m[3], 16)) for m in rows if m}


def dumped_entries(binary: str) -> dict[int, Entry]:
    """The functions and instances that llvm-dwarfdump shows, by offset."""
    entries: dict[int, Entry] = {}
    around: list[tuple[int, Entry]] = []
    current, awaits_range = None, False
    script = 'llvm-dwarfdump-19 --debug-info "$0" | LC_ALL=C grep -aE "$1"'
    for line in output("bash", "-o", "pipefail", "-c", script, binary, WANTED):
        if line.startswith("0x"):
            depth, current = line.index("DW_TAG_"), None
            while around and around[-1][0] >= depth:
                around.pop()
            if "DW_TAG_subprogram" in line or "DW_TAG_inlined_subroutine" in line:
                current = Entry("inlined" in line, around[-1][1] if around else None)
                entries[int(line[: line.index(":")], 16)] = current
                around.append((depth, current))
        elif current and "\t" in line:
            name, value = line.strip().removeprefix("DW_AT_").split("\t", 1)
            awaits_range = name == "ranges"
            if "dead code" not in value:
                current.values[name] = value[1:-1]
        elif current and awaits_range:
            current.values["first_range"], awaits_range = line.strip()[1:].split(",")[0], False
    return entries


def expected_instances(binary: str) -> tuple[Counter[Instance], Counter[str]]:
    """The live instances, and how many others were left out for each reason."""
    entries, code = dumped_entries(binary), code_sections(binary).values()

    def origins(entry: Entry | None) -> Iterator[Entry]:
        while entry:
            yield entry
            entry = entries.get(entry.number("abstract_origin", "specification") or -1)

    def inherited(entry: Entry, *names: str) -> str:
        return next((e.values[name].strip('"') for name in names for e in origins(entry) if name in e.values), "0")

    live: Counter[Instance] = Counter()
    others: Counter[str] = Counter()
    kept: dict[tuple[int | None, str], Entry] = {}
    for entry in entries.values():
        host = entry
        while host.is_instance and host.parent:
            host = host.parent
        start, address = host.number("low_pc", "first_range"), entry.number("entry_pc", "low_pc", "first_range")
        is_first = kept.setdefault((start, inherited(host, "linkage_name", "name")), host) is host
        if not entry.is_instance:
            continue
        call = [entry.values.get(f"call_{part}", "0") for part in ("line", "column")]
        is_at_own_name = [inherited(entry, f"decl_{part}") for part in ("line", "column")] in (call, ["0", "0"])
        if start is None or not any(start in section for section in code) or not is_first:
            others["discarded by the linker"] += 1
        elif address is None or not any(address in section for section in code):
            others["without an address"] += 1
        elif is_at_own_name and [*origins(entry)][-1] is [*origins(entry.parent)][-1]:
            others["rests inlined back"] += 1
        else:
            live[address, inherited(entry, "linkage_name", "name"), int(call[0])] += 1
    return live, others


def listed_instances(stackmill: str, binary: str) -> Counter[Instance]:
    lines = map(json.loads, output(stackmill, "functions", "--inline", "--json", binary))
    return Counter((int(i["address"], 16), i["linkage_name"] or i["plain_name"], i["call_line"] or 0) for i in lines)


def link(function: str, file: str | None, line: int | None) -> tuple[str, str, int]:
    return function, str(Path(file)) if file and line else "", line or 0


def difference(ours: Chain, theirs: Chain, aliases: dict[str, set[int]]) -> str:
    """The kind of a difference. Those that start with `~` only spell the same function another way."""
    if ours == theirs:
        return "same"
    if ours and theirs and ours[:-1] == theirs[:-1] and ours[-1][1:] == theirs[-1][1:]:
        own, other = ours[-1][0], theirs[-1][0]
        if own == SUFFIX.sub("", other):
            return "~llvm adds a clone's suffix"
        if aliases[own] & aliases[SUFFIX.sub("", other)]:
            return "~llvm takes another symbol of that address"
    return f"other: {ours} against {theirs}"


def compare_addresses(stackmill: str, binary: str) -> Counter[str]:
    text = code_sections(binary)[".text"]
    addresses = "".join(f"{address:#x}\n" for address in random.Random(1).choices(text, k=ADDRESSES))
    ours = output(stackmill, "symbolize", "--json", "--no-demangle", binary, text=addresses)
    theirs = output("llvm-symbolizer-19", "--output-style=JSON", "--no-demangle", "--obj", binary, text=addresses)
    aliases: dict[str, set[int]] = defaultdict(set)
    for address, _, name in (line.split(" ", 2) for line in output("nm", "--defined-only", binary)):
        aliases[SUFFIX.sub("", name)].add(int(address, 16))
    kinds: Counter[str] = Counter()
    for own, other in zip(map(json.loads, ours), map(json.loads, theirs), strict=True):
        chain = [link(frame["function"], frame["file"], frame["line"]) for frame in own["frames"]]
        reference = [link(f["FunctionName"], f["FileName"], f["Line"]) for f in other["Symbol"] if f["FunctionName"]]
        kinds[difference(chain, reference, aliases)] += 1
    return kinds


def described(counts: Counter[str]) -> str:
    return "; ".join(f"{count:,} {kind.lstrip('~')}" for kind, count in counts.most_common(6)) or "none"


def compare(stackmill: str, binaries: list[str]) -> bool:
    heading("Binary", "Instances", "Differing", "Left out", "Addresses that agree", "Kinds of difference")
    is_good = True
    for binary in binaries:
        (expected, others), listed = expected_instances(binary), listed_instances(stackmill, binary)
        differing = (expected - listed) + (listed - expected)
        kinds = compare_addresses(stackmill, binary)
        share = (kinds.pop("same", 0) + sum(count for kind, count in kinds.items() if kind[0] == "~")) / ADDRESSES
        examples = "".join(f", {instance}" for instance in list(differing)[:3])
        counts = f"{expected.total():,}", f"{differing.total()}{examples}", described(others)
        row(Path(binary).name, *counts, f"{share:.2%}", described(kinds))
        is_good &= bool(expected) and not differing and share >= 0.999
    return is_good


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    sys.exit(not compare(sys.argv[1], sys.argv[2:]))
