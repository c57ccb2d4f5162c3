"""The rows on scoring policies that run on the host: a callable, a program and a served checkpoint.

They use the public calls and commands. A rate is that of the extra steps of a large evaluation over a small one's, so
it leaves out the start-up, which the small one's seconds show.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from mjxbigym.benchmark.commands import Launch, fail, workshop
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.benchmark.workloads import standing
from mjxbigym.evaluation.python_call import score
from mjxbigym.results.store import ResultStore
from mjxbigym.tasks import get_task

_TASK = "drawer_top_close"
_EPISODES = (1, 16)
_STEPS = 200  # in each episode
_SHORT_TASK = f"""
import dataclasses
import mjxbigym
from mjxbigym.demos.scripted import script_of
task = mjxbigym.TASKS["{_TASK}"]
TASK = dataclasses.replace(task, name="short", time_limit={_STEPS}, demonstrator=script_of(task))
"""
_PROGRAM = """
class Policy:
    def reset(self, obs, tools):
        self.action = tools.hold_action()

    def act(self, obs, tools):
        tools.image("head")
        return self.action
"""


def host_policies(config: BenchConfig) -> Iterator[Row]:
    yield from _small_and_large(config, "mjxbigym.score", partial(_score_callable, config))
    with workshop([f"engine={config.engine}", "wbc=builtin"]) as (folder, launch):
        (folder / "policy.py").write_text(_PROGRAM, encoding="utf-8")
        (folder / "short.py").write_text(_SHORT_TASK, encoding="utf-8")
        if launch("train", "task=short.py", "preset=quick", "demos.count=2", "budget.interactions=20").wait():
            fail(folder)
        serve = f"'{sys.executable}' -m mjxbigym serve run=runs checkpoint=20 port={{port}}"
        policies = {
            "a program that looks at one camera, with its repeat check": ["policy=program"],
            "a served quick CQN-AS": ["policy=remote", f'policy.command="{serve}"'],
            "five quick CQN-AS checkpoints": ["runs=runs"],
        }
        for name, arguments in policies.items():
            yield from _small_and_large(config, f"evaluate, {name}", partial(_evaluate, folder, launch, arguments))


def _small_and_large(config: BenchConfig, work: str, play: Callable[[int], int]) -> Iterator[Row]:
    """`play` takes a number of episodes, and returns the steps that they took."""

    def timed(episodes: int) -> tuple[int, float]:
        started = time.perf_counter()
        return play(episodes), time.perf_counter() - started

    _, first_call = timed(_EPISODES[0])
    seconds, rates = [], []
    for _ in range(config.rounds):
        (few_steps, few_seconds), (many_steps, many_seconds) = map(timed, _EPISODES)
        seconds.append(few_seconds)
        rates.append((many_steps - few_steps) / (many_seconds - few_seconds))
    yield Row(work, "s", Series(f"{_EPISODES[0]} episode", seconds, first_call))
    yield Row(work, "steps/s", Series(f"{_EPISODES[1]} episodes", rates))


def _score_callable(config: BenchConfig, episodes: int) -> int:
    task = replace(get_task(_TASK), time_limit=_STEPS)
    (action,) = standing(config.env(task, 1))
    result = score(lambda _: action, task, episodes=episodes, engine=config.engine, wbc=config.wbc)
    return sum(result.rows["length"].to_pylist())


def _evaluate(folder: Path, launch: Launch, arguments: list[str], episodes: int) -> int:
    out = folder / f"scores{time.monotonic_ns()}"
    if launch("evaluate", "task=short.py", *arguments, f"episodes={episodes}", "video=false", f"out={out}").wait():
        fail(folder)
    (played,) = ResultStore(out).results().values()
    return sum(sum(played.rows(checkpoint)["length"].to_pylist()) for checkpoint in played.checkpoints())
