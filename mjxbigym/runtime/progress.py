"""What commands tell the user while they work. It goes to standard error, which leaves standard output to results."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from tqdm import tqdm

_LONGEST_SILENCE = 25  # s
COMPILING: dict[int, str] = {}  # what each thread is compiling


class _Voice:
    """Standard error, with the time at which it was last written to."""

    last = time.monotonic()

    def write(self, text: str) -> int:
        self.last = time.monotonic()
        return sys.stderr.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)


_VOICE = _Voice()


def say(message: str) -> None:
    tqdm.write(message, file=_VOICE)


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm:
    """Make a bar that shows the time left. It is redrawn rarely where nobody watches, as in a cluster's log."""
    interval = 0.2 if sys.stderr.isatty() else 15
    options = {"unit": unit, "smoothing": 0.1, "mininterval": interval, "initial": initial, "dynamic_ncols": True}
    return tqdm(desc=description, total=total, file=_VOICE, **options)  # type: ignore[call-overload]


@contextlib.contextmanager
def compiling(what: str) -> Iterator[None]:
    """Within it, `never_silent` says that this is being compiled."""
    COMPILING[threading.get_ident()] = what
    try:
        yield
    finally:
        COMPILING.pop(threading.get_ident(), None)


@contextlib.contextmanager
def never_silent() -> Iterator[None]:
    """Compiling can take minutes, which would look like a hang."""
    over = threading.Event()
    started = time.monotonic()
    _VOICE.last = started

    def watch() -> None:
        while not over.wait(_VOICE.last + _LONGEST_SILENCE - time.monotonic()):
            if time.monotonic() - _VOICE.last >= _LONGEST_SILENCE:
                doing = next((f"compiling {what}" for what in list(COMPILING.values())), "working")
                say(f"Still {doing}, after {time.monotonic() - started:.0f} s.")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
