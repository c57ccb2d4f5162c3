"""A program's process, as the evaluation sees it."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from mjxbigym.errors import UserError
from mjxbigym.policies.program import worker
from mjxbigym.policies.program.interface import Interface
from mjxbigym.serving.codec import MOST_BYTES, WireError, pack, unpack


class ProgramError(Exception):
    """The program has failed its episode."""

    def __init__(self, kind: str, message: str):
        super().__init__(message)
        self.kind = kind


class ProgramProcess:
    def __init__(self, path: Path, log: Path):
        self._channel, theirs = multiprocessing.Pipe()
        command = [sys.executable, "-u", "-P", "-m", worker.__name__, str(path), str(theirs.fileno())]
        # The same hashes every time, so that the order of a set cannot fail the repeat check.
        variables = {"OMP_NUM_THREADS": "1"} | os.environ | {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def call(self, method: str, obs: dict[str, Any], interface: Interface, timeout: float) -> tuple[object, float]:
        """What the program returns, and the seconds that it took. Answering its own calls is not counted."""
        message = {"method": method, "obs": obs}
        spent = 0.0
        try:
            while True:
                started = time.perf_counter()
                self._channel.send_bytes(pack(message))
                if spent >= timeout or not self._channel.poll(timeout - spent):
                    raise ProgramError("policy_timeout", f"{method} did not return within {timeout:.3g} s.")
                reply = unpack(self._channel.recv_bytes(MOST_BYTES))
                spent += time.perf_counter() - started
                if "fault" in reply:
                    raise ProgramError(reply["fault"], reply["why"])
                if "call" not in reply:
                    return reply["action"], spent
                try:
                    message = {"result": interface.call(reply["call"], reply["arguments"])}
                except UserError as refusal:
                    message = {"refusal": str(refusal)}
        except (EOFError, OSError, WireError) as error:
            raise ProgramError("program_error", f"Its process ended during {method}.") from error

    def stop(self) -> None:
        """With any processes that it has started."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
