"""Serving a model over either protocol. A bad request gets a short reason, never a traceback."""

import contextlib
import json
import logging
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from mjxbigym.serving.client import LOONGFORGE_VERSION, QUIET
from mjxbigym.serving.codec import MOST_BYTES, WireError, pack, unpack

_LOG = logging.getLogger(__name__)
_MOST_EPISODES = 1024  # that are remembered at once

Memory = TypeVar("Memory")


@dataclass(frozen=True)
class Question:
    """One request for actions. Its images and its state are not yet checked."""

    episode: str
    step: int | None
    seed: int
    images: Sequence[object]
    state: object
    prompt: str = ""


class OpenEpisodes(Generic[Memory]):
    """What a model remembers of each episode. When too many are open, the one silent for longest is forgotten."""

    def __init__(self) -> None:
        self._memories = OrderedDict[str, Memory]()

    def recall(self, question: Question) -> Memory | None:
        """Return None if the question begins an episode."""
        if question.step and question.episode not in self._memories:
            raise WireError("this episode's earlier steps are not known here; an episode keeps to one connection")
        return None if question.step == 0 else self._memories.get(question.episode)

    def keep(self, episode: str, memory: Memory) -> None:
        self._memories[episode] = memory
        self._memories.move_to_end(episode)
        if len(self._memories) > _MOST_EPISODES:
            self._memories.popitem(last=False)

    def forget(self, episode: str) -> None:
        self._memories.pop(episode, None)


class Model(Protocol):
    """It is called by one connection at a time."""

    metadata: dict[str, Any]
    keys: list[str]  # of its images and then its state, by openpi's protocol

    def predict(self, question: Question) -> np.ndarray:
        """Return actions [rows, A]. Step 0, or an episode that it does not know, begins one."""

    def forget(self, episode: str) -> None: ...


class _Service:
    def __init__(self, model: Model, protocol: str):
        self._model = model
        self._is_loongforge = protocol == "loongforge"
        self._lock = threading.Lock()
        envelope = {"protocol_version": LOONGFORGE_VERSION, "supports_preempt": False} if self._is_loongforge else {}
        self._greeting = envelope | model.metadata | {"wants": ["episode_id", "episode_step", "seed"]}

    def health(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path != "/healthz":
            return None
        ready = json.dumps({"ready": True, "ckpt_path": self._model.metadata["ckpt_path"]})
        return connection.respond(HTTPStatus.OK, ready if self._is_loongforge else "OK\n")

    def talk(self, connection: ServerConnection) -> None:
        own = uuid.uuid4().hex  # episodes are told apart by connection too, so that equal ids never meet
        with contextlib.suppress(ConnectionClosed):
            connection.send(pack(self._greeting))
            try:
                for frame in connection:
                    answer = self._answer_loongforge if self._is_loongforge else self._answer_openpi
                    connection.send(pack(answer(unpack(frame), own)))
            except WireError as error:  # both projects send a text frame, and close
                connection.send(f"Bad request: {error}.")
                connection.close(CloseCode.INTERNAL_ERROR)

    def _answer_openpi(self, request: dict[Any, Any], own: str) -> dict[str, Any]:
        keys = self._model.keys
        if missing := [key for key in keys if key not in request]:
            raise WireError(f"it lacks {', '.join(missing)}")
        *images, state = (request[key] for key in keys)
        actions, milliseconds = self._predict(request, own, images, state, _field(request, "prompt", ""))
        return {"actions": actions, "server_timing": {"infer_ms": milliseconds}}

    def _answer_loongforge(self, request: dict[Any, Any], own: str) -> dict[str, Any]:
        kind = "protocol_error"
        answered = {"status": "ok", "ok": True}
        body: dict[str, Any] = {}
        try:
            asked, payload = _field(request, "type", "infer"), _field(request, "payload", request)
            if (version := _field(request, "protocol_version", LOONGFORGE_VERSION)) != LOONGFORGE_VERSION:
                raise WireError(f"protocol_version mismatch: {version:.20} != {LOONGFORGE_VERSION}")
            kinds = {
                "ping": "pong",
                "reset": "reset",
                "infer": "inference_result",
                "predict_action": "inference_result",
            }
            if (kind := kinds.get(asked, "unknown")) == "unknown":
                raise WireError(f"Unsupported message type {asked!r:.40}")
            body = {} if kind == "pong" else {"data": (self._reset if kind == "reset" else self._infer)(payload, own)}
        except WireError as error:
            answered, body = {"status": "error", "ok": False}, {"error": {"message": str(error)}}
        echo = request.get("request_id")
        return answered | {"type": kind, "request_id": echo if isinstance(echo, str) else "default"} | body

    def _reset(self, payload: dict[Any, Any], own: str) -> dict[str, Any]:
        if not (episode := _field(payload, "episode_id", "")):
            raise WireError("episode_id required")
        with self._lock:
            self._model.forget(own + episode)
        return {"episode_id": episode}

    def _infer(self, payload: dict[Any, Any], own: str) -> dict[str, Any]:
        actions, milliseconds = self._predict(payload, own, _field(payload, "images", []), payload.get("state"))
        name = f"mjxbigym-{payload.get('episode_id', 'default')}-{payload.get('episode_step', 0)}"
        rows = None if _field(payload, "return_action_chunk", False) else 1
        return {"actions": actions[:rows], "inference_latency_ms": milliseconds, "request_id": name}

    def _predict(
        self, fields: dict[Any, Any], own: str, images: Sequence[object], state: object, prompt: str = ""
    ) -> tuple[np.ndarray, float]:
        episode, seed = own + _field(fields, "episode_id", "default"), _field(fields, "seed", 0) % 2**32
        step = _field(fields, "episode_step", 0) if "episode_step" in fields else None
        with self._lock:
            started = time.perf_counter()
            try:
                actions = self._model.predict(Question(episode, step, seed, images, state, prompt))
            except WireError:
                raise
            except Exception as error:
                _LOG.exception("The model failed")
                raise WireError("the model failed; the server's log says why") from error
            return actions, 1000 * (time.perf_counter() - started)


@contextlib.contextmanager
def serving(model: Model, protocol: str, host: str, ports: Sequence[int]) -> Iterator[list[int]]:
    """Listens on each of `ports`, where 0 takes a free one, and yields their numbers. All answer `GET /healthz`."""
    service = _Service(model, protocol)
    with contextlib.ExitStack() as stack:
        servers: list[Server] = [
            stack.enter_context(
                serve(
                    service.talk,
                    host,
                    port,
                    process_request=service.health,
                    origins=[None],  # a browser always sends one, so no web page can reach the model
                    max_size=MOST_BYTES,
                    max_queue=1,
                    compression=None,
                    ping_interval=None,
                    close_timeout=1,
                    logger=QUIET,
                )
            )
            for port in ports
        ]
        for server in servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()
        yield [server.socket.getsockname()[1] for server in servers]


def _field(message: dict[Any, Any], key: str, default: Any) -> Any:
    """It must be of the default's type."""
    value = message.get(key, default)
    if not isinstance(value, type(default)) or (isinstance(value, str) and len(value) > 1000):
        raise WireError(f"{key} must be a {type(default).__name__}, of modest size")
    return value
