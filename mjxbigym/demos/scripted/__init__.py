"""Scripted demonstrators. They read the true state, but act only through the action vector."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mjxbigym.demos.scripted import (
    blocks,
    box,
    cutlery,
    dishwasher,
    doors,
    drawers,
    handling,
    mugs,
    pans,
    plates,
    reach,
)
from mjxbigym.demos.scripted.arms import arms_model
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.env import Env, EnvState
from mjxbigym.errors import UserError
from mjxbigym.rollout.host_loop import Policy, normalize_on_host
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.identity.code import code_of_modules
from mjxbigym.runtime.identity.traces import pickle_digest
from mjxbigym.tasks.task import Task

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


def script_of(task: Task) -> Callable[[Operator], Script]:
    if (script := task.demonstrator or SCRIPTS.get(task.variant_of or task.name)) is None:
        raise UserError(f"{task.name} has no scripted demonstrator. Give its Task a demonstrator=.")
    return script


def script_digest(task: Task) -> str:
    """It changes with the code of the task's demonstrator, and with that of the skills and the operator."""
    script = script_of(task)
    function = script.func if isinstance(script, partial) else script
    if task.demonstrator is None:
        return digest([_code_digest(function.__module__), function.__name__, getattr(script, "keywords", {})])
    if task.file is not None and task.file.demonstrator is script:
        return digest([_code_digest(handling.__name__), task.file.code])
    return digest([_code_digest(handling.__name__), _code_digest(function.__module__), pickle_digest(script)])


def _code_digest(module: str) -> str:
    return digest(code_of_modules([module, Operator.__module__], ours=[__name__]).imported_digests())


class ScriptedPolicy(Policy):
    def __init__(self, env: Env):
        self._env = env
        self._arms = arms_model()
        self._script = script_of(env.task)
        self._playing: dict[int, tuple[Operator, Script]] = {}

    def begin(self, slot: int, seed: int) -> None:
        operator = Operator(self._env.model, self._arms, self._env.action_size, seed)
        self._playing[slot] = operator, self._script(operator)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        qpos, xpos, xmat = (np.asarray(field, float) for field in (state.qpos, state.physics.xpos, state.physics.xmat))
        for slot in slots.tolist():
            operator, script = self._playing[slot]
            operator.look(qpos[slot], xpos[slot], xmat[slot])
            next(script, None)  # when a script has ended, its last wishes stand
            operator.move_controls()
        return np.clip(normalize_on_host(self._env, [self._playing[slot][0].action for slot in slots.tolist()]), -1, 1)
