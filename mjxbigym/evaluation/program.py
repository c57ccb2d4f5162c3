"""A program as a policy. Each slot has a process of its own."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from mjxbigym.env import Env
from mjxbigym.errors import UserError, check_choice, check_within
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.entrants import Entrant, make_entry
from mjxbigym.identity import digest
from mjxbigym.programs.content import TEMPLATE, Program
from mjxbigym.programs.development import spent_in
from mjxbigym.programs.interface import CALLS, Interface
from mjxbigym.programs.process import ProgramError, ProgramProcess
from mjxbigym.rollout import Account, Policy, normalize_on_host
from mjxbigym.state import EnvState

_REPEATED = 10  # episodes, as upstream
_START_UP = 30  # s more for the first call in a process, which loads Python and the program


@dataclass
class ProgramConfig(PolicyConfig):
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
        if self.file.suffix != ".py" or not self.file.is_file():
            raise UserError(f"There is no program {self.path}. Set policy.path to a Python file that defines Policy.")
        if self.file.read_bytes().split() == TEMPLATE.read_bytes().split():
            raise UserError(
                f"{self.path} is still the template, which is not scored. policy=idle only stands still too."
            )

    @property
    def file(self) -> Path:
        return Path(self.path).expanduser().resolve()

    def batches(self, config: EvaluateConfig, env: Env) -> Iterator[list[Entrant]]:
        program, method = Program(self.file), f"{self.label} ({self.interface})"
        spent = None if self.development is None else spent_in(Path(self.development).expanduser(), env.task.name)
        entry = make_entry(
            config,
            env,
            method,
            digest([program.digest, self.call_timeout, self.episode_timeout]),
            run=f"{method}/seed_{self.training_seed}",
            budget_unit=None if spent is None else "interactions",
            interactions=spent or 0,
        )
        entry.departures.extend(["interface=tools (paper: strict)"] * (self.interface != "strict"))
        env.engine.repeat_exactly()  # so that only the program can fail the repeat check
        log = Path(config.out).expanduser() / "program.log"
        yield [Entrant(entry, env, lambda _: ProgramPolicy(env, self, log, program), alone=True, repeated=_REPEATED)]


class ProgramPolicy(Policy):
    """A program that fails loses that episode and its process. The slot's next episode gets a new one."""

    def __init__(self, env: Env, config: ProgramConfig, log: Path, program: Program):
        self._env, self._config, self._log, self._program = env, config, log, program
        self._threads = ThreadPoolExecutor(joblib.cpu_count())  # more would make programs wait within their timeouts
        self._processes: dict[int, ProgramProcess] = {}
        self._episodes: dict[int, tuple[Interface, Account]] = {}

    def begin(self, slot: int, seed: int) -> None:
        self._episodes[slot] = Interface(self._env, self._config.interface), Account(seconds=0.0)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        return normalize_on_host(
            self._env, list(self._threads.map(lambda slot: self._step(state, slot), slots.tolist()))
        )

    def account(self, slot: int) -> Account:
        return self._episodes[slot][1]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.stop()

    def _step(self, state: EnvState, slot: int) -> np.ndarray:
        interface, account = self._episodes[slot]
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
            account.error_type, account.error_message = error.kind, str(error)
            if error.kind == "missing_import":  # this machine's fault, and every episode would meet it
                account.counts, self.broken = False, True
            if slot in self._processes:
                self._processes.pop(slot).stop()
            return np.full(self._env.action_size, np.nan)

    def _call(self, slot: int, method: str, obs: dict[str, object]) -> object:
        config, (interface, account) = self._config, self._episodes[slot]
        if starting := slot not in self._processes:
            self._program.check_unchanged()
            self._processes[slot] = ProgramProcess(config.file, self._log)
        left = config.episode_timeout - (account.seconds or 0)
        try:
            result, seconds = self._processes[slot].call(
                method, obs, interface, min(config.call_timeout, left) + _START_UP * starting
            )
        except ProgramError as error:
            if error.kind == "policy_timeout" and left < config.call_timeout:
                raise ProgramError("episode_timeout", f"Its calls took over {config.episode_timeout:g} s.") from error
            raise
        account.seconds = (account.seconds or 0) + seconds * (not starting)
        return result
