"""Locks that hold between machines on any shared file system, and that a killed holder does not keep.

Cluster file systems often lack `flock`, or honour it only within a node. So a lock is a file that its holder keeps
touching. It is taken over at once from a dead process of this machine, and otherwise once it has lain untouched.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import LeaseCompromise, SoftFileLease, Timeout

from mjxbigym.errors import UserError
from mjxbigym.runtime.progress import say

LEASE = 60.0  # s without a touch, after which the holder counts as dead
_HEARTBEAT = 1.0  # s


@contextlib.contextmanager
def locked(path: Path, holder: str = "another job") -> Iterator[None]:
    """Waits for its turn, and says so if that takes long."""
    lease = SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=_HEARTBEAT)
    try:
        held = lease.acquire(timeout=2 * _HEARTBEAT)
    except Timeout:
        say(f"Waiting for {holder}, which holds {path}.")
        held = lease.acquire()
    with held:
        yield


@contextlib.contextmanager
def claimed(path: Path, refusal: str) -> Iterator[None]:
    """Refuses as soon as a holder shows itself to be alive."""
    lease = SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=_HEARTBEAT, on_compromise=_give_way)
    first_touch = _last_touch(path)
    held = _attempt(lease)
    if held is None and _last_touch(path) == first_touch:
        say(f"Waiting up to {LEASE:.0f} s to see whether the job that holds {path} is alive.")
    while held is None:
        if _last_touch(path) not in (first_touch, None):
            raise UserError(refusal)
        held = _attempt(lease)
    with held:
        yield


def _attempt(lease: SoftFileLease) -> contextlib.AbstractContextManager[object] | None:
    try:
        return lease.acquire(timeout=2 * _HEARTBEAT)
    except Timeout:
        return None


def _last_touch(path: Path) -> int | None:
    try:
        with path.open("rb") as marker:  # NFS refreshes what it knows of a file when that is opened
            return os.fstat(marker.fileno()).st_mtime_ns
    except FileNotFoundError:
        return None


def _give_way(loss: LeaseCompromise) -> None:
    """A job that was suspended for long may wake to find its folder taken. It must then write nothing more."""
    if loss.reason == "owner-changed":
        say(f"Error: Another process took over {loss.lock_file} while this one was suspended, so this one stops.")
        os._exit(1)
