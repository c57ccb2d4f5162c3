"""Starting a user's server from a command, and stopping it again."""

import contextlib
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import requests
import yaml

from mjxbigym.errors import UserError
from mjxbigym.serving import supervisor

LOOPBACK = "127.0.0.1"


class Launched:
    """`command` is split as a shell would split it, but no shell runs it. Its {names} are filled in afterwards."""

    def __init__(self, command: str, log: Path, config: Mapping[str, Any] | None = None, **values: object):
        """`config` is the content of LoongForge's file, through which alone its launcher can be given a port."""
        with socket.create_server((LOOPBACK, 0)) as first, socket.create_server((LOOPBACK, 0)) as second:
            ports = first.getsockname()[1], second.getsockname()[1]
        self._address = {"host": LOOPBACK, "port": ports[0], "health_port": ports[1]}
        self._values = self._address | values
        self._command = command
        self._config = config
        self.log = log

    def fill(self, template: Any) -> Any:
        """Fill in the names in a text, or in all those of a document."""
        if isinstance(template, dict):
            return {key: self.fill(value) for key, value in template.items()}
        if isinstance(template, list):
            return [self.fill(item) for item in template]
        if isinstance(template, str):
            for name, value in self._values.items():
                template = template.replace(f"{{{name}}}", str(value))
        return template

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a", encoding="utf-8") as log, tempfile.TemporaryDirectory() as scratch:
            if self._config is not None:
                config = self.fill(self._config)
                config["server"] = config.get("server", {}) | self._address
                self._values["config"] = copy = Path(scratch, "server.yaml")
                copy.write_text(yaml.safe_dump(config), encoding="utf-8")
            words = self.fill(shlex.split(self._command))
            print(f"$ {shlex.join(words)}", file=log, flush=True)
            with supervised(words, log) as self._process:
                yield

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            last = " ".join(self.log.read_text("utf-8", "replace").strip().splitlines()[-2:])
            raise UserError(f"The server stopped before it was ready. {self.log} ends with: {last!r:.300}")


def supervised(command: Sequence[str], log: IO[Any], **options: Any) -> subprocess.Popen[bytes]:
    """Leaving its `with` block stops the command and its children. So does this process's death."""
    words = [sys.executable, "-I", supervisor.__file__, *command]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True, **options)


def is_healthy(url: str) -> bool:
    with requests.Session() as session, contextlib.suppress(requests.RequestException):
        session.trust_env = False  # the server is on this machine, which no proxy can reach
        return session.get(url, timeout=2).status_code == requests.codes.ok
    return False


def is_taken(host: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=2):
        return True
    return False
