"""What `mjxbigym serve` serves: one of our checkpoints, or a mock."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjxbigym.env import actions
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import ActorCarry
from mjxbigym.policies.loaded import LoadedPolicy
from mjxbigym.protocol import CAMERAS
from mjxbigym.serving.codec import WireError
from mjxbigym.serving.mapping import check_observation
from mjxbigym.tasks import get_task
from mjxbigym.types import Observation

_MOST_EPISODES = 1024  # that are remembered at once
_MOCK_ROWS = 50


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


class _Episode(NamedTuple):
    carry: ActorCarry
    seed: int
    steps: int


class Trained:
    """Keeps each episode's frames and plans, as direct scoring does, so it must be asked at every step."""

    def __init__(self, root: Path, checkpoint: int | None, on_change: str = "stop"):
        policy = self._policy = LoadedPolicy(root, checkpoint, on_change)
        actor = self._actor = policy.actor
        record = policy.record
        settings = record.config
        if settings.get("depth") or settings.get("privileged") or len(set(actor.spec.image_shape)) > 1:
            raise UserError(
                f"{policy.folder} needs depth, privileged state or oblong images, which the wire protocols do not "
                "carry. Score it directly, with mjxbigym evaluate."
            )
        self._cameras = [CAMERAS.index(name) for name in settings.get("cameras", CAMERAS)]
        self._blank = settings["blank_cameras"]
        self._episodes = OrderedDict[str, _Episode]()
        self.metadata: dict[str, Any] = {
            "ckpt_path": f"{record.name}/{record.id[:8]}/{policy.checkpoint}",
            "action_dim": actor.action_size,
            "mjxbigym": {key: settings[key] for key in ("task", "wbc")},
        }
        black = [np.zeros((*actor.spec.image_shape, 3), np.uint8)] * len(CAMERAS)
        for step in range(2):  # this compiles, before the server says that it is ready
            self.predict("", step, 0, black, np.zeros(actor.spec.state_size))

    def predict(self, episode: str, step: int | None, seed: int, images: Sequence[object], state: object) -> np.ndarray:
        """When too many episodes are open, the one that has been silent longest is forgotten."""
        check_observation(images, state, self._actor.spec.image_shape[0], self._actor.spec.state_size)
        if step and episode not in self._episodes:
            raise WireError("this episode's earlier steps are not known here; an episode keeps to one connection")
        known = None if step == 0 else self._episodes.get(episode)
        carry, seed, steps = known or _Episode(self._actor.init(1), seed, 0)
        rgb = np.array(images, np.uint8)[None, self._cameras] * np.uint8(not self._blank)
        obs = Observation(rgb, np.array([state], np.float32))  # type: ignore[arg-type]
        carry, action = self._policy.physical_actions(
            carry, obs, np.array([seed], np.uint32), np.array([steps], np.int32)
        )
        self._episodes[episode] = _Episode(carry, seed, steps + 1)
        self._episodes.move_to_end(episode)
        if len(self._episodes) > _MOST_EPISODES:
            self._episodes.popitem(last=False)
        return action

    def forget(self, episode: str) -> None:
        self._episodes.pop(episode, None)
