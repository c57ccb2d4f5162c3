"""A program as a policy. Each slot has a process of its own."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.errors import UserError, check_choice, check_within
from mjxbigym.policies.program.content import TEMPLATE, Program
from mjxbigym.policies.program.interface import CALLS, Interface
from mjxbigym.policies.program.process import ProgramError, ProgramProcess
from mjxbigym.rollout.host_loop import Policy, PolicyDiagnostics, normalize_on_host

_START_UP = 30  # s more for the first call in a process, which loads Python and the program


@dataclass
class ProgramSettings:
    """`conf/policy/program.yaml` gives and explains the values."""

    path: str
    interface: str
    label: str
    training_seed: int
    development: str | None
    call_timeout: float
    episode_timeout: float

    def __post_init__(self) -> None:
        check_choice("policy.interface", self.interface, CALLS)
        for name in ("call_timeout", "episode_timeout"):
            check_within(f"policy.{name}", getattr(self, name), 0.001, 10**6)
        if "{task}" in self.path:  # each task's is checked when the name is filled in
            return
        if self.file.suffix != ".py" or not self.file.is_file():
            raise UserError(f"There is no program {self.path}. Set policy.path to a Python file that defines Policy.")
        if self.file.read_bytes().split() == TEMPLATE.read_bytes().split():
            raise UserError(
                f"{self.path} is still the template, which is not scored. policy=idle only stands still too."
            )

    @property
    def file(self) -> Path:
        return Path(self.path).expanduser().resolve()


class ProgramPolicy(Policy):
    """A program that fails loses that episode and its process. The slot's next episode gets a new one."""

    def __init__(self, env: Env, config: ProgramSettings, log: Path, program: Program):
        self._env = env
        self._config = config
        self._log = log
        self._program = program
        self._threads = ThreadPoolExecutor(joblib.cpu_count())  # more would make programs wait within their timeouts
        self._processes: dict[int, ProgramProcess] = {}
        self._episodes: dict[int, tuple[Interface, PolicyDiagnostics]] = {}

    def begin(self, slot: int, seed: int) -> None:
        self._episodes[slot] = Interface(self._env, self._config.interface), PolicyDiagnostics(seconds=0.0)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        return normalize_on_host(
            self._env, list(self._threads.map(lambda slot: self._step(state, slot), slots.tolist()))
        )

    def diagnostics(self, slot: int) -> PolicyDiagnostics:
        return self._episodes[slot][1]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.stop()

    def _step(self, state: EnvState, slot: int) -> np.ndarray:
        interface, diagnostics = self._episodes[slot]
        try:
            if forbidden := self._program.forbidden:
                raise ProgramError("forbidden_import", f"It imports {', '.join(forbidden)}.")
            if (obs := interface.look(state, slot))["t"] == 0:
                self._call(slot, "reset", obs)
            action = self._call(slot, "act", obs)
            try:
                return interface.accept(action)
            except UserError as error:
                raise ProgramError("bad_action", str(error)) from error
        except ProgramError as error:
            diagnostics.error_type = error.kind
            diagnostics.error_message = str(error)
            if error.kind == "missing_import":  # this machine's fault, and every episode would meet it
                diagnostics.counts = False
                self.broken = True
            if slot in self._processes:
                self._processes.pop(slot).stop()
            return np.full(self._env.action_size, np.nan)

    def _call(self, slot: int, method: str, obs: dict[str, object]) -> object:
        config = self._config
        (interface, diagnostics) = self._episodes[slot]
        if starting := slot not in self._processes:
            self._program.check_unchanged()
            self._processes[slot] = ProgramProcess(config.file, self._log)
        left = config.episode_timeout - (diagnostics.seconds or 0)
        try:
            result, seconds = self._processes[slot].call(
                method, obs, interface, min(config.call_timeout, left) + _START_UP * starting
            )
        except ProgramError as error:
            if error.kind == "policy_timeout" and left < config.call_timeout:
                raise ProgramError("episode_timeout", f"Its calls took over {config.episode_timeout:g} s.") from error
            raise
        diagnostics.seconds = (diagnostics.seconds or 0) + seconds * (not starting)
        return result
