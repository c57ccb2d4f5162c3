"""The process in which a program runs: `python -m mjxbigym.policies.program.worker <policy.py> <socket>`.

It guards against mistakes, and is no security sandbox: the program can do all that its user can.
"""

import importlib.abc
import importlib.util
import os
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from mjxbigym.policies.program.tools import Tools
from mjxbigym.serving.codec import WireError, pack, unpack

FORBIDDEN = ("bigym", "mujoco", "dm_control", "mink", "mjxbigym")


class _Ban(importlib.abc.MetaPathFinder):
    """It remembers, so that catching the error does not help."""

    def __init__(self) -> None:
        self.tried: list[str] = []

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name.partition(".")[0] in FORBIDDEN:
            self.tried.append(name)
            raise ImportError(f"A program may not import {name}.")


def main() -> None:
    path = Path(sys.argv[1])
    channel = Connection(int(sys.argv[2]))
    ban = _Ban()
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    for name in [name for name in sys.modules if name.partition(".")[0] in FORBIDDEN]:
        del sys.modules[name]
    sys.meta_path.insert(0, ban)
    sys.path.insert(0, str(path.parent))

    def ask(name: str, arguments: list[Any]) -> Any:
        channel.send_bytes(pack({"call": name, "arguments": arguments}))
        if "refusal" in (reply := _writable(unpack(channel.recv_bytes()))):
            raise ValueError(reply["refusal"])
        return reply["result"]

    tools = Tools(ask)
    policy = None
    while True:
        try:
            request = _writable(unpack(channel.recv_bytes()))
        except (EOFError, OSError):
            return
        try:
            if request["method"] == "reset":
                policy = policy or _load(path)()
                policy.reset(request["obs"], tools)
                answer: dict[str, Any] = {"action": None}
            else:
                answer = {"action": _sendable(policy.act(request["obs"], tools))}  # type: ignore[union-attr]
        except BaseException as error:  # sys.exit too
            traceback.print_exc()
            place = traceback.extract_tb(error.__traceback__)[-1]
            answer = {"fault": "program_error", "why": f"{error!r:.300} at {Path(place.filename).name}:{place.lineno}"}
            if isinstance(error, ImportError):
                answer = {"fault": "missing_import", "why": f"{error!s:.300}. Install what the program imports."}
        if ban.tried:
            answer = {"fault": "forbidden_import", "why": f"It imported {ban.tried[0]}."}
        channel.send_bytes(pack(answer))


def _load(path: Path) -> Any:
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Policy


def _sendable(action: object) -> object:
    try:
        return np.asarray(action, float).tolist() if np.size(action) < 1000 else "a very large array"  # type: ignore[arg-type]
    except (TypeError, ValueError, WireError):
        return repr(action)[:200]


def _writable(value: Any) -> Any:
    """Arrays come off the wire read-only, and programs change them in place."""
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_writable(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _end_with(parent: int) -> None:
    """Even if the program hangs."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    main()
