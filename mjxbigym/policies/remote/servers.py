"""The servers of one checkpoint: starting them, waiting for them, and keeping connections to them."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any, Self

from websockets.uri import parse_uri

from mjxbigym.errors import UserError
from mjxbigym.policies.remote.settings import RemoteSettings
from mjxbigym.results.records import Checkpoint
from mjxbigym.runtime.progress import say
from mjxbigym.serving.client import PROTOCOLS, Connection, ServerError
from mjxbigym.serving.launch import Launched, is_healthy, is_taken
from mjxbigym.serving.mapping import MappingConfig


class Deployment:
    """Where one checkpoint is served. A server that a command starts runs within the `with` block, for any tasks."""

    def __init__(self, config: RemoteSettings, checkpoint: Checkpoint, task: str, log: Path):
        self._config = config
        self._log = log
        self._running = contextlib.ExitStack()
        self._task = task
        self.checkpoint = checkpoint
        self.urls = config.servers()[checkpoint]
        self.launched: Launched | None = None

    def __enter__(self) -> Self:
        self.restart()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def restart(self) -> None:
        """It does nothing to a server that the user has started."""
        config = self._config
        if config.command is None:
            return
        self._running.close()
        names = {"checkpoint": self.checkpoint, "task": self._task}
        self.launched = Launched(config.command, self._log, config.launch_config(), **names)
        self.urls = self.launched.fill(config.servers()[self.checkpoint])
        if is_taken((uri := parse_uri(self.urls[0])).host, uri.port):
            raise UserError(f"Something already listens at {self.urls[0]}. Stop it, or leave out policy.command.")
        self._running.enter_context(self.launched.running())


class Servers:
    """Connections are known by their number. Leaving the `with` block cuts them."""

    def __init__(self, config: RemoteSettings, mapping: MappingConfig, deployment: Deployment, most_connections: int):
        self._config = config
        self._mapping = mapping
        self._connections = dict[int, Connection]()
        self.urls = deployment.urls
        self.lost = False  # one could not be reached again, or came back with another model
        with contextlib.ExitStack() as stack:
            stack.callback(self._hang_up)
            for number, url in enumerate(self.urls):
                self._connections[number] = self._wait_for(url, deployment.launched)
            self._model = _model_of(self._connections[0])
            if any(_model_of(connection) != self._model for connection in self._connections.values()):
                raise UserError(f"{' and '.join(self.urls)} share a policy.checkpoint, but serve different ones.")
            self._closing = stack.pop_all()
        self.metadata = _as_json(self._connections[0].metadata)
        self.connections = max(min(len(self.urls) * config.connections, most_connections), len(self.urls))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def connection(self, number: int) -> Connection:
        """It is opened when it is first needed, and again after a fault."""
        if number not in self._connections or not self._connections[number].is_open:
            url = self.urls[number % len(self.urls)]
            try:
                if self.lost:
                    raise ServerError("server_unreachable", f"The connection to {url} was lost.")
                self._connections[number] = connection = self._connect(url, self._config.call_timeout)
                if _model_of(connection) != self._model:
                    connection.close()
                    raise ServerError("server_unreachable", f"{url} now serves another checkpoint.")
            except ServerError:
                self.lost = True
                raise
        return self._connections[number]

    def _connect(self, url: str, timeout: float) -> Connection:
        return PROTOCOLS[self._config.protocol](url, self._mapping, timeout, self._config.api_key())

    def _wait_for(self, url: str, launched: Launched | None) -> Connection:
        patience = self._config.start_timeout
        health = self._health_url(url)
        deadline = time.monotonic() + patience
        told = False
        while True:
            try:
                if launched is not None:
                    launched.check_alive()
                    if health and not is_healthy(launched.fill(health)):
                        raise ServerError("server_unreachable", f"{launched.fill(health)} fails its health check.")
                return self._connect(url, max(deadline - time.monotonic(), 0.1))
            except ServerError as error:
                if error.kind == "episode_error":
                    raise
                if time.monotonic() >= deadline:
                    raise UserError(
                        f"No server was ready within policy.start_timeout={patience:g} s: {error} "
                        "Episodes that were scored are kept, and the same command plays the rest."
                    ) from error
                if not told:
                    say(f"Waiting up to {patience:g} s for {url}.")
                told = True
                time.sleep(0.2)

    def _health_url(self, url: str) -> str | None:
        if self._config.health_url or self._config.server_config or self._config.launch_mentions("health_port"):
            return self._config.health_url or "http://{host}:{health_port}/healthz"
        return f"http{url.removeprefix('ws').rstrip('/')}/healthz" if self._config.protocol == "openpi" else None

    def _hang_up(self) -> None:
        self.lost = True
        for connection in list(self._connections.values()):
            connection.cut()  # or a stop would wait for a call in progress
            connection.close()


def _model_of(connection: Connection) -> str:
    return str(connection.metadata.get("ckpt_path"))


def _as_json(metadata: dict[Any, Any]) -> dict[str, Any]:
    """It is recorded with every episode, so a long value is cut short."""
    texts = {str(key): json.dumps(value, default=str, skipkeys=True) for key, value in list(metadata.items())[:100]}
    return {key: json.loads(text) if len(text) <= 1000 else f"{text[:1000]}..." for key, text in texts.items()}
