"""Train an agent on a task, or continue doing so."""

import shlex
from collections.abc import Sequence

from omegaconf import DictConfig

from mjxbigym.cli.arguments import text_override
from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.presets import preset_settings
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError
from mjxbigym.runtime.progress import say

_BUDGETS = {"budget.interactions", "budget.updates"}


def main() -> None:
    run_command("train", _train, _check)


def _check(settings: DictConfig, overrides: Sequence[str]) -> None:
    from mjxbigym.training.config import TrainConfig
    from mjxbigym.training.run import check_data

    config = to_dataclass(settings, TrainConfig)
    unit = config.fresh_budget.unit
    unused = _BUDGETS - {f"budget.{unit}"}
    # A sweep over online and offline agents gives both.
    if _BUDGETS & {override.lstrip("+").partition("=")[0] for override in overrides} == unused:
        raise UserError(f"{config.agent.name} is charged in {unit}, so {unused.pop()} does nothing. Set budget.{unit}.")
    check_data(config)


def _train(settings: DictConfig) -> None:
    from mjxbigym.tasks import TASKS
    from mjxbigym.training.config import TrainConfig
    from mjxbigym.training.run import train

    config = to_dataclass(settings, TrainConfig)
    train(config, preset_settings(settings))
    words = [text_override("runs", config.out)] + [text_override("task", config.task)] * (config.task not in TASKS)
    say(f"To score it: {shlex.join(['mjxbigym', 'evaluate', *words])}")
