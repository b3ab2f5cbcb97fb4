"""Services' logs and bpftrace's text. The logs are made from the project's recorded ones."""

import json
import os
import random
from collections.abc import Iterator
from pathlib import Path

from timing import against, heading, race, row, run_once, sized

RECORDED = Path(__file__).absolute().parents[1] / "testdata/service-logs/recorded"
GIGABYTE = 1_000_000_000


def docker_line(text: str, stream: str, number: int) -> str:
    time = f"2026-01-05T10:{number // 60_000 % 60:02}:{number // 1000 % 60:02}.{number % 1000:03}456789Z"
    return json.dumps({"log": text, "stream": stream, "time": time}, separators=(",", ":")) + "\n"


def docker_block(requests_per_round: int) -> bytes:
    """About 10 MB. In each round come some requests, and then all the errors of one recorded log."""
    chance = random.Random(1)
    names = ("java-logback.log", "python-logging.log", "node-console.log", "go-panic.log")
    errors = [(RECORDED / name).read_text().splitlines(keepends=True) for name in names]
    lines: list[str] = []
    while len(lines) < 70_000:
        for _ in range(requests_per_round):
            request = f"GET /item/{chance.randrange(10**6)} 200 in {chance.randrange(900)} ms"
            lines.append(docker_line(f"2026-01-05 10:00:00,123 INFO [http-7] {request}\n", "stdout", len(lines)))
        lines += [docker_line(line, "stderr", len(lines)) for line in chance.choice(errors)]
    return "".join(lines).encode()


def bpftrace_block() -> bytes:
    chance = random.Random(1)
    entries = []
    for _ in range(20_000):
        frames = (f"        handler_{chance.randrange(4)}_level_{depth}+{chance.randrange(400)}\n" for depth in range(8))
        callers = (f"        dispatch_request_{depth}+{40 + depth}\n" for depth in range(chance.randrange(4, 16)))
        entries.append(f"@[\n{''.join(frames)}{''.join(callers)}, worker]: {chance.randrange(1, 99)}\n")
    return "".join(entries).encode()


def containers(count: int) -> Iterator[bytes]:
    """Compose's output, in which each container logs one error and is gone."""
    for number in range(count):
        lines = ("started", "TypeError: no price", "    at sum (/srv/a.js:4:6)", "    at main (/srv/a.js:9:1)")
        yield "".join(f"job-{number}  | {line}\n" for line in lines).encode()


def write(name: str, block: bytes, size: int) -> str:
    if not Path(name).exists():
        with open(name, "wb") as file:
            file.writelines([block] * (size // len(block) + 1))
    return name


def logs() -> None:
    heading("Log", "stackmill", "Peer")
    for name, requests in (("docker.log", 1000), ("docker-only-errors.log", 0)):
        log = write(name, docker_block(requests), GIGABYTE)
        ours, jq = race([f"stackmill fold {log} -o /dev/null", f"jq -j .log {log}"], [log])
        row(sized(log), ours, f"`jq -j .log`: {against(ours, jq)}")
    text = write("bpftrace.txt", bpftrace_block(), GIGABYTE // 4)
    programs = ("stackmill", os.environ["FIRST_RELEASE"])
    ours, first = race([f"{program} fold {text} -o /dev/null" for program in programs], [text])
    row(sized(text), ours, f"The first release: {against(ours, first)}")
    row("docker.log ten times, through a pipe", run_once(f"cat {'docker.log ' * 10}| stackmill fold - -o /dev/null"), "")
    for count in (100_000, 1_000_000):
        with open("scratch/containers.log", "wb") as file:
            file.writelines(containers(count))
        row(f"{count:,} containers", run_once("stackmill fold scratch/containers.log -o /dev/null"), "")
