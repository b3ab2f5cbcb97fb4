"""A week of profiles from a fleet: as files beside `go tool pprof`, and as a store beside DuckDB.

Each file is a fresh draw from one long recording of Go's compiler, so files share their hot stacks and differ in the rest.
"""

import functools
import gzip
import itertools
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
from typing import TypeVar

from timing import Cost, against, heading, race, row, run_once

HOSTS, DAYS, FILES_PER_DAY = 10, 7, 48
# This many samples give a file of about 28 KB.
SAMPLES = 330
PERIOD_NS = 10_000_000
START = 1_797_206_400
LABELS = "--path-labels '{host}/*'"
RECORDING = "go-compile.data"

Key = TypeVar("Key")
Frame = tuple[str, str, int]
# Functions, locations and stacks are numbers, and what no file changes is encoded once, since there are 33,600 files.
FUNCTIONS: list[tuple[bytes, bytes]] = []
LOCATIONS: list[tuple[bytes, list[tuple[int, bytes]]]] = []
STACKS: list[tuple[int, ...]] = []


@functools.cache
def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    parts = []
    for tag, value in fields:
        parts += [varint(tag << 3), varint(value)] if isinstance(value, int) else [varint(tag << 3 | 2), varint(len(value)), value]
    return b"".join(parts)


def numbered(keys: Iterable[Key], first: int) -> dict[Key, bytes]:
    """Each key's number as a varint, in the order in which they first come."""
    return dict(zip(dict.fromkeys(keys), map(varint, itertools.count(first))))


def repeated(tag: int, values: list[bytes]) -> bytes:
    key = varint(tag << 3 | 2)
    return b"".join([key + varint(len(value)) + value for value in values])


@functools.cache
def sample_values(count: int) -> bytes:
    return message((2, varint(count) + varint(count * PERIOD_NS)))


def profile(stacks: Counter[tuple[int, ...]], seconds: int) -> bytes:
    """A CPU profile as Go's runtime writes it."""
    locations = numbered(itertools.chain(*stacks), 1)
    functions = numbered([function for location in locations for function, _ in LOCATIONS[location][1]], 1)
    first_strings = [message((6, text)) for text in (b"", b"samples", b"count", b"cpu", b"nanoseconds", b"/srv/app")]
    strings = numbered(itertools.chain(first_strings, *map(FUNCTIONS.__getitem__, functions)), 0)
    samples, of_locations, of_functions = [], [], []
    for stack, count in stacks.items():
        ids = b"".join(map(locations.__getitem__, stack))
        samples.append(b"\x0a" + varint(len(ids)) + ids + sample_values(count))
    for location, number in locations.items():
        encoded, lines = LOCATIONS[location]
        for function, line in lines:
            function_id = functions[function]
            encoded += b"\x22%c\x08%b%b" % (1 + len(function_id) + len(line), function_id, line)
        of_locations.append(b"\x08" + number + encoded)
    for function, number in functions.items():
        name, file = FUNCTIONS[function]
        of_functions.append(b"\x08%b\x10%b\x18%b\x20%b" % (number, strings[name], strings[name], strings[file]))
    parts = [message((1, message((1, 1), (2, 2))), (1, message((1, 3), (2, 4)))), repeated(2, samples)]
    parts += [message((3, message((1, 1), (2, 0x400000), (3, 0x4000000), (5, 5), (7, 1))))]
    parts += [repeated(4, of_locations), repeated(5, of_functions), *strings]
    parts += [message((9, seconds * 10**9), (10, 10**10), (11, message((1, 3), (2, 4))), (12, PERIOD_NS))]
    return gzip.compress(b"".join(parts), compresslevel=1)


def read_stacks() -> None:
    if not Path(RECORDING).exists():
        build = "GOCACHE=$PWD/scratch/go-cache go build -a net/http"
        run_once(f"perf record -q -N -e cpu-clock:u -F 5000 -g -o {RECORDING} -- sh -c '{build}'")
    command = ["stackmill", "fold", RECORDING, "--comm", "compile", "--lines", "--format", "jsonl", "-q"]
    locations: dict[tuple[int, tuple[Frame, ...]], int] = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE) as folding:
        for line in folding.stdout or ():
            stack, frames = [], []
            for frame in json.loads(line)["frames"]:
                frames.append((frame["function"], frame.get("file", ""), frame.get("line", 0)))
                if not frame["inlined"]:
                    stack.append(locations.setdefault((int(frame["address"], 16), tuple(frames)), len(locations)))
                    frames = []
            STACKS.append(tuple(stack))
    functions: dict[tuple[str, str], int] = {}
    for address, chain in locations:
        lines = [(functions.setdefault(frame[:2], len(functions)), message((2, frame[2]))) for frame in chain]
        LOCATIONS.append((message((2, 1), (3, address)), lines))
    FUNCTIONS.extend((message((6, name.encode())), message((6, file.encode()))) for name, file in functions)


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


def duckdb(store: str) -> Cost:
    """The manual's query for the hottest functions. It prints its own time, so that Python's start does not count."""
    manual = Path(__file__).absolute().parents[1].joinpath("docs/history.md").read_text()
    blocks = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    sql = (blocks[0] + blocks[2]).replace("history/", f"{store}/")
    timed = f"import duckdb, time; start = time.time(); duckdb.sql({sql!r}).fetchall(); print(time.time() - start)"
    runs = [subprocess.run([sys.executable, "-c", timed], capture_output=True, check=True).stdout for _ in range(5)]
    # A progress bar comes first if it takes long.
    return Cost(sorted(float(run.split()[-1]) for run in runs)[2], megabytes=0)


def make_store(files: str, store: str, is_kept: bool) -> str:
    """Returns what adding the files has cost."""
    if is_kept and Path(store).exists():
        return "not timed, since an earlier run's store was kept"
    for folder in (store, f"{store}.tmp"):
        shutil.rmtree(folder, ignore_errors=True)
    cost = run_once(f"stackmill batch {files} {LABELS} --store {store}.tmp")
    os.rename(f"{store}.tmp", store)
    return str(cost)


def history() -> None:
    """The variable DAYS, such as `7`, chooses the fleets' lengths. The store of more than a week is made only once."""
    for days in map(int, os.environ.get("DAYS", f"{DAYS} {10 * DAYS}").split()):
        files, store = f"fleet-{days}", f"scratch/store-{days}"
        make_fleet(files, days)
        adding = make_store(files, store, is_kept=days > DAYS)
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
        # Each is repeated on its own, as DuckDB is, since a run right after a large one is slower.
        costs = [race([command])[0] for command in commands.values()]
        peers = [f"DuckDB {against(costs[0], duckdb(store))}"]
        # pprof holds all files in memory at once, and so gets no more than a week.
        if days <= DAYS:
            pprof = run_once(f"go tool pprof -top -symbolize=none {files}/*/*")
            peers = [f"pprof {against(costs[0], pprof)}; {peers[0]}", f"pprof {against(costs[1], pprof)}"]
        count, size = HOSTS * days * FILES_PER_DAY, megabytes(store)
        heading(f"{count:,} files, {megabytes(files):.0f} MB", "stackmill", "Peer")
        row("Adding them to a store", adding, f"{size:.1f} MB, {size / megabytes(files):.0%} of the files")
        for index, (work, cost) in enumerate(zip(commands, costs)):
            row(work, cost, peers[index] if index < len(peers) else "")
