"""The tasks as Gymnasium environments, with upstream's keys and layout. Importing it registers `mjxbigym/<task>-v0`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import Env, EnvState, make
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.errors import UserError, check_choice, check_count
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, EVALUATION_SEEDS, IMAGE_SIZE, Outcome
from mjxbigym.tasks import TASKS
from mjxbigym.tasks.task import Task
from mjxbigym.types import select

Seen = dict[str, np.ndarray]
_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}


class FrameStack:
    """Of a batch, oldest first and with channels first. An episode's first frame is repeated."""

    def __init__(self, frames: int):
        self._frames, self._stack = frames, dict[str, np.ndarray]()

    def push(self, rgb: np.ndarray, state: np.ndarray, fresh: np.ndarray) -> Seen:
        for key, new, axis in (("rgb", np.moveaxis(rgb, -1, 2), 2), ("state", state, 1)):
            repeated = np.concatenate([new] * self._frames, axis)
            older = np.split(self._stack.get(key, repeated), [new.shape[axis]], axis)[1]
            self._stack[key] = np.concatenate([older, new], axis)
            self._stack[key][fresh] = repeated[fresh]
        return {key: rows.copy() for key, rows in self._stack.items()}


class _Batch:
    """What the single and the vector environment share."""

    def __init__(self, env: Env, frame_stack: int, render_mode: str | None):
        check_count("frame_stack", frame_stack)
        check_choice("render_mode", render_mode or "rgb_array", _METADATA["render_modes"])
        self.env, self._frames, self._stack = env, frame_stack, FrameStack(frame_stack)
        self.state: EnvState | None = None
        self.substrate, self._select = fingerprint(env), jax.jit(select)
        rgb = Box(0, 255, (len(CAMERAS), 3 * frame_stack, IMAGE_SIZE, IMAGE_SIZE), np.uint8)
        self.observation_space: gymnasium.Space[Any] = Dict(
            rgb=rgb, state=Box(-np.inf, np.inf, (env.state_size * frame_stack,), np.float32)
        )
        self.action_space = Box(-1, 1, (env.action_size,), np.float32)

    def advance(self, action: np.ndarray | None, seeds: Sequence[int | None]) -> tuple[Seen, dict[str, np.ndarray]]:
        """Slots that have a seed start afresh, and the others take their action."""
        fresh, state = np.array([seed is not None for seed in seeds]), self.state
        if action is not None:
            if state is None:
                raise gymnasium.error.ResetNeeded("Call reset before step.")
            state = self.env.step(state, action)
        if begun := [seed for seed in seeds if seed is not None]:
            starts = self.env.reset(begun[0] if seed is None else seed for seed in seeds)  # equal seeds warm up once
            state = starts if state is None else self._select(fresh, starts, state)
        assert state is not None
        self.state, seen = state, jax.device_get(self.env.observe(state))
        self.head = np.array(seen.rgb[:, 0])
        facts = {name: np.array(getattr(state, name)) for name in ("reward", "terminated", "truncated", "fell")}
        outcome = (
            np.array(state.outcome) if (facts["terminated"] | facts["truncated"]).any() else np.zeros(len(fresh), int)
        )
        return self._stack.push(np.asarray(seen.rgb), np.asarray(seen.state), fresh), facts | {"outcome": outcome}

    def info(self, facts: dict[str, np.ndarray], slot: int, fresh: bool) -> dict[str, Any]:
        outcome = Outcome(int(facts["outcome"][slot]))
        info = {"success": outcome == Outcome.SUCCESS, "fell": bool(facts["fell"][slot]), "event_progress": 0.0}
        info["discount"] = float(not facts["terminated"][slot])
        reason = "timeout" if facts["truncated"][slot] else None
        ending = (
            {} if outcome == Outcome.RUNNING else {"termination": outcome.name.lower(), "truncation_reason": reason}
        )
        return info | ending | ({"substrate": dict(self.substrate)} if fresh else {})

    def get_demos(
        self,
        num_demos: int = -1,
        only_successful: bool = False,
        decode_images: bool = True,
        source: str = "scripted",
        path: str | None = None,
    ) -> list[dict[str, Any]]:
        """The first `num_demos` demonstrations, or all. `action[i]` leads from observation i to i + 1."""
        if num_demos != -1:
            check_count("num_demos", num_demos, least=0)
        demos = DemosConfig(source, None if num_demos == -1 else num_demos, path).load(self.env)[0] if num_demos else []
        return [self._as_arrays(demo, decode_images) for demo in demos if demo.reward > 0 or not only_successful]

    def _as_arrays(self, demo: Episode, with_images: bool) -> dict[str, Any]:
        rows = np.maximum(np.arange(len(demo) + 1)[:, None] + np.arange(1 - self._frames, 1), 0)
        obs = {"state": np.array(self.env.sensors.proprioception(demo.qpos, demo.qvel))[rows].reshape(len(rows), -1)}
        if with_images:
            rgb = np.concatenate([seen.rgb for seen in demo.draw(self.env, self.env.observe)])
            obs["rgb"] = rgb[rows].transpose(0, 2, 1, 5, 3, 4).reshape(len(rows), len(CAMERAS), -1, *rgb.shape[2:4])
        last, ends = np.arange(len(demo)) == len(demo) - 1, demo.terminated(self.env.task.time_limit)
        steps = {"action": demo.action, "reward": np.float32(last * demo.reward)}
        return {
            "obs": obs,
            **steps,
            "terminated": last & ends,
            "truncated": last & (not ends),
            "success": demo.reward > 0,
        }


def _draw_seed(rng: np.random.Generator) -> int:
    """Never one that is kept for scoring."""
    return int(rng.integers(EVALUATION_SEEDS.stop, 2**32))


class GymEnv(gymnasium.Env[Seen, np.ndarray]):
    metadata = _METADATA

    def __init__(self, task: str | Task, frame_stack: int = 1, render_mode: str | None = "rgb_array", **settings: Any):
        self._batch = _Batch(make(task, 1, **settings), frame_stack, render_mode)
        self.render_mode = render_mode
        self.observation_space = self._batch.observation_space
        self.action_space = self._batch.action_space
        self.get_demos, self.batched = self._batch.get_demos, self._batch.env

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, dict[str, Any]]:
        """A `seed` gives upstream's layout for that seed."""
        super().reset(seed=seed)
        seen, facts = self._batch.advance(None, [_draw_seed(self.np_random) if seed is None else seed])
        return {key: rows[0] for key, rows in seen.items()}, self._batch.info(facts, 0, fresh=True)

    def step(self, action: np.ndarray) -> tuple[Seen, float, bool, bool, dict[str, Any]]:
        seen, facts = self._batch.advance(np.asarray(action)[None], [None])
        ending = float(facts["reward"][0]), bool(facts["terminated"][0]), bool(facts["truncated"][0])
        return {key: rows[0] for key, rows in seen.items()}, *ending, self._batch.info(facts, 0, fresh=False)

    def render(self) -> Any:
        """The head camera's image."""
        return self._batch.head[0].copy() if self.render_mode else None


class GymVectorEnv(VectorEnv[Seen, np.ndarray, np.ndarray]):
    """One batch, not several environments. A slot whose episode has ended is reset by the next step."""

    metadata: ClassVar[dict[str, Any]] = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self,
        task: str | Task,
        num_envs: int = 1,
        frame_stack: int = 1,
        render_mode: str | None = "rgb_array",
        **settings: Any,
    ):
        self._batch = _Batch(make(task, num_envs, **settings), frame_stack, render_mode)
        self.render_mode = render_mode
        self.single_observation_space = self._batch.observation_space
        self.single_action_space, self.num_envs = self._batch.action_space, num_envs
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.get_demos, self.batched = self._batch.get_demos, self._batch.env
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Seen, dict[str, Any]]:
        """With one `seed`, slot i gets `seed` + i."""
        if options:
            raise UserError(f"reset takes no options, but was given {', '.join(options)}. Slots reset by themselves.")
        if seed is None:
            seeds = [_draw_seed(self.np_random) for _ in range(self.num_envs)]
        else:
            seeds = [int(s) for s in (seed + np.arange(self.num_envs) if isinstance(seed, int | np.integer) else seed)]
            self._np_random, self._np_random_seed = np_random(seeds[0])
        seen, *_, info = self._advance(None, seeds)
        return seen, info

    def step(self, actions: np.ndarray) -> tuple[Seen, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        return self._advance(actions, [_draw_seed(self.np_random) if ended else None for ended in self._ended])

    def render(self) -> Any:
        return tuple(self._batch.head.copy()) if self.render_mode else None

    def _advance(
        self, actions: np.ndarray | None, seeds: Sequence[int | None]
    ) -> tuple[Seen, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        (seen, facts), infos = self._batch.advance(actions, seeds), dict[str, Any]()
        for slot, seed in enumerate(seeds):
            infos = self._add_info(infos, self._batch.info(facts, slot, fresh=seed is not None), slot)
        self._ended = facts["terminated"] | facts["truncated"]
        return seen, facts["reward"], facts["terminated"], facts["truncated"], infos


def make_gym(task: str | Task, frame_stack: int = 1, **settings: Any) -> GymEnv:
    """`settings` are those of `mjxbigym.make`, such as `engine` and `wbc`."""
    return GymEnv(task, frame_stack, **settings)


def make_gym_vector(task: str | Task, num_envs: int, frame_stack: int = 1, **settings: Any) -> GymVectorEnv:
    return GymVectorEnv(task, num_envs, frame_stack, **settings)


for _name in TASKS:
    gymnasium.register(
        f"mjxbigym/{_name}-v0",
        f"{__name__}:GymEnv",
        vector_entry_point=f"{__name__}:GymVectorEnv",
        kwargs={"task": _name},
    )
