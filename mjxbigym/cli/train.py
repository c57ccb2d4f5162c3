"""Train an agent on a task."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from mjxbigym.cli.front_door import compose, flatten, run_command, to_dataclass
from mjxbigym.errors import UserError

# Not part of the recipe, or recorded by the run itself.
_FREE_SETTINGS = {"task", "seed", "out", "wbc", "physics", "engine", "max_contacts", "rollouts"}
_BUDGETS = {"budget.interactions", "budget.updates"}


def main() -> None:
    run_command("train", _train)


def _train(settings: DictConfig) -> None:
    from mjxbigym.training.config import TrainConfig
    from mjxbigym.training.run import train

    config, job = to_dataclass(settings, TrainConfig), HydraConfig.get()
    unit = config.agent.budget_unit
    unused = _BUDGETS - {f"budget.{unit}"}
    # A sweep over online and offline agents gives both.
    if _BUDGETS & {override.lstrip("+").partition("=")[0] for override in job.overrides.task} == unused:
        raise UserError(f"{config.agent.name} is charged in {unit}, so {unused.pop()} does nothing. Set budget.{unit}.")
    defaults = flatten(compose("train", [f"agent={job.runtime.choices['agent']}"]))
    overrides = [
        f"{key}={value} (default: {defaults.get(key)})"
        for key, value in flatten(settings).items()
        if key not in _FREE_SETTINGS | unused and value != defaults.get(key)
    ]
    train(config, overrides)
