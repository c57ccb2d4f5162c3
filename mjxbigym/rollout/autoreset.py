"""Environments that start their next episodes by themselves, inside compiled code.

A warm-up costs 200 steps, so a slot restarts from a pool of starts that have had theirs. A few extra worlds ride along
in the batch. They warm up fresh layouts, which then replace the pool's oldest.
"""

import itertools
import math
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from mjxbigym.env import Env, EnvState, actions, make
from mjxbigym.env.environment import Layouts
from mjxbigym.errors import check_count, check_within
from mjxbigym.protocol import WARMUP_STEPS
from mjxbigym.rollout.starts import Pool, Slots, training_seeds, warmed_up
from mjxbigym.runtime.tracing import default_options
from mjxbigym.tasks.task import Task
from mjxbigym.types import take

_LEAST_POOL = 64
_LEAST_LAYOUTS = 4096  # that are drawn on the host, for the extra worlds to go through


class Warming(struct.PyTreeNode):
    """The extra worlds."""

    env: EnvState
    layout: jax.Array  # int32 [], the number of the first one's layout; the others have those that follow
    row: jax.Array  # int32 [], of the pool, where the first will go
    clock: jax.Array  # int32 [], steps of the batch since they began


class AutoResetState(struct.PyTreeNode):
    env: EnvState  # the state to act on next
    final: EnvState  # as the latest step left it, before any restart
    seed: jax.Array  # uint32 [N], of each episode in `env`
    pool: Pool
    warming: Warming | None


class AutoReset:
    """`reset` and `step` are pure, and work under `jit`, `scan` and `vmap`."""

    @default_options()
    def __init__(self, env: Env, seed: int = 0, pool_size: int | None = None, refresh: float = 1 / 32):
        """Making one warms up `pool_size` starts. `refresh` is the extra work spent on fresh ones, as a share."""
        check_count("seed", seed, least=0)
        check_within("refresh", refresh, 0, WARMUP_STEPS)
        self.env = env
        self._arguments = env, seed, pool_size, refresh
        self._extra = env.devices.count * math.ceil(refresh * env.num_envs / env.devices.count)
        self._pace = round(self._extra / (refresh * env.num_envs)) if refresh else 1  # steps for each of theirs
        # With an odd one out, slots that always end together still work their way through the whole pool.
        usual = env.num_envs * math.ceil(max(_LEAST_POOL, 2 * env.num_envs, self._extra) / env.num_envs) + 1
        size = usual if pool_size is None else pool_size
        check_count("pool_size", size, least=max(env.num_envs + 1, self._extra))

        seeds = training_seeds(np.random.default_rng(seed))
        batch = env.devices.count * math.ceil(size / math.ceil(size / (env.num_envs + self._extra)) / env.devices.count)
        starts = Slots.of(env, list(warmed_up(env, itertools.islice(seeds, size), batch)))
        self._starts = jax.device_put(starts)
        if env.has_one_layout:
            self._extra = 0
        if self._extra:
            coming = np.fromiter(seeds, np.uint32, max(_LEAST_LAYOUTS, 4 * size))
            self._layouts = jax.device_put((coming, env.layouts(coming)))
        self._compiled_reset = jax.jit(self._reset)
        self._compiled_step = jax.jit(self._step, static_argnames="late")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return AutoReset, self._arguments

    @default_options()
    def reset(self, key: jax.Array) -> AutoResetState:
        """Start every slot from the pool, which `key` shuffles. It runs no physics."""
        return self._compiled_reset(key)

    def step(self, state: AutoResetState, action: ArrayLike) -> AutoResetState:
        """Step as `Env.step` does. A slot whose episode ends has begun the next in the `env` of the result."""
        return self.drive(state, self.env.accept(state.env, action))

    @default_options()
    def drive(self, state: AutoResetState, action: ArrayLike, late: bool = False) -> AutoResetState:
        """`step` with an unchecked action. If `late`, a slot restarts in place of the step that follows its end."""
        chex.assert_shape(action, (self.env.num_envs, self.env.action_size))
        return self._compiled_step(state, action, late=late)

    def _reset(self, key: jax.Array) -> AutoResetState:
        order_key, layout_key = jax.random.split(key)
        starts = take(self._starts, jax.random.permutation(order_key, len(self._starts.seed)))
        pool = Pool(starts, available=jnp.int32(2**31 - 1), taken=jnp.int32(self.env.num_envs))
        first = take(starts, slice(self.env.num_envs))
        warming = None
        if self._extra:
            warming = self._begin_warming(jax.random.randint(layout_key, (), 0, len(self._layouts[0])), jnp.int32(0))
        return AutoResetState(first.env, first.env, first.seed, pool, warming)

    def _step(self, state: AutoResetState, action: jax.Array, late: bool) -> AutoResetState:
        env = self.env
        pool = state.pool
        warming = state.warming
        if warming is None:
            final = env.drive(state.env, action)
        else:
            # They share one batch, since a step of Warp takes about as long for one world as for hundreds.
            extra = warming.env.replace(terminated=jnp.full(self._extra, warming.clock % self._pace > 0))
            standing = np.tile(actions.standing_action(env.action_size), (self._extra, 1))
            ours = state.env, env.denormalize_action(action)
            both = env.simulate(*jax.tree.map(lambda *parts: jnp.concatenate(parts), ours, (extra, standing)))
            final = env.dynamics.judge(take(both, slice(env.num_envs)))
            warming, pool = self._go_on_warming(warming, take(both, slice(env.num_envs, None)), pool)
        slots, restarted = pool.restart(Slots(final, state.seed), state.env.done if late else final.done)
        return AutoResetState(slots.env, final, slots.seed, pool.replace(taken=pool.taken + restarted.sum()), warming)

    def _begin_warming(self, layout: jax.Array, row: jax.Array) -> Warming:
        _, layouts = self._layouts_from(layout)
        return Warming(self.env.dynamics.at_layouts(*layouts), layout, row, jnp.int32(0))

    def _go_on_warming(self, warming: Warming, stepped: EnvState, pool: Pool) -> tuple[Warming, Pool]:
        """Count a step of the extra worlds. After their last, they enter the pool and take the next layouts."""
        seeds, layouts = self._layouts_from(warming.layout)
        warming = warming.replace(env=self.env.dynamics.pin(stepped, layouts.qpos), clock=warming.clock + 1)
        is_ready = warming.clock == WARMUP_STEPS * self._pace
        size = len(pool.starts.seed)
        rows = jnp.where(is_ready, (warming.row + jnp.arange(self._extra)) % size, size)
        ready = Slots(self.env.dynamics.end_warm_up(warming.env), seeds)
        starts = jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), pool.starts, ready)
        layout = (warming.layout + self._extra) % len(self._layouts[0])
        following = self._begin_warming(layout, (warming.row + self._extra) % size)
        return jax.tree.map(lambda a, b: jnp.where(is_ready, a, b), following, warming), pool.replace(starts=starts)

    def _layouts_from(self, first: jax.Array) -> tuple[jax.Array, Layouts]:
        return take(self._layouts, (first + jnp.arange(self._extra)) % len(self._layouts[0]))


def make_autoreset(
    task: str | Task,
    num_envs: int = 1,
    *,
    seed: int = 0,
    pool_size: int | None = None,
    refresh: float = 1 / 32,
    **settings: Any,
) -> AutoReset:
    """Build environments that restart by themselves. `settings` are those of `make`. See `docs/environment.md`."""
    return AutoReset(make(task, num_envs, **settings), seed, pool_size, refresh)
