"""The collector: act, step, observe, record, and restart the slots whose episodes have ended.

With an engine on the device, all of that is one compiled function. C MuJoCo runs on the host, so with it the same
parts are compiled one by one. Other work can then run beside the physics, and JAX's compile cache can keep the parts.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, update_wrapper
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.env import Env, EnvState
from mjxbigym.rollout.recorder import Moment, Step
from mjxbigym.rollout.starts import Pool, Slots
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import run_on_host
from mjxbigym.runtime.tracing import default_options, merge_axes, split_axis
from mjxbigym.types import select, take

_LEAST_CHUNK = 32  # steps


class DevicePolicy(Protocol):
    """A pure policy. All that it remembers is in a carry, which it must start afresh at an episode's step 0."""

    period: int  # the steps from one plan to the next
    frames: int  # how many of the latest observations a plan depends on

    def init(self, size: int) -> Any: ...

    def act(self, weights: Any, carry: Any, slots: Slots, replan: bool) -> tuple[Any, jax.Array]:
        """Return the next carry, and actions [N, A]. Without `replan`, no slot is due for a plan."""


class CollectorState(struct.PyTreeNode):
    slots: Slots
    pool: Pool
    carry: Any


class Collected(struct.PyTreeNode):
    """What one step gives besides the next state."""

    step: Step
    ended: Slots  # as the step left them, with the true final observations
    restarted: jax.Array  # bool [N]


class Collector:
    """With `lanes`, every array and the weights have a further leading axis, which those devices share out.

    A lane is one set of weights with slots and a pool of its own. With no `policy`, the host chooses the actions.
    `with_terms`, each step also says which terms of the goal are met.
    """

    def __init__(
        self, env: Env, policy: DevicePolicy | None = None, lanes: Devices | None = None, with_terms: bool = True
    ):
        self._with_terms = with_terms
        self._env = env
        self._policy: Any = policy
        self._lanes = lanes
        self._part = cache(self._compile_part)
        self._physics_thread = ThreadPoolExecutor(1, "physics")
        self.compiled_step = jax.jit(self._step)
        self.compiled_chunk = jax.jit(self._scan_rounds)

    def init(self, pool: Pool, size: int) -> CollectorState:
        """Return the state of one lane, whose `size` slots are all free."""
        return CollectorState(pool.free_slots(size), pool, self._policy and self._policy.init(size))

    @default_options()
    def restart(self, state: CollectorState) -> tuple[CollectorState, jax.Array]:
        """Start an episode in each free slot, while the pool lasts. Returns also the mask of those slots."""
        slots, restarted, taken = self._part(restart_slots)(state.slots, state.pool)
        return state.replace(slots=slots, pool=state.pool.replace(taken=taken)), restarted

    def step(
        self, weights: Any, state: CollectorState, active: Any, meanwhile: Callable[[], None]
    ) -> tuple[CollectorState, Collected]:
        """Take one step in the `active` slots. `meanwhile` is called once the step no longer needs `weights`."""
        if self._env.engine.on_host:
            return self._step(weights, state, active, meanwhile)
        result = self.compiled_step(weights, state, active)
        meanwhile()
        return result

    @default_options()
    def apply(self, state: CollectorState, action: np.ndarray) -> tuple[CollectorState, Step]:
        """Take one step with the host's `action`, and restart nothing."""
        slots, step = self._part(self.finish, look=False)(state.slots, action, self._drive(state.slots.env, action))
        return state.replace(slots=slots), jax.device_get(step)

    def chunk(self, weights: Any, state: CollectorState) -> tuple[CollectorState, list[Step]]:
        """Play some rounds of `policy.period` steps, and return the steps on the host.

        Slots restart only between rounds, so all plan on the same step, and no other step plans or renders in vain.
        """
        if not self._env.engine.on_host:
            state, steps = self.compiled_chunk(weights, state)
            steps = jax.device_get(steps)
            return state, [take(steps, row) for row in range(len(steps.action))]
        steps = []
        for _ in range(self._rounds):
            before = state.slots.env
            for phase in self._phases():
                state, step = self._advance(weights, state, **phase)
                steps.append(step)
            state, _ = self.restart(state)
            if np.logical_or(before.terminated, before.truncated).all():  # the new state would have to be waited for
                break
        return state, jax.device_get(steps)

    @property
    def chunk_steps(self) -> int:
        return self._rounds * self._policy.period

    @property
    def _rounds(self) -> int:
        return -(-_LEAST_CHUNK // self._policy.period)

    def _phases(self) -> list[dict[str, Any]]:
        """For each step of a round: whether it plans, and whether the next plan will need to see its result."""
        period = self._policy.period
        return [{"replan": step == 0, "look": period - step <= self._policy.frames} for step in range(period)]

    def _scan_rounds(self, weights: Any, state: CollectorState) -> tuple[CollectorState, Step]:
        def play_round(state: CollectorState, _: None) -> tuple[CollectorState, Step]:
            parts = []
            for phase, alike in itertools.groupby(self._phases()):
                advance = partial(self._advance, weights, **phase)
                state, steps = jax.lax.scan(lambda state, _, f=advance: f(state), state, length=len(list(alike)))  # type: ignore[misc]
                parts.append(steps)
            return self.restart(state)[0], jax.tree.map(lambda *steps: jnp.concatenate(steps), *parts)

        state, steps = jax.lax.scan(play_round, state, length=self._rounds)
        return state, merge_axes(steps)

    def _step(
        self, weights: Any, state: CollectorState, active: jax.Array, meanwhile: Callable[[], None] | None = None
    ) -> tuple[CollectorState, Collected]:
        ended, step = self._advance(weights, state, replan=True, look=True, active=active, meanwhile=meanwhile)
        state, restarted = self.restart(ended)
        return state, Collected(step, ended.slots, restarted)

    def _advance(
        self,
        weights: Any,
        state: CollectorState,
        replan: bool,
        look: bool,
        active: jax.Array | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[CollectorState, Step]:
        carry, action = self._part(self.act, replan=replan)(weights, state.carry, state.slots, active)
        stepped = self._drive(state.slots.env, action, meanwhile)
        slots, step = self._part(self.finish, look=look)(state.slots, action, stepped, active)
        return state.replace(slots=slots, carry=carry), step

    def act(self, weights: Any, carry: Any, slots: Slots, active: jax.Array | None, replan: bool) -> Any:
        moved, action = self._policy.act(weights, carry, slots, replan)
        return moved if active is None else select(active, moved, carry), action

    def _drive(self, state: EnvState, action: Any, meanwhile: Callable[[], None] | None = None) -> EnvState:
        if not self._env.engine.on_host:
            return self._part(self._env.drive)(state, action)
        if meanwhile is None:
            return run_on_host(self._drive_on_host, state, action)
        stepping = self._physics_thread.submit(run_on_host, self._drive_on_host, state, action)
        meanwhile()
        return stepping.result()

    def _drive_on_host(self, state: EnvState, action: np.ndarray) -> EnvState:
        if self._lanes is None:
            return self._env.drive(state, action)
        return split_axis(jax.device_get(self._env.drive(*merge_axes((state, action)))), len(action))

    def finish(
        self, slots: Slots, action: jax.Array, stepped: EnvState, active: jax.Array | None = None, *, look: bool
    ) -> tuple[Slots, Step]:
        obs = self._env.observe(stepped, wanted=~slots.env.done) if look else slots.obs
        after = slots.replace(env=stepped, obs=obs)
        after = after if active is None else select(active, after, slots)
        terms = self._env.terms_met(after.env) if self._with_terms else None
        return after, Step(Moment.of(slots), action, Moment.of(after), terms)

    def _compile_part(self, function: Callable[..., Any], **static: bool) -> Callable[..., Any]:
        function = update_wrapper(partial(function, **static), function)
        return jax.jit(function if self._lanes is None else self._lanes.split(jax.vmap(function)))


def restart_slots(slots: Slots, pool: Pool) -> tuple[Slots, jax.Array, jax.Array]:
    slots, restarted = pool.restart(slots, slots.env.done)
    return slots, restarted, pool.taken + restarted.sum()
