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


class Servers:
    """Connections are known by their number. Leaving the `with` block cuts them, and stops a server that it started."""

    def __init__(self, config: RemoteSettings, checkpoint: Checkpoint, log: Path, most_connections: int):
        self._config = config
        self._connections = dict[int, Connection]()
        self.lost = False  # one could not be reached again, or came back with another model
        with contextlib.ExitStack() as stack:
            self.urls = config.servers()[checkpoint]
            launched = None
            if config.command is not None:
                launched = Launched(config.command, checkpoint, log)
                self.urls = [launched.fill(self.urls[0])]
                if is_taken((uri := parse_uri(self.urls[0])).host, uri.port):
                    raise UserError(
                        f"Something already listens at {self.urls[0]}. Stop it, or leave out policy.command."
                    )
                stack.enter_context(launched.running())
            stack.callback(self._hang_up)
            for number, url in enumerate(self.urls):
                self._connections[number] = self._wait_for(url, launched)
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
        return PROTOCOLS[self._config.protocol](url, self._config.mapping, timeout)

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
        if self._config.health_url or "{health_port}" in str(self._config.command):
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
