"""Runs the job on real executors, and compares it with `stackmill batch`.

    STACKMILL=target/debug/stackmill python pipelines/spark/test_job.py
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import layout
import pyspark
from pyspark.sql import SparkSession
from storage import File

HERE = Path(__file__).absolute().parent
DEMO = HERE.parents[1] / "testdata/demo"
STACKMILL = Path(os.environ["STACKMILL"]).absolute()
SPARK_HOME = Path(pyspark.__file__).parent
# No folder can be made here, so the user's cache is left alone.
os.environ["XDG_CACHE_HOME"] = os.devnull
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
EVENT = "cpu-clock:u"
# 9 MiB of comments, in long lines, which an unoptimised build reads quickly.
PADDING = (b"#" * 1023 + b"\n") * (9 << 10)

# Does its work and then fails, the first time for each command.
FLAKY = """#!/bin/sh
'{program}' "$@"
code=$?
mkdir '{marks}'/"$1" 2>/dev/null && exit 137
exit $code
"""


def script(*samples: tuple[str, str, int]) -> bytes:
    records = (f"app 1 1.0: {weight} {event}:\n\t10 {function} (/app)\n\n" for event, function, weight in samples)
    return "".join(records).encode()


def write_traces(folder: Path) -> None:
    """Each of the three large files fills a partition, in which another event wins than over all."""
    files = {f"host{n % 3}/log-{n}": gzip.compress(script((EVENT, f"f{n % 5}", n + 1))) for n in range(16)}
    files |= {f"host{n}/perf.data": (DEMO / "perf.data").read_bytes() for n in range(3)}
    files |= {
        "bin/renamed": (DEMO / "demo").read_bytes(),
        "_odd/.x, [a]* %20é": script((EVENT, "odd", 1000)),
        "cut.data": (DEMO / "perf.data").read_bytes()[:50],
        "large-both": script(("page-faults", "fault", 1), (EVENT, "second", 7)) + PADDING,
        "large-other": script(("page-faults", "fault", 1)) + PADDING,
        "large-no-trace": bytes(9 << 20),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    with tarfile.open(folder / "more.tar.gz", "w:gz") as archive:
        archive.add(folder / "host0/log-0", "inner")


def accounts(manifest: Path, root: object) -> list[tuple[str, str, int]]:
    entries = map(json.loads, manifest.read_bytes().splitlines())
    return [(entry["path"].removeprefix(f"{root}/"), entry["status"], entry["samples"]) for entry in entries]


def read_back(profile: Path) -> "subprocess.CompletedProcess[str]":
    """Its samples with their labels and lines, and its warnings."""
    command = [str(STACKMILL), "fold", str(profile), "--format", "jsonl"]
    return subprocess.run(command, capture_output=True, text=True, check=True)


class OnExecutors(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        write_traces(self.folder / "in")
        outputs = ["-o", "batch.folded", "-o", "batch.pb.gz", "--manifest", "batch.jsonl"]
        done = subprocess.run([STACKMILL, "batch", "in", *outputs], cwd=self.folder, capture_output=True, check=False)
        self.assertEqual(done.returncode, 3)
        self.expected = (self.folder / "batch.folded").read_text()
        for known in ("app;second 7\n", "app;odd 1000\n", "app;f0 35\n", "demo;_start;"):
            self.assertIn(known, self.expected)

    def submit(self, root: str, program: Path, *options: str) -> str:
        """Checks the result, and returns the log."""
        command = [str(SPARK_HOME / "bin/spark-submit"), "--master", "local-cluster[2,1,1024]"]
        mount = f"spark.hadoop.fs.viewfs.mounttable.archive.link./all=file://{self.folder}"
        command += ["--conf", "spark.ui.enabled=false", "--conf", mount, str(HERE / "job.py"), f"{root}/in"]
        command += ["-o", f"{root}/spark.folded", "-o", f"{root}/spark.pb.gz", "--manifest", f"{root}/spark.jsonl"]
        command += ["--stackmill", str(program), "--partitions", "5", *options]
        environment = {**os.environ, **LOOPBACK, "SPARK_HOME": str(SPARK_HOME), "PYSPARK_PYTHON": sys.executable}
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600, check=False
        )
        log = done.stdout + done.stderr
        self.assertEqual(done.returncode, 3, log[-8000:])
        self.assertEqual((self.folder / "spark.folded").read_text(), self.expected)
        stored, reference = (read_back(self.folder / name) for name in ("spark.pb.gz", "batch.pb.gz"))
        # These traces are dated by their files, and a copy from another file system has the time of its copying.
        self.assertEqual(*(re.sub(r'"unix_ns":\d+,', "", each.stdout) for each in (stored, reference)))
        self.assertIn("cut.data: byte 50", stored.stderr)
        self.assertEqual(
            accounts(self.folder / "spark.jsonl", f"{root}/in"), accounts(self.folder / "batch.jsonl", "in")
        )
        return log

    def test_local_files_give_the_result_of_batch(self) -> None:
        os.mkfifo(self.folder / "in/fifo")
        (self.folder / "in/loop").symlink_to(".")
        (self.folder / "in/latest").symlink_to("host0/perf.data")
        store = self.folder / "history"
        self.assertNotIn("Lost task", self.submit(str(self.folder), STACKMILL, "--store", str(store)))
        self.check_store(store)

    def check_store(self, store: Path) -> None:
        """It has each of the three equal recordings once, and answers the manual's SQL as it answers `report`."""
        command = [str(STACKMILL), "report", str(store), "--event", "cpu", "--json"]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        own = {function["name"]: function["self"] for function in report["functions"] if function["self"]}
        self.assertLessEqual({"second": 7, "odd": 1000, "f0": 34}.items(), own.items())

        manual = (HERE.parents[1] / "docs/history.md").read_text()
        blocks = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
        views = next(block for block in blocks if "-- Spark" in block).replace("history/", f"{store}/")
        queries = [block for block in blocks if "CREATE" not in block]
        os.environ.update(LOOPBACK)
        with SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate() as session:
            for statement in filter(str.strip, views.split(";")):
                session.sql(statement)
            functions, hosts = (session.sql(query.rstrip().rstrip(";")).collect() for query in queries)
        self.assertEqual([row.self for row in functions], sorted(own.values(), reverse=True)[:20])
        self.assertTrue(all(own[row.function] == row.self for row in functions))
        self.assertEqual(sum(row.total for row in hosts), report["total"])

    def test_retried_tasks_count_once_on_a_remote_file_system(self) -> None:
        flaky, marks = self.folder / "flaky", self.folder / "marks"
        marks.mkdir()
        flaky.write_text(FLAKY.format(program=STACKMILL, marks=marks))
        flaky.chmod(0o755)
        # Only Hadoop can follow this mount table, so executors cannot take the files for local ones.
        root = "viewfs://archive/all"
        log = self.submit(root, flaky, "--parquet", f"{root}/samples")
        self.assertEqual(sorted(mark.name for mark in marks.iterdir()), ["batch", "fold"])
        self.assertGreaterEqual(log.count("Lost task"), 2)

        os.environ.update(LOOPBACK)
        with SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate() as session:
            rows = session.sql(f"select comm, stack, weight, file from parquet.`{self.folder}/samples`").collect()
        stacks: Counter[str] = Counter()
        for row in rows:
            stacks[";".join([row.comm, *row.stack])] += row.weight
        self.assertEqual(sorted(f"{stack} {weight}" for stack, weight in stacks.items()), self.expected.splitlines())
        self.assertIn(f"{root}/in/more.tar.gz/inner", {row.file for row in rows})
        self.assertEqual(list(self.folder.glob("samples?*")), [])


class Balance(unittest.TestCase):
    def test_partitions_weigh_alike_and_binaries_stay_with_their_trace(self) -> None:
        sizes = {"/a": 1, "/a.tar.bz2": 2, "/b": 8, "/c": 3, "/d": 2}
        partitions = layout.balanced([File(name, size << 30) for name, size in sizes.items()], 2)
        self.assertEqual(partitions, [["/b"], ["/a", "/a.tar.bz2", "/c", "/d"]])


if __name__ == "__main__":
    unittest.main()
