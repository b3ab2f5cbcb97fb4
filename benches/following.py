"""Measures `stackmill tail`: its delay, its idle cost, its memory, and how it does on many files."""

import json
import resource
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streams import NS, perf_pipe, perf_script, script_record
from timing import heading, race, row


@contextmanager
def tailing(*arguments: str) -> Iterator[Path]:
    """Runs tail with nobody reading its output, and gives its folder in /proc."""
    with subprocess.Popen(["stackmill", "tail", "--quiet", *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield Path(f"/proc/{process.pid}")
            if process.poll() is not None:
                raise SystemExit(f"tail ended early, with {process.returncode}")
        finally:
            process.kill()


def cpu_seconds(process: Path) -> float:
    return sum(int(stat.read_text().split()[0]) for stat in process.glob("task/*/schedstat")) / NS


def resident_megabytes(process: Path) -> float:
    return int((process / "statm").read_text().split()[1]) * 4096 / 1e6


def delay_and_idling(folder: Path) -> None:
    log, delays = folder / "live.txt", []
    outputs = ("-o", f"{folder}/{{start}}.folded", "--checkpoint", f"{folder}/checkpoint")
    with log.open("wb", buffering=0) as writer, tailing(str(log), "--window", "1s", *outputs) as process:
        writer.write(script_record(0, NS))
        for second in range(1, 21):
            time.sleep(0.107)
            written = time.perf_counter()
            writer.write(script_record(second, (second + 1) * NS))
            while not (folder / f"{second * NS:020d}.folded").exists() and time.perf_counter() < written + 10:
                time.sleep(0.001)
            delays.append(time.perf_counter() - written)
        row("From the sample that closes a window to its file, worst of 20", f"{max(delays) * 1000:.0f} ms")
        before = cpu_seconds(process)
        time.sleep(5)
        row("CPU while idle", f"{(cpu_seconds(process) - before) / 5:.2%} of a core")


def endless(folder: Path) -> None:
    for name, stream in (("`perf script` text", perf_script), ("perf.data", perf_pipe)):
        commands = []
        for seconds in (10, 100):
            with (folder / f"{seconds}s").open("wb") as file:
                file.writelines(stream(seconds))
            commands.append(f"cat {folder}/{seconds}s | stackmill tail - --window 1s")
        short, long = (cost.megabytes for cost in race(commands))
        figures = f"{short:.0f} MB, then {long:.0f} MB: **{long / short:.2f}×**"
        row(f"Peak memory on {name} of 20,000 and of 200,000 new processes", figures)


def samples_in(folder: Path) -> int:
    """Counts the samples in windows that were written with `--weight samples`."""
    return sum(int(line.rsplit(b" ", 1)[1]) for path in folder.glob("*.folded") for line in path.read_bytes().splitlines())


def make_pods(folder: Path, numbers: range) -> None:
    for number in numbers:
        container = folder / f"pod{number}" / "app"
        container.mkdir(parents=True)
        (container / "0.log").write_bytes(script_record(number % 100, NS + number * 100_000))


def following_pods(folder: Path) -> tuple[str, ...]:
    outputs = ("-o", f"{folder}/out/{{start}}.folded", "--checkpoint", f"{folder}/checkpoint")
    return (f"{folder}/pods/*/*/*.log", "--window", "1s", "--weight", "samples", *outputs)


def idle_files(folder: Path) -> None:
    make_pods(folder / "pods", range(1000))
    with tailing(*following_pods(folder)) as process:
        time.sleep(12)
        if samples_in(folder / "out") != 1000:
            raise SystemExit("tail has not read the idle files")
        before = cpu_seconds(process)
        time.sleep(20)
        share = (cpu_seconds(process) - before) / 20
        row("CPU with 1,000 idle files, each in a folder of its own", f"{share:.2%} of a core")


def few_descriptors(folder: Path) -> None:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    make_pods(folder / "pods", range(10_000))
    command = ["stackmill", "tail", "--quiet", "--idle-exit", "1ms", *following_pods(folder)]
    times = []
    for _ in range(2):
        started = time.perf_counter()
        subprocess.run(command, check=True, preexec_fn=limit)
        times.append(f"{time.perf_counter() - started:.1f} s")
        for log in folder.glob("pods/*/*/0.log"):
            with log.open("ab") as writer:
                writer.write(script_record(0, 3 * NS))
    if samples_in(folder / "out") != 20_000:
        raise SystemExit("tail has not read each sample of the 10,000 files once")
    row("10,000 files with 1,024 descriptors: a first run, and a restart after each has grown", ", ".join(times))


def churn(folder: Path) -> None:
    """Keeps 1,000 files, and replaces them 500 at a time once they have been read."""

    def samples_read() -> int:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return next(int(line.split()[1]) for line in response if line.startswith(b"stackmill_samples_read_total"))

    command = ["stackmill", "tail", "--metrics", "0", "--stats", f"{folder}/stats", *following_pods(folder)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        url, sizes = process.stderr.readline().split()[-1], {}
        try:
            for first in range(0, 100_000, 500):
                make_pods(folder / "pods", range(first, first + 500))
                while samples_read() < first + 500 and process.poll() is None:
                    time.sleep(0.02)
                for number in range(max(first - 1000, 0), max(first - 500, 0)):
                    shutil.rmtree(folder / "pods" / f"pod{number}")
                sizes[first + 500] = resident_megabytes(Path(f"/proc/{process.pid}"))
        finally:
            process.terminate()
        process.communicate()
    if json.loads((folder / "stats").read_text())["samples"]["kept"] != 100_000:
        raise SystemExit("tail has not read each of the 100,000 files once")
    early, late = (max(size for files, size in sizes.items() if end - 20_000 < files <= end) for end in (20_000, 100_000))
    figures = f"{early:.0f} MB, then {late:.0f} MB: **{late / early:.2f}×**"
    row("Peak memory while the first and the last 20,000 of 100,000 files come and go", figures)


def restart(folder: Path) -> None:
    times = []
    for seconds in (1, 100):
        log = folder / f"{seconds}.txt"
        with log.open("wb") as file:
            file.writelines(perf_script(seconds))
        command = ["stackmill", "tail", "--quiet", str(log), "--idle-exit", "1ms", "--checkpoint", f"{log}.checkpoint"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with log.open("ab") as file:
            file.write(script_record(0, 1000 * NS))
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(f"{(time.perf_counter() - started) * 1000:.0f} ms at {log.stat().st_size / 1e6:.0f} MB")
    row("A restart on a log, with one new sample", ", ".join(times))


def stalled() -> None:
    with tailing("go-fp.data", "--format", "jsonl") as process:
        sizes = []
        for pause in (2, 6):
            time.sleep(pause)
            sizes.append(f"{resident_megabytes(process):.0f} MB")
        row("Memory on go-fp when the output has been stalled for 2 s and for 8 s", ", then ".join(sizes))


def tail() -> None:
    heading("`tail`", "Measured")
    with tempfile.TemporaryDirectory(dir="scratch") as folder:
        delay_and_idling(Path(folder))
        endless(Path(folder))
    for measure in (restart, idle_files, few_descriptors, churn):
        with tempfile.TemporaryDirectory(dir="scratch") as folder:
            measure(Path(folder))
    stalled()
