"""Upstream's rule for a person's attempt: it is kept if its goal holds for three seconds, and then cut to one."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mjxbigym.env.episode import Episode
from mjxbigym.protocol import CONTROL_HZ, HOLD_STEPS, Outcome
from mjxbigym.tasks.task import Task

KEPT_AFTER = 3 * CONTROL_HZ  # steps
_LEAST_TIME_LIMIT = 120 * CONTROL_HZ


def endless(task: Task) -> Task:
    """Return `task` with more time, and with one more term of its goal, which keeps it from ever succeeding."""
    return replace(task, goal=task.goal & ~task.goal, time_limit=max(task.time_limit, _LEAST_TIME_LIMIT))


def as_demonstration(attempt: Episode) -> Episode | None:
    """Cut an attempt at an `endless` task where the real one would have succeeded. Returns None if it is not kept."""
    met = np.logical_and.reduce(np.asarray(attempt.terms)[:, :-1], axis=1)
    if attempt.outcome != Outcome.RUNNING or len(met) < KEPT_AFTER or not met[-KEPT_AFTER:].all():
        return None
    steps = int(sliding_window_view(met, HOLD_STEPS).all(1).argmax()) + HOLD_STEPS
    states = {name: getattr(attempt, name)[: steps + 1] for name in ("qpos", "qvel", "lit")}
    return replace(attempt, outcome=Outcome.SUCCESS, reward=1.0, action=attempt.action[:steps], terms=None, **states)
