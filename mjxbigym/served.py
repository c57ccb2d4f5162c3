"""What `mjxbigym serve` serves: one of our checkpoints, or a mock. `conf/serve.yaml` explains the settings."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mjxbigym import actions
from mjxbigym.agents.agent import stored_agent_config
from mjxbigym.agents.planner import Planner
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.devices import Devices
from mjxbigym.errors import UserError, check_choice, check_within
from mjxbigym.evaluation.trained import changed_acting, explain_changed_acting
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.runs import find_runs
from mjxbigym.serving.client import PROTOCOLS
from mjxbigym.serving.codec import WireError
from mjxbigym.serving.mapping import check_observation
from mjxbigym.serving.server import Model
from mjxbigym.tasks import get_task
from mjxbigym.types import Observation

_MOST_EPISODES = 1024  # that are remembered at once
_MOCK_ROWS = 50


@dataclass
class ServeConfig:
    run: str | None
    checkpoint: int | None
    on_change: str
    mock: str | None
    protocol: str
    host: str
    port: int
    health_port: int | None

    def __post_init__(self) -> None:
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_choice("on_change", self.on_change, ["stop", "keep"])
        check_within("port", self.port, 0, 65535)
        check_within("health_port", self.health_port or 0, 0, 65535)
        if (self.run is None) == (self.mock is None) or (self.mock and self.checkpoint is not None):
            raise UserError("Give either run=<a run's folder>, with a checkpoint= if you like, or mock=<a task>.")

    def model(self) -> Model:
        if self.mock:
            return Mock(self.mock)
        return Trained(Path(self.run or "").expanduser(), self.checkpoint, self.on_change)


class Mock:
    """Takes any observation, and stands still. Evaluations keep it out of their tables."""

    def __init__(self, task: str):
        size = len(actions.action_ranges(get_task(task).torso_pitch)[0])
        self._chunk = np.tile(actions.standing_action(size), (_MOCK_ROWS, 1))
        self.metadata: dict[str, Any] = {"mock": True, "ckpt_path": "mock://mjxbigym", "action_dim": size}

    def predict(self, episode: str, step: int | None, seed: int, images: Sequence[object], state: object) -> np.ndarray:
        return self._chunk

    def forget(self, episode: str) -> None:
        pass


class Trained:
    """Keeps each episode's frames and plans, as direct scoring does, so it must be asked at every step."""

    def __init__(self, root: Path, checkpoint: int | None, on_change: str = "stop"):
        (folder, record), *others = find_runs(root, "run").items()
        if others:
            raise UserError(f"{root} holds {len(others) + 1} runs. Point run= at one, such as {folder}.")
        with Checkpoints(folder) as saved:
            steps = saved.steps()
            step = max(steps, default=0) if checkpoint is None else checkpoint
            if step not in steps:
                raise UserError(f"{folder} has no checkpoint {step}. It has: {', '.join(map(str, steps)) or 'none'}.")
            self._weights = _, scaling = saved.load(step)
        config, self._blank = record.config, record.config["blank_cameras"]
        agent = stored_agent_config(config["agent"])
        if on_change == "stop" and changed_acting(folder, record, agent):
            raise UserError(explain_changed_acting(folder, record))
        self._planner = Planner(agent, len(scaling.action_low), _MOST_EPISODES, Devices(), at_once=1)
        self._state_size, self._slots = len(scaling.state_mean), OrderedDict[str, int]()
        self.metadata: dict[str, Any] = {
            "ckpt_path": f"{record.name}/{record.id[:8]}/{step}",
            "action_dim": len(scaling.action_low),
            "mjxbigym": {key: config[key] for key in ("task", "wbc")},
        }
        black = [np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)] * len(CAMERAS)
        self.predict("", 0, 0, black, np.zeros(self._state_size))  # compiles, before the server says it is ready

    def predict(self, episode: str, step: int | None, seed: int, images: Sequence[object], state: object) -> np.ndarray:
        check_observation(images, state, IMAGE_SIZE, self._state_size)
        if step and episode not in self._slots:
            raise WireError("this episode's earlier steps are not known here; an episode keeps to one connection")
        if step == 0 or episode not in self._slots:
            self._begin(episode, seed)
        self._slots.move_to_end(episode)
        seen = np.array(images, np.uint8) * np.uint8(not self._blank), np.array(state, np.float32)

        def observe(group: np.ndarray, wanted: np.ndarray) -> Observation:
            return Observation(*(np.repeat(part[None], len(group), axis=0) for part in seen))  # type: ignore[arg-type]

        return self._planner.act(*self._weights, np.array([self._slots[episode]]), observe)

    def forget(self, episode: str) -> None:
        self._slots.pop(episode, None)

    def _begin(self, episode: str, seed: int) -> None:
        """When all slots are taken, that of the episode longest silent is reused."""
        self.forget(episode)
        if len(self._slots) == _MOST_EPISODES:
            self._slots.popitem(last=False)
        self._slots[episode] = min(set(range(_MOST_EPISODES)) - set(self._slots.values()))
        self._planner.begin(self._slots[episode], seed)
