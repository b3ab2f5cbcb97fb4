"""A week of profiles from a fleet: as files beside `go tool pprof`, and as a store beside DuckDB.

Each file is a fresh draw from one long recording of Go's compiler, so files share their hot stacks and differ in the rest.
"""

import gzip
import json
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from timing import against, heading, race, row, run_once

HOSTS, DAYS, FILES_PER_DAY = 10, 7, 48
# This many samples give a file of about 28 KB.
SAMPLES = 330
PERIOD_NS = 10_000_000
START = 1_797_206_400
LABELS = "--path-labels '{host}/*'"
RECORDING = "go-compile.data"

Frame = tuple[str, str, int]
Location = tuple[int, tuple[Frame, ...]]
Stack = tuple[Location, ...]
STACKS: list[Stack] = []


def varint(number: int) -> bytes:
    out = bytearray()
    while number >= 128:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out) + bytes([number])


def message(*fields: tuple[int, int | bytes]) -> bytes:
    parts = []
    for tag, value in fields:
        parts += [varint(tag << 3), varint(value)] if isinstance(value, int) else [varint(tag << 3 | 2), varint(len(value)), value]
    return b"".join(parts)


def packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(varint, numbers))


def profile(stacks: Counter[Stack], seconds: int) -> bytes:
    """A CPU profile as Go's runtime writes it."""
    strings = {text: index for index, text in enumerate(["", "samples", "count", "cpu", "nanoseconds", "/srv/app"])}
    locations: dict[Location, int] = {}
    functions: dict[tuple[str, str], int] = {}
    fields: list[tuple[int, int | bytes]] = [(1, message((1, 1), (2, 2))), (1, message((1, 3), (2, 4)))]
    for stack, count in stacks.items():
        ids = [locations.setdefault(location, len(locations) + 1) for location in stack]
        fields.append((2, message((1, packed(ids)), (2, packed([count, count * PERIOD_NS])))))
    fields.append((3, message((1, 1), (2, 0x400000), (3, 0x4000000), (5, 5), (7, 1))))
    for (address, frames), number in locations.items():
        lines = [(4, message((1, functions.setdefault(frame[:2], len(functions) + 1)), (2, frame[2]))) for frame in frames]
        fields.append((4, message((1, number), (2, 1), (3, address), *lines)))
    for (name, file), number in functions.items():
        name_id, file_id = (strings.setdefault(text, len(strings)) for text in (name, file))
        fields.append((5, message((1, number), (2, name_id), (3, name_id), (4, file_id))))
    fields += [(6, text.encode()) for text in strings]
    fields += [(9, seconds * 10**9), (10, 10**10), (11, message((1, 3), (2, 4))), (12, PERIOD_NS)]
    return gzip.compress(message(*fields), compresslevel=1)


def read_stacks() -> None:
    if not Path(RECORDING).exists():
        build = "GOCACHE=$PWD/scratch/go-cache go build -a net/http"
        run_once(f"perf record -q -N -e cpu-clock:u -F 5000 -g -o {RECORDING} -- sh -c '{build}'")
    command = ["stackmill", "fold", RECORDING, "--comm", "compile", "--lines", "--format", "jsonl", "-q"]
    known: dict[Location, Location] = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE) as folding:
        for line in folding.stdout or ():
            stack, frames = [], []
            for frame in json.loads(line)["frames"]:
                frames.append((frame["function"], frame.get("file", ""), frame.get("line", 0)))
                if not frame["inlined"]:
                    location = (int(frame["address"], 16), tuple(frames))
                    stack.append(known.setdefault(location, location))
                    frames = []
            STACKS.append(tuple(stack))


def write_day(job: tuple[str, int, int]) -> None:
    folder, host, day = job
    Path(folder, f"h{host}").mkdir(parents=True, exist_ok=True)
    draws = random.Random(host * 1000 + day)
    for index in range(day * FILES_PER_DAY, (day + 1) * FILES_PER_DAY):
        stacks = Counter(draws.choices(STACKS, k=SAMPLES))
        Path(folder, f"h{host}", f"{index:05}.pb.gz").write_bytes(profile(stacks, START + index * 1800))


def make_fleet(folder: str, days: int) -> None:
    if Path(folder).exists():
        return
    if not STACKS:
        read_stacks()
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(write_day, [(f"{folder}.tmp", host, day) for host in range(HOSTS) for day in range(days)])
    os.rename(f"{folder}.tmp", folder)


def megabytes(folder: str) -> float:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6


def duckdb(store: str) -> str:
    """The manual's query for the hottest functions. It prints its own time, so that Python's start does not count."""
    manual = Path(__file__).absolute().parents[1].joinpath("docs/history.md").read_text()
    blocks = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    sql = (blocks[0] + blocks[2]).replace("history/", f"{store}/")
    timed = f"import duckdb, time; start = time.time(); duckdb.sql({sql!r}).fetchall(); print(time.time() - start)"
    runs = [subprocess.run([sys.executable, "-c", timed], capture_output=True, check=True).stdout for _ in range(5)]
    return f"{sorted(map(float, runs))[2]:.2f} s"


def history() -> None:
    """The variable DAYS, such as `7`, chooses the fleets' lengths."""
    for days in map(int, os.environ.get("DAYS", f"{DAYS} {10 * DAYS}").split()):
        files, store = f"fleet-{days}", f"scratch/store-{days}"
        make_fleet(files, days)
        shutil.rmtree(store, ignore_errors=True)
        adding = run_once(f"stackmill batch {files} {LABELS} --store {store}")
        narrow = "--where host=h3 --since 2026-12-14T11:58:00Z --until 2026-12-14T12:03:00Z"
        commands = {
            "`report` on the store": f"stackmill report {store}",
            "`report` on the files": f"stackmill report {files}",
            "One host for five minutes": f"stackmill report {store} {narrow}",
            "`report --group host`": f"stackmill report {store} --group host",
            "`trend`": f"stackmill trend {store}",
            "`outliers`": f"stackmill outliers {store} --group host",
            "Adding the same files again": f"stackmill batch {files} {LABELS} --store {store}",
        }
        costs = race(list(commands.values()))
        # pprof holds all files in memory at once, so it is timed on a week, and scaled.
        week = f"$(ls {files}/*/* | head -n {HOSTS * DAYS * FILES_PER_DAY})"
        peer = run_once(f"go tool pprof -top -symbolize=none {week}")
        peer = type(peer)(peer.seconds * max(days / DAYS, 1), peer.megabytes)
        count, size = HOSTS * days * FILES_PER_DAY, megabytes(store)
        heading(f"{count:,} files, {megabytes(files):.0f} MB", "stackmill", "Peer")
        row("Adding them to a store", adding, f"{size:.1f} MB, {size / megabytes(files):.0%} of the files")
        peers = [f"pprof {against(costs[0], peer)}; DuckDB {duckdb(store)}", f"pprof {against(costs[1], peer)}"]
        for index, (work, cost) in enumerate(zip(commands, costs)):
            row(work, cost, peers[index] if index < len(peers) else "")
