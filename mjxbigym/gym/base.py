"""What the single and the vector environment share."""

from dataclasses import replace
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Box, Dict
from jax.typing import ArrayLike

from mjxbigym.demos.gym_arrays import as_gym_arrays
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import EnvState, actions, make
from mjxbigym.env.episode import state_vectors
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.env.frame_stack import push_frame
from mjxbigym.env.gym_layout import GymObservation, in_gym_layout
from mjxbigym.errors import UserError, check_choice, check_count
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, Outcome
from mjxbigym.runtime.tracing import default_options
from mjxbigym.tasks import get_task
from mjxbigym.tasks.task import Task
from mjxbigym.types import Normalizer, Observation, select, take

Info = dict[str, Any]
Facts = dict[str, np.ndarray]  # fields of `EnvState`, on the host

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}
_UPSTREAM_NAMES = {"camera_keys": "cameras", "camera_shape": "image_size"}
_ACTION_RANGES = {"paper": actions.action_ranges, "upstream": actions.physical_ranges}


class GymBase:
    """`batched` is the `Env` that does the work."""

    @default_options()
    def __init__(
        self,
        task: str | Task,
        num_envs: int,
        frame_stack: int,
        render_mode: str | None,
        max_episode_steps: int | None = None,
        normalize_low_dim_obs: bool = False,
        action_ranges: str = "paper",
        **settings: Any,
    ):
        check_count("frame_stack", frame_stack)
        check_choice("render_mode", render_mode or "rgb_array", METADATA["render_modes"])
        check_choice("action_ranges", action_ranges, _ACTION_RANGES)
        task = get_task(task)
        self._time_limit = task.time_limit
        if max_episode_steps is not None:
            check_count("max_episode_steps", max_episode_steps)
            task = task if max_episode_steps >= task.time_limit else replace(task, time_limit=max_episode_steps)
        self.batched = make(task, num_envs, **{_UPSTREAM_NAMES.get(key, key): settings[key] for key in settings})
        self.render_mode = render_mode
        self.set_action_stats(*_ACTION_RANGES[action_ranges](task.torso_pitch))
        self._frames = frame_stack
        self._stack = self.batched.spec.zeros(num_envs, frame_stack)
        self._state: EnvState | None = None
        self._normalizes = normalize_low_dim_obs
        self._normalizer: Normalizer | None = None
        self._substrate = fingerprint(self.batched)

    @property
    def state(self) -> EnvState:
        """The state that the next step starts from. It can be read, kept and assigned. It holds no stacked frames."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset first.")
        return self._state

    @state.setter
    def state(self, state: EnvState) -> None:
        if not isinstance(state, EnvState) or state.qpos.shape != (self.batched.num_envs, self.batched.model.nq):
            raise UserError("state takes an EnvState of this task and this number of environments.")
        self._state = state

    @property
    def action_stats(self) -> dict[str, np.ndarray]:
        """The physical values that -1 and +1 stand for."""
        return {"min": self._ranges[0].copy(), "max": self._ranges[1].copy()}

    def set_action_stats(self, low: ArrayLike, high: ArrayLike) -> None:
        """Give -1 and +1 other physical values. The robot's own limits still hold."""
        low, high = np.array(low, np.float32), np.array(high, np.float32)
        size = self.batched.action_size
        if not (low.shape == high.shape == (size,) and np.isfinite([low, high]).all() and (low <= high).all()):
            raise UserError(f"set_action_stats takes two lists of {size} finite values, the lower ends first.")
        self._ranges = low, high

    @default_options()
    def get_demos(
        self,
        num_demos: int = -1,
        only_successful: bool = False,
        decode_images: bool = True,
        source: str = "scripted",
        path: str | None = None,
    ) -> list[dict[str, Any]]:
        """Return the first `num_demos` demonstrations, or all, in the units of this environment."""
        if num_demos != -1:
            check_count("num_demos", num_demos, least=0)
        env = self.batched
        if env.task.time_limit != self._time_limit:  # max_episode_steps does not cut the demonstrations short
            env = env.replace(replace(env.task, time_limit=self._time_limit))
        demos = DemosConfig(source, None if num_demos == -1 else num_demos, path).load(env)[0]
        demos = [demo for demo in demos if demo.reward > 0 or not only_successful]
        if not demos:
            return []
        states = state_vectors(env, demos)
        if self._normalizes:
            self._normalizer = jax.device_get(Normalizer.fit(states, env.action_low, env.action_high))
        each = np.split(
            self._standardised(np.array(states)), np.cumsum([len(demo) + 1 for demo in demos[:-1]], dtype=int)
        )
        demos = [replace(demo, action=actions.rescale(demo.action, self._own_ranges, self._ranges)) for demo in demos]
        return [as_gym_arrays(env, *pair, self._frames, decode_images) for pair in zip(demos, each, strict=True)]

    @property
    def _own_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return actions.action_ranges(self.batched.task.torso_pitch)

    def _accept(self, action: ArrayLike) -> Any:
        return actions.rescale(self.batched.accept(self.state, action), self._ranges, self._own_ranges)

    def _standardised(self, states: np.ndarray) -> np.ndarray:
        if self._normalizer is None:
            return states
        frames = states.reshape(len(states), -1, self.batched.state_size)
        return ((frames - self._normalizer.state_mean) / self._normalizer.state_std).reshape(states.shape)

    @default_options()
    def _look(self, state: EnvState, mask: np.ndarray | None = None) -> tuple[Observation, GymObservation, Facts]:
        """Add a frame of `state` to the stacks of the slots in `mask`, or of all. It changes nothing."""
        stack, *results = _present(
            self._stack, self.batched.observe(state, True if mask is None else mask), state, mask
        )
        obs, facts = jax.tree.map(np.array, results)
        return stack, obs | {"state": self._standardised(obs["state"])}, facts

    def _move_to(self, state: EnvState, mask: np.ndarray | None = None) -> tuple[GymObservation, Facts]:
        self._stack, obs, facts = self._look(state, mask)
        self._state = state
        return obs, facts

    @default_options()
    def _head_images(self) -> np.ndarray:
        state = self.state
        sensors = self.batched.sensors
        if (head := CAMERAS[0]) in self.batched.config.cameras:
            return np.array(self.batched.observe(state).rgb[:, self.batched.config.cameras.index(head)])
        camera = take(sensors.cameras(state.physics), np.s_[:, :1])
        return np.array(sensors.render(state.physics, state.lit, camera, *sensors.spec.image_shape).rgb[:, 0])

    def _spaces(self) -> tuple[gymnasium.Space[Any], Box]:
        """Return the observation space and the action space of one environment."""
        bounds = {"rgb": (0, 255), "depth": (0, np.inf), "state": (-np.inf, np.inf)}
        like = jax.eval_shape(in_gym_layout, self._stack)
        boxes: dict[str, Any] = {key: Box(*bounds[key], rows.shape[1:], rows.dtype) for key, rows in like.items()}
        return Dict(boxes), Box(-1, 1, (self.batched.action_size,), np.float32)

    def _occasional_info(self, facts: Facts, slot: int) -> Info:
        """Return what is said only at the start of an episode, or at its end."""
        if facts["steps"][slot] == 0:
            return {"substrate": dict(self._substrate)}
        if (outcome := Outcome(facts["outcome"][slot])) == Outcome.RUNNING:
            return {}
        reason = "physics_error" if facts["unstable"][slot] else "time_limit" if facts["truncated"][slot] else None
        return {"termination": outcome.name.lower(), "truncation_reason": reason}


@jax.jit
def _present(stack: Observation, obs: Observation, state: EnvState, mask: jax.Array | None) -> tuple[Any, ...]:
    pushed = push_frame(stack, obs, fresh=state.steps == 0)
    stack = pushed if mask is None else select(mask, pushed, stack)
    names = "steps", "reward", "terminated", "truncated", "fell", "unstable", "outcome"
    return stack, in_gym_layout(stack), {name: getattr(state, name) for name in names}


def usual_info(facts: Facts) -> Info:
    return {
        "success": facts["outcome"] == Outcome.SUCCESS,
        "fell": facts["fell"],
        "event_progress": np.full(len(facts["fell"]), None),
        "discount": 1.0 - facts["terminated"],
    }
