"""The rows on exporting a dataset and on loading it. The baseline only renders the same frames."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, race
from mjxbigym.demos.datasets.export import Export, export
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.store import scripted_demos
from mjxbigym.env import Env, make
from mjxbigym.env.episode import Episode

_EPISODES = (2, 20)


def datasets(config: BenchConfig) -> Iterator[Row]:
    env = make(config.tasks[-1], 1, "native", config.wbc)
    for count in _EPISODES:
        demos = scripted_demos(env, count)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "dataset")
            works = {
                "rendering alone": partial(_render, env, demos),
                "export": partial(_export, env, demos, folder),
                "load": partial(_load, env, folder),
            }
            rendered, exported, loaded = race(works, config.rounds, config.seconds)
        work = f"a dataset of {count} episodes of {env.task.name}"
        yield Row(work, "frames/s", exported, rendered)
        yield Row(work, "frames/s", loaded)


def _render(env: Env, demos: Sequence[Episode]) -> float:
    return sum(len(obs.rgb) for demo in demos for obs in demo.render(env, env.observe))


def _export(env: Env, demos: Sequence[Episode], folder: Path) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    export(env, demos, [{} for _ in demos], Export("scripted", env.task.description), folder)
    return sum(len(demo.qpos) for demo in demos)


def _load(env: Env, folder: Path) -> float:
    demos, _ = DemosConfig("human", None, str(folder)).load(env)
    return sum(len(demo.qpos) for demo in demos)
