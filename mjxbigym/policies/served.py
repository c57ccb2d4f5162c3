"""What `mjxbigym serve` serves: one of our checkpoints, or a mock."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjxbigym.env import actions
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import ActorCarry
from mjxbigym.policies.loaded import LoadedPolicy
from mjxbigym.protocol import CAMERAS
from mjxbigym.serving.mapping import MappingConfig, check_observation
from mjxbigym.serving.server import OpenEpisodes, Question
from mjxbigym.tasks import get_task
from mjxbigym.types import Observation

_PLAIN_KEYS = MappingConfig().resolved().keys
_MOCK_ROWS = 50


class Mock:
    """Takes any observation, and stands still. Evaluations keep it out of their tables."""

    keys = _PLAIN_KEYS

    def __init__(self, task: str):
        size = len(actions.action_ranges(get_task(task).torso_pitch)[0])
        self._chunk = np.tile(actions.standing_action(size), (_MOCK_ROWS, 1))
        self.metadata: dict[str, Any] = {"mock": True, "ckpt_path": "mock://mjxbigym", "action_dim": size}

    def predict(self, question: Question) -> np.ndarray:
        return self._chunk

    def forget(self, episode: str) -> None:
        pass


class _Episode(NamedTuple):
    carry: ActorCarry
    seed: int
    steps: int


class Trained:
    """Keeps each episode's frames and plans, as direct scoring does, so it must be asked at every step."""

    keys = _PLAIN_KEYS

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
        self._episodes = OpenEpisodes[_Episode]()
        self.metadata: dict[str, Any] = {
            "ckpt_path": f"{record.name}/{record.id[:8]}/{policy.checkpoint}",
            "action_dim": actor.action_size,
            "mjxbigym": {key: settings[key] for key in ("task", "wbc")},
        }
        black = [np.zeros((*actor.spec.image_shape, 3), np.uint8)] * len(CAMERAS)
        for step in range(2):  # this compiles, before the server says that it is ready
            self.predict(Question("", step, 0, black, np.zeros(actor.spec.state_size)))

    def predict(self, question: Question) -> np.ndarray:
        images, state = question.images, question.state
        check_observation(images, state, self._actor.spec.image_shape[0], self._actor.spec.state_size)
        carry, seed, steps = self._episodes.recall(question) or _Episode(self._actor.init(1), question.seed, 0)
        rgb = np.array(images, np.uint8)[None, self._cameras] * np.uint8(not self._blank)
        obs = Observation(rgb, np.array([state], np.float32))  # type: ignore[arg-type]
        carry, action = self._policy.physical_actions(
            carry, obs, np.array([seed], np.uint32), np.array([steps], np.int32)
        )
        self._episodes.keep(question.episode, _Episode(carry, seed, steps + 1))
        return action

    def forget(self, episode: str) -> None:
        self._episodes.forget(episode)
