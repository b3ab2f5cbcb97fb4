"""Measures `stackmill tail`: its delay, its idle cost and its memory."""

import subprocess
import tempfile
import time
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
    stalled()
