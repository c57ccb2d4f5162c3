"""Train an agent on a task."""

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from mjxbigym.cli.front_door import flatten, run_command, to_dataclass

# Not part of the recipe, or recorded by the run itself from its environment.
_FREE_SETTINGS = {"task", "seed", "out", "wbc", "physics", "engine", "max_contacts"}


def main() -> None:
    run_command("train", _train)


def _train(settings: DictConfig) -> None:
    from mjxbigym.training.config import TrainConfig
    from mjxbigym.training.run import train

    config = to_dataclass(settings, TrainConfig)
    defaults = flatten(hydra.compose("train", [f"agent={HydraConfig.get().runtime.choices['agent']}"]))
    overrides = [
        f"{key}={value} (default: {defaults.get(key)})"
        for key, value in flatten(settings).items()
        if key not in _FREE_SETTINGS and value != defaults.get(key)
    ]
    train(config, overrides)
