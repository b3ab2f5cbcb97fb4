"""Merges an archive of traces on Spark, with the result of `stackmill batch`.

    spark-submit pipelines/spark/job.py hdfs:///traces -o hdfs:///all.pb.gz --stackmill target/release/stackmill

Options after `--` go to `stackmill batch`. docs/batch.md has the rest.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import layout
from manifest import Entry, Measure, elect_event, elect_measure, failed, is_mergeable, is_merged, left_out, owner
from pyspark import SparkContext, StorageLevel
from storage import File, Storage, is_local
from tasks import Result, Tasks

MODULES = ("layout", "manifest", "storage", "tasks")
PARTITION_BYTES = 4 << 30
# The job sets these itself, or a merge of pprof files cannot honour them.
RESERVED = """-o --output --format --event --by --reverse --each --state --store --keep --manifest --files-from --stats
    --jobs --quiet"""
MAX_LISTED = 10
NO_RESULT, USAGE, PARTIAL = 1, 2, 3


def give_up(code: int, message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(code)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="PATH", help="traces, folders and archives, on any of Spark's file systems")
    add("-o", "--output", action="append", default=[], metavar="FILE", help="the merged profile; may be repeated")
    add("--store", metavar="DIR", help="add the traces to this store, on a file system that all executors mount")
    add("--manifest", metavar="FILE", help="what became of each file, as JSON Lines")
    add("--parquet", metavar="DIR", help="also write each sample into this new data set")
    add("--event", metavar="NAME", help="the event to merge (default: that of the most traces)")
    add("--binaries", action="append", default=[], metavar="PATH", help="more binaries, or archives of them")
    add("--partitions", type=int, metavar="N", help="default: one for each 4 GiB, and at least one for each core")
    add("--stackmill", default="stackmill", metavar="FILE", help="the program to ship (default: that on the path)")
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:end])
    arguments.options = words[end + 1 :]
    if not arguments.output and (arguments.parquet or not arguments.store):
        parser.error("give -o, or --store without --parquet")
    for option in arguments.options:
        if option.partition("=")[0] in RESERVED.split():
            parser.error(f"{option} cannot be passed on to stackmill")
    for output in arguments.output:
        if any(ending in Path(output).name for ending in (".jsonl", ".parquet", ".speedscope.", ".firefox.")):
            parser.error(f"{output} would hold samples, which the merged profile lacks; --parquet writes them")
    if arguments.partitions is not None and arguments.partitions < 1:
        parser.error("--partitions has to be at least 1")
    if "," in (arguments.event or ""):
        parser.error("the weights of different events do not add up: choose one --event")
    arguments.stackmill = shutil.which(arguments.stackmill) or parser.error(f"{arguments.stackmill} is no program")
    return arguments


class Job:
    def __init__(self, spark: SparkContext, arguments: argparse.Namespace) -> None:
        self.spark, self.arguments = spark, arguments
        self.storage = Storage(spark._jvm, spark._jsc.hadoopConfiguration())
        self.outputs = [self.storage.qualified(name) for name in arguments.output]
        self.manifest = arguments.manifest and self.storage.qualified(arguments.manifest)
        self.parquet = arguments.parquet and self.storage.qualified(arguments.parquet)
        if self.parquet and self.storage.exists(self.parquet):
            give_up(NO_RESULT, f"{self.parquet} exists already")
        self.store = arguments.store and self.storage.qualified(arguments.store)
        if self.store and not is_local(self.store):
            give_up(USAGE, f"{self.store}: a store needs file locks, so give a mounted folder, as in file:///mnt/store")
        program = Path(arguments.stackmill).absolute()
        spark.addFile(program.as_uri())
        for module in MODULES:
            spark.addPyFile(Path(__file__).absolute().with_name(f"{module}.py").as_uri())
        attempts = self.parquet and f"{self.parquet}._attempts"
        self.tasks = Tasks(program.name, arguments.options, [], attempts, self.storage.settings())

    def list_files(self, names: list[str]) -> list[File]:
        roots, own = [self.storage.qualified(name) for name in names], {*self.outputs, self.manifest}
        for root in own.intersection(roots):
            give_up(USAGE, f"{root} is an input, and would be overwritten")
        files = (file for root in roots for file in self.storage.walk(root) if file.name not in own)
        files = (file for file in files if not (self.store and file.name.startswith(f"{self.store}/")))
        return layout.with_recordings_whole(layout.without_repeats(files), self.storage)

    def partition(self, files: list[File]) -> list[list[str]]:
        by_size = math.ceil(sum(file.size for file in files) / PARTITION_BYTES)
        count = self.arguments.partitions or max(by_size, self.spark.defaultParallelism)
        return layout.balanced(files, count) or give_up(NO_RESULT, "the inputs hold no file that could be a trace")

    def run(self) -> int:
        given = self.list_files(self.arguments.binaries)
        files = layout.without_repeats(self.list_files(self.arguments.inputs) + given)
        order = {file.name: index for index, file in enumerate(files)}
        readable = [file for file in files if file.error is None]
        unlisted = [failed(file.name, file.error) for file in files if file.error]
        if unlisted and not readable:
            give_up(NO_RESULT, f"{unlisted[0]['path']}: {unlisted[0]['error']}")

        def entries_of(results: list[Result]) -> list[Entry]:
            entries = unlisted + [entry for result in results for entry in result.entries]
            return sorted(entries, key=lambda entry: order.get(owner(entry, order), len(order)))

        partitions = self.partition(readable)
        found = self.spark.parallelize(partitions, len(partitions)).flatMap(self.tasks.find_binaries).collect()
        binaries = {*found, *(file.name for file in given if file.error is None)}
        # Closures take these two along, which they could not do with the job itself.
        tasks, chosen = replace(self.tasks, binaries=sorted(binaries)), self.arguments.event
        partitions = self.partition([file for file in readable if file.name not in binaries])

        if store := self.store:
            shared = self.spark.parallelize(partitions, len(partitions))
            stored = unlisted + shared.flatMap(lambda files: tasks.add_to_store(files, store, chosen)).collect()
            if not any(entry["status"] in ("ok", "partial") for entry in stored):
                give_up(NO_RESULT, "no trace can be read")
            if not self.outputs:
                self.publish({self.manifest: as_lines(stored)} if self.manifest else {})
                return report(stored, None, hidden=[])

        numbered = self.spark.parallelize(enumerate(partitions), len(partitions))
        first = numbered.map(lambda part: tasks.read(part[0], part[1], chosen)).persist(StorageLevel.DISK_ONLY)
        results = first.map(tasks.outline).collect()
        entries = entries_of(results)
        for entry in entries:
            if entry["events"] and owner(entry, binaries):
                give_up(USAGE, f"{entry['path']} is a trace among --binaries, and would count in each partition")
        event = elect_event(entries, chosen is not None or bool({"--off-cpu", "--wall"} & set(tasks.options)))
        if event is None:
            complaint = next((result.complaint for result in results if result.complaint), "")
            give_up(USAGE if complaint else NO_RESULT, complaint.removeprefix("error: ") or "no trace can be read")

        aligned = first.map(lambda result: tasks.align(result, event)).persist(StorageLevel.DISK_ONLY)
        results = aligned.map(tasks.outline).collect()
        measure = elect_measure(entries_of(results), event) or give_up(NO_RESULT, f"no trace gives {event}")
        results = [settle(result, measure) for result in results]
        profiles = aligned.flatMap(lambda own: [own.profile] if own.profile and own.measure == measure else [])
        # About four profiles meet in each task.
        merged = profiles.treeReduce(tasks.merge, depth=max(2, math.ceil(math.log(len(partitions), 4))))

        entries = entries_of(results)
        self.write(merged, entries, results)
        return report(entries, measure, hidden=[e["path"] for e in entries if is_hidden_binary(e, order, binaries)])

    def write(self, merged: bytes, entries: list[Entry], results: list[Result]) -> None:
        contents = {name: self.tasks.fold([merged], Path(name).name) for name in self.outputs}
        if self.manifest:
            contents[self.manifest] = as_lines(entries)
        if self.parquet:
            self.storage.make_folder(self.parquet)
            for result in results:
                if result.samples:
                    self.storage.move(result.samples, f"{self.parquet}/part-{result.index:05}.parquet")
            contents[f"{self.parquet}/_SUCCESS"] = b""
        self.publish(contents)

    def publish(self, contents: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in contents.items():
                Path(folder, "output").write_bytes(content)
                self.storage.publish(Path(folder, "output"), name)


def as_lines(entries: list[Entry]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()


def settle(result: Result, measure: Measure) -> Result:
    """Leaves out a partition whose weights do not add up with the others'."""
    if result.measure == measure:
        return result
    for entry in result.entries:
        if is_mergeable(entry, measure):
            cause = f"shares a partition with traces that have {measure.event} in another unit or spelling"
            give_up(NO_RESULT, f"{entry['path']} {cause}; merge the two kinds apart")
    return Result(result.index, result.files, [left_out(entry) for entry in result.entries])


def is_hidden_binary(entry: Entry, files: Container[str], shared: set[str]) -> bool:
    """Whether it gives names, but lies in an archive that only one partition has."""
    archive = owner(entry, files)
    is_of_one_trace = archive.endswith(".tar.bz2") and archive.removesuffix(".tar.bz2") in files
    return "may give names" in (entry["error"] or "") and archive not in shared and not is_of_one_trace


def report(entries: list[Entry], measure: Measure | None, hidden: list[str]) -> int:
    """Without a measure, the traces went only into a store."""
    counts = Counter(entry["status"] for entry in entries)
    statuses = ", ".join(f"{counts[status]:,} {status}" for status in ("ok", "partial", "failed", "skipped"))
    samples = sum(entry["samples"] for entry in entries)
    lines = [f"{len(entries):,} files: {statuses}", f"stored {samples:,} samples"]
    if measure:
        lines[1] = f"merged {samples:,} samples of {measure.event} in {measure.unit}"
    others = Counter(", ".join(entry["events"]) for entry in entries if entry["events"] and not is_merged(entry))
    lines += [f"warning: left out {events} ({traces:,} traces)" for events, traces in others.items() if measure]
    lines += [f"warning: {path} serves only its own partition; see --binaries" for path in hidden[:MAX_LISTED]]
    damaged = [entry for entry in entries if entry["status"] in ("partial", "failed")]
    lines += [f"error: {entry['path']}: {entry['error']}" for entry in damaged[:MAX_LISTED]]
    for line in lines:
        print("".join(char if char.isprintable() else ascii(char)[1:-1] for char in line), file=sys.stderr)
    return PARTIAL if damaged else 0


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    with SparkContext() as spark:
        job = Job(spark, arguments)
        try:
            return job.run()
        finally:
            if job.tasks.attempts_folder:
                job.storage.remove_folder(job.tasks.attempts_folder)


if __name__ == "__main__":
    raise SystemExit(main())
