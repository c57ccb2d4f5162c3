"""Time stepping, cameras, scoring, updates and start-up, each beside a baseline."""

import ctypes.util
import os
import sys
from typing import TYPE_CHECKING

from omegaconf import DictConfig, OmegaConf

from mjxbigym.cli.compilations import follow_compilations
from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import compose, to_dataclass

if TYPE_CHECKING:
    from mjxbigym.agents.agent import AgentConfig


def main() -> None:
    if "mujoco" not in sys.modules and ctypes.util.find_library("OSMesa"):  # it chooses its OpenGL as it is imported
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    run_command("bench", _bench, compiles=False)  # with the compile cache, a first call would not be one


def _agent(name: str, preset: str) -> "AgentConfig":
    """Pretrained weights would not change the work, so none are downloaded."""
    from mjxbigym.training.config import TrainConfig

    settings = compose("train", [f"agent={name}", f"preset={preset}", "task=any"])
    if "weights" in settings.agent:
        settings.agent.weights = "random"
    return to_dataclass(settings, TrainConfig).agent


def _bench(settings: DictConfig) -> None:
    from mjxbigym.benchmark.config import BenchConfig
    from mjxbigym.benchmark.run import run_benchmark, tabulated
    from mjxbigym.results.formats import as_text

    follow_compilations()
    own = OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "demos"])  # which a preset sets
    rows = run_benchmark(to_dataclass(own, BenchConfig), _agent)
    print(as_text(tabulated(rows)))
    if failed := [row.work for row in rows if row.is_check and not row.met]:
        sys.exit(f"Error: These checks failed: {'; '.join(failed)}.")
