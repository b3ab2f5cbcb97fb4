"""`functions`, `probe` and `symbolize` beside stap, perf probe and the addr2line crate's tool."""

import random
from pathlib import Path

from agreement import ADDRESSES, code_sections, compare
from timing import Cost, against, heading, race, row, run_once, sized

PROGRAMS = ("/usr/bin/python3.11d", "bin/rg")
KERNEL = "kernel/vmlinux"
# A real function; one that is also inlined; one that most units declare; five statics; a line.
SPECS = ("vfs_read", "rw_verify_area", "kfree", "t_show", "fs/read_write.c:460")


def precisely(cost: Cost) -> str:
    return f"{cost.seconds:.3f} s, {cost.megabytes:.0f} MB"


def listing() -> None:
    heading("Listing everything", "`functions`", "`stap -L`")
    for program in PROGRAMS:
        point = f'process("{Path(program).resolve()}").function("*")'
        peer = f"stap -r {Path('kernel/headers').resolve()} -L '{point}'"
        ours, theirs = race([f"stackmill functions {program}", peer], [program])
        row(Path(program).name, precisely(ours), against(ours, theirs))
    (ours,) = race([f"stackmill functions {KERNEL}"], [KERNEL])
    row(sized(KERNEL), f"{precisely(ours)} with the mapped file", "")


def one_probe() -> None:
    heading("One probe in vmlinux", "`probe`", "`perf probe -D`")
    for spec in SPECS:
        ours, theirs = race([f"stackmill probe {KERNEL} {spec}", f"perf probe -k {KERNEL} -D {spec}"], [KERNEL])
        row(f"`{spec}`", precisely(ours), against(ours, theirs))


def shortcuts() -> None:
    """The early exit saves a part of one unit, so it shows only where that unit is much of the binary."""
    heading("Probe", "`probe`", "Without the early exit", "Without skipping units as well")
    one_unit = Path("scratch/one-unit")
    if not one_unit.exists():
        source = "".join(f"int f{n}(int a, int b) {{ int c = a * {n}; return c + b; }}\n" for n in range(40_000))
        one_unit.with_suffix(".c").write_text(source + "int main(void) { return 0; }\n")
        run_once(f"gcc -g {one_unit}.c -o {one_unit}")
    for binary, spec in ((KERNEL, "vfs_read"), (PROGRAMS[0], "PyUnicode_Join"), (str(one_unit), "f20000")):
        without = ("", "early-exit", "early-exit,unit-skipping")
        ours, *others = race([f"STACKMILL_BENCH_WITHOUT={parts} stackmill probe {binary} {spec}" for parts in without])
        cells = (f"{other.seconds:.3f} s, **{other.seconds / ours.seconds:.2f}×**" for other in others)
        row(f"`{spec}` in {Path(binary).name}", precisely(ours), *cells)


def addresses() -> None:
    heading(f"{ADDRESSES:,} random addresses", "`symbolize`", "`addr2line -afiC`", "`llvm-symbolizer`")
    for binary in (*PROGRAMS, KERNEL):
        chosen = random.Random(1).choices(code_sections(binary)[".text"], k=ADDRESSES)
        Path("scratch/addresses").write_text("".join(f"{address:#x}\n" for address in chosen))
        tools = ("stackmill symbolize", "peers/bin/addr2line -afiC -e", "llvm-symbolizer-19 --obj")
        ours, crate, llvm = race([f"{tool} {binary} <scratch/addresses" for tool in tools], [binary])
        row(Path(binary).name, precisely(ours), against(ours, crate), against(ours, llvm))


def probes() -> None:
    listing()
    one_probe()
    shortcuts()
    addresses()


def agreement() -> None:
    if not compare("stackmill", list(PROGRAMS)):
        raise SystemExit("stackmill and LLVM disagree")
