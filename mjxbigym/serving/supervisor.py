"""Runs a command until it ends or this process's standard input closes, as it does when its parent dies.

The caller makes it the leader of a process group, all of which is then stopped.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

_GRACE = 15  # s between asking and insisting


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # it outlives the signal that it sends its own group
    try:
        child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    except OSError as error:
        sys.exit(f"Could not start it: {error}")
    over = threading.Event()
    for wait in (lambda: os.read(0, 1), child.wait):
        threading.Thread(target=lambda wait=wait: (wait(), over.set()), daemon=True).start()  # type: ignore[func-returns-value]
    over.wait()
    os.killpg(0, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        print(f"It ended with status {child.wait(_GRACE)}.", flush=True)
    time.sleep(0.1)  # for any children of its own
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
