"""A policy behind a WebSocket. Each server is one checkpoint."""

import contextlib
import json
import shlex
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from websockets.uri import parse_uri

from mjxbigym.env import Env, EnvState
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.entrants import Entrant, make_entry
from mjxbigym.evaluation.observing import observe_on_host
from mjxbigym.progress import say
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.provenance import digest
from mjxbigym.reports.records import Checkpoint
from mjxbigym.reports.scores import group
from mjxbigym.rollout import Account, Call, Policy, to_normalised
from mjxbigym.serving.client import PROTOCOLS, Connection, ServerError, check_url
from mjxbigym.serving.codec import WireError
from mjxbigym.serving.launch import Launched, is_healthy, is_taken
from mjxbigym.serving.mapping import MappingConfig, Query
from mjxbigym.types import Observation


@dataclass
class RemoteConfig(PolicyConfig):
    url: Any  # one, or a list
    protocol: str
    label: str
    training_seed: int
    checkpoint: Any  # likewise
    connections: int
    command: str | None
    health_url: str | None
    start_timeout: float
    call_timeout: float
    episode_timeout: float
    retries: int
    mapping: MappingConfig

    def __post_init__(self) -> None:
        check_choice("policy.protocol", self.protocol, PROTOCOLS)
        check_within("policy.connections", self.connections, 1, 256)
        check_count("policy.retries", self.retries, least=0)
        for name in ("start_timeout", "call_timeout", "episode_timeout"):
            check_within(f"policy.{name}", getattr(self, name), 0.001, 10**6)
        for checkpoint in _listed(self.checkpoint):
            check_count("policy.checkpoint", checkpoint, least=0)
        for url in _listed(self.url):
            check_url(str(url))
        if self.command is None and self.health_url is not None:
            raise UserError("policy.health_url is for a server that policy.command starts. Leave it out.")
        self.servers()

    def servers(self) -> dict[Checkpoint, list[str]]:
        """The addresses of each checkpoint."""
        urls, numbers = _listed(self.url), _listed(self.checkpoint)
        if self.command is not None:
            self._check_command(self.command, urls, numbers)
            return {number: urls or ["ws://{host}:{port}"] for number in sorted(numbers) or [1]}
        if not urls:
            raise UserError("policy=remote needs policy.url=ws://host:port, or a policy.command that starts a server.")
        numbers = numbers * len(urls) if len(numbers) == 1 else numbers or list(range(1, len(urls) + 1))
        if len(numbers) != len(urls):
            raise UserError(f"policy.checkpoint has {len(numbers)} numbers for {len(urls)} addresses. Give one each.")
        pairs = group(sorted(zip(numbers, urls, strict=True)), lambda pair: pair[0])
        return {number: [url for _, url in served] for number, served in pairs.items()}

    def entrant(self, config: EvaluateConfig, env: Env) -> Entrant:
        mapping = self.mapping
        resolved = asdict(mapping) | {
            "prompt": mapping.prompt_for(env.task.name, env.task.description),
            "state_order": mapping.state_indices(env.state_size, env.action_size),
        }
        say(
            f"mapping={mapping.name}: {', '.join(mapping.cameras)}; the {mapping.state_order} state; "
            f"{resolved['prompt']!r}; {mapping.executed or 'all'} rows of {mapping.action_units} actions, "
            f"with {mapping.arm_actions} arms"
        )
        entry = make_entry(
            config,
            env,
            self.label,
            digest(resolved),
            run=f"{self.label}/seed_{self.training_seed}",
            checkpoints=list(self.servers()),
            provenance={"mapping": resolved},
        )
        if mapping.image_size != IMAGE_SIZE:
            entry.departures.append(f"image_size={mapping.image_size} (paper: {IMAGE_SIZE})")
        log = Path(config.out).expanduser() / "policy_server.log"
        return Entrant(entry, env, partial(RemotePolicy, env, self, log), alone=True, retries=self.retries)

    @staticmethod
    def _check_command(command: str, urls: Sequence[str], numbers: Sequence[int]) -> None:
        try:
            shlex.split(command)
        except ValueError as error:
            raise UserError(f"policy.command cannot be split into words: {error}.") from None
        if len(urls) != (0 if "{port}" in command else 1):
            raise UserError("Give policy.command a {port} to listen on, or else give the one policy.url that it uses.")
        if len(numbers) > 1 and "{checkpoint}" not in command:
            raise UserError("policy.command has no {checkpoint}, so it would serve the same model under each number.")


@dataclass
class _Episode:
    seed: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # no other job's episode can have it
    rows: list[np.ndarray] = field(default_factory=list)  # still to be executed
    clipped: list[float] = field(default_factory=list)
    account: Account = field(default_factory=Account)


class RemotePolicy(Policy):
    """A slot always uses the same connection, and the connections work at the same time."""

    def __init__(self, env: Env, config: RemoteConfig, log: Path, checkpoint: Checkpoint):
        self._env, self._config, self._mapping = env, config, config.mapping
        self._prompt = self._mapping.prompt_for(env.task.name, env.task.description)
        self._order = self._mapping.state_indices(env.state_size, env.action_size)
        self._episodes: dict[int, _Episode] = {}
        self._last_fault = ""
        with contextlib.ExitStack() as stack:
            urls, launched = config.servers()[checkpoint], None
            if config.command is not None:
                launched = Launched(config.command, checkpoint, log)
                urls = [launched.fill(urls[0])]
                if is_taken((uri := parse_uri(urls[0])).host, uri.port):
                    raise UserError(f"Something already listens at {urls[0]}. Stop it, or leave out policy.command.")
                stack.enter_context(launched.running())
            self._urls = (urls * config.connections)[: max(env.num_envs, len(urls))]
            self._threads = stack.enter_context(ThreadPoolExecutor(len(self._urls)))
            self._connections: dict[int, Connection] = {}
            stack.callback(self._hang_up)
            for number, url in enumerate(urls):
                self._connections[number] = self._wait_for(url, launched)
            self.metadata = self._introduce(list(self._connections.values()))
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    def begin(self, slot: int, seed: int) -> None:
        self._episodes[slot] = _Episode(seed)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        due = np.array([slot for slot in slots.tolist() if not self._episodes[slot].rows], int)
        seen = zip(due.tolist(), observe_on_host(self._env, state, due, self._mapping.image_size), strict=True)
        steps = np.asarray(state.steps).tolist()

        def work(number: int, waiting: Sequence[tuple[int, Observation]]) -> None:
            for slot, observation in waiting:
                self._refill(number, self._episodes[slot], steps[slot], observation)

        by_connection = group(seen, lambda item: item[0] % len(self._urls))
        list(self._threads.map(work, by_connection, by_connection.values()))
        given_up = np.full(self._env.action_size, np.nan, np.float32)
        return np.stack([(self._episodes[slot].rows or [given_up]).pop(0) for slot in slots.tolist()])

    def account(self, slot: int) -> Account:
        episode = self._episodes[slot]
        episode.account.clipped_share = float(np.mean(episode.clipped)) if episode.clipped else None
        return episode.account

    def _refill(self, number: int, episode: _Episode, step: int, seen: Observation) -> None:
        """A fault leaves the episode with no rows, which gives it up."""
        config, account, started = self._config, episode.account, time.perf_counter()
        left = config.episode_timeout - (account.seconds or 0)
        try:
            if self.broken or left <= 0:
                raise ServerError("policy_timeout" if left <= 0 else "server_unreachable", self._last_fault)
            connection = self._connection(number)
            reply = connection.infer(self._query(episode, step, seen), min(config.call_timeout, left))
            rows = self._normalised(reply.actions, seen)
        except (ServerError, WireError) as error:
            account.counts, account.error_type = False, getattr(error, "kind", "episode_error")
            account.error_message = self._last_fault = f"{str(error).rstrip('.')}."
            if account.error_type == "policy_timeout" and left < config.call_timeout:
                account.error_type = "episode_timeout"
                account.error_message = (
                    f"An episode's replies took over policy.episode_timeout={config.episode_timeout} s."
                )
            return
        seconds = time.perf_counter() - started
        account.seconds = (account.seconds or 0) + seconds
        account.calls.append(Call(step, reply.request_id, reply.inference_ms, 1000 * seconds))
        episode.clipped.append(float(np.mean(abs(rows) > 1 + 1e-5)))
        episode.rows = list(np.clip(rows, -1, 1))

    def _query(self, episode: _Episode, step: int, seen: Observation) -> Query:
        images, state = self._mapping.images(np.asarray(seen.rgb)), np.asarray(seen.state)[self._order]
        return Query(images, state, self._prompt, episode.id, step, episode.seed)

    def _normalised(self, actions: object, seen: Observation) -> np.ndarray:
        rows = self._mapping.chunk(actions, np.asarray(seen.state), self._env.action_size)
        return to_normalised(self._env, rows) if self._mapping.action_units == "physical" else rows

    def _connection(self, number: int) -> Connection:
        """If it cannot be opened again, or another model answers, no more episodes are begun."""
        if number not in self._connections or not self._connections[number].is_open:
            try:
                self._connections[number] = self._connect(self._urls[number], self._config.call_timeout)
                if _model_of(self._connections[number].metadata) != self._model:
                    raise ServerError("server_unreachable", f"{self._urls[number]} now serves another checkpoint.")
            except ServerError:
                self.broken = True
                raise
        return self._connections[number]

    def _connect(self, url: str, timeout: float) -> Connection:
        return PROTOCOLS[self._config.protocol](url, self._mapping, timeout)

    def _wait_for(self, url: str, launched: Launched | None) -> Connection:
        config, deadline, told = self._config, time.monotonic() + self._config.start_timeout, False
        health = config.health_url or (
            "http://{host}:{health_port}/healthz" if "{health_port}" in str(config.command) else ""
        )
        health = health or (
            "http" + url.removeprefix("ws").rstrip("/") + "/healthz" if config.protocol == "openpi" else ""
        )
        while True:
            try:
                if launched is not None:
                    launched.check_alive()
                    if health and not is_healthy(launched.fill(health)):
                        raise ServerError(
                            "server_unreachable", f"{launched.fill(health)} did not pass its health check."
                        )
                return self._connect(url, max(deadline - time.monotonic(), 0.1))
            except ServerError as error:
                if error.kind == "episode_error":
                    raise
                if time.monotonic() >= deadline:
                    raise UserError(
                        f"No server was ready within policy.start_timeout={config.start_timeout:g} s: {error} "
                        "Episodes that were scored are kept, and the same command plays the rest."
                    ) from error
                if not told:
                    say(f"Waiting up to {config.start_timeout:g} s for {url}.")
                told = True
                time.sleep(0.2)

    def _introduce(self, connections: Sequence[Connection]) -> dict[str, Any]:
        """Try each server on a blank observation before any episode. Returns what the first says of itself."""
        size, env, self._model = self._mapping.image_size, self._env, _model_of(connections[0].metadata)
        blank = Observation(np.zeros((len(CAMERAS), size, size, 3), np.uint8), np.zeros(env.state_size, np.float32))  # type: ignore[arg-type]
        for url, connection in zip(self._urls, connections, strict=False):
            said = connection.metadata
            if _model_of(said) != self._model:
                raise UserError(f"{url} and {self._urls[0]} share a policy.checkpoint, but serve different ones.")
            for key, ours in {"task": env.task.name, "wbc": env.wbc.name, "physics": env.physics}.items():
                if isinstance(trained := said.get("mjxbigym"), dict) and str(theirs := trained.get(key, ours)) != ours:
                    raise UserError(f"{url} serves a checkpoint for {key}={theirs!s:.50}. Evaluate with that.")
            try:
                self._normalised(
                    connection.infer(self._query(_Episode(0), 0, blank), self._config.call_timeout).actions, blank
                )
            except (WireError, ServerError) as error:
                raise UserError(
                    f"A trial request to {url} failed: {str(error).rstrip('.')}. Check policy.mapping."
                ) from error
        return _as_json(connections[0].metadata)

    def _hang_up(self) -> None:
        self.broken = True
        for connection in list(self._connections.values()):
            connection.cut()  # or a stop would wait for a call in progress
            connection.close()


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _model_of(metadata: dict[Any, Any]) -> str:
    return str(metadata.get("ckpt_path"))


def _as_json(metadata: dict[Any, Any]) -> dict[str, Any]:
    """It is recorded with every episode, so a long value is cut short."""
    texts = {str(key): json.dumps(value, default=str, skipkeys=True) for key, value in list(metadata.items())[:100]}
    return {key: json.loads(text) if len(text) <= 1000 else f"{text[:1000]}..." for key, text in texts.items()}
