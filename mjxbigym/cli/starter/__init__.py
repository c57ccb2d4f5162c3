"""Write the folder that a coding agent starts from."""

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass


def main() -> None:
    run_command("starter", _starter)


def _starter(settings: DictConfig) -> None:
    from mjxbigym.cli.starter.folder import StarterConfig, write_starter

    print(write_starter(to_dataclass(settings, StarterConfig)))
