"""Runs a command, and prints its seconds, its peak memory in GiB with that of its helpers, and its output."""

import json
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

POLL_SECONDS = 0.25
totals = []


def watch() -> None:
    while True:
        time.sleep(POLL_SECONDS)
        with suppress(psutil.Error):
            totals.append(sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))


threading.Thread(target=watch, daemon=True).start()
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
seconds = time.perf_counter() - start
largest_alone = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, max([largest_alone, *totals]) / 2**30, output]))
