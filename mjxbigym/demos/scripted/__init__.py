"""Scripted demonstrators. They read the true state, but act only through the action vector."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from mjxbigym.demos.scripted import blocks, box, cutlery, dishwasher, doors, drawers, mugs, pans, plates, reach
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
    "move_plate": partial(plates.move_plates, plates=["plate_0"]),
    "move_two_plates": partial(plates.move_plates, plates=["plate_0", "plate_1"]),
    "dishwasher_load_plates": plates.load_plates,
    "dishwasher_load_cups": mugs.load_cups,
    "flip_cup": mugs.flip_cup,
    "put_cups": mugs.put_cups,
    "dishwasher_load_cutlery": cutlery.load_cutlery,
    "flip_cutlery": cutlery.flip_spoon,
    "stack_blocks": blocks.stack_blocks,
    "pick_box": box.pick_box,
    "saucepan_to_hob": pans.saucepan_to_hob,
    "sandwich_remove": pans.tip_sandwich,
    "wall_cupboard_open": doors.open_cupboard,
    "wall_cupboard_close": doors.close_cupboard,
}

Carry = list[tuple[Operator, Script]]


class ScriptedPolicy:
    def __init__(self, env: Env):
        if (script := env.task.demonstrator or SCRIPTS.get(env.task.name)) is None:
            raise UserError(f"{env.task.name} has no scripted demonstrator. Give its Task a demonstrator=.")
        self._env, self._arms, self._script = env, arms_model(), script

    def init(self, seeds: Sequence[int]) -> Carry:
        operators = [Operator(self._env.model, self._arms, self._env.action_size, seed) for seed in seeds]
        return [(operator, self._script(operator)) for operator in operators]

    def act(self, carry: Carry, state: EnvState) -> tuple[Carry, jax.Array]:
        qpos, xpos, xmat = (np.asarray(field, float) for field in (state.qpos, state.physics.xpos, state.physics.xmat))
        for slot in np.flatnonzero(~np.asarray(state.done)):
            operator, script = carry[slot]
            operator.look(qpos[slot], xpos[slot], xmat[slot])
            next(script, None)  # when a script has ended, its last wishes stand
            operator.move_controls()
        return carry, self._env.normalize_action(np.stack([operator.action for operator, _ in carry]))
