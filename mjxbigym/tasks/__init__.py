"""The table of tasks. Nothing else branches on a task's name."""

import runpy
from dataclasses import replace
from pathlib import Path

from mjxbigym.errors import UserError, unknown_choice
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.identity.code import code_of_file
from mjxbigym.tasks import dishwasher, kitchen, reach, tabletop, worktop
from mjxbigym.tasks.task import Task, TaskFile

BUILT_IN = (
    reach.REACH_TARGET_SINGLE,
    reach.REACH_TARGET_MULTI_MODAL,
    reach.REACH_TARGET_DUAL,
    tabletop.MOVE_PLATE,
    tabletop.MOVE_TWO_PLATES,
    worktop.FLIP_CUP,
    worktop.FLIP_CUTLERY,
    tabletop.STACK_BLOCKS,
    dishwasher.DISHWASHER_CLOSE,
    dishwasher.DISHWASHER_LOAD_CUPS,
    dishwasher.DISHWASHER_LOAD_CUTLERY,
    dishwasher.DISHWASHER_LOAD_PLATES,
    kitchen.DRAWER_TOP_OPEN,
    kitchen.DRAWER_TOP_CLOSE,
    tabletop.PICK_BOX,
    worktop.PUT_CUPS,
    worktop.SAUCEPAN_TO_HOB,
    worktop.SANDWICH_REMOVE,
    kitchen.WALL_CUPBOARD_OPEN,
    kitchen.WALL_CUPBOARD_CLOSE,
)
TASKS = {task.name: task for task in BUILT_IN}


def get_task(name: str | Task) -> Task:
    """Return one of `TASKS`, the `TASK` that a user's Python file defines, or the task that is given."""
    if isinstance(name, Task):
        return name
    if isinstance(name, str) and name.endswith(".py"):
        return _load(Path(name).expanduser())
    if not isinstance(name, str) or name not in TASKS:
        raise UserError(f"{unknown_choice('task', name, TASKS)} For a task of your own, give its file: task=mine.py.")
    return TASKS[name]


def _load(path: Path) -> Task:
    if not path.is_file():
        raise UserError(f"There is no file {path}. A task of your own is a Python file that defines TASK.")
    task = runpy.run_path(str(path)).get("TASK")
    if not isinstance(task, Task):
        raise UserError(f"{path} must define TASK, a mjxbigym.tasks.task.Task.")
    if task.name in TASKS or not task.name.isidentifier():
        raise UserError(f"Rename the task in {path}: {task.name!r} is taken, or is not a Python identifier.")
    code = digest(code_of_file(path).imported_digests())
    return replace(task, file=TaskFile(path.resolve(), code, task.demonstrator))
