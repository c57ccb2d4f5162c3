"""Scripted demonstrators. They read the true state, but act only through the action vector."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from mjxbigym.demos.scripted import dishwasher, drawers, reach
from mjxbigym.demos.scripted.arms import arms_model
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.env import Env, EnvState
from mjxbigym.errors import UserError

REVISION = 2  # part of the cache key and of every run's record; raise it when a script's behaviour changes

SCRIPTS: dict[str, Callable[[Operator], Script]] = {
    "reach_target_single": partial(reach.reach, targets={"left": "red/sphere"}),
    "reach_target_multi_modal": partial(reach.reach_with_nearer_hand, target="red/sphere"),
    "reach_target_dual": partial(reach.reach, targets={"left": "red/sphere", "right": "green/sphere"}),
    "drawer_top_open": drawers.open_top_drawer,
    "drawer_top_close": drawers.close_top_drawer,
    "dishwasher_close": dishwasher.close_dishwasher,
}

Carry = list[tuple[Operator, Script]]


class ScriptedPolicy:
    def __init__(self, env: Env):
        if env.task.name not in SCRIPTS:
            raise UserError(f"{env.task.name} has no scripted demonstrator. These do: {', '.join(SCRIPTS)}.")
        self._env, self._arms = env, arms_model()

    def init(self, seeds: Sequence[int]) -> Carry:
        operators = [Operator(self._env.model, self._arms, self._env.action_size, seed) for seed in seeds]
        return [(operator, SCRIPTS[self._env.task.name](operator)) for operator in operators]

    def act(self, carry: Carry, state: EnvState) -> tuple[Carry, jax.Array]:
        qpos, xpos, xmat = (np.asarray(field, float) for field in (state.qpos, state.physics.xpos, state.physics.xmat))
        for slot in np.flatnonzero(~np.asarray(state.done)):
            operator, script = carry[slot]
            operator.look(qpos[slot], xpos[slot], xmat[slot])
            next(script, None)  # when a script has ended, its last wishes stand
            operator.move_controls()
        return carry, self._env.normalize_action(np.stack([operator.action for operator, _ in carry]))
