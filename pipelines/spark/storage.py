"""Files behind Hadoop's file systems, for the driver and for tasks."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway  # type: ignore[import-untyped]
from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark import SparkFiles

READ_ATTEMPTS = 3


@dataclass(frozen=True)
class File:
    name: str
    """An absolute path if it is local, or else a URI."""
    size: int = 0
    error: str | None = None


def is_local(name: str) -> bool:
    return name.startswith("/")


def cause(error: Exception) -> str:
    return str(error.java_exception.toString() if isinstance(error, Py4JJavaError) else error).splitlines()[0]


class Storage:
    """Local files go past Hadoop, which would put a checksum file beside each one that it writes."""

    def __init__(self, jvm: Any = None, configuration: Any = None) -> None:
        self.jvm, self.configuration = jvm, configuration

    def settings(self) -> dict[str, str]:
        return {entry.getKey(): entry.getValue() for entry in self.configuration.iterator()}

    def locate(self, name: str) -> tuple[Any, Any]:
        path = self.jvm.org.apache.hadoop.fs.Path(name)
        return path.getFileSystem(self.configuration), path

    def qualified(self, name: str) -> str:
        """A name without a scheme is on Spark's default file system."""
        system, path = self.locate(name)
        return str(system.makeQualified(path).toString()).removeprefix("file:")

    def exists(self, name: str) -> bool:
        if is_local(name):
            return os.path.exists(name)
        system, path = self.locate(name)
        return bool(system.exists(path))

    def walk(self, name: str) -> Iterator[File]:
        """The files at or under a name, in the order of `stackmill batch`."""
        system, path = self.locate(f"file:{name}" if is_local(name) else name)
        try:
            statuses = {
                str(status.getPath().toString()).removeprefix("file:"): status for status in system.listStatus(path)
            }
        except Py4JJavaError as error:
            yield File(name, error=cause(error))
            return
        for child, status in sorted(statuses.items()):
            # A link to a folder could loop, and a FIFO would keep its task waiting.
            if status.isDirectory() and not os.path.islink(child):
                yield from self.walk(child)
            elif not is_local(child) or os.path.isfile(child):
                yield File(child, status.getLen())

    def head(self, name: str, size: int) -> bytes:
        """Empty if the file cannot be read, which shows later."""
        try:
            if is_local(name):
                with open(name, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
                    return file.read(size) or b""
            system, path = self.locate(name)
            stream = system.open(path)
            try:
                return bytes(stream.readNBytes(size))
            finally:
                stream.close()
        except (OSError, Py4JJavaError):
            return b""

    def fetch(self, name: str, copy: Path) -> str | None:
        """Copies a remote file or folder. Returns the cause if it cannot be read."""
        failure = None
        copy.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(READ_ATTEMPTS):
            try:
                system, path = self.locate(name)
                system.copyToLocalFile(False, path, self.locate(f"file:{copy}")[1], True)
                return None
            except Py4JJavaError as error:
                # That is no fault of the file, and another executor may have room.
                if "No space left" in cause(error):
                    raise
                failure = cause(error)
                shutil.rmtree(copy, ignore_errors=True)
        return failure

    def put(self, file: Path, name: str) -> None:
        if is_local(name):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, name)
        else:
            system, path = self.locate(name)
            system.copyFromLocalFile(False, True, self.locate(f"file:{file}")[1], path)

    def move(self, old: str, new: str) -> None:
        if is_local(new):
            os.replace(old, new)
            return
        system, path = self.locate(new)
        system.delete(path, False)
        if not system.rename(self.locate(old)[1], path):
            raise OSError(f"cannot rename {old} to {new}")

    def make_folder(self, name: str) -> None:
        if is_local(name):
            os.makedirs(name)
        else:
            system, path = self.locate(name)
            system.mkdirs(path)

    def remove_folder(self, name: str) -> None:
        if is_local(name):
            shutil.rmtree(name, ignore_errors=True)
        else:
            system, path = self.locate(name)
            system.delete(path, True)

    def publish(self, file: Path, name: str) -> None:
        """The file appears whole."""
        folder, _, last = name.rpartition("/")
        self.put(file, f"{folder}/.stackmill-{last}")
        self.move(f"{folder}/.stackmill-{last}", name)


def _class_path() -> list[str]:
    """That of the executor: YARN sets CLASSPATH and the others SPARK_HOME, and `--jars` lie among the job's files."""
    entries = [f"{os.environ.get('SPARK_HOME', '.')}/jars/*", f"{SparkFiles.getRootDirectory()}/*"]
    for variable in ("CLASSPATH", "SPARK_DIST_CLASSPATH"):
        entries += filter(None, os.environ.get(variable, "").split(os.pathsep))
    return entries


@contextmanager
def in_task(settings: dict[str, str], names: list[str]) -> Iterator[Storage]:
    """A task cannot call its executor's JVM, so for remote names it starts a small one with the same jars."""
    if all(map(is_local, names)):
        yield Storage()
        return
    class_path = _class_path()
    py4j = [jar for entry in class_path for jar in Path(entry).parent.glob("py4j*.jar")]
    if not py4j:
        raise OSError("Spark's jars cannot be found; set spark.executorEnv.SPARK_HOME")
    port, token, process = launch_gateway(
        jarpath=str(py4j[0]),
        classpath=os.pathsep.join(class_path),
        javaopts=["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"],
        java_path=None,
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
        redirect_stderr=subprocess.DEVNULL,
    )
    gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
    try:
        configuration = gateway.jvm.org.apache.hadoop.conf.Configuration(False)
        for key, value in settings.items():
            configuration.set(key, value)
        yield Storage(gateway.jvm, configuration)
    finally:
        gateway.close()
        process.kill()
        process.wait()
