"""Usage: atlas.py logging|syslog|json|dicts|logfmt|wait"""

import logging
import logging.handlers
import os
import sys
import threading
import time
from typing import Any

PATHS = ["draw_tile;decode_tile", "load_tile;read_tile", "pack_tiles;decode_tile", "store_tile;write_tile"]


class StyleError(Exception):
    pass


def note(*fields: object) -> None:
    with open(os.environ["NOTES"], "a") as notes:
        print(*fields, sep="\t", file=notes)


def logger(mode: str) -> Any:
    if mode == "logging":
        layout = "%(asctime)s %(levelname)s %(name)s: %(message)s"
        logging.basicConfig(stream=sys.stdout, level=logging.INFO, format=layout)
        return logging.getLogger("atlas")
    if mode == "syslog":
        handler = logging.handlers.SysLogHandler("syslog.socket")
        logging.basicConfig(handlers=[handler], level=logging.INFO, format="styles[%(process)d]: %(message)s")
        return logging.getLogger("atlas")
    import structlog
    from structlog import processors

    last = {
        "json": [processors.format_exc_info, processors.JSONRenderer()],
        "dicts": [processors.dict_tracebacks, processors.JSONRenderer()],
        "logfmt": [processors.format_exc_info, processors.LogfmtRenderer()],
    }
    structlog.configure(processors=[processors.add_log_level, processors.TimeStamper(fmt="iso"), *last[mode]])
    return structlog.get_logger()


def decode_tile(zoom: int) -> None:
    raise ValueError(f"zoom {zoom} is too deep\nallowed: 0 to 18")


def draw_tile(zoom: int) -> None:
    decode_tile(zoom)


def read_tile(styles: dict[str, str]) -> str:
    return styles["night"]


def load_tile() -> None:
    try:
        read_tile({})
    except KeyError as error:
        raise StyleError("no style: night") from error


def pack_tiles() -> None:
    errors = []
    for zoom in (19, 20):
        try:
            decode_tile(zoom)
        except ValueError as error:
            errors.append(error)
    raise ExceptionGroup("nothing to pack", errors)


def write_tile(room: int) -> float:
    return 256 / room


def store_tile() -> None:
    try:
        write_tile(0)
    except ZeroDivisionError:
        raise TimeoutError


def serve_tiles(log: Any) -> None:
    for request in (0, 1, 0, 2, 3, 1, 0):
        log.info(f"asked for layer {request}, no Traceback so far")
        time.sleep(0.02)
        before = time.time_ns() // 10**6
        try:
            [lambda: draw_tile(23), load_tile, pack_tiles, store_tile][request]()
        except Exception as error:
            log.exception(f"layer {request} was not sent")
            time.sleep(0.1)
            cause = getattr(error, "exceptions", [error.__context__])[0]
            types = type(error).__name__, type(cause).__name__ if cause else ""
            note("error", *types, f"serve_tiles;{PATHS[request]}", before, time.time_ns() // 10**6)
    log.info("all layers done")


def await_tile(event: threading.Event, label: str) -> None:
    event.wait()


def queue_tile() -> None:
    await_tile(threading.Event(), "draw (atlas.py:1)")


def hold_tile(seconds: int = 600) -> None:
    time.sleep(seconds)


def wait() -> None:
    threads = [("queue 1", queue_tile, "queue_tile;await_tile"), ("holder", hold_tile, "hold_tile")]
    for name, body, path in threads:
        threading.Thread(name=name, target=body, daemon=True).start()
        note("thread", name, "idle", path)
    time.sleep(0.2)
    note("ready")
    time.sleep(600)


if sys.argv[1] == "wait":
    wait()
else:
    serve_tiles(logger(sys.argv[1]))
