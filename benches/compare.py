"""Measures stackmill beside its peers. `benches/run` prepares the folder and calls this.

Usage: compare.py DIR [SECTION...]
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from batches import batch
from caching import caching, first_release
from cores import cores
from cpuprofile import cpuprofile, read_back
from following import tail
from history import history
from jfr import jfr
from logs import logs
from probes import agreement, probes
from recording import gate, record
from runtimes import mono
from streams import labelled_profile
from timing import against, heading, race, row, run_once, sized
from viewing import viewer

TRACES = ("go-fp.data", "rust-dwarf.data", "python-dwarf.data")
LABELLED_SAMPLES = 1_000_000


def fold(trace: str, options: str = "") -> str:
    return f"stackmill fold {trace} {options} -o /dev/null"


def samply() -> None:
    heading("Trace", "stackmill", "samply")
    for trace in TRACES:
        peer = f"samply import --save-only --unstable-presymbolicate -o scratch/samply.json {trace}"
        ours, theirs = race([fold(trace), peer], [trace])
        row(sized(trace), ours, against(ours, theirs))


def scaling() -> None:
    heading("Trace", "Two workers", "One worker", "`wc -l`")
    for trace in ("go-fp.data", "go-fp.txt"):
        two, one, floor = race([fold(trace, "--jobs 2"), fold(trace, "--jobs 1"), f"wc -l {trace}"], [trace])
        row(trace, two, against(two, one), f"{floor.seconds:.2f} s")
    heading("Window", "stackmill", "The whole trace")
    part, whole = race([fold("rust-dwarf.data", "--time 6..6.12"), fold("rust-dwarf.data")], ["rust-dwarf.data"])
    row("1% of rust-dwarf", part, against(part, whole))


def length() -> None:
    heading("Ten times as long", "stackmill")
    for trace in (f"long-{trace}" for trace in TRACES):
        row(sized(trace), *race([fold(trace)], [trace]))
    row("go-fp.txt ten times over, from a pipe", run_once(f"cat {'go-fp.txt ' * 10} | {fold('-')}"))


def perf() -> None:
    heading("Trace", "stackmill", "`perf script`, inferno", "`perf report`")
    for trace in TRACES:
        script = f"perf script --no-inline -i {trace} | inferno-collapse-perf"
        report = f"perf report --no-inline --stdio --no-children -g folded -i {trace}"
        ours, scripted, reported = race([fold(trace), script, report], [trace])
        row(trace, ours, against(ours, scripted), against(ours, reported))


def containers() -> None:
    heading("Input", "stackmill")
    row(sized("rust-dwarf-z.data"), *race([fold("rust-dwarf-z.data")], ["rust-dwarf-z.data"]))
    piped = f"cat rust-dwarf.pipe | {fold('-')}"
    row(sized("rust-dwarf.pipe") + ", from a pipe", *race([piped], ["rust-dwarf.pipe"]))


def caches() -> None:
    heading("Trace", "stackmill", "Without the CFI cache", "Without the inline index")
    for trace in TRACES[1:]:
        without = [f"STACKMILL_BENCH_WITHOUT={part} {fold(trace)}" for part in ("cfi-cache", "inline-index")]
        ours, uncached, unindexed = race([fold(trace), *without], [trace])
        row(trace, ours, against(ours, uncached), against(ours, unindexed))


def text() -> None:
    heading(sized("go-fp.txt"), "stackmill", "`inferno-collapse-perf`")
    commands = ["stackmill collapse perf", fold("-"), "inferno-collapse-perf"]
    for source, shape in (("a file", "{} <go-fp.txt"), ("a pipe", "cat go-fp.txt | {}")):
        collapsed, folded, peer = race([shape.format(command) for command in commands], ["go-fp.txt"])
        row(f"`collapse perf` from {source}", collapsed, against(collapsed, peer))
        row(f"`fold` from {source}", folded, against(folded, peer))


def answers() -> None:
    heading("Work", "stackmill", "Compared with")
    report, folded = race(["stackmill report go-fp.data", fold("go-fp.data")], ["go-fp.data"])
    row("`report` on go-fp", report, f"`fold`: {against(report, folded)}")
    run_once("stackmill fold go-fp.data -o scratch/go.folded")
    drawing = "stackmill fold scratch/go.folded --format svg >scratch/go.svg"
    ours, peer = race([drawing, "inferno-flamegraph scratch/go.folded >scratch/inferno.svg"])
    size = Path("scratch/go.svg").stat().st_size / 1e6
    row(f"SVG of {size:.1f} MB from go-fp's folded text", ours, f"`inferno-flamegraph`: {against(ours, peer)}")


def builder() -> None:
    """All of these count on the workers, as `fold` does."""
    Path("scratch/branch.toml").write_text('input = "go-fp.data"\n[[branch]]\noutput = "/dev/null"\n')
    cases = {
        "`fold`": fold("go-fp.data"),
        "A branch": "stackmill run scratch/branch.toml",
        "`tail --window 10s`": "stackmill tail go-fp.data --window 10s -o /dev/null",
    }
    heading(sized("go-fp.data"), "stackmill", "Times `fold`")
    costs = race(list(cases.values()), ["go-fp.data"])
    for case, cost in zip(cases, costs):
        row(case, cost, f"{cost.seconds / costs[0].seconds:.2f}×")

    heading(f"{LABELLED_SAMPLES:,} samples in pprof", "stackmill", "Times the first")
    for name, values in (("same", 1), ("distinct", LABELLED_SAMPLES)):
        Path(f"scratch/{name}.pb").write_bytes(labelled_profile(LABELLED_SAMPLES, values))
    cases = {
        "A label with one value": fold("scratch/same.pb"),
        "With a value for each sample": fold("scratch/distinct.pb"),
        "The same with `--by` that label": fold("scratch/distinct.pb", "--by request"),
    }
    costs = race(list(cases.values()))
    for case, cost in zip(cases, costs):
        row(case, cost, f"{cost.seconds / costs[0].seconds:.2f}×")


def depth() -> None:
    heading("20 stacks", "10,000 deep", "100,000 deep")
    files = []
    for frames in (10_000, 100_000):
        stack = ";".join(f"f{index % 1000}" for index in range(frames))
        files.append(Path(f"scratch/deep-{frames}.folded"))
        files[-1].write_text("".join(f"root{index % 2};{stack};leaf{index} {index + 1}\n" for index in range(20)))
    formats = ("folded", "svg", "jsonl", "pprof", "speedscope", "firefox", "callgrind", "parquet")
    commands = [f"fold FILE --format {name}" for name in formats]
    commands += ["report FILE", "report FILE --tree", "diff FILE FILE --format svg", "info FILE"]
    commands += ["fold FILE --reverse --hide f7", "collapse recursive FILE"]
    for command in commands:
        shallow, deep = race([f"stackmill {command.replace('FILE', str(file))}" for file in files])
        row(f"`{command.replace(' FILE', '')}`", f"{shallow.seconds:.3f} s", against(shallow, deep))


def main() -> None:
    every: list[Callable[[], None]] = [samply, scaling, length, perf, containers, caches, text, answers, builder, depth]
    every += [logs, tail, batch, history, mono, jfr, cpuprofile, read_back, probes, agreement, viewer]
    every += [record, gate, first_release, caching, cores]
    sections = {section.__name__: section for section in every}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(sections):
        raise SystemExit(f"{__doc__}\nThe sections are {', '.join(sections)}.")
    os.chdir(sys.argv[1])
    os.environ.pop("DEBUGINFOD_URLS", None)
    # No folder can be made here, so only the sections that bring a cache of their own have one.
    os.environ["XDG_CACHE_HOME"] = os.devnull
    Path("scratch").mkdir(exist_ok=True)
    for name in sys.argv[2:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
