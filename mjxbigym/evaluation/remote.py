"""The jobs of `policy=remote`. Each server is one checkpoint."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.jobs import EvalJob, make_entry, make_env
from mjxbigym.policies.remote.models import ServedModel
from mjxbigym.policies.remote.policy import RemotePolicy
from mjxbigym.policies.remote.settings import RemoteSettings
from mjxbigym.results.records import is_mock
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import say
from mjxbigym.tasks.task import Task


@dataclass
class RemoteConfig(RemoteSettings, PolicyConfig):
    def batches(self, config: EvaluateConfig, task: Task) -> Iterator[list[EvalJob]]:
        """Yield a job for each checkpoint. Its servers are reached first, and let go when the next is asked for."""
        mapping = self.mapping
        env = make_env(config, task, image_size=mapping.image_size)
        resolved = asdict(mapping) | {
            "prompt": mapping.prompt_for(env.task.name, env.task.description),
            "state_order": mapping.state_indices(env.state_size, env.action_size),
        }
        say(
            f"mapping={mapping.name}: {', '.join(mapping.cameras)}; the {mapping.state_order} state; "
            f"{resolved['prompt']!r}; {mapping.executed or 'all'} rows of {mapping.action_units} actions, "
            f"with {mapping.arm_actions} arms"
        )
        log = Path(config.out).expanduser() / "policy_server.log"
        checkpoints = list(self.servers())
        for checkpoint in checkpoints:
            connect = partial(RemotePolicy, env, self, log, checkpoint)
            with ServedModel(connect, checkpoint, self.command, vouched=config.on_change == "keep") as model:
                entry = make_entry(
                    config,
                    env,
                    self.label,
                    identity="served",
                    conditions={"mapping": digest(resolved, 6)} | ({"mock": True} if is_mock(model.metadata) else {}),
                    run=f"{self.label}/seed_{self.training_seed}",
                    checkpoints=[checkpoint],
                    servers={str(checkpoint): model.metadata},
                    replies={str(checkpoint): model.reply},
                )
                entry.provenance.update(mapping=resolved, command=self.command)
                job = EvalJob(entry, env, model.policy, retries=self.retries)
                yield [replace(job, filmed=checkpoint == checkpoints[-1], check_server=model.check_against)]
