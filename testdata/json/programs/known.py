"""`main` calls `heavy` and `light`, which both spin in `spin`. A thread called `helper` spins in `assist`."""

import threading
import time


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def heavy() -> None:
    spin(0.6)


def light() -> None:
    spin(0.2)


def assist() -> None:
    spin(0.2)


def main() -> None:
    heavy()
    light()
    helper = threading.Thread(target=assist, name="helper")
    helper.start()
    helper.join()


main()
