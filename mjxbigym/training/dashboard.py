"""Weights & Biases. It only mirrors the run's own files, so none of its failures stops a run."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import requests

from mjxbigym.env import Env
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.rollout.lanes import Assignment, Lanes
from mjxbigym.rollout.video import write_video
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.progress import say
from mjxbigym.training.config import WandbConfig
from mjxbigym.types import Weights

_PATIENCE = 20  # s, for the server to answer
_FILMED_SEED = 0  # neither a demonstration's, nor one for training or scoring
_CHECKPOINTS_PER_VIDEO = 5


class Dashboard:
    """With no `run`, it does nothing."""

    def __init__(self, run: Any = None, filmed_in: Env | None = None):
        self._run = run
        self._env = filmed_in
        self._lanes: Lanes | None = None
        self._step = -1

    def log(self, budget: Budget, values: Mapping[str, object]) -> None:
        """Each row gets a step of its own, or wandb would merge them. It ignores steps that a resumed run repeats."""
        if self._run is not None:
            self._step = max(budget.spent, self._step + 1)
            row = {"interactions": budget.interactions, "updates": budget.updates, **values}
            with _forgiven("log to wandb"):
                self._run.log(row, self._step, commit=True)

    def film(self, budget: Budget, actor: Actor, weights: Weights) -> None:
        """At some checkpoints, film one episode that nothing learns from."""
        if (env := self._env) is None or budget.spent % (_CHECKPOINTS_PER_VIDEO * budget.checkpoint_interval):
            return
        import wandb

        with _forgiven("film an episode for wandb"):
            self._lanes = self._lanes or Lanes(env, LearnedPolicy(env, actor), env.devices)
            ((_, episode),) = self._lanes.play([Assignment(lambda: jax.device_get(weights), [_FILMED_SEED])])
            write_video(env, episode, path := Path(self._run.dir).parent / "latest.mp4")
            self.log(budget, {"video": wandb.Video(str(path), format="mp4")})


@contextlib.contextmanager
def open_dashboard(config: WandbConfig, record: RunRecord, folder: Path, env: Env) -> Iterator[Dashboard]:
    """Open one wandb run per training run. It keeps its id when the training is resumed."""
    run = None if config.mode == "disabled" else _start(config, record, folder)
    exit_code = 1
    try:
        yield Dashboard(run, env if run is not None and config.videos else None)
        exit_code = 0
    finally:
        if run is not None:
            with _forgiven("close the wandb run"):
                run.finish(exit_code)


def _start(config: WandbConfig, record: RunRecord, folder: Path) -> Any:
    import wandb

    for mode in dict.fromkeys([config.mode, "offline"]):
        with _forgiven("reach wandb, so it logs offline" if mode == "online" else "start wandb"):
            if mode == "online":  # if `init` itself found no server, it would keep the id from an offline run
                requests.head(wandb.setup().settings.base_url, timeout=_PATIENCE)
            settings: dict[str, Any] = {
                "mode": mode,
                "resume": "allow" if mode == "online" else None,
                **dict.fromkeys(("init_timeout", "login_timeout", "finish_timeout"), _PATIENCE),
            }
            run = wandb.init(
                entity=config.entity,
                project=config.project,
                group=config.group,
                id=record.id,
                name=record.name,
                dir=folder,
                config=record.config | {"recipe": record.recipe, "fingerprint": record.fingerprint},
                reinit="create_new",
                settings=wandb.Settings(console="off", **settings),
            )
            run.define_metric("*", step_metric=record.budget_unit)
            if mode == "offline":
                say(f"To upload it later: wandb sync {shlex.quote(str(folder / 'wandb'))}/offline-run-*")
            return run
    return None


@contextlib.contextmanager
def _forgiven(attempt: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        say(f"Could not {attempt}: {' '.join(str(error).split())}")
