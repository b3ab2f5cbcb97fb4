"""Which files go to which partition."""

import heapq
import os
import re
from collections.abc import Iterable

from storage import File, Storage

NAMES_BY_FILE_NAME = re.compile(r"kallsyms|perf-\d+\.map|jit-\d+\.dump")
ELF_CORE = 4
# What a file weighs besides its bytes, for the work that any trace causes.
FILE_COST = 256 << 10


def without_repeats(files: Iterable[File]) -> list[File]:
    """A file counts once, though it be named twice, or linked to as `latest`."""
    by_name = {file.name: file for file in files}
    real = {os.path.realpath(name) for name in by_name if not os.path.islink(name)}
    return [file for name, file in by_name.items() if not (os.path.islink(name) and os.path.realpath(name) in real)]


def with_recordings_whole(files: list[File], storage: Storage) -> list[File]:
    """The files of `perf record --threads` become their folder."""
    names = {file.name for file in files}
    headers = (name for name in names if name.endswith("/data") and f"{name}.0" in names)
    folders = {os.path.dirname(name) for name in headers if storage.head(name, 8) in (b"PERFILE2", b"2ELIFREP")}
    whole: dict[str, File] = {}
    for file in files:
        folder = os.path.dirname(file.name)
        if folder in folders:
            whole[folder] = File(folder, whole.get(folder, File(folder)).size + file.size)
        else:
            whole[file.name] = file
    return list(whole.values())


def gives_names(name: str, storage: Storage) -> bool:
    if NAMES_BY_FILE_NAME.fullmatch(os.path.basename(name)):
        return True
    head = storage.head(name, 18)
    return head.startswith(b"\x7fELF") and ELF_CORE not in head[16:]


def balanced(files: list[File], count: int) -> list[list[str]]:
    """The largest first, each into the lightest partition. What `perf archive` wrote stays with its trace."""
    order = {file.name: index for index, file in enumerate(files)}
    groups: dict[str, list[File]] = {}
    for file in files:
        trace = file.name.removesuffix(".tar.bz2")
        groups.setdefault(trace if trace in order else file.name, []).append(file)

    def weight(group: list[File]) -> int:
        return sum(file.size + FILE_COST for file in group)

    partitions: list[list[str]] = [[] for _ in range(min(count, len(groups)))]
    loads = [(0, index) for index in range(len(partitions))]
    for group in sorted(groups.values(), key=weight, reverse=True):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + weight(group), index))
        partitions[index] += [file.name for file in group]
    return [sorted(names, key=order.__getitem__) for names in partitions]
