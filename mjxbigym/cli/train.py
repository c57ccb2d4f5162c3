"""Train an agent on a task, or continue doing so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import compose, flatten, to_dataclass
from mjxbigym.cli.sweeps import command_line
from mjxbigym.errors import UserError

if TYPE_CHECKING:
    from mjxbigym.training.config import TrainConfig

# They are no departure from the paper, or the run records them itself.
_UNLISTED = ("task", "seed", "wbc", "physics", "engine", "max_contacts", "rollouts", "demos.source", "demos.path")
_BUDGETS = {"budget.interactions", "budget.updates"}


def main() -> None:
    run_command("train", _train, _check)


def _check(settings: DictConfig, overrides: Sequence[str]) -> "TrainConfig":
    from mjxbigym.training.config import TrainConfig
    from mjxbigym.training.run import check_data

    config = to_dataclass(settings, TrainConfig)
    unit = config.agent.budget_unit
    unused = _BUDGETS - {f"budget.{unit}"}
    # A sweep over online and offline agents gives both.
    if _BUDGETS & {override.lstrip("+").partition("=")[0] for override in overrides} == unused:
        raise UserError(f"{config.agent.name} is charged in {unit}, so {unused.pop()} does nothing. Set budget.{unit}.")
    check_data(config)
    return config


def _train(settings: DictConfig) -> None:
    from mjxbigym.training.records import FREE_SETTINGS
    from mjxbigym.training.run import train

    job = HydraConfig.get()
    config = _check(settings, job.overrides.task)
    if config.dry_run:
        print(command_line("train", job.overrides.task))
        return
    defaults = flatten(compose("train", [f"agent={job.runtime.choices['agent']}"]))
    unlisted = {*_UNLISTED, *_BUDGETS} - {f"budget.{config.agent.budget_unit}"}
    overrides = [
        f"{key}={value} (default: {defaults.get(key)})"
        for key, value in flatten(settings).items()
        if key not in unlisted and key.partition(".")[0] not in FREE_SETTINGS and value != defaults.get(key)
    ]
    train(config, overrides)
