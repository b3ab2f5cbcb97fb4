"""Logs errors until the file `stop` appears, and then writes how many."""

import logging.handlers
import pathlib
import time

logging.basicConfig(handlers=[logging.handlers.WatchedFileHandler("app.log")], format="%(asctime)s %(message)s")
count = 0
while not pathlib.Path("stop").exists():
    try:
        {}[count]
    except KeyError:
        logging.getLogger("service").exception("request %d failed", count)
    count += 1
    time.sleep(0.002)
pathlib.Path("count").write_text(str(count))
