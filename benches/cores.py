"""Estimates the gain from more cores than the machine has.

A command runs on one core, which the kernel shares evenly among its runnable threads. A moment with N of them would
pass N times as fast on N cores, so they are counted from a second core. That shows serial stages and work that grows
with the workers. It shows neither memory bandwidth nor contended cache lines, and so gives an upper bound.
"""

import os
import re
import subprocess
import time
from pathlib import Path

from timing import RUNS, Cost, against, heading, row, run_once

CORES = 16


def runnable_threads(pid: int) -> int:
    states = []
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        try:
            states.append(stat.read_bytes().rsplit(b")", 1)[1].split()[0])
        except OSError:
            continue
    return states.count(b"R")


def peak_kilobytes(pid: int) -> int:
    """`ru_maxrss` would include this script's own peak, which a child inherits. A process that has ended has none."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) if peak else 0


def simulated(trace: str, jobs: int) -> Cost:
    allowed = os.sched_getaffinity(0)
    command = ["taskset", "-c", str(min(allowed)), "stackmill", "fold", trace, "-q", "-j", str(jobs), "-o", "/dev/null"]
    os.sched_setaffinity(0, {max(allowed)})
    process = subprocess.Popen(command, env={**os.environ, "XDG_CACHE_HOME": str(Path("scratch/cache").absolute())})
    seconds, last, pid, peak = 0.0, time.perf_counter(), 0, 0
    while pid == 0:
        busy_cores = max(1, min(jobs, runnable_threads(process.pid)))
        now = time.perf_counter()
        seconds += (now - last) / busy_cores
        last = now
        peak = max(peak, peak_kilobytes(process.pid))
        pid, status = os.waitpid(process.pid, os.WNOHANG)
    os.sched_setaffinity(0, allowed)
    if status != 0:
        raise SystemExit(f"`{' '.join(command)}` failed")
    return Cost(seconds, peak * 1024 / 1e6)


def cores() -> None:
    heading("Trace", f"{CORES} simulated cores", "One core")
    for trace in ("go-fp.data", "go-fp.txt"):
        run_once(f"cat {trace}")
        simulated(trace, CORES)  # It fills the cache.
        runs = [(simulated(trace, CORES), simulated(trace, 1)) for _ in range(RUNS)]
        many, one = (sorted(costs, key=lambda cost: cost.seconds)[RUNS // 2] for costs in zip(*runs))
        row(trace, many, against(many, one))
