"""One connection to a policy server."""

import abc
import contextlib
import ipaddress
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.proxy import get_proxy
from websockets.sync.client import connect
from websockets.uri import parse_uri

from mjxbigym.errors import UserError
from mjxbigym.serving.codec import MOST_BYTES, WireError, pack, unpack
from mjxbigym.serving.mapping import MappingConfig, Query

LOONGFORGE_VERSION = "1.0"
QUIET = logging.getLogger(f"{__package__}.transport")  # it would log headers, and a traceback for every probe of a port
QUIET.disabled = True


class ServerError(UserError):
    """A call gave no usable answer. `kind` is LoongForge's name for such a failure."""

    def __init__(self, kind: str, message: str):
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Reply:
    actions: object  # not yet checked
    inference_ms: float | None
    request_id: str | None


def check_url(url: str) -> None:
    try:
        has_login = parse_uri(url).user_info is not None
    except (InvalidURI, ValueError):
        raise UserError(f"policy.url must look like ws://host:port, not {url!r}.") from None
    if has_login:
        raise UserError("policy.url is recorded with the results, so it must not hold a password. Use a tunnel.")


def proxy_for(url: str) -> str | None:
    """The one that the environment names, but never for this machine itself."""
    uri = parse_uri(url)
    with contextlib.suppress(ValueError):
        if uri.host == "localhost" or ipaddress.ip_address(uri.host).is_loopback:
            return None
    return get_proxy(uri)


class Connection(abc.ABC):
    """After any failure it is closed, so that a late reply can never be taken for the answer to a later request."""

    def __init__(self, url: str, mapping: MappingConfig, timeout: float, api_key: str | None = None):
        self._mapping = mapping
        self._api_key = api_key
        proxy = proxy_for(url)
        self._address = url + (f" (through the proxy {proxy.rpartition('@')[2]})" if proxy else "")
        self._closing = contextlib.ExitStack()
        try:
            # No keep-alive: these servers answer no ping while their model runs.
            opening = connect(
                url,
                proxy=proxy,
                open_timeout=timeout,
                close_timeout=1,
                ping_interval=None,
                compression=None,
                max_size=MOST_BYTES,
                additional_headers={"Authorization": f"Api-Key {api_key}"} if api_key else None,
                logger=QUIET,
            )
            self._socket = self._closing.enter_context(opening)
        except (OSError, WebSocketException, ImportError) as error:  # the last, for a SOCKS proxy's library
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                fault = "does not accept the API key" if api_key else "may want an API key"
                raise UserError(
                    f"{self._address} answered {error.response.status_code}, so it {fault}. "
                    "Put its key in an environment variable, and name that in policy.api_key_variable."
                ) from None
            stage = "connecting" if isinstance(error, OSError) else "in the WebSocket handshake"
            message = self._without_key(f"{self._address} failed while {stage}: {error}.")
            raise ServerError("server_unreachable", message) from None
        self.is_open = True
        with self._attempt("waiting for its greeting", timeout):
            self.metadata = self._receive()
        self._check_greeting()

    def close(self) -> None:
        self.is_open = False
        self._closing.close()

    def infer(self, query: Query, timeout: float) -> Reply:
        with self._attempt(f"predicting step {query.step}", timeout):
            return self._infer(query)

    @abc.abstractmethod
    def _check_greeting(self) -> None: ...

    @abc.abstractmethod
    def _infer(self, query: Query) -> Reply: ...

    def _extras(self, query: Query) -> dict[str, object]:
        """Return the user's own fields, and those that a server which remembers episodes asks for in its greeting."""
        offered = {"episode_id": query.episode_id, "episode_step": query.step, "seed": query.seed}
        wanted = self.metadata.get("wants")
        asked = {key: value for key, value in offered.items() if isinstance(wanted, list) and key in wanted}
        return (self._mapping.extra or {}) | asked

    def _exchange(self, message: object) -> dict[Any, Any]:
        self._socket.send(pack(message))
        return self._receive()

    def _receive(self) -> dict[Any, Any]:
        if isinstance(frame := self._socket.recv(), str):  # a traceback, of which the last line says what happened
            raise WireError(f"it reported {self._without_key(frame).strip().splitlines()[-1:] or ['nothing']!r:.300}")
        return self._without_key(unpack(frame))

    def _without_key(self, said: Any) -> Any:
        """What a server says is recorded, and it may repeat the API key."""
        if self._api_key is None:
            return said
        if isinstance(said, dict):
            return {self._without_key(key): self._without_key(value) for key, value in said.items()}
        if isinstance(said, list):
            return [self._without_key(item) for item in said]
        if isinstance(said, bytes):
            return said.replace(self._api_key.encode(), b"<API key>")
        return said.replace(self._api_key, "<API key>") if isinstance(said, str) else said

    @contextlib.contextmanager
    def _attempt(self, stage: str, timeout: float) -> Iterator[None]:
        """Cutting the socket ends a wait to send as well as one to receive."""
        started = time.monotonic()
        watchdog = threading.Timer(timeout, self.cut)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (WireError, ConnectionClosed, OSError) as error:
            timed_out = time.monotonic() - started >= timeout
            self.close()
            if timed_out:
                raise ServerError(
                    "policy_timeout", f"{self._address} was silent for {timeout:.3g} s while {stage}."
                ) from None
            kind = "episode_error" if isinstance(error, WireError) else "server_unreachable"
            raise ServerError(kind, self._without_key(f"{self._address} failed while {stage}: {error}.")) from None
        finally:
            watchdog.cancel()

    def cut(self) -> None:
        """Fail the call in progress. Any thread may do so."""
        self.is_open = False
        with contextlib.suppress(OSError):
            self._socket.socket.shutdown(socket.SHUT_RDWR)

    def _refuse(self, reason: str) -> None:
        self.close()
        raise UserError(f"{self._address} {reason}")


class OpenPiConnection(Connection):
    def _check_greeting(self) -> None:
        if self.metadata.get("protocol_version") == LOONGFORGE_VERSION and "supports_preempt" in self.metadata:
            self._refuse("greets as a LoongForge server. Set policy.protocol=loongforge.")

    def _infer(self, query: Query) -> Reply:
        mapping = self._mapping
        observation = query.images | {mapping.state_key: query.state, mapping.prompt_key: query.prompt}
        reply = self._exchange(observation | self._extras(query))
        if mapping.actions_key not in reply:
            raise WireError(f"its reply has no {mapping.actions_key!r}, but only {list(reply)!r:.200}")
        return Reply(reply[mapping.actions_key], _number(_map(reply, "server_timing").get("infer_ms")), None)


class LoongForgeConnection(Connection):
    def _check_greeting(self) -> None:
        if (version := self.metadata.get("protocol_version")) is None:
            self._refuse("does not greet as a LoongForge server. If it is openpi's, set policy.protocol=openpi.")
        if version != LOONGFORGE_VERSION:
            self._refuse(f"speaks version {version!r:.20} of LoongForge's protocol, not {LOONGFORGE_VERSION}.")

    def _infer(self, query: Query) -> Reply:
        """With its cache on, the server would answer with an old chunk, perhaps another client's."""
        if query.step == 0:
            self._call("reset", {"episode_id": query.episode_id})
        payload = {
            "episode_id": query.episode_id,
            "episode_step": query.step,
            "disable_action_cache": True,
            "return_action_chunk": True,
            "images": list(query.images.values()),
            "instructions": [query.prompt],
            "state": query.state,
        }
        data = self._call("infer", payload | self._extras(query))
        return Reply(data.get("actions"), _number(data.get("inference_latency_ms")), f"{data.get('request_id')!s:.200}")

    def _call(self, kind: str, payload: dict[str, Any]) -> dict[Any, Any]:
        request = {"type": kind, "request_id": uuid.uuid4().hex, "protocol_version": LOONGFORGE_VERSION}
        reply = self._exchange(request | {"payload": payload})
        if reply.get("ok") is not True:
            raise WireError(f"it reported {_map(reply, 'error').get('message')!r:.300}")
        if not isinstance(echo := reply.get("request_id"), str) or echo != request["request_id"]:
            raise WireError("it answered another request")
        return _map(reply, "data")


PROTOCOLS: dict[str, type[Connection]] = {"openpi": OpenPiConnection, "loongforge": LoongForgeConnection}


def _map(message: dict[Any, Any], key: str) -> dict[Any, Any]:
    return value if isinstance(value := message.get(key), dict) else {}


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < float("inf") else None
