"""Driving a loop to the end of its budget. Counting, logging and saving happen here, between chunks."""

import math
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.machine import machine
from mjxbigym.runtime.progress import say
from mjxbigym.runtime.signals import postponed
from mjxbigym.training.dashboard import Dashboard
from mjxbigym.training.learner import Learner, Loop
from mjxbigym.training.logger import Logger
from mjxbigym.training.resume import Progress, ResumeFolder
from mjxbigym.training.rollouts import discard_episodes, keep_episode

_CHUNK_SECONDS = 1.0  # how long the loop runs between looks from the host; results do not depend on it
_LOSS_INTERVAL = 250  # of the budget between lines of losses, besides the line at each save


class Trainer:
    """Continues a run from its last save. A kill at any moment leaves a folder from which it continues exactly."""

    def __init__(self, budget: Budget, loop: Loop, learner: Learner, folder: Path, record: RunRecord):
        self._loop = loop
        self._learner = learner
        self._folder = folder
        self._record = record
        self._resume_folder = ResumeFolder(folder)
        self._start = self._resume_folder.load(loop) if self._resume_folder.exists() else Progress(budget.interactions)
        self._budget = replace(budget, interactions=self._start.interactions, updates=self._start.updates)
        if self._budget.spent:
            say(f"Continuing from {self._budget.spent:,} {budget.unit}.")
            self._record = replace(record, resumed=[*record.resumed, {budget.unit: self._budget.spent, **machine()}])
        discard_episodes(folder, self._start.episodes)

    def run(self, per_step: int, dashboard: Dashboard) -> None:
        """`per_step` is what a whole step of the loop costs: the number of environments, or 1 offline."""
        steps = 1
        losses_due = self._budget.spent + _LOSS_INTERVAL
        episodes = self._start.episodes
        with (
            Checkpoints(self._folder, writable=True) as checkpoints,
            Logger(self._folder, self._budget, self._start, dashboard) as logger,
            postponed() as must_stop,
        ):
            self._publish(checkpoints, dashboard)
            stopping = False
            while not (self._budget.exhausted or stopping):
                started = time.monotonic()
                before = self._budget.spent
                steps = min(steps, math.ceil((losses_due - before) / per_step))
                chunk = self._loop.advance(self._budget, self._budget.grant(steps * per_step))
                self._budget = budget = chunk.budget
                steps = math.ceil(_CHUNK_SECONDS * (budget.spent - before) / per_step / (time.monotonic() - started))
                self._check_finite(chunk.losses, checkpoints)
                logger.record(chunk)
                for _, episode in chunk.episodes:
                    keep_episode(self._folder, episodes, episode)
                    episodes += 1
                stopping = must_stop()
                if (saving := stopping or budget.at_checkpoint or budget.exhausted) or budget.spent >= losses_due:
                    logger.write_losses(budget)
                    losses_due = budget.spent + _LOSS_INTERVAL
                    if saving:
                        self._check_finite(self._learner.weights(self._loop.agent_state), checkpoints)
                        self._resume_folder.save(self._loop, logger.progress(budget, episodes))
                    self._publish(checkpoints, dashboard)
            if self._budget.exhausted:
                # These come after the last save, so a run that goes on from this one drops them and plays them out.
                for number, episode in enumerate(self._loop.unfinished(), episodes):
                    keep_episode(self._folder, number, episode)
                replace(self._record, status="finished").write(self._folder)

    def _publish(self, checkpoints: Checkpoints, dashboard: Dashboard) -> None:
        """The checkpoint follows the state that it can be made from again, so that none is ever overwritten."""
        budget = self._budget
        if budget.at_checkpoint and budget.spent not in checkpoints.steps():
            weights = self._learner.weights(self._loop.agent_state)
            checkpoints.save(budget, weights)
            dashboard.film(budget, self._learner.actor, weights)
        self._record = replace(self._record, interactions=budget.interactions, updates=budget.updates)
        self._record.write(self._folder)

    def _check_finite(self, tree: object, checkpoints: Checkpoints) -> None:
        if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
            return
        saved = checkpoints.steps()
        kept = f"The last good checkpoint, {saved[-1]}, is intact." if saved else "No checkpoint had been saved."
        raise UserError(
            f"Training diverged within {self._budget.spent} {self._budget.unit}: a loss or a weight is not finite. "
            f"{kept} Try a lower agent.learning_rate."
        )
