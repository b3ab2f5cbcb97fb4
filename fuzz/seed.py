"""Fills a folder for each fuzz target with inputs made from testdata/: `seed.py FOLDER`."""

import gzip
import hashlib
import io
import json
import random
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTDATA = ROOT / "testdata"
# Values of `Choices` in src/lib.rs.
CHOICES = (0, 3, 4, 8, 24, 35)
Seeds = Iterator[bytes]


def files(*patterns: str) -> list[bytes]:
    stored = [path.read_bytes() for pattern in patterns for path in sorted(TESTDATA.glob(pattern)) if path.is_file()]
    return [gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in stored]


def behind(prefixes: list[bytes], inputs: list[bytes]) -> Seeds:
    return (prefix + data for prefix in prefixes for data in inputs)


def traces(inputs: list[bytes]) -> Seeds:
    return behind([bytes([choices]) for choices in CHOICES], inputs)


def shortened(recording: bytes) -> Seeds:
    """The recording with three samples only, as a file and in perf's pipe mode."""
    header_size, attr_size, attrs, attrs_len, start, size = struct.unpack_from("<6Q", recording, 8)
    if header_size == 16:
        yield recording[:8192]
        return
    at, records, samples = start, b"", 0
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", recording, at)
        samples += kind == 9
        if kind != 9 or samples <= 3:
            records += recording[at : at + length]
        at += max(length, 8)
    rest = bytearray(recording[start + size :])
    for feature in range(int.from_bytes(recording[72:104], "little").bit_count()):
        (offset,) = struct.unpack_from("<Q", rest, 16 * feature)
        struct.pack_into("<Q", rest, 16 * feature, offset - size + len(records))
    yield recording[:48] + struct.pack("<Q", len(records)) + recording[56:start] + records + rest
    pipe = b"PERFILE2" + struct.pack("<Q", 16)
    for attr in range(attrs, attrs + attrs_len, attr_size):
        ids, ids_len = struct.unpack_from("<2Q", recording, attr + attr_size - 16)
        body = recording[attr : attr + attr_size - 16] + recording[ids : ids + ids_len]
        pipe += struct.pack("<IHH", 64, 0, 8 + len(body)) + body
    yield pipe + records


def excerpts(log: bytes) -> Seeds:
    """Mono's log with the start of each buffer only, and its header with each small buffer alone."""
    header, *buffers = log.split(b"\x01LPM")
    short = [b"\x01LPM" + struct.pack("<I", len(buffer[44:1500])) + buffer[4:1500] for buffer in buffers]
    yield header + b"".join(short[:6] + short[6:][-4:])
    yield from (header + buffer for buffer in short if len(buffer) < 1500)


def built(*commands: str) -> Seeds:
    """The file `out` of each command whose tool is installed and willing."""
    for command in commands:
        with tempfile.TemporaryDirectory() as folder:
            words = [word.format(TESTDATA) for word in command.split()]
            if shutil.which(words[0]) and subprocess.run(words, cwd=folder, capture_output=True, check=False).returncode == 0:
                yield Path(folder, "out").read_bytes()
            else:
                print(f"no seed from `{command}`", file=sys.stderr)


def recordings() -> list[bytes]:
    record = "perf record -q -N -o out"
    fresh = built(
        f"{record} -e cpu-clock -g --switch-events --sample-cpu sleep 0.01",
        f"{record} -e sched:sched_switch -e cpu-clock -g --switch-events sleep 0.01",
        f"{record} -e cpu-clock -z -g --buildid-mmap sleep 0.01",
    )
    return [short for whole in [*files("**/perf.data"), *fresh] for short in shortened(whole)]


def go_table() -> Seeds:
    """Go's smallest program is too large to fuzz, so its table is cut down to the first functions."""
    with tempfile.TemporaryDirectory() as folder:
        program, table = Path(folder, "program"), Path(folder, "table")
        for content in built("go build -o out {}/profiles/busy.go"):
            program.write_bytes(content)
            subprocess.run(["objcopy", "-O", "binary", "-j", ".gopclntab", program, table], check=True)
            whole, count = table.read_bytes(), 24
            offsets = struct.unpack_from("<5Q", whole, 32)
            parts = [bytearray(whole[offset : offset + 3072]) for offset in offsets[:4]]
            index = bytearray(whole[offsets[4] :][: 8 * count + 8])
            (first,) = struct.unpack_from("<I", index, 4)
            for at in range(4, 8 * count, 8):
                struct.pack_into("<I", index, at, struct.unpack_from("<I", index, at)[0] - first + len(index))
            header = whole[:8] + struct.pack("<Q", count) + whole[16:32]
            header += struct.pack("<5Q", *range(72, 72 + 5 * 3072, 3072))
            table.write_bytes(header + b"".join(parts) + index + whole[offsets[4] + first :][:3072])
            yield from built(f"objcopy --add-section .gopclntab={table} {{}}/demo/variants/stripped out")


def binaries() -> list[bytes]:
    flags = "-O2 -shared -fPIC -Wl,--build-id,-z,noseparate-code {}/demo/demo.c -o out"
    kinds = ("gcc -gdwarf-4", "gcc -g -gz", "gcc -g -fno-asynchronous-unwind-tables", "g++ -g", "clang-19 -g")
    fixtures = [data for data in files("**/*") if data.startswith(b"\x7fELF")]
    return [*fixtures, *built(*(f"{kind} {flags}" for kind in kinds)), *go_table()]


def with_stack(binary: bytes) -> bytes:
    """Appends the words that the target `unwinder` reads: mostly addresses where small programs have code."""
    pick = random.Random(len(binary))
    starts = (0x100, 0x400, 0x600, 0x1000, 0x1200, 0xC000)
    return binary + struct.pack("<160H", *(pick.choice(starts) + pick.randrange(0x200) for _ in range(160)))


def archives() -> Seeds:
    member = (TESTDATA / "logs/written/folded.txt").read_bytes()
    for kind in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w", format=kind) as tar:
            for name in ("a.txt", "long/" * 30 + "b.txt"):
                entry = tarfile.TarInfo(name)
                entry.size = len(member)
                tar.addfile(entry, io.BytesIO(member))
        yield out.getvalue()[:5120]
        yield gzip.compress(out.getvalue(), mtime=0)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w", method) as archive:
            for name in ("a.txt", "folder/b.txt"):
                with archive.open(name, "w", force_zip64=name == "a.txt") as content:
                    content.write(member)
        yield out.getvalue()


def runtime_names() -> Seeds:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), 100 + kind) + body

    code = 0x7F00_0000_0000
    yield b"ffffffff81000000 T start\nffffffff81000100 t probe\t[virtio]\nffffffff81001000 T _etext\n"
    yield b"7f0000000000 200 LazyCompile:~main a.js:1\n0x7f0000000010 0x10 inner\n"
    yield (
        struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
        + record(2, struct.pack("<3Q2I", code, 1, code, 7, 0) + b"a.js\0")
        + record(0, struct.pack("<5Q", 1, code, code, 40, 1) + b"main\0" + bytes(40))
        + record(1, struct.pack("<6Q", 1, code, code, code + 4096, 40, 1))
    )


def options() -> Seeds:
    yield from (path.read_bytes() for path in sorted(ROOT.glob("pipelines/**/*.toml")))
    yield from (b"1.5..3s", b"10%..20%", b"-500ms..", b"1m30s", b"g/e=main@a.c:12", b"f+0x10", b"a::*[b-c]%return")
    yield from (b"_ZN1a1bIiEEvT_.cold", b"_RNvCs1234_7mycrate3foo", b"_ZN3foo3bar17h05af221e174051e9E")


def questions() -> Seeds:
    names = sorted(set(re.findall(rb"(\w+)@", (TESTDATA / "demo/expected.txt").read_bytes())))
    digits = b"0123456789abcdefghijklmnopqrstuvwxyz"
    for name in names:
        # The key by which the page refers to a function.
        key = bytes(digits[zlib.crc32(name) // 36**place % 36] for place in reversed(range(7)))
        yield b"search=%s&function=%s&zoom=%s&sort=total&pixels=800" % (name, key, key)
        yield b"focus=%s&hide=^main$&inverted&sort=name&pid=1&tid=1&comm=demo" % name
    yield b"time=0..50000000&versus=50000000..90000000&span=0..1000000000"


def batch_state() -> Seeds:
    stored = files("states/version-1/inputs/*/input.json.gz", "states/version-1/inputs/*/[01]-*.json.gz")
    whole = b"[" + b",".join(stored) + b"]"
    yield whole
    binary = b'{"stored":null,"build_id":"00ff","has_code":true,"has_dwarf":true,"is_kallsyms":false,"size":1}'
    for kind in (b'{"companion":%s}' % binary, b'{"skipped":"why"}'):
        yield whole.replace(b'"candidate"}]', kind + b"}]")


def cache_entries() -> Iterator[bytes]:
    """A table with one address and its frame, and a copy of two kernel symbols."""
    yield struct.pack("<16I", 0, 1, 1, 1, 0, 0x1000, 1, 0, 0, 1, 0, 4, 4, 7, 12, 0) + b"maina.c"
    yield struct.pack("<QQIQI", 24, 0x1000, 0, 0x1100, 8) + b"T _text\nt probe\t[ext4]\n"


def store() -> Seeds:
    """In the order of the target's files, each for each of its commands."""
    tables = [f"stores/version-1/{table}/**/*.parquet" for table in ("samples", "stacks", "frames", "traces")]
    names = [f"samples/date=2026-12-14/{number:032x}.parquet" for number in (1, 2)]
    journal = json.dumps({"added": names[:1], "removed": names[1:]}).encode()
    for number, data in enumerate([*files(*tables, "stores/version-1/*.json"), journal]):
        yield from behind([bytes([number, command]) for command in range(5)], [data])


def main() -> None:
    logs, elves = files("logs/recorded/*", "logs/written/*"), binaries()
    seeds = {
        "perf_data": traces(recordings()),
        "pprof": traces(files("profiles/*.pb.gz")),
        "mono": traces([short for log in files("**/*.mlpd") for short in excerpts(log)]),
        "sysprof": traces(files("**/*.syscap")),
        "perf_script": traces(files("logs/*/perf-script.txt")),
        "logs": behind([bytes([number, 0]) for number in range(24)], logs),
        "service_logs": traces([log[:6000] for log in [*files("service-logs/*/*.log", "service-logs/*/*.txt"), *logs]]),
        "jfr": traces(files("profilers/recorded/*.jfr.gz")),
        "heaptrack": traces(files("profilers/recorded/heaptrack.txt.gz")),
        "pprof_cpu": traces(files("profilers/recorded/*.cpu.gz")),
        "pprof_text": traces(files("profilers/recorded/*.heap.gz", "profilers/recorded/go-*.txt.gz")),
        "cpuprofile": traces(files("json/recorded/node.cpuprofile.gz")),
        "heapprofile": traces(files("json/recorded/node.heapprofile.gz")),
        "trace_event": traces(files(*(f"json/recorded/{name}.json.gz" for name in ("first", "*timeline", "*chrometrace")))),
        "speedscope": traces(files("json/recorded/*speedscope.json.gz", "samples/*.speedscope.json.gz")),
        "firefox": traces(files("json/recorded/samply.json.gz", "samples/*.firefox.json.gz")),
        "stackprof": traces(files("json/recorded/ruby*.dump", "json/recorded/ruby.json")),
        "jsonl": traces([b'{"time_ns":1,"event":"cpu","labels":{"a":"b"},"weight":2,"frames":[{"function":"f","inlined":false}]}\n']),
        "parquet": traces(files("samples/*.parquet")),
        "collapse": behind([bytes([number, 0]) for number in range(8)], logs),
        "archives": archives(),
        "elf": iter(elves),
        "unwinder": map(with_stack, elves),
        "runtime_names": runtime_names(),
        "options": options(),
        "viewer": questions(),
        "checkpoint": iter(files("checkpoints/*.json")),
        "batch_state": batch_state(),
        "cache": cache_entries(),
        "store": store(),
    }
    for target, inputs in seeds.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for data in inputs:
            (folder / hashlib.sha256(data).hexdigest()[:16]).write_bytes(data)


if __name__ == "__main__":
    main()
