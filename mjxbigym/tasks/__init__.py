"""The table of tasks. Nothing else branches on a task's name."""

from mjxbigym.errors import check_choice
from mjxbigym.tasks import dishwasher, kitchen, reach
from mjxbigym.tasks.task import Task

TASKS = {
    task.name: task
    for task in (
        reach.REACH_TARGET_SINGLE,
        reach.REACH_TARGET_MULTI_MODAL,
        reach.REACH_TARGET_DUAL,
        kitchen.DRAWER_TOP_OPEN,
        kitchen.DRAWER_TOP_CLOSE,
        dishwasher.DISHWASHER_CLOSE,
    )
}


def get_task(name: str) -> Task:
    check_choice("task", name, TASKS)
    return TASKS[name]
