"""`batch` on many short recordings of one program, beside shell loops."""

import os
import shutil
import subprocess
from pathlib import Path

from timing import Cost, against, heading, race, row, run_once

# samply's loop is timed on every tenth file, and scaled.
SAMPLY_STRIDE = 10
COPIES = 10
TINY_FILES = 5000
FOLDER, LINKED, ARCHIVE = "short", "scratch/short-linked", "scratch/short.tar.zst"


def merge(path: str, options: str = "") -> str:
    return f"stackmill batch {path} {options} -o scratch/batch.folded"


def loop(command: str, files: list[Path]) -> str:
    return f"for file in {' '.join(map(str, files))}; do {command} || exit; done"


def link_copies(files: list[Path]) -> None:
    shutil.rmtree(LINKED, ignore_errors=True)
    for copy in range(COPIES):
        folder = Path(LINKED, str(copy))
        folder.mkdir(parents=True)
        for file in files:
            os.link(file, folder / file.name)


def batch() -> None:
    files = sorted(Path(FOLDER).iterdir())
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    link_copies(files)
    subprocess.run(["tar", "--zstd", "-cf", ARCHIVE, FOLDER], check=True)
    shutil.rmtree("scratch/state", ignore_errors=True)

    sample = files[::SAMPLY_STRIDE]
    folds = loop("stackmill fold $file -o /dev/null", files)
    # It unwinds, but leaves the naming to its viewer.
    imports = loop("samply import --save-only -o scratch/samply.json $file", sample)
    ours, folded, imported = race([merge(FOLDER), folds, imports], [f"{FOLDER}/*"])
    scaled = Cost(imported.seconds * len(files) / len(sample), imported.megabytes)
    heading("Traces", "`batch`", "`fold` in a loop", f"samply in a loop, scaled up from {len(sample)} of the files")
    row(f"{len(files)} of ripgrep, {megabytes:,.0f} MB", ours, against(ours, folded), against(ours, scaled))

    first = merge(FOLDER, "--state scratch/state")
    cases = {
        "A folder": merge(FOLDER),
        f"{COPIES} times the files, as hard links": merge(LINKED),
        "A .tar.zst": merge(ARCHIVE),
        "With a new `--state`": f"rm -rf scratch/state; {first}",
        "Again with that state": first,
    }
    heading("Input", "`batch`", "Time", "Memory", "MB of traces a second")
    costs = race(list(cases.values()))
    for (case, command), cost in zip(cases.items(), costs):
        ratios = (f"{cost.seconds / costs[0].seconds:.2f}×", f"{cost.megabytes / costs[0].megabytes:.2f}×")
        row(case, cost, *ratios, f"{megabytes * (COPIES if LINKED in command else 1) / cost.seconds:,.0f}")
    tiny_files()


def tiny_files() -> None:
    folder = Path("scratch/tiny")
    folder.mkdir(exist_ok=True)
    for number in range(TINY_FILES):
        (folder / f"{number}.folded").write_text(f"main;work{number % 100} {number + 1}\nmain;idle 1\n")
    again = merge(str(folder), "--state scratch/tiny.state")
    run_once(again)
    reused, plain = race([again, merge(str(folder))])
    heading("Input", "Again with a state", "Without one")
    row(f"{TINY_FILES:,} files of two lines", reused, against(reused, plain))
