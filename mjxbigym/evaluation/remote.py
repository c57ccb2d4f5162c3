"""The jobs of `policy=remote`. Each server is one checkpoint."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mjxbigym.demos.datasets.description import TrainingData
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.jobs import EvalJob, make_entry, make_env
from mjxbigym.policies.remote.models import ServedModel
from mjxbigym.policies.remote.servers import Deployment
from mjxbigym.policies.remote.settings import RemoteSettings
from mjxbigym.policies.remote.trial import Trial
from mjxbigym.results.records import is_mock
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import say
from mjxbigym.tasks import TASKS
from mjxbigym.tasks.task import Task


@dataclass
class RemoteConfig(RemoteSettings, PolicyConfig):
    def batches(self, config: EvaluateConfig, tasks: Sequence[Task]) -> Iterator[list[EvalJob]]:
        """Yield a job for each checkpoint and task. A server that is started serves all tasks, unless it takes one."""
        prepared = [_RemoteTask(config, self, task) for task in tasks]
        groups = [[each] for each in prepared] if self.launch_mentions("task") else [prepared]
        log = Path(config.out).expanduser() / "policy_server.log"
        for group, checkpoint in itertools.product(groups, self.servers()):
            with Deployment(self, checkpoint, group[0].env.task.name, log) as deployment:
                for each in group:
                    with each.job(deployment) as job:
                        yield [job]


class _RemoteTask:
    """A task's environment and mapping. Making it checks them, and contacts nothing."""

    def __init__(self, config: EvaluateConfig, remote: RemoteConfig, task: Task):
        self._config = config
        self._remote = remote
        self._data = data = None if remote.dataset is None else TrainingData(remote.dataset, task)
        description = None if data is None else data.description
        mapping = remote.mapping.resolved(description).with_prompt(task.name, task.description)
        settings = {} if data is None else data.settings(vars(config))
        self.env = make_env(config, task, image_size=mapping.image_size, **settings)
        self._state_order = mapping.state_indices(self.env.state_size, self.env.action_size)
        self._trial = Trial(self.env, mapping, self._recording, refuses=remote.check)
        say(
            f"mapping={mapping.name}: {', '.join(mapping.cameras)} at {mapping.image_size} pixels; "
            f"the {mapping.state_order} state; {mapping.prompt!r}; "
            f"{mapping.executed or 'all'} rows of {mapping.action_units} actions"
        )

    @contextlib.contextmanager
    def job(self, deployment: Deployment) -> Iterator[EvalJob]:
        config, remote, checkpoint = self._config, self._remote, deployment.checkpoint
        with ServedModel(self.env, remote, deployment, self._trial, vouched=config.on_change == "keep") as model:
            mapping = asdict(model.mapping) | {"state_order": self._state_order}
            entry = make_entry(
                config,
                self.env,
                remote.label,
                identity="served",
                conditions={"mapping": digest(mapping, 6)} | ({"mock": True} if is_mock(model.metadata) else {}),
                run=f"{remote.label}/seed_{remote.training_seed}",
                checkpoints=[checkpoint],
                servers={str(checkpoint): model.metadata},
                replies={str(checkpoint): model.reply},
            )
            entry.provenance.update(mapping=mapping, command=remote.command)
            entry.departures.extend([] if self._data is None else self._data.departures(self.env))
            job = EvalJob(entry, self.env, model.policy, retries=remote.retries)
            yield replace(job, filmed=checkpoint == list(remote.servers())[-1], check_server=model.check_against)

    def _recording(self) -> Episode | None:
        """Return the first episode of the training data, or else a scripted one of an official task."""
        if self._remote.dataset is not None and self.env.task.variant_of is None:
            return DemosConfig("human", 1, self._remote.dataset).load(self.env)[0][0]
        if self.env.task is TASKS.get(self.env.task.name):
            with contextlib.suppress(UserError):  # its demonstrator may fail in this simulation
                return DemosConfig("scripted", 1, None).load(self.env)[0][0]
        return None
