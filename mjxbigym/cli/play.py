"""Film one episode: any that has been scored, any checkpoint on any seed, or a demonstration."""

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass


def main() -> None:
    run_command("play", _play)


def _play(settings: DictConfig) -> None:
    from mjxbigym.evaluation.play import PlayConfig, film_one

    print(film_one(to_dataclass(settings, PlayConfig)))
