"""The environment in which a program is developed, metered like a learner."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mjxbigym.env import EnvState, make
from mjxbigym.errors import UserError
from mjxbigym.policies.program.interface import Interface
from mjxbigym.policies.program.tools import Tools
from mjxbigym.protocol import BUDGET, EVALUATION_SEEDS, WARMUP_STEPS, Outcome
from mjxbigym.rollout.host_loop import normalize_on_host
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.locks import locked

FORMAT_VERSION = 1
METER = "budget.json"


@dataclass(frozen=True)
class Trial:
    success: bool
    length: int
    termination: str


class DevelopmentEnv:
    """A step costs 1, a reset 200, and images nothing. All that use one `folder` share its count, which lasts."""

    def __init__(
        self,
        task: str,
        folder: str | Path,
        interface: str = "strict",
        budget: int = BUDGET,
        *ordered: Any,
        **settings: Any,
    ):
        """The other arguments are the settings of `make` that follow `engine`."""
        self._env = make(task, 1, "native", *ordered, **settings)
        self._env.config.require_usual_observations("A program asks for the images that it wants")
        self._kind = interface
        self._interface = Interface(self._env, interface)
        self._state: EnvState | None = None
        self._folder = Path(folder).expanduser()
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder / ".lease"):
            if not (self._folder / METER).exists():
                self._write(Budget(budget, "interactions"))
            if (limit := _read(self._folder, self._env.task.name).limit) != budget:
                raise UserError(f"{folder} was begun with budget={limit}. Give that, or use another folder.")
        self.tools = Tools(self._ask)

    @property
    def remaining(self) -> int:
        budget = _read(self._folder, self._env.task.name)
        return budget.limit - budget.spent

    def reset(self, seed: int) -> dict[str, Any]:
        """Returns the program's `obs`."""
        self._env.lay_out(seed)  # a bad seed costs nothing
        if int(seed) in EVALUATION_SEEDS:
            first, last = EVALUATION_SEEDS[0], EVALUATION_SEEDS[-1]
            raise UserError(f"Seeds {first} to {last} are kept for scoring. Develop on others, such as 1 to 60.")
        self._pay(WARMUP_STEPS)
        self._state = self._env.reset([seed])
        self._interface = Interface(self._env, self._kind)
        return self._interface.look(self._state, 0)

    def step(self, action: object) -> tuple[dict[str, Any], Trial | None]:
        """Takes physical units. Returns the next `obs` and, once the episode has ended, how it went."""
        if self._state is None or self._state.done[0]:
            raise UserError("No episode is in progress. Call reset(seed).")
        physical = self._interface.accept(action)
        self._pay(1)
        self._state = self._env.drive(self._state, normalize_on_host(self._env, physical[None]))
        obs = self._interface.look(self._state, 0)
        outcome = Outcome(int(self._state.outcome[0])) if self._state.done[0] else None
        return obs, None if outcome is None else Trial(outcome == Outcome.SUCCESS, obs["t"], outcome.name.lower())

    def run(self, policy: Any, seed: int) -> Trial:
        """Play one episode of a `Policy`, in this process."""
        obs = self.reset(seed)
        trial = None
        policy.reset(obs, self.tools)
        while trial is None:
            obs, trial = self.step(policy.act(obs, self.tools))
        return trial

    def _ask(self, name: str, arguments: list[Any]) -> Any:
        if self._state is None and name != "info":
            raise UserError("No episode is in progress. Call reset(seed).")
        return self._interface.call(name, arguments)

    def _pay(self, interactions: int) -> None:
        """Before the work is done, so that no crash gets it for free."""
        with locked(self._folder / ".lease"):
            self._write(_read(self._folder, self._env.task.name).pay(interactions))

    def _write(self, budget: Budget) -> None:
        with replacing(self._folder / METER) as partial:
            partial.write_text(
                json.dumps({"format_version": FORMAT_VERSION, "task": self._env.task.name, **asdict(budget)})
            )


def spent_in(folder: Path, task: str) -> int:
    return _read(folder, task).spent


def _read(folder: Path, task: str) -> Budget:
    try:
        fields = json.loads((folder / METER).read_bytes())
        version, theirs = fields.pop("format_version"), fields.pop("task")
        budget = Budget(**fields) if version <= FORMAT_VERSION else None
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{folder / METER} is missing or damaged. Restore it, or use another folder.") from error
    if budget is None:
        raise UserError(f"{folder} was written by a newer mjxbigym. Upgrade to read it.")
    if theirs != task:
        raise UserError(f"{folder} counts the steps of {theirs}. Give {task} a folder of its own.")
    return budget
