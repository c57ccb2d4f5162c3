"""Driving a loop to the end of its budget. Counting, logging and saving happen here, between compiled chunks."""

import itertools
import math
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from mjxbigym.agents.actor import Actor
from mjxbigym.budget import Budget
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.errors import UserError
from mjxbigym.runs import RunRecord, Status
from mjxbigym.training.learning import Loop
from mjxbigym.training.rollouts import keep_episode
from mjxbigym.training.tracking import Tracker

_CHUNK_SECONDS = 1.0  # how long the compiled loop runs between looks from the host; results do not depend on it
_LOSS_INTERVAL = 250  # of the budget between lines of losses, besides the line at each checkpoint


def spend(budget: Budget, loop: Loop, actor: Actor, per_step: int, folder: Path, record: RunRecord) -> None:
    """`per_step` is what a whole step of the loop costs: the number of environments, or 1 offline."""
    loop.advance(0)  # compiles, so that the first estimate of the time left is a fair one
    steps, losses_due, numbers = 1, _LOSS_INTERVAL, itertools.count()
    with Checkpoints(folder, writable=True) as checkpoints, Tracker(folder, budget) as tracker:
        while not budget.exhausted:
            started, before = time.monotonic(), budget.spent
            steps = min(steps, math.ceil((losses_due - before) / per_step))
            tally, finished = loop.advance(budget.grant(steps * per_step))
            budget = budget.charge(int(tally.interactions), int(tally.updates))
            steps = math.ceil(_CHUNK_SECONDS * (budget.spent - before) / per_step / (time.monotonic() - started))
            _check_finite(tally.metrics, budget, checkpoints)
            tracker.record(budget, tally, finished)
            for episode in finished + (loop.unfinished() if budget.exhausted else []):
                keep_episode(folder, next(numbers), episode)
            if budget.at_checkpoint:
                params = actor.agent.policy_params(loop.agent_state)
                _check_finite(params, budget, checkpoints)
                checkpoints.save(budget, params, actor.scaling)
            if budget.at_checkpoint or budget.exhausted or budget.spent >= losses_due:
                tracker.write_losses(budget)
                losses_due = budget.spent + _LOSS_INTERVAL
                status: Status = "finished" if budget.exhausted else "running"
                replace(record, status=status, interactions=budget.interactions, updates=budget.updates).write(folder)


def _check_finite(tree: object, budget: Budget, checkpoints: Checkpoints) -> None:
    if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        return
    saved = checkpoints.steps()
    kept = f"The last good checkpoint, {saved[-1]}, is intact." if saved else "No checkpoint had been saved."
    raise UserError(
        f"Training diverged within {budget.spent} {budget.unit}: a loss or a weight is not finite. "
        f"{kept} Try a lower agent.learning_rate."
    )
