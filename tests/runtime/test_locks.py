"""Locks, where the file system has no `flock` and a holder may be killed on another machine."""

import errno
import fcntl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mjxbigym.errors import UserError
from mjxbigym.runtime import locks
from mjxbigym.runtime.files import replacing

HOLDER = """
import pathlib, socket, sys, time
socket.gethostname = lambda: sys.argv[2]
from mjxbigym.runtime import locks
locks.LEASE, locks._HEARTBEAT = 1.0, 0.1
with locks.claimed(pathlib.Path(sys.argv[1]), ""):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture
def holder(tmp_path, monkeypatch):
    """A process on a node of another name, which holds `tmp_path / "lease"`."""

    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE", 1.0)
    monkeypatch.setattr(locks, "_HEARTBEAT", 0.1)
    words = [sys.executable, "-c", HOLDER, tmp_path / "lease", "another-node"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        assert "another-node" in (tmp_path / "lease").read_text()
        yield process
        process.kill()


@pytest.mark.parametrize("take", [locks.locked, locks.claimed])
def test_a_living_holder_keeps_its_lock_and_a_killed_one_does_not(holder, tmp_path, take):
    with pytest.raises(UserError, match="in use"), locks.claimed(tmp_path / "lease", "It is in use."):
        pass
    holder.kill()
    holder.wait()
    with take(tmp_path / "lease", "It is in use."):
        assert "another-node" not in (tmp_path / "lease").read_text()


def test_a_holder_that_wakes_to_find_its_folder_taken_stops(holder, tmp_path):
    subprocess.run(["kill", "-STOP", str(holder.pid)], check=True)
    with locks.locked(tmp_path / "lease"):
        subprocess.run(["kill", "-CONT", str(holder.pid)], check=True)
        assert holder.wait(20) == 1
    assert "took over" in holder.stderr.read()


def test_holders_take_turns(tmp_path):
    def count(_):
        with locks.locked(tmp_path / "lease"):
            total = int((tmp_path / "total").read_text())
            (tmp_path / "total").write_text(str(total + 1))

    (tmp_path / "total").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(60)))
    assert (tmp_path / "total").read_text() == "60"


def test_two_writers_of_one_file_never_mix(tmp_path):
    with replacing(tmp_path / "file") as first, replacing(tmp_path / "file") as second:
        first.write_text("first")
        second.write_text("second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]
