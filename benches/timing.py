"""Times shell commands side by side, and prints Markdown tables."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

RUNS = 5
# A command is not run again once it has used this long.
PATIENCE_SECONDS = 8.0


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run_once(command: str) -> Cost:
    """The wall time of a command, and the peak resident memory of its largest process."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "-f", "%M", "-o", report.name, "bash", "-o", "pipefail", "-c", command]
        start = time.perf_counter()
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise SystemExit(f"`{command}` failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
        return Cost(seconds, int(report.read()) * 1024 / 1e6)


def race(commands: Sequence[str], inputs: Sequence[str] = ()) -> list[Cost]:
    """Runs the commands in turns, on a warm page cache. Gives the median time and the highest peak."""
    for name in inputs:
        run_once(f"cat {name}")
    runs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(RUNS):
        for command, costs in zip(commands, runs):
            if sum(cost.seconds for cost in costs) < PATIENCE_SECONDS:
                costs.append(run_once(command))
    return [Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs)) for costs in runs]


def against(ours: Cost, other: Cost) -> str:
    return f"{other.seconds:.2f} s, **{other.seconds / ours.seconds:.1f}×**"


def sized(name: str) -> str:
    return f"{name}, {Path(name).stat().st_size / 1e6:,.0f} MB"


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
