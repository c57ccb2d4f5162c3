"""The job of `policy=program`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.jobs import EvalJob, make_entry, make_env
from mjxbigym.policies.program.content import Program
from mjxbigym.policies.program.development import spent_in
from mjxbigym.policies.program.policy import ProgramPolicy, ProgramSettings
from mjxbigym.runtime.identity import digest
from mjxbigym.tasks.task import Task

_REPEATED = 10  # episodes, as upstream


@dataclass
class ProgramConfig(ProgramSettings, PolicyConfig):
    def batches(self, config: EvaluateConfig, tasks: Sequence[Task]) -> Iterator[list[EvalJob]]:
        programs = [self._for(task) for task in tasks]  # so that a missing file is noticed before any is played
        return ([program._job(config, task)] for program, task in zip(programs, tasks, strict=True))

    def _for(self, task: Task) -> "ProgramConfig":
        development = self.development and self.development.replace("{task}", task.name)
        return replace(self, path=self.path.replace("{task}", task.name), development=development)

    def _job(self, config: EvaluateConfig, task: Task) -> EvalJob:
        env = make_env(config, task)
        program = Program(self.file)
        method = f"{self.label} ({self.interface})"
        spent = None if self.development is None else spent_in(Path(self.development).expanduser(), env.task.name)
        entry = make_entry(
            config,
            env,
            method,
            digest([program.digest, self.call_timeout, self.episode_timeout]),
            run=f"{method}/seed_{self.training_seed}",
            budget_unit=None if spent is None else "interactions",
            interactions=spent or 0,
        )
        entry.departures.extend(["interface=tools (paper: strict)"] * (self.interface != "strict"))
        env.engine.repeat_exactly()  # so that only the program can fail the repeat check
        log = Path(config.out).expanduser() / "program.log"
        return EvalJob(entry, env, lambda _: ProgramPolicy(env, self, log, program), repeated=_REPEATED)
