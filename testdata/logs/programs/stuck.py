"""With `dump`, prints its stack twice. Otherwise fails, and fails again in a group."""

import faulthandler
import sys


def dump() -> None:
    faulthandler.dump_traceback()


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else 1 // depth


def total() -> int:
    # The traceback quotes a line that starts like the margin of an exception group.
    return (
        len(sys.argv)
        + descend(5)
    )  # fmt: skip


if sys.argv[1] == "dump":
    dump()
    faulthandler.dump_traceback()
else:
    try:
        total()
    except ZeroDivisionError as error:
        raise ExceptionGroup("both", [error]) from None
