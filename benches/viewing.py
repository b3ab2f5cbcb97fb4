"""Measures the viewer in Chromium: its first picture, a new selection, and the size of its file."""

import json
import statistics
import subprocess
from pathlib import Path

from timing import RUNS, heading, race, row, run_once

TRACE = "go-fp.data"


def viewer() -> None:
    run_once(f"cat {TRACE}")
    script = Path(__file__).with_name("viewing.mjs")
    runs = [json.loads(subprocess.check_output(["node", str(script), TRACE])) for _ in range(RUNS)]
    heading("Viewer, on go-fp", "Median", "Worst")
    for step in runs[0]:
        times = [run[step] for run in runs]
        row(step, f"{statistics.median(times):,.0f} ms", f"{max(times):,.0f} ms")
    (written,) = race([f"stackmill fold {TRACE} -o scratch/go.html"])
    row("`fold -o go.html`", written, f"a file of {Path('scratch/go.html').stat().st_size / 1e6:.1f} MB")
