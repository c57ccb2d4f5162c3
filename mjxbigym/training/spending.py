"""Driving a loop to the end of its budget. Counting, logging and saving happen here, between chunks."""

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
from mjxbigym.interruptions import postponed
from mjxbigym.progress import say
from mjxbigym.provenance import machine
from mjxbigym.runs import RunRecord
from mjxbigym.training.dashboard import Dashboard
from mjxbigym.training.learning import Loop
from mjxbigym.training.resumption import Progress, Resumption
from mjxbigym.training.rollouts import discard_episodes, keep_episode
from mjxbigym.training.tracking import Tracker

_CHUNK_SECONDS = 1.0  # how long the loop runs between looks from the host; results do not depend on it
_LOSS_INTERVAL = 250  # of the budget between lines of losses, besides the line at each save


class Spending:
    """A run from where it last saved. A kill at any moment leaves a folder from which it continues exactly."""

    def __init__(self, budget: Budget, loop: Loop, actor: Actor, folder: Path, record: RunRecord):
        self._loop, self._actor, self._folder, self._record = loop, actor, folder, record
        self._resumption = Resumption(folder)
        self._start = self._resumption.load(loop) if self._resumption.exists() else Progress(budget.interactions)
        self._budget = replace(budget, interactions=self._start.interactions, updates=self._start.updates)
        if self._budget.spent:
            say(f"Continuing from {self._budget.spent:,} {budget.unit}.")
            self._record = replace(record, resumed=[*record.resumed, {budget.unit: self._budget.spent, **machine()}])
        discard_episodes(folder, self._start.episodes)

    def run(self, per_step: int, dashboard: Dashboard) -> None:
        """`per_step` is what a whole step of the loop costs: the number of environments, or 1 offline."""
        steps, losses_due, episodes = 1, self._budget.spent + _LOSS_INTERVAL, self._start.episodes
        with (
            Checkpoints(self._folder, writable=True) as checkpoints,
            Tracker(self._folder, self._budget, self._start, dashboard) as tracker,
            postponed() as must_stop,
        ):
            self._publish(checkpoints, dashboard)
            stopping = False
            while not (self._budget.exhausted or stopping):
                started, before = time.monotonic(), self._budget.spent
                steps = min(steps, math.ceil((losses_due - before) / per_step))
                tally, finished = self._loop.advance(self._budget.grant(steps * per_step))
                self._budget = budget = self._budget.charge(int(tally.interactions), int(tally.updates))
                steps = math.ceil(_CHUNK_SECONDS * (budget.spent - before) / per_step / (time.monotonic() - started))
                self._check_finite(tally.metrics, checkpoints)
                tracker.record(budget, tally, finished)
                for episode in finished + (self._loop.unfinished() if budget.exhausted else []):
                    keep_episode(self._folder, episodes, episode)
                    episodes += 1
                stopping = must_stop()
                if (saving := stopping or budget.at_checkpoint) or budget.exhausted or budget.spent >= losses_due:
                    tracker.write_losses(budget)
                    losses_due = budget.spent + _LOSS_INTERVAL
                    if saving:
                        self._check_finite(self._actor.agent.policy_params(self._loop.agent_state), checkpoints)
                        self._resumption.save(self._loop, tracker.progress(budget, episodes))
                    self._publish(checkpoints, dashboard)

    def _publish(self, checkpoints: Checkpoints, dashboard: Dashboard) -> None:
        """The checkpoint follows the state that it can be made from again, so that none is ever overwritten."""
        budget = self._budget
        if budget.at_checkpoint and budget.spent not in checkpoints.steps():
            params = self._actor.agent.policy_params(self._loop.agent_state)
            checkpoints.save(budget, params, self._actor.scaling)
            dashboard.film(budget, self._actor, params)
        record = replace(self._record, interactions=budget.interactions, updates=budget.updates)
        replace(record, status="finished" if budget.exhausted else "running").write(self._folder)
        if budget.exhausted:
            self._resumption.discard()

    def _check_finite(self, tree: object, checkpoints: Checkpoints) -> None:
        if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
            return
        saved = checkpoints.steps()
        kept = f"The last good checkpoint, {saved[-1]}, is intact." if saved else "No checkpoint had been saved."
        raise UserError(
            f"Training diverged within {self._budget.spent} {self._budget.unit}: a loss or a weight is not finite. "
            f"{kept} Try a lower agent.learning_rate."
        )
