"""Measures the viewer in Chromium: its first picture, a new selection, and the size of its file.

The week's store is that of the section `history`, which has to have run once.
"""

import json
import statistics
import subprocess
from pathlib import Path

from timing import RUNS, heading, race, row

INPUTS = {"go-fp": "go-fp.data", "a week's store": "scratch/store-7"}
# This many steps count from the start of the command.
STARTING_STEPS = 2


def viewer() -> None:
    script = Path(__file__).with_name("viewing.mjs")
    for title, name in INPUTS.items():
        if not Path(name).exists():
            raise SystemExit(f"{name} is missing.\n{__doc__}")
        folded, written = race([f"stackmill fold {name}", f"stackmill fold {name} -o scratch/page.html"])
        runs = json.loads(subprocess.check_output(["node", str(script), name, "chromium", str(RUNS)]))
        heading(f"Viewer, on {title}", "Median", "Worst", "Times `fold`")
        row("`fold`", f"{1000 * folded.seconds:,.0f} ms", "", "")
        for index, step in enumerate(runs[0]):
            times = [run[step] for run in runs]
            median = statistics.median(times)
            ratio = f"{median / 1000 / folded.seconds:.2f}×" if index < STARTING_STEPS else ""
            row(step, f"{median:,.0f} ms", f"{max(times):,.0f} ms", ratio)
        size = Path("scratch/page.html").stat().st_size / 1e6
        row(f"`fold -o page.html`, a file of {size:.1f} MB", written, "", f"{written.seconds / folded.seconds:.2f}×")
