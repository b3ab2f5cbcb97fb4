"""Spends its time in `spin`, by known ways: a thread, a generator, a constructor, and a function of a C extension."""

import heapq
import sys
import threading
from collections.abc import Iterator


def spin(count: int) -> int:
    total = 0
    for number in range(count):
        total += number * number
    return total


def produce() -> Iterator[int]:
    for _ in range(40):
        yield spin(20_000)


def consume() -> None:
    for _ in produce():
        pass


class Größe:
    def __init__(self) -> None:
        self.value = spin(5_000)

    def __lt__(self, other: "Größe") -> bool:
        return spin(5_000) < other.value


def arrange() -> None:
    items = []
    for _ in range(60):
        items.append(Größe())
    heapq.heapify(items)


def main() -> None:
    for _ in range(int(sys.argv[1])):
        thread = threading.Thread(target=consume)
        thread.start()
        thread.join()
        arrange()


main()
