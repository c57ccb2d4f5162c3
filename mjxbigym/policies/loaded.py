"""A checkpoint in Python: a callable from Gymnasium's observations to actions."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import EnvConfig, actions
from mjxbigym.errors import UserError, check_choice
from mjxbigym.policies.actor import ActorCarry
from mjxbigym.policies.content import changed_acting, explain_changed_acting, stored_actor
from mjxbigym.policies.learned import physical_actions
from mjxbigym.runs.checkpoints import choose_step, load_weights
from mjxbigym.runs.record import find_run
from mjxbigym.runtime.tracing import default_options
from mjxbigym.types import Observation

_CHANNELS = {"rgb": 3, "depth": 1}


def trained_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of `make` that a run with this `config` is played with, on any engine and unperturbed."""
    usual = vars(EnvConfig())
    return {name: config.get(name, usual[name]) for name in usual if name not in ("engine", "max_contacts", "perturb")}


class LoadedPolicy:
    """It keeps its own frame stack and plans, so call it once for each step, and `reset` it for each episode."""

    @default_options()
    def __init__(self, run: str | Path, checkpoint: int | None = None, on_change: str = "stop"):
        check_choice("on_change", on_change, ["stop", "keep"])
        self.folder, self.record = find_run(Path(run).expanduser(), "run")
        self.checkpoint = choose_step(self.folder, checkpoint)
        self.task: str = self.record.config["task"]
        self.settings = trained_settings(self.record.config)
        self._weights = load_weights(self.folder, self.checkpoint)
        self.actor = stored_actor(self.record, self._weights.normalizer)
        if on_change == "stop" and changed_acting(self.folder, self.record):
            raise UserError(explain_changed_acting(self.folder, self.record))
        self._act = jax.jit(partial(physical_actions, self.actor), static_argnames="replan")
        self._ranges = actions.action_ranges(torso_pitch=self.actor.action_size > 20)
        self.reset()

    def reset(self, mask: ArrayLike | None = None, seed: ArrayLike = 0) -> None:
        """Begin a new episode, or one in each slot of `mask`. A policy that samples draws from its episode's `seed`."""
        if mask is None or self._carry is None:
            self._carry: ActorCarry | None = None
            self._seeds = np.asarray(seed, np.uint32)
            self._steps: np.ndarray = np.zeros((), np.int32)
        else:
            self._seeds = np.where(mask, np.asarray(seed, np.uint32), self._seeds)
            self._steps = np.where(mask, np.int32(0), self._steps)

    @default_options()
    def __call__(self, observation: Mapping[str, ArrayLike]) -> np.ndarray:
        """Return an action in [-1, 1], or one for each row of a vector environment's observation."""
        is_batch = np.ndim(observation["state"]) == 2
        obs = self._newest_frame(
            {key: np.asarray(rows)[... if is_batch else None] for key, rows in observation.items()}
        )
        size = len(obs.state)
        carry = self.actor.init(size) if self._carry is None else self._carry
        if len(carry.stack.state) != size:
            raise UserError(f"The policy is playing {len(carry.stack.state)} episodes, not {size}. Call reset() first.")
        seeds, steps = (np.broadcast_to(values, size) for values in (self._seeds, self._steps))
        self._carry, physical = self.physical_actions(carry, obs, seeds, steps)
        self._steps = steps + 1
        action = np.clip(actions.normalize(physical, *self._ranges), -1, 1)
        return action if is_batch else action[0]

    def physical_actions(
        self, carry: ActorCarry, obs: Observation, seeds: np.ndarray, steps: np.ndarray
    ) -> tuple[ActorCarry, np.ndarray]:
        """Act in episodes that have taken these `steps`, with the arithmetic of scoring. It remembers nothing."""
        replan = bool((steps % self.actor.config.horizon.executed == 0).any())
        carry, physical = self._act(self._weights, (carry, obs, seeds, steps), np.ones(len(steps), bool), replan=replan)
        return carry, np.asarray(physical)

    def _newest_frame(self, rows: Mapping[str, np.ndarray]) -> Any:
        """The environment may stack any number of frames."""
        spec = self.actor.spec
        frames = max(rows["state"].shape[-1] // spec.state_size, 1)
        keys = ["rgb"] * bool(spec.cameras) + ["depth"] * spec.depth
        wanted = {key: (spec.cameras, frames * _CHANNELS[key], *spec.image_shape) for key in keys}
        for key, shape in (wanted | {"state": (frames * spec.state_size,)}).items():
            if (given := rows[key].shape[1:] if key in rows else "nothing") != shape:
                raise UserError(
                    f"The policy takes {key} of shape {shape}, and was given {given}. "
                    "Make its environment with make_gym(policy.task, **policy.settings)."
                )
        images = {key: np.moveaxis(rows[key][:, :, -_CHANNELS[key] :], 2, -1) for key in keys}
        if spec.cameras and images["rgb"].dtype != np.uint8:
            raise UserError(f"The policy takes rgb as uint8 from 0 to 255, not as {images['rgb'].dtype}.")
        rgb = images.get("rgb", np.zeros((len(rows["state"]), 0, *spec.image_shape, 3), np.uint8))
        parts: Any = (
            rgb * np.uint8(not self.settings["blank_cameras"]),
            np.float32(rows["state"][:, -spec.state_size :]),
        )
        return Observation(*parts, images.get("depth"))  # type: ignore[call-arg]


def load_policy(run: str | Path, checkpoint: int | None = None, on_change: str = "stop") -> LoadedPolicy:
    """Load a run's last checkpoint, or this one, as a callable for `make_gym` and `score`. See `docs/gymnasium.md`."""
    return LoadedPolicy(run, checkpoint, on_change)
