"""Asking servers for chunks of actions, and executing them."""

import contextlib
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import jax
import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.errors import UserError
from mjxbigym.policies.observing import observe_on_host
from mjxbigym.policies.remote.servers import Deployment, Servers
from mjxbigym.policies.remote.settings import RemoteSettings
from mjxbigym.results.scores import group
from mjxbigym.rollout.host_loop import Call, Policy, PolicyDiagnostics, normalize_on_host
from mjxbigym.serving.client import Reply, ServerError
from mjxbigym.serving.codec import WireError
from mjxbigym.serving.mapping import MappingConfig, Query
from mjxbigym.types import Observation, take


@dataclass
class _Episode:
    seed: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # no other job's episode can have it
    rows: list[np.ndarray] = field(default_factory=list)  # still to be executed
    clipped: list[float] = field(default_factory=list)
    diagnostics: PolicyDiagnostics = field(default_factory=PolicyDiagnostics)


class RemotePolicy(Policy):
    """A slot always uses the same connection, and the connections work at the same time."""

    def __init__(self, env: Env, config: RemoteSettings, deployment: Deployment, mapping: MappingConfig):
        self._env = env
        self._config = config
        self.mapping = mapping
        self._episodes: dict[int, _Episode] = {}
        with contextlib.ExitStack() as stack:
            self._threads = stack.enter_context(ThreadPoolExecutor(env.num_envs))
            self._servers = stack.enter_context(Servers(config, mapping, deployment, env.num_envs))
            self.metadata = self._servers.metadata  # what the servers say of themselves
            self._check_task()
            self.first_reply, *_ = [self.trial_reply(number) for number in range(len(self._servers.urls))]
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    def begin(self, slot: int, seed: int) -> None:
        self._episodes[slot] = _Episode(seed)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        due = np.array([slot for slot in slots.tolist() if not self._episodes[slot].rows], int)
        obs = zip(due.tolist(), observe_on_host(self._env, state, due), strict=True)
        steps = np.asarray(state.steps).tolist()

        def work(number: int, waiting: Sequence[tuple[int, Observation]]) -> None:
            for slot, observation in waiting:
                self._refill(number, self._episodes[slot], steps[slot], observation)

        by_connection = group(obs, lambda item: item[0] % self._servers.connections)
        list(self._threads.map(work, by_connection, by_connection.values()))
        self.broken = self._servers.lost
        given_up = np.full(self._env.action_size, np.nan, np.float32)
        return np.stack([(self._episodes[slot].rows or [given_up]).pop(0) for slot in slots.tolist()])

    def diagnostics(self, slot: int) -> PolicyDiagnostics:
        episode = self._episodes[slot]
        episode.diagnostics.clipped_share = float(np.mean(episode.clipped)) if episode.clipped else None
        return episode.diagnostics

    def trial_reply(self, number: int = 0) -> list[float]:
        """Some of the actions with which a server answers a blank observation."""
        blank = take(jax.device_get(self._env.spec.zeros(1)), 0)
        rows = self._normalised(self.try_out(self.mapping, blank, number))
        return np.round(np.array([rows[0], rows.mean(0)], float), 6).ravel().tolist()

    def try_out(self, mapping: MappingConfig, obs: Observation, number: int = 0) -> np.ndarray:
        """Ask about an observation of no episode. Return the rows that `mapping` would execute, in its units."""
        try:
            return self._ask(mapping, number, _Episode(0), 0, obs, self._config.call_timeout)[1]
        except ServerError as error:
            url = self._servers.urls[number]
            advice = "Check policy.mapping." if self._config.dataset else "Give policy.dataset=, or check mapping=."
            raise UserError(f"A trial request to {url} failed. {error} {advice}") from error

    def _normalised(self, rows: np.ndarray) -> np.ndarray:
        return normalize_on_host(self._env, rows) if self.mapping.action_units == "physical" else rows

    def _refill(self, number: int, episode: _Episode, step: int, obs: Observation) -> None:
        """A fault leaves the episode with no rows, which gives it up."""
        config = self._config
        diagnostics = episode.diagnostics
        started = time.perf_counter()
        left = config.episode_timeout - (diagnostics.seconds or 0)
        try:
            if left <= 0:
                raise ServerError("policy_timeout", "")
            reply, rows = self._ask(self.mapping, number, episode, step, obs, min(config.call_timeout, left))
        except ServerError as error:
            diagnostics.counts = False
            diagnostics.error_type = error.kind
            diagnostics.error_message = str(error)
            if error.kind == "policy_timeout" and left < config.call_timeout:
                diagnostics.error_type = "episode_timeout"
                diagnostics.error_message = (
                    f"An episode's replies took over policy.episode_timeout={config.episode_timeout:g} s."
                )
            return
        seconds = time.perf_counter() - started
        rows = self._normalised(rows)
        diagnostics.seconds = (diagnostics.seconds or 0) + seconds
        diagnostics.calls.append(Call(step, reply.request_id, reply.inference_ms, 1000 * seconds))
        episode.clipped.append(float(np.mean(abs(rows) > 1 + 1e-5)))
        episode.rows = list(np.clip(rows, -1, 1))

    def _ask(
        self, mapping: MappingConfig, number: int, episode: _Episode, step: int, obs: Observation, timeout: float
    ) -> tuple[Reply, np.ndarray]:
        """Return the reply, and its rows that are to be executed."""
        state = np.asarray(obs.state)
        sent = state[mapping.state_indices(len(state), self._env.action_size)]
        query = Query(mapping.images(np.asarray(obs.rgb)), sent, str(mapping.prompt), episode.id, step, episode.seed)
        reply = self._servers.connection(number).infer(query, timeout)
        try:
            return reply, mapping.chunk(reply.actions, state, self._env.action_size)
        except WireError as error:
            raise ServerError("episode_error", f"A reply cannot be used: {error}.") from error

    def _check_task(self) -> None:
        trained = self.metadata.get("mjxbigym")
        for key, ours in {"task": self._env.task.name, "wbc": self._env.wbc.name}.items():
            if isinstance(trained, dict) and (theirs := trained.get(key, ours)) != ours:
                raise UserError(
                    f"{self._servers.urls[0]} serves a checkpoint for {key}={theirs!s:.50}. Evaluate with that."
                )
