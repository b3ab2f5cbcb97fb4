"""Runs inside gdb. Steps through the program, and at each instruction writes a perf.data sample
with the real registers and stack, and a line with gdb's own backtrace."""

import struct
from pathlib import Path

import gdb  # type: ignore[import-untyped]

PID = 1000
PROGRAM = b"/tmp/stackmill-aarch64/program"
# By their bits in perf's mask.
REGISTERS = dict(enumerate([*(f"x{number}" for number in range(31)), "sp", "pc"]))
if any(known.name == "vg" for known in gdb.newest_frame().architecture().registers()):
    REGISTERS[46] = "vg"
SAMPLE_TYPE = 0x3027  # ip, tid, time, chain, registers, stack
MMAP2, SAMPLE, HEADER_ATTR, HEADER_FEATURE = 10, 9, 64, 80
USER, WITH_BUILD_ID, FEATURE_ARCH = 2, 0x4000, 6
BUILD_ID = bytes([0x33] * 20)


def record(kind: int, misc: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def preamble() -> bytes:
    attr = struct.pack("<IIQQQ", 1, 96, 0, 1, SAMPLE_TYPE).ljust(80, b"\0")
    attr += struct.pack("<QII", sum(1 << bit for bit in REGISTERS), 8192, 0)
    mapping = struct.pack("<IIQQQ", PID, PID, 0x400000, 0x1000, 0)
    mapping += struct.pack("<B3x20sII", len(BUILD_ID), BUILD_ID, 5, 2)
    return (
        struct.pack("<8sQ", b"PERFILE2", 16)
        + record(HEADER_ATTR, 0, attr + struct.pack("<Q", 1))
        + record(HEADER_FEATURE, 0, struct.pack("<QI12s", FEATURE_ARCH, 12, b"aarch64"))
        + record(MMAP2, USER | WITH_BUILD_ID, mapping + PROGRAM + b"\0")
    )


def register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name)) % 2**64


def sample(time: int, stack_top: int) -> bytes:
    values = [register(name) for name in REGISTERS.values()]
    sp, pc = register("sp"), register("pc")
    stack = bytes(gdb.selected_inferior().read_memory(sp, stack_top - sp))
    size = struct.pack("<Q", len(stack))
    head = struct.pack(f"<QIIQQQ{len(values)}Q", pc, PID, PID, time, 0, 2, *values)
    return record(SAMPLE, USER, head + size + stack + size)


def backtrace() -> str:
    """The real frames from the leaf, each as `address:function`."""
    frames = []
    frame = gdb.newest_frame()
    while frame is not None:
        if frame.type() != gdb.INLINE_FRAME:
            frames.append(f"{frame.pc():#x}:{frame.name()}")
        frame = frame.older()
    return " ".join(frames)


def main() -> None:
    gdb.execute("set backtrace past-main on")
    gdb.execute("handle SIGUSR1 nostop noprint pass")
    if gdb.lookup_global_symbol("handler"):
        gdb.execute("break *handler")
    stack_top = register("sp") + 8
    samples: list[bytes] = []
    backtraces = []
    while gdb.selected_inferior().threads():
        samples.append(sample(len(samples) + 1, stack_top))
        backtraces.append(backtrace() + "\n")
        gdb.execute("stepi", to_string=True)
    Path("perf.data").write_bytes(preamble() + b"".join(samples))
    Path("expected.txt").write_text("".join(backtraces))


main()
