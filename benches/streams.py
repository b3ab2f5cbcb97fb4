"""Made-up streams in which every process, path and name is new."""

import struct
from collections.abc import Iterator

PROCESSES_PER_SECOND = 2000
NS = 1_000_000_000


def script_record(process: int, time_ns: int) -> bytes:
    frames = "".join(f"\t{4096 + depth:16x} job{process}_step{depth}+0x8 (/srv/job{process})\n" for depth in range(8))
    return f"job{process} {process + 2} {time_ns // NS}.{time_ns % NS:09d}: 1000 cpu-clock: \n{frames}\n".encode()


def perf_script(seconds: int) -> Iterator[bytes]:
    for process in range(seconds * PROCESSES_PER_SECOND):
        yield script_record(process, NS + process * NS // PROCESSES_PER_SECOND) * 4


def record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(text: str) -> bytes:
    return text.encode().ljust((len(text) // 8 + 1) * 8, b"\0")


def perf_pipe(seconds: int) -> Iterator[bytes]:
    """perf's pipe mode. Each process forks, execs, maps a program of its own, is sampled and exits."""
    ip_tid_time_callchain, sample_id_all, start = 0x27, 1 << 18, 0x400000
    attr = struct.pack("<IIQQQQQ", 1, 64, 0, 1000, ip_tid_time_callchain, 0, sample_id_all).ljust(64, b"\0")
    yield b"PERFILE2" + struct.pack("<Q", 16) + record(64, 0, attr)
    for process in range(seconds * PROCESSES_PER_SECOND):
        pid, time_ns = process + 2, NS + process * NS // PROCESSES_PER_SECOND
        ids = struct.pack("<II", pid, pid)
        stamp = ids + struct.pack("<Q", time_ns)
        task = struct.pack("<IIIIQ", pid, 1, pid, 1, time_ns) + stamp
        mapping = ids + struct.pack("<QQQ", start, 4096, 0) + padded(f"/srv/job{process}") + stamp
        sample = struct.pack("<Q", start) + stamp + struct.pack("<9Q", 8, *range(start, start + 8))
        yield record(7, 0, task) + record(3, 0x2000, ids + padded(f"job{process}") + stamp) + record(1, 2, mapping)
        yield record(9, 2, sample) * 4 + record(4, 0, task) + (record(68, 0, b"") if process % 100 == 0 else b"")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def numbers(*values: int) -> bytes:
    """A protobuf message whose fields, from the first on, are these numbers."""
    return b"".join(varint(field << 3) + varint(value) for field, value in enumerate(values, 1))


def nested(field: int, content: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(content)) + content


def labelled_profile(samples: int, values: int) -> bytes:
    """A pprof profile of one function. Its samples take turns at so many values of the label `request`.

    It holds a text for each sample either way, so that only the samples differ.
    """
    strings = ["", "cpu", "nanoseconds", "work", "request"]
    labels = (nested(3, numbers(4, len(strings) + sample % values)) for sample in range(samples))
    parts = [nested(1, numbers(1, 2)), *(nested(2, numbers(1, 1000) + label) for label in labels)]
    parts += [nested(4, numbers(1) + nested(4, numbers(1))), nested(5, numbers(1, 3))]
    parts += [nested(6, text.encode()) for text in (*strings, *(f"{sample:016x}" for sample in range(samples)))]
    return b"".join(parts)
