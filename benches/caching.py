"""Compares with the first release: without the cache on disk, with an empty one and with a full one."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from timing import against, heading, race, row, run_once

CACHES = Path("scratch/caches")
KERNEL_ADDRESSES = 20_000
COLUMNS = ("First release", "`--no-cache`", "Empty cache", "Warm cache", "Its size")


def compare(work: str, words: str, inputs: list[str]) -> None:
    """An empty cache is a new folder for each run, so that removing the last one is not timed."""
    shutil.rmtree(CACHES, ignore_errors=True)
    folder = CACHES.absolute()
    warm = f"XDG_CACHE_HOME={folder}/warm stackmill {words}"
    run_once(warm)
    commands = [f"{os.environ['FIRST_RELEASE']} {words}", f"stackmill {words} --no-cache"]
    commands += [f"XDG_CACHE_HOME={folder}/$$ stackmill {words}", warm]
    release, *ours = race(commands, inputs)
    size = sum(entry.stat().st_size for entry in folder.glob("warm/stackmill/*"))
    cells = (f"{cost}, **{release.seconds / cost.seconds:.1f}×**" for cost in ours)
    row(work, release, *cells, f"{size / 1e6:.0f} MB")
    shutil.rmtree(CACHES, ignore_errors=True)


def write_kernel_addresses() -> None:
    """They are spread over all of the kernel's functions."""
    symbols = subprocess.run(["nm", "-n", "kernel/vmlinux"], capture_output=True, text=True, check=True).stdout
    starts = sorted({int(address, 16) for address in re.findall(r"^(\w+) [tT] ", symbols, re.MULTILINE)})
    chosen = starts[:: max(1, len(starts) // KERNEL_ADDRESSES)][:KERNEL_ADDRESSES]
    Path("scratch/addresses").write_text("".join(f"{start + 8:x}\n" for start in chosen))


def new_addresses(binary: str) -> None:
    """Only the sections help here, so the stored frames are removed before each run."""
    folder = CACHES.absolute()
    cached = f"XDG_CACHE_HOME={folder} stackmill symbolize {binary}"
    run_once(f"{cached} <scratch/addresses")
    forget = f"rm -f {folder}/stackmill/*-frames-*"
    commands = [f"{forget}; {cached}", f"stackmill symbolize {binary} --no-cache"]
    ours, without = race([f"{command} <scratch/addresses" for command in commands], [binary])
    heading("Addresses that no run has met", "With the sections in the cache", "`--no-cache`")
    row("`symbolize` in vmlinux, compressed", ours, against(ours, without))
    shutil.rmtree(CACHES)


def first_release() -> None:
    heading("Work", *COLUMNS)
    for trace in ("go-fp.data", "go-fp.txt", "rust-dwarf.data", "python-dwarf.data"):
        compare(f"`fold` on {trace}", f"fold {trace} -o /dev/null", [trace])
    for name, output in (("pprof", "go.pb.gz"), ("Parquet", "go.parquet")):
        compare(f"go-fp.data to {name}", f"fold go-fp.data -o scratch/{output}", ["go-fp.data"])


def caching() -> None:
    heading("Work", *COLUMNS)
    write_kernel_addresses()
    compressed = "kernel/vmlinux-compressed"
    if not Path(compressed).exists():
        # A file that has only just changed is not cached.
        run_once(f"objcopy --compress-debug-sections kernel/vmlinux {compressed} && sleep 3")
    for work, binary in (("vmlinux", "kernel/vmlinux"), ("vmlinux, compressed", compressed)):
        compare(f"`symbolize` in {work}", f"symbolize {binary} <scratch/addresses", [binary])
    new_addresses(compressed)
