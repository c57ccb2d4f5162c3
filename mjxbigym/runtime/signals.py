"""Ctrl-C, SIGTERM and a scheduler's warning all stop a job the same way: by an exception, at a safe moment."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

# sbatch --signal usually sends the first, and submitit asks for the second.
_WARNINGS = [number for number in signal.Signals if number.name in ("SIGUSR1", "SIGUSR2")]
_SIGNALS = (signal.SIGINT, signal.SIGTERM, *_WARNINGS)


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int):
        super().__init__(number)
        self.number = number


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Within it, the signals raise `Stopped`. After a scheduler's warning, the job is put back in the queue."""
    try:
        with _handled_by(_stop):
            yield
    except Stopped as stop:
        if stop.number in _WARNINGS:
            _requeue(stop.number)
        raise


@contextlib.contextmanager
def postponed() -> Iterator[Callable[[], bool]]:
    """Within it, a signal is only noted, and is raised at the end. Yields a function that says whether one has come."""
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        if received and number == signal.SIGINT:  # the user insists
            _stop(number, frame)
        received.append(number)

    with _handled_by(note):
        yield lambda: bool(received)
    if received:
        raise Stopped(received[0])


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _stop(number: int, frame: FrameType | None) -> None:
    """It waits until compiled code has returned. Raised in one of its callbacks, it would come out as a crash."""
    pure_callback = getattr(sys.modules.get("jax"), "pure_callback", None)  # JAX may not be loaded
    callbacks = getattr(pure_callback, "__module__", "")
    if any(caller.f_globals.get("__name__") == callbacks for caller, _ in traceback.walk_stack(frame)):
        threading.Timer(0.01, signal.raise_signal, [number]).start()
    else:
        raise Stopped(number)


def _requeue(number: int) -> None:
    launchers = signal.getsignal(number)
    if callable(launchers) and launchers is not _stop:  # submitit's, which requeues the job and exits
        launchers(number, None)
    elif job := os.environ.get("SLURM_JOB_ID"):
        if task := os.environ.get("SLURM_ARRAY_TASK_ID"):  # one task has the array's own id, which would requeue all
            job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
        subprocess.run(["scontrol", "requeue", job], check=False)
