"""What runs on the executors.

A task's result is its return value, so Spark counts it once however often the task is tried. The one file that it
leaves has a name of that attempt's own, and counts only if the driver moves it into the data set.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from layout import gives_names
from manifest import Entry, Measure, failed, is_merged, left_out, measure_of, owner, spelling
from pyspark import SparkFiles, TaskContext
from storage import Storage, in_task, is_local

# These shape names whenever a profile is read, so each merge needs them again.
NAMING_OPTIONS = ("--addrs", "--no-demangle", "--lines", "--annotate")


@dataclass(frozen=True)
class Result:
    index: int
    files: list[str]
    entries: list[Entry]
    measure: Measure | None = None
    profile: bytes | None = None
    samples: str | None = None
    """The name of its Parquet file."""
    complaint: str = ""
    """Why stackmill refused the options, if it did."""


@dataclass(frozen=True)
class Tasks:
    program: str
    """The name under which it was shipped."""
    options: list[str]
    binaries: list[str]
    attempts_folder: str | None
    hadoop_settings: dict[str, str]

    def stackmill(self, arguments: Sequence[str], folder: str) -> "subprocess.CompletedProcess[str]":
        program = Path(SparkFiles.get(self.program)).absolute()
        if not os.access(program, os.X_OK):
            program.chmod(0o755)
        task = TaskContext.get()
        command = [str(program), *arguments, "--quiet", f"--jobs={task.cpus() if task else 1}"]
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )

    def find_binaries(self, files: list[str]) -> list[str]:
        with in_task(self.hadoop_settings, files) as storage:
            return [name for name in files if gives_names(name, storage)]

    def fetch(self, inputs: list[str], storage: Storage, work: Path) -> list[Entry]:
        """Lists the readable inputs in the file `list`, and returns the entries of the others."""
        # A URI is also a relative path, so stackmill's messages and samples have the real names.
        causes = {name: storage.fetch(name, work / name) for name in inputs if not is_local(name)}
        (work / "list").write_bytes(b"".join(os.fsencode(name) + b"\0" for name in inputs if not causes.get(name)))
        return [failed(name, cause) for name, cause in causes.items() if cause]

    def add_to_store(self, files: list[str], store: str, event: str | None) -> list[Entry]:
        """A store takes no trace twice, so a task can be tried any number of times."""
        inputs = files + self.binaries
        with _scratch() as folder, in_task(self.hadoop_settings, inputs) as storage:
            entries, manifest = self.fetch(inputs, storage, Path(folder)), Path(folder, "manifest")
            if len(entries) == len(inputs):
                return entries
            arguments = ["batch", "--files-from=list", "--manifest=manifest", f"--store={store}", *self.options]
            done = self.stackmill(arguments + ([f"--event={event}"] if event else []), folder)
            if done.returncode not in range(4) or not manifest.exists():
                raise RuntimeError(f"stackmill exited with {done.returncode}: {done.stderr}")
            entries += map(json.loads, manifest.read_bytes().splitlines())
            return [entry for entry in entries if not owner(entry, self.binaries)]

    def read(self, index: int, files: list[str], event: str | None) -> Result:
        inputs, outputs = files + self.binaries, [self.attempts_folder] if self.attempts_folder else []
        with _scratch() as folder, in_task(self.hadoop_settings, inputs + outputs) as storage:
            work = Path(folder)
            entries = self.fetch(inputs, storage, work)
            if len(entries) == len(inputs):
                return Result(index, files, entries)
            arguments = ["batch", "--files-from=list", "--manifest=manifest", "-o", "sum.pb.gz", *self.options]
            arguments += ["-o", "samples.parquet"] if outputs else []
            done = self.stackmill(arguments + ([f"--event={event}"] if event else []), folder)
            # Without any trace it exits with 1 or 2, but its manifest says why.
            if done.returncode not in range(4) or not (work / "manifest").exists():
                raise RuntimeError(f"stackmill exited with {done.returncode}: {done.stderr}")
            entries += map(json.loads, (work / "manifest").read_bytes().splitlines())
            merged = next(filter(is_merged, entries), None)
            if merged is None:
                return Result(index, files, entries, complaint=done.stderr if done.returncode == 2 else "")
            task, samples = TaskContext.get(), None
            if task and outputs:
                samples = f"{outputs[0]}/{index}-{task.taskAttemptId()}.parquet"
                storage.put(work / "samples.parquet", samples)
            return Result(index, files, entries, measure_of(merged), (work / "sum.pb.gz").read_bytes(), samples)

    def align(self, result: Result, event: str) -> Result:
        """A partition that merged another event is read again, or left out if it lacks this one."""
        if result.measure is None or result.measure.event == event:
            return result
        name = spelling(result.entries, event)
        if name is None:
            return Result(result.index, result.files, [left_out(entry) for entry in result.entries])
        return self.read(result.index, result.files, name)

    def outline(self, result: Result) -> Result:
        """For the driver. Each partition lists the binaries, and only the first keeps those lines."""
        repeated = set(self.binaries if result.index > 0 else [])
        entries = [entry for entry in result.entries if not owner(entry, repeated)]
        return replace(result, entries=entries, profile=None)

    def fold(self, profiles: Iterable[bytes], output_name: str = "sum.pb.gz") -> bytes:
        with _scratch() as folder:
            names = []
            for number, profile in enumerate(profiles):
                names.append(f"input-{number}")
                Path(folder, names[-1]).write_bytes(profile)
            naming = [option for option in self.options if option in NAMING_OPTIONS]
            done = self.stackmill(["fold", *names, *naming, "-o", f"./{output_name}"], folder)
            if done.returncode != 0:
                raise RuntimeError(f"stackmill exited with {done.returncode}: {done.stderr}")
            return Path(folder, output_name).read_bytes()

    def merge(self, first: bytes, second: bytes) -> bytes:
        return self.fold([first, second])


def _scratch() -> "tempfile.TemporaryDirectory[str]":
    """On the disks that Spark was given for its own temporary files."""
    disks = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    return tempfile.TemporaryDirectory(prefix="stackmill-", dir=os.path.abspath(disks) if disks else None)
