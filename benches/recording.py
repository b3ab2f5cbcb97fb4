"""`record` as a plain user beside perf and py-spy, and the gate on real runs."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from timing import RUNS, heading, row

NOBODY = 65_534
PROGRAMS = Path(__file__).resolve().parent.parent / "testdata/recordings"
PERF = "perf record -q -N -e cpu-clock:u --user-callchains -F 999 --call-graph dwarf,65528 -o perf.data"
TEMPLATES = """#include <algorithm>
#include <map>
#include <regex>
#include <string>
int main(int, char **words) {
  std::map<std::string, std::wregex> all;
  std::wsmatch found;
  std::wstring text;
  return std::regex_search(text, found, all[words[0]] = std::wregex(text)) + std::regex_match(words[1], std::regex(words[2]));
}
"""
GATE_TRIALS = 10


@dataclass(frozen=True)
class Run:
    output: str
    wall: float
    # The CPU seconds of all its processes.
    cpu: float


@contextmanager
def folder_for_anyone() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for tool in ("stackmill", os.environ["PY_SPY"]):
            shutil.copy(shutil.which(tool) or tool, folder)
        # perf is a script that names its own folder, which a user may be unable to enter.
        perf = Path(os.environ["PERF"])
        shutil.copytree(perf.parent / "tree", folder / "tree", symlinks=True)
        (folder / "perf").write_text(perf.read_text().replace(str(perf.parent), name))
        (folder / "perf").chmod(0o755)
        shutil.copy(PROGRAMS / "structure.py", folder)
        (folder / "templates.cc").write_text(TEMPLATES)
        run(folder, f"cc -O2 -g -pthread -o states {PROGRAMS}/states.c", 0)
        yield folder


def run(folder: Path, command: str, user: int = NOBODY) -> Run:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = {"PATH": f"{folder}:/usr/bin:/bin", "HOME": str(folder)}
    done = subprocess.run(
        command, shell=True, cwd=folder, user=user, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"`{command}` failed:\n{done.stderr[-2000:]}")
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Run(done.stdout, wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def overhead(folder: Path, recorder: str, target: str) -> tuple[float, float]:
    """The recorder's own CPU seconds, and the target's elapsed time."""
    whole = run(folder, recorder.format(f"time -f '%e %U %S' -o target.time {target}"))
    elapsed, user, system = map(float, (folder / "target.time").read_text().split())
    return whole.cpu - user - system, elapsed


def medians(folder: Path, recorders: list[str], target: str) -> list[tuple[float, float]]:
    rounds = [[overhead(folder, recorder, target) for recorder in recorders] for _ in range(RUNS)]
    return [(statistics.median(r[0] for r in runs), statistics.median(r[1] for r in runs)) for runs in zip(*rounds)]


def folded(folder: Path, options: str) -> dict[str, int]:
    lines = run(folder, f"stackmill fold {options}").output.splitlines()
    return {stack: int(weight) for stack, _, weight in (line.rpartition(" ") for line in lines)}


def under(stacks: dict[str, int], *frames: str) -> int:
    return sum(weight for stack, weight in stacks.items() if any(part in stack for part in frames))


def compiler(folder: Path) -> None:
    recorders = ["env {}", "stackmill record --stats stats.json -- {}", PERF + " {} && stackmill fold -o perf.pb.gz"]
    (_, alone), (our_cpu, ours), (perf_cpu, perfs) = medians(folder, recorders, "g++ -O2 -S templates.cc")
    stats = json.loads((folder / "stats.json").read_text())
    complete = stats["stacks"]["complete"] / sum(stats["stacks"].values())
    written = sum((folder / name).stat().st_size for name in ("profile.parquet", "profile.html"))
    recorded = (folder / "perf.data").stat().st_size
    row(f"cc1plus, {alone:.1f} s", f"{stats['samples']['lost']} lost, {complete:.2%} complete", "")
    row("Its CPU", f"{our_cpu:.2f} s", f"perf and `fold`: {perf_cpu:.2f} s, **{perf_cpu / our_cpu:.1f}×**")
    row("Its bytes", f"{written / 1e6:.2f} MB", f"perf: {recorded / 1e6:.0f} MB, **{recorded / written:.0f}×**")
    row("Its slowdown", f"{ours / alone - 1:.1%}", f"perf: {perfs / alone - 1:.1%}")
    options = "--comm cc1plus --split-unnamed --ignore '^\\[(kernel|not)' --json"
    difference = f"stackmill diff perf.data profile.parquet {options}"
    functions = json.loads(run(folder, difference).output)["functions"]
    row("Functions whose shares differ by more than noise", f"{sum(f['significant'] for f in functions)} of {len(functions):,}", "")


def deep_stack(folder: Path) -> None:
    run(folder, "stackmill record -o out.parquet -- ./states 30 150")
    stacks = folded(folder, "out.parquet")
    whole = under(stacks, f";main;{'descend;' * 151}work") / under(stacks, ";work")
    row("A stack of 150 KB", f"{whole:.1%} whole", "")


def waits(folder: Path) -> None:
    for user, name in ((NOBODY, "a user"), (0, "root")):
        clock = json.loads(run(folder, "stackmill record --wall -o out.parquet -- ./states 40", user).output)
        stacks = folded(folder, "out.parquet --comm states")
        blocked = folded(folder, "out.parquet --where state=blocked")
        errors = ", ".join(f"{under(stacks, ';' + part) / elapsed - 1:+.1%}" for part, elapsed in clock.items())
        known = under(blocked, ";main;", ";serve;") / sum(blocked.values())
        row(f"`--wall` as {name}: work, lock, sleep, pipe", f"{errors}; {known:.1%} of blocked time has a stack", "")


def python(folder: Path) -> None:
    recorders = ["stackmill record -F 100 -- {}", "py-spy record --native -s -r 100 -f raw -o spy.txt -- {} || true"]
    (ours, _), (spys, _) = medians(folder, recorders, "python3 structure.py 60")
    row("Python at 100 Hz", f"{ours:.2f} s of CPU", f"`py-spy --native`: {spys:.2f} s, **{spys / ours:.1f}×**")
    run(folder, "stackmill record -F 100 -- python3 structure.py 200")
    stacks = folded(folder, "profile.parquet --hide-std --hide '^\\[kernel'")
    ways = (";consume;produce;spin", ";main;arrange;Größe.__init__;spin", ";main;arrange;Größe.__lt__;spin")
    every = folded(folder, "profile.parquet")
    missed = under(every, ";_PyEval_EvalFrameDefault") / under(every, ";_PyEval_EvalFrameDefault", ";<module>", "Thread.")
    row("Its stacks", f"{missed:.1%} lack Python's frames; {under(stacks, *ways) / under(stacks, ';spin'):.1%} right", "")


def memory(folder: Path) -> None:
    peaks = []
    for count in (40, 400):
        loop = f"sh -c 'for i in $(seq {count}); do python3 -S structure.py 1; done'"
        run(folder, f"time -f %M -o peak stackmill record -- {loop}")
        peaks.append(f"{int((folder / 'peak').read_text()) * 1024 / 1e6:.0f} MB")
    row("Memory for 40 and for 400 processes in turn", " and ".join(peaks), "")


def record() -> None:
    heading("Work", "`record`", "Peer")
    with folder_for_anyone() as folder:
        for part in (compiler, deep_stack, waits, python, memory):
            part(folder)


def gate() -> None:
    """Five runs a side of a loop with 8% more and 8% less work, beside a program that keeps each core busy."""
    source = "volatile long s; int main(int c, char **w) { for (long i = 0, n = atol(w[1]); i < n; i++) s += i * i % 7; }"
    sizes = {"before": 100, "same": 100, "slower": 108, "faster": 92}
    verdicts: dict[str, list[str]] = {name: [] for name in sizes if name != "before"}
    load = [subprocess.Popen(["sha256sum", "/dev/zero"]) for _ in range(os.cpu_count() or 1)]
    try:
        with folder_for_anyone() as folder:
            run(folder, f"echo '{source}' | cc -O2 -include stdlib.h -x c -o loop -")
            for _ in range(GATE_TRIALS):
                for number in range(5):
                    for name, size in sizes.items():
                        run(folder, f"stackmill record -o {name}-{number}.pb -- ./loop {size * 1_000_000}")
                for name, found in verdicts.items():
                    answer = run(folder, f"stackmill diff --before before-* --after {name}-* --json").output
                    found.append(json.loads(answer)["verdict"])
    finally:
        for process in load:
            process.kill()
            process.wait()
    heading("Truth", f"Verdicts in {GATE_TRIALS} trials")
    for name, found in verdicts.items():
        row(name, ", ".join(f"{found.count(verdict)} {verdict}" for verdict in sorted(set(found))))
